"""`audiotag combine`"""

from collections.abc import Sequence
from pathlib import Path

import click

from audiotag.cli import options
from audiotag.errors import UserError


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=options.path)
@click.option(
    "--output", metavar="FILE.pt", type=options.path, required=True, help="The new model."
)
@options.precision
@options.trust
@options.overwrite
def combine(
    models: Sequence[Path], output: Path, precision: float | None, trust: bool, overwrite: bool
) -> None:
    """Make an ensemble: one model that averages the probabilities of several.

    Each MODEL is a run folder, or a model.pt. They need the same classes.
    """
    from audiotag.inference.combine import combine as combine_models
    from audiotag.inference.loading import model_path
    from audiotag.inference.model_file import model_bytes
    from audiotag.runs.output_guard import OutputGuard

    guard = OutputGuard("combine", overwrite, [*map(model_path, models)])
    guard.claim([output])
    if output.suffix.lower() != ".pt":
        raise UserError(f"--output {output}: the name must end in .pt.")
    ensemble, notes = combine_models(models, trust, precision)
    with guard.open(output) as file:
        file.write(model_bytes(ensemble))
    print(f"Wrote {output}: the mean of {len(models)} models", *notes, sep="\n")
