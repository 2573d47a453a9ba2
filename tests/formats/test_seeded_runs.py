"""A short seeded run of each system gives the same figures as before.

A change that is meant to alter training must write them anew:
`python -m tests.formats.test_seeded_runs`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from audiotag.config import compose
from audiotag.training.job import Job
from tests.helpers import QUICK, TINY, TINY_CNN, TINY_DATA, TINY_SCENES, TINY_TWO_STAGE, read_scores

PINNED = Path(__file__).with_name("seeded_runs.json")
# Adam and Muon would magnify the rounding errors in which processors differ.
STEADY = ["trainer.precision=32", "trainer.max_epochs=2"]
STEADY += ["recipe.optimizer._target_=torch.optim.SGD"]
FAST, SLOW = "recipe.optimizer.lr=0.2", "recipe.optimizer.lr=0.03"
RECOMMENDED = [*TINY_CNN, "recipe.min_steps=4", SLOW]
SYSTEMS = {
    "cgrnn": [*TINY, "spatial=imd", "augment=specaugment", FAST],
    "cdnn_crnn": [*TINY_SCENES, *TINY_TWO_STAGE, *QUICK, FAST],
    "recommended_tags": [*TINY_DATA, *RECOMMENDED],
    "recommended_scenes": [*TINY_SCENES, *RECOMMENDED, "features.sr=8000"],
}


def figures_of(system, output):
    run = Job(compose([*SYSTEMS[system], *STEADY, f"output={output}"])).run()
    losses = [[row["train_loss"], row["valid_loss"]] for row in run.read_history()]
    scores = read_scores(run.path / "predictions.csv")[:2]
    return np.concatenate([np.ravel(losses), scores.ravel()])


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_seeded_run_gives_the_pinned_losses_and_scores(system, tmp_path):
    expected = json.loads(PINNED.read_text())[system]
    np.testing.assert_allclose(figures_of(system, tmp_path), expected, atol=5e-4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        figures = {system: figures_of(system, folder).round(6).tolist() for system in SYSTEMS}
    lines = (f'  "{system}": {values}' for system, values in figures.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
