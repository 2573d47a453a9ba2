"""From audio files to a trained and tested CNN10: autrainer's commands against ours.

Both get the same files, split, log-mel size, network, optimiser, batch size and epochs, start
without caches, and otherwise keep their defaults.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
import yaml

from audiotag.utils.tables import write_table
from experiments.cnn10 import CNN10
from experiments.timing import TRAIN, Cost, Measure, compare, run

PARTS = {"train": 128, "dev": 32, "test": 32}
RATE, SECONDS, CLASSES, EPOCHS = 16_000, 5, 4, 2
THEIR_CONFIG = {
    "defaults": ["_autrainer_", "_self_"],
    **{"results_dir": "results", "experiment_id": "bench", "iterations": EPOCHS, "device": "cpu"},
    "hydra": {
        "sweeper": {
            "params": {"+seed": 1, "+batch_size": 32, "+learning_rate": 0.001}
            | {"dataset": "Tones", "model": "Cnn10", "optimizer": "Adam"}
        }
    },
}
THEIR_DATA = {
    **{"id": "Tones", "_target_": "autrainer.datasets.BaseClassificationDataset"},
    **{"features_path": "features", "features_subdir": "log_mel_16k", "file_type": "npy"},
    **{"index_column": "file", "target_column": "label", "transform": {"type": "grayscale"}},
    "file_handler": "autrainer.datasets.utils.NumpyFileHandler",
    "criterion": "autrainer.criterions.CrossEntropyLoss",
    "metrics": ["autrainer.metrics.Accuracy"],
    "tracking_metric": "autrainer.metrics.Accuracy",
}
OUR_CONFIG = [
    *("data=manifest", "features=auto_mel", "features.hop_length=160", "features.n_mels=64"),
    *("features.n_fft=512", "features.sr=16000"),
    *("~model", "+model._target_=experiments.cnn10.CNN10", "recipe.batch_size=32"),
    *(f"trainer.max_epochs={EPOCHS}", "trainer.accelerator=cpu"),
]
THEIR_NETWORK = f"""
import sys, torch, autrainer.models
network, patches = autrainer.models.Cnn10({CLASSES}).eval(), torch.randn(2, 501, 64)
torch.save((network.state_dict(), patches, network(patches[:, None])), sys.argv[1])
"""


def write_corpus(folder: Path) -> None:
    (folder / "default").mkdir(parents=True)
    rng, time = np.random.default_rng(0), np.arange(SECONDS * RATE) / RATE
    rows = []
    for part, count in PARTS.items():
        listed = [[f"{part}{number}.wav", f"tone{number % CLASSES}"] for number in range(count)]
        for number, (name, _) in enumerate(listed):
            tone = np.sin(2 * np.pi * 400 * (1 + number % CLASSES) * time)
            soundfile.write(folder / "default" / name, 0.1 * rng.normal(tone), RATE)
        write_table(folder / f"{part}.csv", ["file", "label"], listed)
        rows += [[f"default/{name}", label, part] for name, label in listed]
    write_table(folder / "all.csv", ["file", "label", "fold"], rows)


def theirs(programs: Path, corpus: Path) -> Measure:
    def measure() -> Cost:
        folder = Path(tempfile.mkdtemp(dir=corpus.parent))
        (folder / "conf/dataset").mkdir(parents=True)
        (folder / "conf/config.yaml").write_text(yaml.dump(THEIR_CONFIG, sort_keys=False))
        (folder / "conf/dataset/Tones.yaml").write_text(
            yaml.dump(THEIR_DATA | {"path": str(corpus)})
        )
        costs = [run(programs / "autrainer", step, cwd=folder) for step in ("preprocess", "train")]
        assert any(folder.rglob("_best/model.pt"))
        return Cost(sum(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))

    return measure


def ours(corpus: Path) -> Measure:
    def measure() -> Cost:
        os.environ["AUDIOTAG_CACHE"] = folder = tempfile.mkdtemp(dir=corpus.parent)
        return run(*TRAIN, *OUR_CONFIG, f"data.path={corpus}/all.csv", f"output={folder}")

    return measure


def require_same_network(programs: Path, scratch: Path) -> None:
    run(programs / "python", "-c", THEIR_NETWORK, scratch)
    weights, patches, expected = torch.load(scratch, weights_only=True)
    network = CNN10(CLASSES, patches.shape[1]).eval()
    network.load_state_dict(dict(zip(network.state_dict(), weights.values(), strict=True)))
    torch.testing.assert_close(network(patches), expected, atol=1e-6, rtol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="a virtual environment with autrainer 0.10")
    programs = parser.parse_args().environment.absolute() / "bin"
    with tempfile.TemporaryDirectory() as name:
        require_same_network(programs, Path(name, "network.pt"))
        write_corpus(corpus := Path(name, "corpus"))
        rivals = {"autrainer": partial(theirs, programs, corpus), "audiotag": partial(ours, corpus)}
        compare(f"{sum(PARTS.values())} files to a model, {EPOCHS} epochs", rivals, 3, warm_ups=0)


if __name__ == "__main__":
    main()
