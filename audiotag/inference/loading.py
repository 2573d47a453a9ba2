"""Opens a model file of any format, by itself or in its run folder."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from audiotag.data.seen import UNKNOWN, Excerpt, Seen
from audiotag.errors import UserError, print_note, some
from audiotag.inference import audioset
from audiotag.inference.ensemble import Ensemble
from audiotag.inference.limits import BeyondLimits, parameters_within, require_sane_sizes
from audiotag.inference.model import Model
from audiotag.inference.model_file import (
    FORMAT_VERSION,
    KNOWN_NETWORKS,
    KNOWN_PARTS,
    UNREADABLE,
    logits_agree,
    own_parts,
    probe_logits,
    read_tensors,
)
from audiotag.inference.tagger import Tagger
from audiotag.instantiate import locate
from audiotag.models.pretrained.yamnet_file import Weights, yamnet_path
from audiotag.runs.predictions import FILES, Predictions
from audiotag.runs.run_folder import Damaged, RunFolder, find_runs
from audiotag.task import KINDS, Task

# Whether a file may import all code that it names, or else the keys and names that it may.
Trust = bool | Collection[tuple[str, str]]


class Untrusted(UserError):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(
            f"{path} needs {name}, which is not part of audiotag. If you trust the file and "
            "have that code, add --trust, or use audiotag.load(path, trust=True)."
        )
        self.name = name


def is_audioset(model: str | os.PathLike[str]) -> bool:
    """A model of the user's own with that name comes first; a folder of recordings does not."""
    given = Path(model)
    return str(given) == audioset.NAME and not (given.is_file() or (given / "model.pt").is_file())


def model_path(model: str | os.PathLike[str], weights: Weights = None) -> Path:
    if is_audioset(model):
        return yamnet_path(weights, "--weights FILE")
    if weights is not None:
        raise UserError(
            f"Weights are given only for the model {audioset.NAME}. {model} holds its own."
        )
    given = Path(model).expanduser()
    path = given / "model.pt" if given.is_dir() else given
    if not path.is_file():
        runs = (
            [str(run.path) for run in find_runs(given) if run.model.exists()]
            if given.is_dir()
            else []
        )
        such_as = f", such as {some(runs, 3, ' or ')}" if runs else ""
        raise UserError(
            f"{path} does not exist. Give a model.pt, or a finished run's folder{such_as}."
        )
    return path


@contextmanager
def _asking_for_a_new_run() -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise UserError(f"{error}. Run its training command again to recreate it.") from None


def load_model(
    model: str | os.PathLike[str],
    trust: Trust = False,
    precision: float | None = None,
    device: str = "cpu",
    weights: Weights = None,
) -> Model:
    path = model_path(model, weights)
    tagger = audioset.build_audioset(path) if is_audioset(model) else _read(path, trust)
    if Path(model).expanduser().is_dir() and (run := RunFolder(path.parent)).finished:
        with _asking_for_a_new_run():
            run.require_intact(["model.pt"])
    if precision is not None:
        _aim_at(precision, path, tagger)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return tagger.to(device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"The device {device} cannot be used: {str(error).splitlines()[0]}"
        ) from None


def run_of(path: Path) -> RunFolder | None:
    """The finished run whose own model file this is."""
    run = RunFolder(path.parent)
    return (
        run if path == run.model and run.finished and (run.path / "config.yaml").exists() else None
    )


def seen_by(model: Model, path: Path) -> Seen:
    """What it has learnt from. For formats 1 and 2, only the run folder can tell."""
    if model.seen.is_complete or not isinstance(model, Tagger) or not (run := run_of(path)):
        return model.seen
    if model.system:  # its own list is incomplete, because it started from such a model
        return model.seen
    try:
        run.require_intact(["model.pt", "splits.csv"])
        rows = run.read_splits()
        return (
            Seen.of((row["part"], excerpt_of(row)) for row in rows)
            if "audio_digest" in rows[0]
            else UNKNOWN
        )
    except (Damaged, OSError, ValueError, LookupError):
        raise Damaged(
            f"{run.path} is damaged or has been edited, so it cannot tell what the model was "
            "trained on. To use the model regardless, copy its model.pt out of the folder."
        ) from None


def excerpt_of(row: Mapping[str, str]) -> Excerpt:
    """For a row of `splits.csv`. The first release's have only the file's name to go by."""
    start, end = (float(row[key]) if row.get(key) else None for key in ("start", "end"))
    return Excerpt(row.get("audio_digest", row["file"]), start, end)


