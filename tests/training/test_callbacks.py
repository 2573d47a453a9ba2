"""Schedulers, callbacks and loggers that the config names."""

import math
import shutil
from typing import ClassVar

import pytest
import torch
from pytorch_lightning import Callback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import audiotag
from audiotag import UserError
from audiotag.models.network import Network, Patching, Stage
from tests.helpers import (
    TINY_CNN,
    TINY_DATA,
    job_of,
    make_epoch_two_the_best,
    read_rows,
    tiny_job,
    two_stage_job,
    weights_of,
)

SCHEDULER = "recipe.scheduler._target_=torch.optim.lr_scheduler."
STOCK = "_target_=pytorch_lightning.callbacks."
RATES = f"+callbacks.rates.{STOCK}LearningRateMonitor"
EARLY = [f"+callbacks.stop.{STOCK}EarlyStopping", "+callbacks.stop.monitor=valid/score"]


class Crash(Callback):
    epochs: ClassVar[list[int]] = []

    def on_train_epoch_start(self, trainer, module):
        if self.epochs and trainer.current_epoch == self.epochs[0]:
            self.epochs.pop()
            raise ZeroDivisionError


class CountSteps(Callback):
    def on_train_epoch_end(self, trainer, module):
        module.log("steps", float(trainer.global_step))


class ZeroAtTheEnd(Callback):
    def on_train_end(self, trainer, module):
        next(module.parameters()).data.zero_()


def column(run, name):
    return [row[name] for row in run.read_history()]


def test_a_schedulers_length_follows_the_run(tmp_path):
    run = tiny_job(tmp_path, f"{SCHEDULER}CosineAnnealingLR", RATES, "trainer.max_epochs=4").run()
    expected = [0.001 * (1 + math.cos(math.pi * epoch / 4)) / 2 for epoch in range(4)]
    assert column(run, "lr-Adam") == pytest.approx(expected)


def test_one_cycle_steps_with_each_batch_and_replaces_the_recipes_schedule(tmp_path):
    overrides = [*TINY_DATA, *TINY_CNN, "recipe.min_steps=10", f"{SCHEDULER}OneCycleLR"]
    job = job_of(tmp_path, *overrides)
    job.run()
    (config,) = job.module.trainer.lr_scheduler_configs
    assert config.scheduler.last_epoch == config.scheduler.total_steps >= 10
    with pytest.raises(UserError, match=r"recipe\.schedule would do nothing"):
        job_of(tmp_path, *overrides, "recipe.schedule=linear")


def test_schedulers_can_be_nested(tmp_path):
    parts = ",".join(
        f"{{_target_:torch.optim.lr_scheduler.ExponentialLR,gamma:{g}}}" for g in (0.5, 0.2)
    )
    chained = [f"{SCHEDULER}ChainedScheduler", f"+recipe.scheduler.schedulers=[{parts}]"]
    run = tiny_job(tmp_path, *chained, RATES, "trainer.max_epochs=2").run()
    assert column(run, "lr-Adam") == pytest.approx([1e-3, 1e-4])


def test_a_resumed_run_repeats_plateaus_and_early_stopping(tmp_path, monkeypatch):
    make_epoch_two_the_best(monkeypatch)
    overrides = [f"{SCHEDULER}ReduceLROnPlateau", "+recipe.scheduler.patience=0", RATES, *EARLY]
    overrides += [f"+callbacks.crash._target_={__name__}.Crash", "trainer.max_epochs=9"]
    whole = tiny_job(tmp_path / "whole", *overrides).run()
    assert column(whole, "lr-Adam") == pytest.approx([1e-3, 1e-3, 1e-3, 1e-4, 1e-5])
    job = tiny_job(tmp_path / "resumed", *overrides)
    folder = job.folder
    Crash.epochs.append(3)
    with pytest.raises(ZeroDivisionError):
        job.run()
    resumed = tiny_job(tmp_path / "resumed", *overrides).run()
    assert resumed == folder and resumed.read_record().best_epoch == 2
    assert column(resumed, "train_loss") == column(whole, "train_loss")
    assert column(resumed, "lr-Adam") == column(whole, "lr-Adam")


