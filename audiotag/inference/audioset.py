"""The model called `audioset`: YAMNet with AudioSet's 521 classes, which needs no training."""

from pathlib import Path

import torch

from audiotag.inference.model_file import KNOWN_PARTS
from audiotag.inference.tagger import Tagger
from audiotag.models.pretrained.yamnet import FRAME, HOP, PATCH_FRAMES, RATE
from audiotag.models.pretrained.yamnet_file import read_classes, read_weights
from audiotag.task import Task

NAME = "audioset"


def build_audioset(path: Path) -> Tagger:
    """`path` is YAMNet's own file. A window is one of its patches."""
    task = Task(read_classes(path), "tags", (FRAME + (PATCH_FRAMES - 1) * HOP) / RATE)
    features = {"_target_": KNOWN_PARTS["yamnet_bands"], "sr": RATE}
    with torch.random.fork_rng(devices=[]):
        tagger = Tagger(task, {"features": features, "model": {"_target_": KNOWN_PARTS["yamnet"]}})
    parts = {"bands": tagger.parts["features"], **dict(tagger.network.named_children())}
    torch.nn.ModuleDict(parts).load_state_dict(read_weights(path))
    tagger.system = NAME
    return tagger.eval()
