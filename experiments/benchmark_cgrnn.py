"""Times CGRNN's training and scoring on the CPU against the plain implementation.

python -m experiments.benchmark_cgrnn [--experiment mfb_imd] [--root DIR]
"""

import argparse
from functools import partial

import torch

from audiotag.config import compose
from audiotag.training.job import Job
from experiments import plain_cgrnn
from experiments.timing import compare, seconds, training_steps

STEPS, SCORED_CLIPS = 30, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiment", default="mfb_imd")
    parser.add_argument("--root", help="a corpus in CHiME-Home's layout (default: demo_home)")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    data = f"data.root={args.root}" if args.root else "data=demo_home"
    overrides = [f"+experiment={args.experiment}", data, "trainer.accelerator=cpu"]
    streams = args.experiment.split("_")
    job = Job(compose(overrides))
    tagger = job.tagger.eval()
    plain = plain_cgrnn.plain_copy(tagger.network, streams)
    features = plain_cgrnn.features_in_memory(job.data.split.train, streams)

    recordings = [job.data.recordings["train"][row] for row in range(SCORED_CLIPS)]
    score_plain = partial(plain_cgrnn.score, plain, [stream[:SCORED_CLIPS] for stream in features])
    score_ours = partial(tagger.score, recordings)
    torch.testing.assert_close(score_ours(), score_plain(), atol=1e-5, rtol=0)
    scoring = {
        "plain, from features": lambda: seconds(score_plain) / SCORED_CLIPS,
        "audiotag, from waveforms": lambda: seconds(score_ours) / SCORED_CLIPS,
    }
    compare("Scoring a clip (217 windows, float32)", scoring, args.rounds)

    optimizer = torch.optim.Adam(plain.parameters())
    targets = job.data.targets("train")
    train_plain = partial(plain_cgrnn.train_epoch, plain, optimizer, features, targets, STEPS)
    training = {"plain": lambda: seconds(train_plain) / STEPS} | training_steps(overrides, STEPS)
    compare("A training step (100 windows)", training, args.rounds)


if __name__ == "__main__":
    main()