@pytest.mark.parametrize(("monitor", "best"), [("ap", max), ("valid/loss", min)])
def test_the_monitored_metric_picks_the_epoch(tmp_path, monitor, best):
    overrides = [f"recipe.monitor={monitor}", "trainer.max_epochs=5", "recipe.optimizer.lr=0.3"]
    run = tiny_job(tmp_path, *overrides).run()
    values = column(run, f"valid_{monitor.removeprefix('valid/')}")
    assert run.read_record().best_epoch == values.index(best(values)) + 1


def test_asking_for_early_stopping_keeps_the_best_epoch_in_the_recommended_recipe(tmp_path):
    def keep(*overrides):
        return job_of(tmp_path, *TINY_DATA, *TINY_CNN, *overrides).settings.recipe.keep

    assert keep() == "last"
    assert keep("recipe.patience=2") == keep("recipe.monitor=ap") == keep(*EARLY) == "best"


def test_each_stage_gets_new_callbacks_and_their_values_are_in_the_history(tmp_path):
    run = two_stage_job(tmp_path, f"+callbacks.count._target_={__name__}.CountSteps").run()
    first, second, third = column(run, "steps")
    assert first > 0 and third == 2 * second


def test_weights_that_a_callback_sets_at_the_end_are_kept(tmp_path):
    run = tiny_job(tmp_path, f"+callbacks.zero._target_={__name__}.ZeroAtTheEnd").run()
    assert any(not weight.any() and weight.ndim > 1 for weight in weights_of(run).values())


def test_stock_callbacks_leave_the_result_as_it_is(tmp_path):
    overrides = [*TINY_DATA, *TINY_CNN, "recipe.min_steps=5", "trainer.max_epochs=2"]
    stock = ["+callbacks.save._target_=lightning.pytorch.callbacks.ModelCheckpoint", RATES]
    stock += [f"+callbacks.bar.{STOCK}TQDMProgressBar", "+callbacks.off=null", "logger=csv"]
    run = job_of(tmp_path, *overrides, *stock).run()
    torch.testing.assert_close(weights_of(run), weights_of(job_of(tmp_path, *overrides).run()))
    assert list(run.path.glob("csv/*/checkpoints/*.ckpt"))


