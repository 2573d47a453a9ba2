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


def check(data: Path, plot: Path | None, clip: str | None, **options: str | None) -> None:
    """Show what a folder or table of recordings holds, and what is wrong with it."""
    from audiotag.corpora.user.check import Check
    from audiotag.corpora.user.options import corpus_from_options, in_options, training_command

    with in_options():
        corpus = corpus_from_options(data, options)
        found = Check(corpus)
        found.print_contents()
        found.print_findings()
        if plot and found.clips:
            from audiotag.features.plots import plot_features

            plot_features(found.clip_named(clip), plot)
            print(f"\nDrew {plot}")
        problems = found.print_obstacles()
    print(f"\n{'Then, to' if problems else 'To'} train:")
    print(f"  {training_command(corpus, options, skip_bad=bool(found.faults))}")
    if problems or found.faults:
        sys.exit(1)


def predict(
    model: Path,
    paths: list[Path],
    output: list[Path],
    timeline: bool,
    embeddings: Path | None,
    **options: Any,
) -> None:
    """Label audio files, or every one in a folder.

    A file that cannot be read is named and skipped, and the exit status is then 1.
    """
    from audiotag.inference.model_file import load_model
    from audiotag.inference.predict import predict_files

    predict_files(load_model(model, **options), paths, output, timeline, embeddings)


def evaluate(
    model: Path,
    data: Path,
    output: list[Path],
    trust: bool,
    precision: float | None,
    device: str,
    **options: str | None,
) -> None:
    """Score a saved model on a labelled table or folder of recordings."""
    from audiotag.corpora.user.options import corpus_from_options, in_options
    from audiotag.inference import evaluate
    from audiotag.inference.model_file import load_model
    from audiotag.results.run_folder import RunFolder

    if data.resolve() in (path.resolve() for path in output):
        raise UserError(f"--output {data} would overwrite the table that is being read.")
    tagger = load_model(model, trust, precision, device)
    with in_options():
        unsplit = {"group": "none"} if data.is_dir() else {"group": "none", "fold": "none"}
        corpus = corpus_from_options(data, options | unsplit)
        evaluate.evaluate(
            tagger, RunFolder(model if model.is_dir() else model.parent), corpus, output
        )


def export(model: Path, file: Path, **options: Any) -> None:
    """Write a model, with its front end, as one ONNX file."""
    from audiotag.inference.export import export_onnx
    from audiotag.inference.model_file import load_model

    tagger = load_model(model, **options)
    difference = export_onnx(tagger, file)
    shape = f"(batch, {tagger.front_end.channels}, {tagger.front_end.clip_samples})"
    classes = len(tagger.classes)
    print(
        f"Wrote {file}: float32 {shape} at {tagger.sample_rate} Hz -> (batch, {classes})"
        f"\nonnxruntime agrees with PyTorch to {difference:.0e}."
    )
