"""`model.pt`: tensors and plain values only, so opening one runs no code of its own."""

import io
import os
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from audiotag.detection.thresholds import choose_thresholds, threshold_notes
from audiotag.errors import UserError, print_note, some
from audiotag.inference.limits import BeyondLimits, parameters_within, require_sane_sizes
from audiotag.inference.tagger import Tagger
from audiotag.instantiate import Spec
from audiotag.runs.predictions import Predictions
from audiotag.runs.run_folder import Damaged, RunFolder, find_runs
from audiotag.task import KINDS, Task
from audiotag.utils.files import write_bytes

FORMAT_VERSION = 2
PROBE_TOLERANCE = 0.001  # of logits; processors differ by far less

UNREADABLE = (
    *(
        pickle.UnpicklingError,
        zlib.error,
        zipfile.BadZipFile,
        EOFError,
        OSError,
        RuntimeError,
        LookupError,
    ),
    *(ValueError, TypeError, AttributeError, ArithmeticError, MemoryError),
)
NNAUDIO_LAYERS = (
    *("STFT", "MelSpectrogram", "MFCC", "Gammatonegram"),
    *("CQT", "CQT1992", "CQT1992v2", "CQT2010", "CQT2010v2", "VQT"),
)
# Files hold these names, so classes may move but names must stay.
KNOWN_PARTS = {
    "raw": "audiotag.features.basic.RawFrames",
    "spec": "audiotag.features.basic.Spectrum",
    "mfb": "audiotag.features.basic.MelBands",
    "imd": "audiotag.features.spatial.MagnitudeDifference",
    "ild": "audiotag.features.spatial.LevelDifference",
    "ipd": "audiotag.features.spatial.PhaseDifference",
    "band_cues": "audiotag.features.spatial.BandCues",
    "spectrograms": "audiotag.features.spectrograms.LogSpectrograms",
    "log_mel": "audiotag.features.basic.LogMel",
    "encoder": "audiotag.models.pretrained.encoder.Encoder",
    "small_cnn": "audiotag.models.small_cnn.SmallCNN",
    "probe": "audiotag.models.pretrained.probe.Probe",
    "cdnn_crnn": "audiotag.models.cdnn_crnn.CDNNCRNN",
    "cgrnn": "audiotag.models.cgrnn.CGRNN",
    **{f"nnAudio.{layer}": f"nnAudio.features.{layer}" for layer in NNAUDIO_LAYERS},
}


def save_tensors(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer reports a full disk obscurely
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


def save_model(tagger: Tagger, path: Path) -> None:
    task, specs = tagger.task, dict(tagger.specs)
    for key, part in tagger.parts.items():
        if stored_arguments := getattr(part, "stored_arguments", None):
            specs[key] = {**specs[key], **stored_arguments()}
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "task": {"classes": list(task.classes), "kind": task.kind, "seconds": task.clip_seconds},
        "thresholds": [tagger.thresholds[name] for name in task.classes],
        "parts": {key: _stored_part(spec) for key, spec in specs.items()},
        "weights": {name: tensor.cpu() for name, tensor in tagger.state_dict().items()},
    }
    if tagger.silence is not None:
        content["silence"] = tagger.silence.tolist()
    if has_own_parts(tagger):
        content["probe"] = probe_logits(tagger)
    save_tensors(content, path)


def has_own_parts(tagger: Tagger) -> bool:
    """Whether its file needs code from outside audiotag."""
    return any(spec["_target_"] not in KNOWN_PARTS.values() for spec in tagger.specs.values())


def probe_logits(tagger: Tagger) -> Tensor:
    """For two fixed clips. If they change, then so has the code that the weights belong to."""
    front_end, device, was_training = tagger.front_end, tagger.device, tagger.training
    time = np.linspace(0, 1, front_end.window_samples)
    noise = np.random.RandomState(0).randn(
        2, front_end.channels, len(time)
    )  # the same in any NumPy
    sweep = np.sin(0.8 * len(time) * time**2)
    clips = torch.tensor(noise * [[0.1 * time], [0.01 + 0 * time]] + [[0 * sweep], [0.2 * sweep]])
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        logits = tagger.cpu().eval().logits(clips.float())
    tagger.to(device).train(was_training)
    return logits


def reloads_faithfully(tagger: Tagger) -> bool:
    """Whether its config and its weights make up all of it."""
    with torch.random.fork_rng(devices=[]):
        rebuilt = Tagger(tagger.task, tagger.specs)
    try:
        rebuilt.load_state_dict(tagger.state_dict())
    except RuntimeError:
        return False
    return _agree(probe_logits(rebuilt), probe_logits(tagger), tolerance=1e-6)


def _agree(logits: Tensor, expected: Tensor, tolerance: float = PROBE_TOLERANCE) -> bool:
    is_alike = logits.shape == expected.shape
    return is_alike and logits.allclose(expected, tolerance, tolerance, equal_nan=True)


