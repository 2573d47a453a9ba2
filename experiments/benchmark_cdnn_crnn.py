"""Times a stage-1 training step of CDNN-CRNN against the plain implementation."""

import argparse
from functools import partial

import torch

from audiotag.config import compose
from audiotag.models.network import TwoStageNetwork
from audiotag.training.job import Job
from experiments.plain_cdnn_crnn import PlainCDNNCRNN, as_images, plain_copy
from experiments.timing import Measure, Rival, compare, timed
from experiments.training_steps import in_each_precision, our_steps, require_same_step

STEPS = {"cpu": 1, "cuda": 15}
SYSTEM = [
    *("+experiment=cdnn_crnn", "data=demo_scenes"),
    *("data.training_locations=2", "data.clips_per_location=1"),
]


def plain_training(width: float, batch_size: int, device: str) -> Measure:
    plain = PlainCDNNCRNN(width).to(device)
    optimizer = torch.optim.Adam(plain.parameters(), lr=1e-4, weight_decay=1e-4)
    patches = torch.randn(batch_size, 3, 128, 128, device=device)
    targets = torch.rand(batch_size, 10, device=device).softmax(1)

    def train() -> None:
        for _ in range(STEPS[device]):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(plain(patches), targets).backward()
            optimizer.step()

    return timed(train, STEPS[device])


def compare_training(width: float, batch_size: int, device: str, rounds: int) -> None:
    overrides = [*SYSTEM, f"model.width={width}", f"recipe.batch_size={batch_size}"]
    network, patch = Job(compose(overrides)).tagger.network, torch.randn(1, 128, 3 * 128)
    assert isinstance(network, TwoStageNetwork)
    network.stage = 1
    require_same_step(network, patch, plain_copy(network, width), as_images(patch))

    rivals: dict[str, Rival] = {"plain": partial(plain_training, width, batch_size, device)}
    rivals |= in_each_precision(overrides, STEPS[device], device)
    if device == "cuda":  # as for TAU, whose features are too many to keep
        streamed = [*overrides, "loader.feature_memory_gb=0"]
        rivals["audiotag, fed from the store"] = partial(
            our_steps, streamed, 3 * STEPS[device], device
        )
    compare(f"A step of {batch_size} patches at width {width} on {device}", rivals, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=float, default=0.25)
    parser.add_argument("--batch-size", type=int, default=100)
    arguments = parser.parse_args()
    compare_training(arguments.width, arguments.batch_size, "cpu", rounds=3)


if __name__ == "__main__":
    main()
