"""`audiotag predict`"""

from collections.abc import Sequence
from pathlib import Path

import click

from audiotag.cli import options


@click.command()
@options.model
@options.device
@click.argument("paths", metavar="PATH...", type=options.path, nargs=-1, required=True)
@click.option("--timeline", is_flag=True, help="Give the scores of each window of a file.")
@options.output("scores as .csv, Audacity labels as .txt, or a plot as .png")
@click.option("--embeddings", metavar="FILE.npz", type=options.path, help="Write embeddings too.")
@options.overwrite
def predict(
    model: Path,
    precision: float | None,
    trust: bool,
    weights: Path | None,
    device: str,
    paths: Sequence[Path],
    timeline: bool,
    output: Sequence[Path],
    embeddings: Path | None,
    overwrite: bool,
) -> None:
    """Label audio files, or all the audio in folders.

    MODEL is a run folder, a model.pt, or the word audioset.
    A file that cannot be read is named and skipped, and the
    exit status is then 1. If writing an output is interrupted, the same command resumes it.
    """
    from audiotag.inference.loading import load_model, model_path
    from audiotag.inference.predict import Prediction

    tagger = load_model(model, trust, precision, device, weights)
    prediction = Prediction(tagger, model_path(model, weights), list(paths), timeline)
    if output or embeddings:
        prediction.write(list(output), embeddings, overwrite)
    else:
        prediction.print()
