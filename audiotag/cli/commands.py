"""What each subcommand does. A docstring is its `--help`."""

import sys
from pathlib import Path
from typing import Any

from audiotag.errors import UserError


def prepare(overrides: list[str]) -> None:
    """Download and decode a corpus ahead of training.

    Takes the same arguments as python -m audiotag.run, such as +experiment=mfb_imd data.root=DIR.
    """
    from audiotag.config import as_user_errors
    from audiotag.sweeps.request import read_request

    for config in read_request(overrides).configs:
        from audiotag.training.job import Job

        with as_user_errors():
            job = Job(config, here=False)
            print(f"{job.prepare()} clips are ready in {job.corpus.store.folder}")


def status(runs: Path) -> None:
    """Show which jobs are finished, running, queued or failed, and why."""
    from audiotag.sweeps.status import print_status

    print_status(runs)


def cache(prune: bool) -> None:
    """Show what the cache holds, and free what is stale."""
    from audiotag.cli.cache import show_cache

    show_cache(prune)


def report(
    runs: list[Path],
    where: list[str],
    baseline: list[str],
    split: str,
    output: list[Path],
    overwrite: bool,
) -> None:
    """Pool folds and seeds, and say which system is better.

    Gives each system's scores with 95 percent intervals, and paired differences between systems.
    """
    from audiotag.reports.files import renderer_for
    from audiotag.reports.report import make_report
    from audiotag.reports.terminal import print_report
    from audiotag.runs.output_guard import OutputGuard

    renderers = {path: renderer_for(path) for path in output}
    guard = OutputGuard("report", overwrite)
    guard.claim(output)
    made = make_report(runs or [Path("runs")], where, baseline, split)
    for path, render in renderers.items():
        with guard.open(path) as file:
            file.write(render(made))
    print_report(made)
    for path in output:
        print(f"Wrote {path}")


def dashboard(project: str, entity: str | None, sweep: str | None, by: list[str] | None) -> None:
    """Build a W&B workspace for runs made with logger=wandb."""
    from audiotag.tracking.dashboard import save_dashboard

    print(save_dashboard(entity, project, sweep, by))


def check(
    data: Path,
    plot: Path | None,
    clip: str | None,
    sr: int | None,
    overwrite: bool,
    **options: str | None,
) -> None:
    """Show what a folder or table of recordings holds, and what is wrong with it."""
    from audiotag.corpora.user.check import Check
    from audiotag.corpora.user.options import corpus_from_options, in_options, training_command
    from audiotag.runs.output_guard import OutputGuard

    if clip and not plot:
        raise UserError("--clip would do nothing without --plot.")
    with in_options():
        corpus = corpus_from_options(data, options)
        guard = OutputGuard("check", overwrite, corpus.listing.inputs)
        guard.claim(filter(None, [plot]))
        if plot and plot.suffix.lower() != ".png":
            raise UserError(f"--plot {plot}: the name must end in .png.")
        found = Check(corpus, sr)
        found.print()
        if plot and found.clips:
            from audiotag.features.plots import plot_features

            with guard.open(plot) as file:
                plot_features(found.clip_named(clip), file)
            print(f"\nDrew {plot}")
    print(f"\n{'Then, to' if found.problems else 'To'} train:")
    print(f"  {training_command(corpus, options, sr)}")
    if found.problems or corpus.faults:
        sys.exit(1)


def predict(
    model: Path,
    paths: list[Path],
    output: list[Path],
    timeline: bool,
    embeddings: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Label audio files, or every one in a folder.

    A file that cannot be read is named and skipped, and the exit status is then 1. If it is
    interrupted while writing an output, the same command goes on from there.
    """
    from audiotag.inference.model_file import load_model, model_path
    from audiotag.inference.predict import Prediction

    prediction = Prediction(load_model(model, **options), model_path(model), paths, timeline)
    if output or embeddings:
        prediction.write(output, embeddings, overwrite)
    else:
        prediction.print()


def evaluate(
    model: Path,
    data: Path,
    part: str | None,
    output: list[Path],
    overwrite: bool,
    trust: bool,
    precision: float | None,
    device: str,
    **options: str | None,
) -> None:
    """Score a saved model on a labelled table or folder of recordings."""
    from audiotag.corpora.user.options import corpus_from_options, in_options
    from audiotag.inference.evaluate import evaluate
    from audiotag.inference.model_file import load_model, model_path

    tagger = load_model(model, trust, precision, device)
    with in_options():
        keys = {"group": "none", "fold": None if part else "none"}
        corpus = corpus_from_options(data, options | keys)
        evaluate(tagger, model_path(model), corpus, part, output, overwrite)


def export(model: Path, file: Path, overwrite: bool, **options: Any) -> None:
    """Write a model, with its front end, as one ONNX file."""
    from audiotag.inference.export import export_onnx
    from audiotag.inference.model_file import load_model, model_path
    from audiotag.runs.output_guard import OutputGuard

    guard = OutputGuard("export", overwrite, [model_path(model)])
    guard.claim([file])
    if file.suffix.lower() != ".onnx":
        raise UserError(f"{file}: the name must end in .onnx.")
    tagger = load_model(model, **options)
    with guard.open(file) as opened:
        difference = export_onnx(tagger, opened)
    shape = f"(batch, {tagger.front_end.channels}, {tagger.front_end.window_samples})"
    classes = len(tagger.classes)
    print(
        f"Wrote {file}: float32 {shape} at {tagger.sample_rate} Hz -> (batch, {classes})"
        f"\nonnxruntime agrees with PyTorch to {difference:.0e}."
    )
