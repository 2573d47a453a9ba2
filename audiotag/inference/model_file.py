"""`model.pt`: tensors and plain values only, so opening one runs no code of its own."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from audiotag.inference.ensemble import Ensemble
from audiotag.inference.model import Model
from audiotag.inference.tagger import Tagger, on_the_cpu
from audiotag.instantiate import Spec
from audiotag.task import Task
from audiotag.utils.files import write_bytes

FORMAT_VERSION = 3
PROBE_TOLERANCE = 0.001  # of logits; processors differ by far less

UNREADABLE = (
    *(pickle.UnpicklingError, zlib.error, zipfile.BadZipFile, EOFError, OSError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError, MemoryError),
)
NNAUDIO_LAYERS = (
    *("STFT", "MelSpectrogram", "MFCC", "Gammatonegram"),
    *("CQT", "CQT1992", "CQT1992v2", "CQT2010", "CQT2010v2", "VQT"),
)
# Files hold these names, so classes may move but names must stay.
KNOWN_NETWORKS = {
    "yamnet": "audiotag.models.pretrained.yamnet.Yamnet",
    "timm": "audiotag.models.pretrained.timm_network.Timm",
    "small_cnn": "audiotag.models.small_cnn.SmallCNN",
    "probe": "audiotag.models.pretrained.probe.Probe",
    "cdnn_crnn": "audiotag.models.cdnn_crnn.CDNNCRNN",
    "cgrnn": "audiotag.models.cgrnn.CGRNN",
}
KNOWN_PARTS = KNOWN_NETWORKS | {
    "raw": "audiotag.features.basic.RawFrames",
    "spec": "audiotag.features.basic.Spectrum",
    "mfb": "audiotag.features.basic.MelBands",
    "imd": "audiotag.features.spatial.MagnitudeDifference",
    "ild": "audiotag.features.spatial.LevelDifference",
    "ipd": "audiotag.features.spatial.PhaseDifference",
    "band_cues": "audiotag.features.spatial.BandCues",
    "spectrograms": "audiotag.features.spectrograms.LogSpectrograms",
    "log_mel": "audiotag.features.basic.LogMel",
    "yamnet_bands": "audiotag.models.pretrained.yamnet.YamnetBands",
    "yamnet_statistics": "audiotag.models.pretrained.yamnet_statistics.YamnetStatistics",
    "encoder": "audiotag.models.pretrained.encoder.Encoder",
    **{f"nnAudio.{layer}": f"nnAudio.features.{layer}" for layer in NNAUDIO_LAYERS},
}


def save_tensors(content: dict[str, Any], path: Path) -> None:
    write_bytes(path, _as_bytes(content))


def _as_bytes(content: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()  # torch's own writer reports a full disk obscurely
    torch.save(content, buffer)
    return buffer.getvalue()


def save_model(model: Model, path: Path) -> None:
    write_bytes(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    return _as_bytes({"format_version": FORMAT_VERSION, **_content(model), "seen": model.seen.text})


def _content(model: Model) -> dict[str, Any]:
    task = model.task
    content: dict[str, Any] = {
        "task": {"classes": list(task.classes), "kind": task.kind, "seconds": task.clip_seconds},
        "thresholds": [model.thresholds[name] for name in task.classes],
        "system": model.system,
    }
    if type(task).__module__ != Task.__module__:
        content["task"]["class"] = f"{type(task).__module__}.{type(task).__qualname__}"
    if isinstance(model, Ensemble):
        return content | {"members": [*map(_content, model.members)], "shares": model.shares}
    assert isinstance(model, Tagger)
    specs = dict(model.specs)
    for key, part in model.parts.items():
        if stored_arguments := getattr(part, "stored_arguments", None):
            specs[key] = {**specs[key], **stored_arguments()}
    content["parts"] = {key: _stored_part(spec) for key, spec in specs.items()}
    # A part that has put its weights among its arguments need not store them twice.
    stored = tuple(f"front_end.layers.{key}." for key, spec in specs.items() if spec.get("stored"))
    weights = model.state_dict().items()
    content["weights"] = {name: one.cpu() for name, one in weights if not name.startswith(stored)}
    content["stage"] = model.network.stage
    if model.silence is not None:
        content["silence"] = model.silence.tolist()
    if own_parts(model.specs):
        content["probe"] = probe_logits(model)
    return content


def own_parts(specs: Mapping[str, Spec]) -> list[str]:
    """The names of those that are not part of audiotag."""
    return [s["_target_"] for s in specs.values() if s["_target_"] not in KNOWN_PARTS.values()]


def probe_logits(tagger: Tagger) -> Tensor:
    """For two fixed clips. If they change, then so has the code that the weights belong to."""
    front_end = tagger.front_end
    time = np.linspace(0, 1, front_end.window_samples)
    noise = np.random.RandomState(0).randn(
        2, front_end.channels, len(time)
    )  # the same in any NumPy
    sweep = np.sin(0.8 * len(time) * time**2)
    clips = torch.tensor(noise * [[0.1 * time], [0.01 + 0 * time]] + [[0 * sweep], [0.2 * sweep]])
    with on_the_cpu(tagger), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return tagger.logits(clips.float())


def reloads_faithfully(tagger: Tagger) -> bool:
    """Whether its config and its weights make up all of it."""
    with torch.random.fork_rng(devices=[]):
        rebuilt = Tagger(tagger.task, tagger.specs)
    rebuilt.network.stage = tagger.network.stage
    try:
        rebuilt.load_state_dict(tagger.state_dict())
    except RuntimeError:
        return False
    return logits_agree(probe_logits(rebuilt), probe_logits(tagger), tolerance=1e-6)


def logits_agree(logits: Tensor, expected: Tensor, tolerance: float = PROBE_TOLERANCE) -> bool:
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
