"""What each subcommand does. A docstring is its `--help`."""

from pathlib import Path


def prepare(overrides: list[str]) -> None:
    """Download and decode a corpus ahead of training.

    Takes the same arguments as python -m audiotag.run, such as +experiment=mfb_imd data.root=DIR.
    """
    from audiotag.config import as_user_errors
    from audiotag.launch import read_request

    for config in read_request(overrides).configs:
        from audiotag.training.job import Job

        with as_user_errors():
            job = Job(config, here=False)
            print(f"{job.prepare()} clips are ready in {job.data.store.folder}")


def status(runs: Path) -> None:
    """Show which jobs are finished, running, queued or failed, and why."""
    from audiotag.sweeps.status import print_status

    print_status(runs)


def report(
    runs: list[Path], where: list[str], baseline: list[str], split: str, output: list[Path]
) -> None:
    """Pool folds and seeds, and say which system is better.

    Gives each system's scores with 95 percent intervals, and paired differences between systems.
    """
    from audiotag.reports.files import writer_for
    from audiotag.reports.report import make_report
    from audiotag.reports.terminal import print_report

    writers = {path: writer_for(path) for path in output}
    made = make_report(runs or [Path("runs")], where, baseline, split)
    for path, write in writers.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(made, path)
    print_report(made)
    for path in writers:
        print(f"Wrote {path}")


def dashboard(project: str, entity: str | None, sweep: str | None, by: list[str] | None) -> None:
    """Build a W&B workspace for runs made with logger=wandb."""
    from audiotag.results.dashboard import save_dashboard

    print(save_dashboard(entity, project, sweep, by))
