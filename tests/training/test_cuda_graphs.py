"""Replayed steps against the same steps launched one by one."""

import random

import pytest
import torch

from audiotag.config import compose
from audiotag.training.job import Job
from tests.helpers import TINY, TINY_CNN, TINY_DATA, TINY_SCENES, TINY_TWO_STAGE, weights_of

pytestmark = pytest.mark.gpu
SGD = ["recipe.optimizer._target_=torch.optim.SGD", "recipe.optimizer.lr=0.01"]
SYSTEMS = {
    "cgrnn": [*TINY, "spatial=imd", "augment=specaugment", *SGD],
    "two_stages": [*TINY_SCENES, *TINY_TWO_STAGE, "recipe.batch_size=20", *SGD],
    "recommended": [*TINY_DATA, *TINY_CNN],
}


class Louder(torch.nn.Module):
    """Draws in Python, so a recording would repeat one gain for ever."""

    def forward(self, patches):
        return patches + random.random()


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: calls.append(1) or replay(g))
    return calls


def test_a_users_own_layer_is_not_recorded(tmp_path, replays):
    own = [f"+augment._target_={__name__}.Louder", "trainer.accelerator=cuda"]
    assert Job(compose([*TINY, *own, f"output={tmp_path}"])).run().finished
    assert not replays


@pytest.mark.parametrize("precision", ["32", "bf16"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_replays_train_the_same_weights(tmp_path, monkeypatch, replays, system, precision):
    overrides = [*SYSTEMS[system], "trainer.accelerator=cuda", "trainer.max_epochs=2"]
    overrides += [f"trainer.precision={precision}"]
    slow = ["recipe.cuda_graphs=false", "loader.keep_on_gpu=false"]
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)

    replayed = Job(compose([*overrides, f"output={tmp_path}/replayed"])).run()
    count = len(replays)
    launched = Job(compose([*overrides, *slow, f"output={tmp_path}/launched"])).run()
    assert len(replays) == count > 2
    torch.testing.assert_close(weights_of(replayed), weights_of(launched), atol=1e-4, rtol=1e-4)