@pytest.mark.parametrize("is_finished", [False, True])
def test_tensorboard_and_csv_get_the_runs_scores(tmp_path, is_finished):
    if is_finished:
        tiny_job(tmp_path, "trainer.max_epochs=2").run()
    run = tiny_job(tmp_path, "trainer.max_epochs=2", "logger=tensorboard").run()
    (folder,) = run.path.glob("tensorboard/*")
    events = EventAccumulator(str(folder)).Reload()
    for name in ("train/loss", "valid/loss", "valid/score"):
        expected = column(run, name.replace("/", "_"))
        assert [event.value for event in events.Scalars(name)] == pytest.approx(expected, rel=1e-4)
    assert events.Scalars("test/score")[0].value == pytest.approx(run.read_record().score)

    for _ in range(2):
        assert tiny_job(tmp_path, "trainer.max_epochs=2", "logger=csv").run() == run
    (table,) = run.path.glob("csv/*/metrics.csv")
    assert float(read_rows(table)[-1]["test/score"]) == pytest.approx(run.read_record().score)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([EARLY[0], "+callbacks.stop.monitor=val_loss"], "not logged. Choose from: valid/score"),
        ([*EARLY, "+callbacks.stop.mode=max"], "Give it mode=min"),
        ([*EARLY, "+callbacks.stop.mode=up"], "refuses its settings"),
        ([*EARLY, "+callbacks.stop.patiense=1"], "Did you mean callbacks.stop.patience"),
        (["+callbacks.x._target_=torch.nn.ReLU"], "subclass of pytorch_lightning.Callback"),
        (["logger._target_=torch.nn.ReLU"], "not a pytorch_lightning logger"),
        (["logger=[csv,tensorboard]"], "logger takes one option"),
        (["logger=csv", "+logger.nam=x"], "Did you mean logger.name"),
        ([f"{SCHEDULER}StepLR"], "recipe.scheduler.step_size needs a value"),
        (["recipe.monitor=accuracy"], "Choose from: score, loss, eer"),
        (["recipe.monitor=ap", "recipe.keep=last"], "recipe.monitor would do nothing"),
        (["skip_seen=true"], "there is no init"),
    ],
)
def test_mistakes_show_before_training(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        tiny_job(tmp_path, *overrides)


def test_weights_from_the_end_of_training_survive_a_resume(tmp_path, monkeypatch):
    overrides = [f"+callbacks.zero._target_={__name__}.ZeroAtTheEnd", "trainer.max_epochs=2"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("audiotag.training.outcome.save_model", lambda *_: 1 / 0)
        tiny_job(tmp_path / "resumed", *overrides).run()
    resumed, whole = (tiny_job(tmp_path / name, *overrides).run() for name in ("resumed", "whole"))
    torch.testing.assert_close(weights_of(resumed), weights_of(whole))


def test_a_job_that_is_run_again_starts_from_the_same_weights(tmp_path):
    job = tiny_job(tmp_path)
    expected = weights_of(run := job.run())
    shutil.rmtree(run.path)
    assert job.run() == run
    torch.testing.assert_close(weights_of(run), expected)
    job.settings.recipe.optimizer["lr"] = 0.1
    with pytest.raises(UserError, match="settings cannot be changed"):
        job.run()


def test_the_last_weights_include_a_last_epoch_that_is_cut_short(tmp_path):
    job = tiny_job(
        tmp_path,
        "trainer.max_epochs=9",
        "trainer.limit_train_batches=2",
        "+trainer.max_steps=3",
        "recipe.keep=last",
    )
    shorter = tiny_job(tmp_path, "trainer.limit_train_batches=2").run()
    run = job.run()
    assert run.read_record().best_epoch == 2
    assert any(not weight.equal(weights_of(shorter)[n]) for n, weight in weights_of(run).items())


class WithFrozenNorm(Network):
    def __init__(self, classes, **_):
        super().__init__(Patching(32, 32, 32, 32))
        self.norm, self.dense = torch.nn.BatchNorm1d(40).eval(), torch.nn.Linear(40, classes)

    def forward(self, patches):
        return self.dense(self.norm(patches.mean(1)))


def test_a_layer_that_a_network_builds_in_eval_mode_stays_in_it(tmp_path):
    run = tiny_job(
        tmp_path, f"model._target_={__name__}.WithFrozenNorm", "trainer.max_epochs=2"
    ).run()
    assert not weights_of(run)["network.norm.running_mean"].any()


def test_pruning_works_with_the_recommended_recipe(tmp_path):
    pruning = [f"+callbacks.c.{STOCK}ModelPruning", "+callbacks.c.pruning_fn=l1_unstructured"]
    overrides = [*TINY_DATA, *TINY_CNN, "recipe.min_steps=5", "trainer.max_epochs=2", *pruning]
    model = audiotag.load(job_of(tmp_path, *overrides, "+callbacks.c.amount=0.5").run().path)
    weights = torch.cat([weight.flatten() for weight in model.parameters()])
    assert float((weights == 0).float().mean()) == pytest.approx(0.75, abs=0.02)


class Lazy(Network):
    def __init__(self, classes, frozen="hidden", **_):
        super().__init__(Patching(32, 32, 32, 32))
        self.hidden, self.dense = torch.nn.LazyLinear(4), torch.nn.LazyLinear(classes)
        self.stages = [Stage(rates={frozen: 0})]

    def forward(self, patches):
        return self.dense(self.hidden(patches.mean(1)))


def test_lazy_layers_work_and_a_stage_must_name_real_parts(tmp_path):
    job = tiny_job(tmp_path, f"model._target_={__name__}.Lazy")
    before = job.tagger.network.hidden.weight.clone()
    assert audiotag.load(job.run().path, trust=True).network.hidden.weight.equal(before)
    with pytest.raises(UserError, match=r"no such part\. Did you mean hidden"):
        tiny_job(tmp_path, f"model._target_={__name__}.Lazy", "+model.frozen=hiden")