def validation_part(run: RunFolder) -> str:
    """The clips on which its thresholds were chosen."""
    with _asking_for_a_new_run():
        return "cross_validation" if run.read_record().cross_validated else "valid"


def saved_scores(run: RunFolder, part: str) -> Predictions:
    with _asking_for_a_new_run():
        run.require_intact(["model.pt", "splits.csv", FILES[part]])
    return Predictions.read(run, run.read_record(), part, run.read_splits())


def _aim_at(precision: float, path: Path, model: Model) -> None:
    require_usable_precision(precision, model.task)
    valid = saved_scores(run, validation_part(run)) if (run := run_of(path)) else None
    if not valid or tuple(valid.classes) != model.classes:
        raise UserError("A precision needs validation scores, which only a run folder has.")
    for note in model.choose_thresholds(valid.scores, valid.truth, precision):
        print_note(note)


def require_usable_precision(precision: float, task: Task) -> None:
    if not 0 < precision <= 1:
        raise UserError(f"A precision lies between 0 and 1, such as 0.9; not {precision}.")
    if task.one_label:
        raise UserError("A precision is for tags. This model gives each clip its likeliest scene.")


def _read(path: Path, trust: Trust) -> Model:
    not_a_model = f"{path} is not an audiotag model file, or it is damaged"
    try:
        content = read_tensors(path)
    except UNREADABLE:
        raise UserError(f"{not_a_model}.") from None
    if isinstance(content, dict) and "state_dict" in content:
        raise UserError(
            f"{path} is a checkpoint. Make a model file of it, with "
            "audiotag.TaggerModule.load_from_checkpoint(path).save('model.pt')."
        )
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{not_a_model}.")
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer audiotag. Upgrade to open it.")
    try:
        # Building draws initial weights, which must not disturb the caller's random numbers.
        with (
            torch.random.fork_rng(devices=[]),
            nullcontext() if trust is True else parameters_within(path.stat().st_size),
        ):
            model = _restore(content, path, trust)
        model.seen = Seen.from_text(content["seen"]) if "seen" in content else UNKNOWN
        return model.eval()
    except BeyondLimits as error:
        raise UserError(
            f"{path} is refused, as {error}. If you trust the file, add --trust, or use "
            "audiotag.load(path, trust=True)."
        ) from None
    except UNREADABLE as error:
        raise UserError(f"{not_a_model} ({error}).") from None


def _restore(content: dict[str, Any], path: Path, trust: Trust) -> Model:
    def require_trusted(key: str, name: str) -> None:
        if trust is not True and (key, name) not in (trust or ()):
            raise Untrusted(path, name)

    model: Model
    if "members" in content:
        model = Ensemble(
            [_restore(member, path, trust) for member in content["members"]], content.get("shares")
        )
    else:
        specs = {}
        for key, part in content["parts"].items():
            if (name := part["name"]) not in KNOWN_PARTS:
                require_trusted(key, name)
            elif (key == "model") != (name in KNOWN_NETWORKS):
                raise ValueError(f"its {key} cannot be {name}")
            specs[key] = {**part["arguments"], "_target_": KNOWN_PARTS.get(name, name)}
        stored = content["task"]
        if "class" in stored:
            require_trusted("task", stored["class"])
            locate("task", {"_target_": stored["class"]})  # importing it adds its kind
        if stored["kind"] not in KINDS:
            raise ValueError(f"its task is {stored['kind']!r}")
        if trust is not True:
            require_sane_sizes(stored["seconds"], specs)
        task = Task(tuple(map(str, stored["classes"])), stored["kind"], stored["seconds"])
        model = _with_weights(Tagger(task, specs, blank=True), content, path)
    model.thresholds = dict(zip(model.classes, map(float, content["thresholds"]), strict=True))
    model.system = str(content.get("system", ""))
    return model


def _with_weights(tagger: Tagger, content: dict[str, Any], path: Path) -> Tagger:
    tagger.load_state_dict(content["weights"])
    tagger.network.stage = content.get("stage")
    if "silence" in content:
        tagger.silence = torch.tensor(content["silence"]).float().view(len(tagger.classes))
    if "probe" in content and not logits_agree(probe_logits(tagger), content["probe"]):
        raise UserError(
            f"The code of {' or '.join(own_parts(tagger.specs))} has changed since {path} was "
            "saved, and would give other scores. Restore that code, or train again."
        )
    return tagger
