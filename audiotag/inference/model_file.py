"""`model.pt`: tensors and plain values only, so opening one runs no code of its own."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from audiotag.errors import UserError
from audiotag.files import write_bytes
from audiotag.inference.tagger import Tagger
from audiotag.parts import Spec
from audiotag.task import Task

FORMAT_VERSION = 1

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
    "spectrograms": "audiotag.features.spectrograms.LogSpectrograms",
    "cdnn_crnn": "audiotag.models.cdnn_crnn.CDNNCRNN",
    "cgrnn": "audiotag.models.cgrnn.CGRNN",
    **{f"nnAudio.{layer}": f"nnAudio.features.{layer}" for layer in NNAUDIO_LAYERS},
}


def save_tensors(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer reports a full disk obscurely
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


def save_model(tagger: Tagger, path: Path) -> None:
    task = tagger.task
    content = {
        "format_version": FORMAT_VERSION,
        "task": {"classes": list(task.classes), "kind": task.kind, "seconds": task.clip_seconds},
        "thresholds": [tagger.thresholds[name] for name in task.classes],
        "parts": {key: _stored_part(spec) for key, spec in tagger.specs.items()},
        "weights": {name: tensor.cpu() for name, tensor in tagger.state_dict().items()},
    }
    save_tensors(content, path)


def _stored_part(spec: Spec) -> dict[str, Any]:
    arguments = dict(spec)
    target = arguments.pop("_target_")
    names = {known_target: name for name, known_target in KNOWN_PARTS.items()}
    return {"name": names.get(target, target), "arguments": arguments}


def load_model(model: str | os.PathLike[str], trust: bool = False) -> Tagger:
    path = Path(model).expanduser()
    if path.is_dir():
        path /= "model.pt"
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a model.pt, or a finished run's folder.")
    not_a_model = f"{path} is not an audiotag model file, or it is damaged"
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise UserError(f"{not_a_model}.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{not_a_model}.")
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer audiotag. Upgrade to open it.")
    try:
        return _restore(content, path, trust)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise UserError(f"{not_a_model} ({error}).") from None


def _restore(content: dict[str, Any], path: Path, trust: bool) -> Tagger:
    specs = {}
    for key, part in content["parts"].items():
        name = part["name"]
        if name not in KNOWN_PARTS and not trust:
            raise UserError(
                f"{path} needs {name}, which is not part of audiotag. If you trust the file and "
                "have that code, open it with audiotag.load(path, trust=True)."
            )
        specs[key] = {**part["arguments"], "_target_": KNOWN_PARTS.get(name, name)}
    task = content["task"]
    # Building draws initial weights, which must not disturb the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        tagger = Tagger(
            Task(tuple(task["classes"]), task["kind"], task["seconds"]), specs, blank=True
        )
    tagger.load_state_dict(content["weights"])
    tagger.thresholds = dict(zip(tagger.classes, content["thresholds"], strict=True))
    return tagger.eval()
