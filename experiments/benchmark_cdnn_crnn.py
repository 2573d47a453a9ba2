"""Times a stage-1 training step of CDNN-CRNN on the CPU against the plain implementation.

python -m experiments.benchmark_cdnn_crnn [--width 0.25] [--batch-size 100]
"""

import argparse

import torch

from experiments.plain_cdnn_crnn import PlainCDNNCRNN
from experiments.timing import compare, seconds, training_steps

STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=float, default=0.125)
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    plain = PlainCDNNCRNN(args.width)
    optimizer = torch.optim.Adam(plain.parameters(), lr=1e-4, weight_decay=1e-4)
    patches = torch.randn(args.batch_size, 3, 128, 128)
    targets = torch.rand(args.batch_size, 10).softmax(1)

    def train_plain() -> None:
        for _ in range(STEPS):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(plain(patches), targets).backward()
            optimizer.step()

    overrides = [
        *("+experiment=cdnn_crnn", "trainer.accelerator=cpu", "data=demo_scenes"),
        *("data.training_locations=2", "data.clips_per_location=1"),
        *(f"model.width={args.width}", f"recipe.batch_size={args.batch_size}"),
    ]
    rivals = {"plain": lambda: seconds(train_plain) / STEPS} | training_steps(overrides, STEPS)
    compare(f"A step of {args.batch_size} patches at width {args.width}", rivals, args.rounds)


if __name__ == "__main__":
    main()
