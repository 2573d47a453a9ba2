"""`audiotag evaluate`"""

from collections.abc import Sequence
from pathlib import Path

import click

from audiotag.cli import options


@click.command()
@options.model
@options.device
@options.data
@click.option("--part", metavar="NAME", help="Score only this part of your split, such as test.")
@options.output("scores as .csv, or metrics as .json")
@options.overwrite
def evaluate(
    model: Path,
    precision: float | None,
    trust: bool,
    weights: Path | None,
    device: str,
    data: Path,
    part: str | None,
    output: Sequence[Path],
    overwrite: bool,
    **keys: str | None,
) -> None:
    """Score a saved model on labelled recordings.

    MODEL is a run folder, a model.pt, or the word audioset.
    DIR_OR_TABLE is a folder with a subfolder for each
    class, or a table of recordings.
    """
    from audiotag.cli.user_data import corpus_from_options, keys_as_options
    from audiotag.inference.evaluate import evaluate as evaluate_model
    from audiotag.inference.loading import load_model, model_path

    tagger = load_model(model, trust, precision, device, weights)
    # Nothing is trained, so groups do not matter, and the split matters only to --part.
    keys |= {"group": "none", "fold": None if part else "none"}
    with keys_as_options():
        corpus = corpus_from_options(data, keys)
        evaluate_model(tagger, model_path(model, weights), corpus, part, list(output), overwrite)