def read_tensors(path: Path) -> Any:
    """What `save_tensors` wrote. torch saves a checksum for each part, but does not check it."""
    with zipfile.ZipFile(path) as archive:  # ours are not compressed
        if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
            raise ValueError("it claims to hold more than its size")
        if archive.testzip():
            raise ValueError("its checksum is wrong")
    return torch.load(path, map_location="cpu", weights_only=True)


def _stored_part(spec: Spec) -> dict[str, Any]:
    arguments = dict(spec)
    target = arguments.pop("_target_")
    names = {known_target: name for name, known_target in KNOWN_PARTS.items()}
    return {"name": names.get(target, target), "arguments": arguments}


def model_path(model: str | os.PathLike[str]) -> Path:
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
    trust: bool = False,
    precision: float | None = None,
    device: str = "cpu",
) -> Tagger:
    path = model_path(model)
    tagger = _read(path, trust)
    if Path(model).expanduser().is_dir() and (run := RunFolder(path.parent)).finished:
        with _asking_for_a_new_run():
            run.require_intact(["model.pt"])
    if precision is not None:
        tagger.thresholds = _thresholds_for(precision, path, tagger)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return tagger.to(device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"The device {device} cannot be used: {str(error).splitlines()[0]}"
        ) from None


def _thresholds_for(precision: float, path: Path, tagger: Tagger) -> dict[str, float]:
    run = RunFolder(path.parent)
    if not 0 < precision <= 1:
        raise UserError(f"A precision lies between 0 and 1, such as 0.9; not {precision}.")
    valid = None
    if run.finished and path.name == run.model.name:
        with _asking_for_a_new_run():
            run.require_intact(["model.pt", "splits.csv", "valid_predictions.csv"])
        valid = Predictions.read(run, run.read_record(), "valid", run.read_splits())
    if not valid or tuple(valid.classes) != tagger.classes:
        raise UserError("A precision needs the model's run folder, for its validation scores.")
    if tagger.task.one_label:
        raise UserError("A precision is for tags. This model gives each clip its likeliest scene.")
    chosen = choose_thresholds(valid.scores, valid.truth, precision)
    thresholds = dict(zip(tagger.classes, chosen, strict=True))
    for note in threshold_notes(thresholds, valid.scores, valid.truth, precision):
        print_note(note)
    return thresholds


def _read(path: Path, trust: bool) -> Tagger:
    not_a_model = f"{path} is not an audiotag model file, or it is damaged"
    try:
        content = read_tensors(path)
    except UNREADABLE:
        raise UserError(f"{not_a_model}.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{not_a_model}.")
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer audiotag. Upgrade to open it.")
    try:
        return _restore(content, path, trust)
    except BeyondLimits as error:
        raise UserError(
            f"{path} is refused, as {error}. If you trust the file, add --trust, or use "
            "audiotag.load(path, trust=True)."
        ) from None
    except UNREADABLE as error:
        raise UserError(f"{not_a_model} ({error}).") from None


def _restore(content: dict[str, Any], path: Path, trust: bool) -> Tagger:
    specs = {}
    for key, part in content["parts"].items():
        name = part["name"]
        if name not in KNOWN_PARTS and not trust:
            raise UserError(
                f"{path} needs {name}, which is not part of audiotag. If you trust the file and "
                "have that code, add --trust, or use audiotag.load(path, trust=True)."
            )
        specs[key] = {**part["arguments"], "_target_": KNOWN_PARTS.get(name, name)}
    stored = content["task"]
    if stored["kind"] not in KINDS:
        raise ValueError(f"its task is {stored['kind']!r}")
    task = Task(tuple(map(str, stored["classes"])), stored["kind"], stored["seconds"])
    if not trust:
        require_sane_sizes(task.clip_seconds, specs)
    # Building draws initial weights, which must not disturb the caller's random numbers.
    with (
        torch.random.fork_rng(devices=[]),
        nullcontext() if trust else parameters_within(path.stat().st_size),
    ):
        tagger = Tagger(task, specs, blank=True)
    tagger.load_state_dict(content["weights"])
    tagger.thresholds = dict(zip(task.classes, map(float, content["thresholds"]), strict=True))
    if "silence" in content:
        tagger.silence = torch.tensor(content["silence"]).float().view(len(task.classes))
    if "probe" in content and not _agree(probe_logits(tagger), content["probe"]):
        own = [
            spec["_target_"]
            for spec in specs.values()
            if spec["_target_"] not in KNOWN_PARTS.values()
        ]
        raise UserError(
            f"The code of {' or '.join(own)} has changed since {path} was saved, and would give "
            "other scores. Restore that code, or train again."
        )
    return tagger.eval()
