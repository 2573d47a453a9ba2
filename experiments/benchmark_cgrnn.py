"""Times CGRNN's training, and the whole `predict` command, against the plain implementation."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from audiotag.config import compose
from audiotag.inference.model_file import save_model
from audiotag.training.job import Job
from experiments import plain_cgrnn
from experiments.timing import AUDIOTAG, Measure, Rival, compare, timed, whole_command
from experiments.training_steps import in_each_precision, require_same_step

STEPS = {"cpu": 30, "cuda": 200}
# Plain scores clip by clip, so a share of them gives its time for all.
CLIPS, CLIPS_FOR_PLAIN = 800, 40


def job_of(experiment: str) -> Job:
    return Job(compose([f"+experiment={experiment}", "data=demo_home"]))


def plain_side(experiment: str) -> tuple[plain_cgrnn.PlainCGRNN, list[Tensor]]:
    """The plain network with our first weights, and its features of the training clips."""
    job, streams = job_of(experiment), experiment.split("_")
    features = plain_cgrnn.features_in_memory(job.data.split.train, streams)
    return plain_cgrnn.plain_copy(job.tagger.network, streams), features


def plain_training(experiment: str, device: str) -> Measure:
    plain, features = plain_side(experiment)
    targets, steps = job_of(experiment).data.training_labels.float(), STEPS[device]
    *features, targets = (
        torch.cat([t] * (1 + steps // 40)).to(device) for t in (*features, targets)
    )
    optimizer = torch.optim.Adam(plain.to(device).parameters())
    return timed(
        partial(plain_cgrnn.train_epoch, plain, optimizer, features, targets, steps), steps
    )


def plain_scoring(experiment: str) -> Measure:
    plain, features = plain_side(experiment)
    some = [stream[:CLIPS_FOR_PLAIN] for stream in features]
    return timed(partial(plain_cgrnn.score, plain, some), CLIPS_FOR_PLAIN / CLIPS)


def compare_training(experiment: str, device: str, rounds: int) -> None:
    plain, features = plain_side(experiment)
    windows = [stream[:8, : plain_cgrnn.WINDOW_FRAMES] for stream in features]
    require_same_step(job_of(experiment).tagger.network, torch.cat(windows, 2), plain, windows)
    ours = in_each_precision([f"+experiment={experiment}", "data=demo_home"], STEPS[device], device)
    rivals: dict[str, Rival] = {"plain": partial(plain_training, experiment, device), **ours}
    compare(f"A training step of {experiment} (100 windows) on {device}", rivals, rounds)


def compare_scoring(experiment: str, folder: Path, rounds: int) -> None:
    job = job_of(experiment)
    save_model(job.tagger, folder / "model.pt")
    clips = job.data.split.train
    for number in range(CLIPS):
        (folder / f"{number:04}.wav").symlink_to(clips[number % len(clips)].path)
    command = ("predict", folder, folder, "--device", "cpu", "--output", folder / "scores.csv")
    rivals = {
        "plain's loop, from features": partial(plain_scoring, experiment),
        "audiotag predict, from files": partial(whole_command, *AUDIOTAG, *command),
    }
    compare(f"Scoring {CLIPS} clips with {experiment}", rivals, rounds, warm_ups=0)

    plain, features = plain_side(experiment)
    found = np.genfromtxt(folder / "scores.csv", delimiter=",", skip_header=1)[:5, 1:]
    expected = plain_cgrnn.score(plain, [stream[:5] for stream in features])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiment", default="mfb_imd")
    experiment = parser.parse_args().experiment
    compare_training(experiment, "cpu", rounds=5)
    with tempfile.TemporaryDirectory() as folder:
        compare_scoring(experiment, Path(folder), rounds=3)


if __name__ == "__main__":
    main()
