"""Replayed steps against the same steps launched one by one."""

import random

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.tuner import Tuner

import audiotag
from audiotag.config import compose
from audiotag.training.job import Job
from tests.helpers import (
    TINY,
    TINY_CNN,
    TINY_DATA,
    TINY_SCENES,
    TINY_TWO_STAGE,
    in_process,
    weights_of,
)

pytestmark = pytest.mark.gpu
SGD = ["recipe.optimizer._target_=torch.optim.SGD", "recipe.optimizer.lr=0.01"]
SYSTEMS = {
    "cgrnn": [*TINY, "spatial=imd", "augment=specaugment", *SGD],
    "two_stages": [*TINY_SCENES, *TINY_TWO_STAGE, "recipe.batch_size=20", *SGD],
    "recommended": [*TINY_DATA, *TINY_CNN],
    "weighted": [*TINY, "loss=weighted", *SGD],
    "focal, with a scheduler, a callback and a logger": [
        *(*TINY, "loss=focal", *SGD, "logger=csv"),
        "recipe.scheduler._target_=torch.optim.lr_scheduler.OneCycleLR",
        "+callbacks.rates._target_=pytorch_lightning.callbacks.LearningRateMonitor",
    ],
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


def reading_loss(logits, targets):
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets)
    return loss / max(1, loss.item())


class Watch(Callback):
    pass


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ([f"+augment._target_={__name__}.Louder"], "Louder"),
        ([f"+callbacks.watch._target_={__name__}.Watch"], "Watch"),
        ([f"recipe.loss._target_={__name__}.reading_loss"], "reading_loss"),
        ([f"recipe.loss._target_={__name__}.reading_loss", "recipe.cuda_graphs=true"], ".item()"),
    ],
)
def test_what_cannot_be_recorded_runs_eagerly_and_says_so(tmp_path, replays, capsys, own, cause):
    assert (
        Job(compose([*TINY, *own, "trainer.accelerator=cuda", f"output={tmp_path}"])).run().finished
    )
    said = capsys.readouterr().out
    assert not replays and "runs eagerly" in said and cause in said


def test_a_trainer_of_ones_own_replays_and_its_model_goes_on(tmp_path, replays):
    module, data = audiotag.build([*TINY_DATA, *TINY_CNN[:3], "recipe.min_steps=30"])
    trainer = Trainer(max_epochs=2, accelerator="cuda", devices=1, default_root_dir=tmp_path)
    Tuner(trainer).lr_find(module, datamodule=data, num_training=25)
    trainer.fit(module, data)
    module.save(tmp_path / "own.pt")
    assert len(replays) >= 60
    start = [f"init={tmp_path}/own.pt", "trainer.max_epochs=1", f"output={tmp_path}"]
    run = Job(compose([*TINY_DATA, *start])).run()
    assert (
        run.read_record().cost
        and in_process("combine", run.path, tmp_path / "own.pt", "--output", tmp_path / "both.pt")
        == 0
    )
    on_cpu, on_gpu = (audiotag.load(tmp_path / "both.pt", device=d) for d in ("cpu", "cuda"))
    path = data.audio.split.test[0].path
    assert on_gpu.predict(path) == pytest.approx(on_cpu.predict(path), abs=1e-4)


def test_a_data_modules_features_are_computed_on_the_gpu(tiny_home):
    data = audiotag.Dcase2016Task4DataModule(tiny_home, spatial="imd")
    batch = next(iter(data.test_dataloader()))
    expected, _ = data.on_after_batch_transfer(batch, 0)
    found, _ = data.on_after_batch_transfer([part.cuda() for part in batch], 0)
    assert found.is_cuda
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=1e-3)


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
