"""`audiotag dashboard`"""

from collections.abc import Sequence

import click


@click.command()
@click.option("--project", default="audiotag", show_default=True)
@click.option("--entity", help="The W&B user or team. Default: your account's.")
@click.option("--sweep", metavar="NAME", help="Show only this sweep, such as sweep-1a2b3c.")
@click.option(
    "--by", metavar="KEY...", multiple=True, help="The keys to compare. Default: features spatial."
)
# A click option takes a fixed number of values, so the keys after the first arrive as arguments.
@click.argument("more_keys", metavar="", nargs=-1)
def dashboard(
    project: str, entity: str | None, sweep: str | None, by: Sequence[str], more_keys: Sequence[str]
) -> None:
    """Build a W&B workspace for runs made with logger=wandb."""
    if more_keys and not by:
        raise click.UsageError(f"Got unexpected extra argument ({more_keys[0]})")

    from audiotag.tracking.dashboard import save_dashboard

    print(save_dashboard(entity, project, sweep, [*by, *more_keys] or None))
