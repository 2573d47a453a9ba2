"""`audiotag export`"""

from pathlib import Path

import click

from audiotag.cli import options
from audiotag.errors import UserError


@click.command()
@options.model
@click.argument("file", metavar="FILE.onnx", type=options.path)
@options.overwrite
def export(
    model: Path,
    precision: float | None,
    trust: bool,
    weights: Path | None,
    file: Path,
    overwrite: bool,
) -> None:
    """Write a model, with its front end, as one ONNX file.

    MODEL is a run folder, a model.pt, or the word audioset.
    """
    from audiotag.inference.export import export_onnx
    from audiotag.inference.loading import load_model, model_path
    from audiotag.runs.output_guard import OutputGuard

    guard = OutputGuard("export", overwrite, [model_path(model, weights)])
    guard.claim([file])
    if file.suffix.lower() != ".onnx":
        raise UserError(f"{file}: the name must end in .onnx.")
    tagger = load_model(model, trust, precision, weights=weights)
    with guard.open(file) as opened:
        difference = export_onnx(tagger, opened)
    shape = f"(batch, {tagger.form.channels}, {tagger.form.samples})"
    classes = len(tagger.classes)
    print(f"Wrote {file}: float32 {shape} at {tagger.sample_rate} Hz -> (batch, {classes})")
    print(f"onnxruntime agrees with PyTorch to {difference:.0e}.")
