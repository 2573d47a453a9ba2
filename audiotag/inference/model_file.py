"""`model.pt`: tensors and plain values only, so opening one runs no code of its own."""

import io
import os
import pickle
import sys
import zipfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from audiotag.detection.thresholds import choose_thresholds, threshold_notes
from audiotag.errors import UserError
from audiotag.features.encoder import Encoder
from audiotag.files import write_bytes
from audiotag.inference.limits import parameters_within, require_sane_sizes
from audiotag.inference.tagger import Tagger
from audiotag.parts import Spec
from audiotag.results.predictions import Predictions
from audiotag.results.run_folder import RunFolder
from audiotag.task import Task

FORMAT_VERSION = 1

UNREADABLE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, EOFError, OSError, RuntimeError, LookupError),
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
    "encoder": "audiotag.features.encoder.Encoder",
    "small_cnn": "audiotag.models.small_cnn.SmallCNN",
    "probe": "audiotag.models.probe.Probe",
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
    for key, layer in tagger.front_end.layers.items():
        if isinstance(layer, Encoder):
            specs[key] = {**specs[key], **layer.stored_arguments()}
    content = {
        "format_version": FORMAT_VERSION,
        "task": {"classes": list(task.classes), "kind": task.kind, "seconds": task.clip_seconds},
        "thresholds": [tagger.thresholds[name] for name in task.classes],
        "parts": {key: _stored_part(spec) for key, spec in specs.items()},
        "weights": {name: tensor.cpu() for name, tensor in tagger.state_dict().items()},
    }
    save_tensors(content, path)


def _stored_part(spec: Spec) -> dict[str, Any]:
    arguments = dict(spec)
    target = arguments.pop("_target_")
    names = {known_target: name for name, known_target in KNOWN_PARTS.items()}
    return {"name": names.get(target, target), "arguments": arguments}


def load_model(
    model: str | os.PathLike[str],
    trust: bool = False,
    precision: float | None = None,
    device: str = "cpu",
) -> Tagger:
    path = Path(model).expanduser()
    if path.is_dir():
        path /= "model.pt"
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a model.pt, or a finished run's folder.")
    tagger = _read(path, trust)
    if precision is not None:
        tagger.thresholds = _thresholds_for(precision, RunFolder(path.parent), tagger)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return tagger.to(device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"The device {device} cannot be used: {str(error).splitlines()[0]}"
        ) from None


def _thresholds_for(precision: float, run: RunFolder, tagger: Tagger) -> dict[str, float]:
    if not 0 < precision <= 1:
        raise UserError(f"A precision lies between 0 and 1, such as 0.9; not {precision}.")
    valid = run.finished and Predictions.read(run, tagger.task.metric, "valid", run.read_splits())
    if not valid or tuple(valid.classes) != tagger.classes:
        raise UserError("A precision needs the model's run folder, for its validation scores.")
    if tagger.task.kind == "scenes":
        raise UserError("A precision is for tags. This model gives each clip its likeliest scene.")
    chosen = choose_thresholds(valid.scores, valid.truth, precision)
    thresholds = dict(zip(tagger.classes, chosen, strict=True))
    for note in threshold_notes(thresholds, valid.truth):
        print(f"Note: {note}", file=sys.stderr)
    return thresholds


def _read(path: Path, trust: bool) -> Tagger:
    not_a_model = f"{path} is not an audiotag model file, or it is damaged"
    try:
        with zipfile.ZipFile(path) as archive:  # ours are not compressed
            if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                raise UserError(f"{not_a_model}: it claims to hold more than its size.")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE:
        raise UserError(f"{not_a_model}.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{not_a_model}.")
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer audiotag. Upgrade to open it.")
    try:
        return _restore(content, path, trust)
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
    task = Task(tuple(map(str, stored["classes"])), stored["kind"], stored["seconds"])
    if task.kind not in ("tags", "scenes"):
        raise ValueError(f"its task is {task.kind!r}")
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
    return tagger.eval()
