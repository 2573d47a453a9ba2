"""`audiotag prepare`"""

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("overrides", metavar="[OVERRIDE]...", nargs=-1, type=click.UNPROCESSED)
def prepare(overrides: tuple[str, ...]) -> None:
    """Download and decode a corpus before training.

    Takes the same arguments as python -m audiotag.run, such as +experiment=mfb_imd data.root=DIR.
    """
    from audiotag.config import as_user_errors
    from audiotag.sweeps.request import read_request

    for config in read_request(overrides).configs:
        from audiotag.training.job import Job  # a mistyped key does not wait for Lightning

        with as_user_errors():
            job = Job(config, here=False)
            print(f"{job.prepare()} clips are ready in {job.corpus.store.folder}")
