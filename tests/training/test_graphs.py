"""Replayed steps against the same steps launched one by one."""

import pytest
import torch

from audiotag.config import compose
from audiotag.training import graphs
from audiotag.training.job import Job
from tests.helpers import TINY, TINY_CNN, TINY_DATA, TINY_SCENES, TINY_TWO_STAGE, weights_of

pytestmark = pytest.mark.gpu
SGD = ["recipe.optimizer._target_=torch.optim.SGD", "recipe.optimizer.lr=0.01"]
SYSTEMS = {
    "cgrnn": [*TINY, "spatial=imd", "augment=specaugment", *SGD],
    "two_stages": [*TINY_SCENES, *TINY_TWO_STAGE, "recipe.batch_size=20", *SGD],
    "recommended": [*TINY_DATA, *TINY_CNN],
}


@pytest.mark.parametrize("precision", ["32", "bf16"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_replays_train_the_same_weights(tmp_path, monkeypatch, system, precision):
    overrides = [*SYSTEMS[system], "trainer.accelerator=cuda", "trainer.max_epochs=2"]
    overrides += [f"trainer.precision={precision}"]
    fast = ["recipe.cuda_graphs=true", "loader.keep_on_gpu=true"]
    replays, replay = [], graphs.RecordedStep.replay
    monkeypatch.setattr(graphs.RecordedStep, "replay", lambda *a: replays.append(1) or replay(*a))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)

    replayed = Job(compose([*overrides, *fast, f"output={tmp_path}/replayed"])).run()
    count = len(replays)
    launched = Job(compose([*overrides, f"output={tmp_path}/launched"])).run()
    assert len(replays) == count > 2
    torch.testing.assert_close(weights_of(replayed), weights_of(launched), atol=1e-4, rtol=1e-4)
