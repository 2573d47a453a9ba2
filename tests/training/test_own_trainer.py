"""`audiotag.build` and the data modules, in a plain Trainer."""

import math
import subprocess
import sys

import hydra
import numpy as np
import pytest
import torch
from nnAudio.features import MelSpectrogram
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, LearningRateFinder, ModelCheckpoint
from pytorch_lightning.tuner import Tuner

import audiotag
from audiotag import UserError
from audiotag.training.cuda_graphs import users_code
from tests.helpers import (
    QUICK,
    TINY,
    TINY_CNN,
    TINY_DATA,
    TINY_SCENES,
    TINY_TWO_STAGE,
    job_of,
    read_scores,
    weights_of,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning_fabric.utilities.warnings.PossibleUserWarning"
)
CGRNN = [override for override in TINY if override not in QUICK]
CNN = [
    override for override in (*TINY_DATA, *TINY_CNN, "recipe.min_steps=5") if override not in QUICK
]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trainer_of(**arguments):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return Trainer(**{"max_epochs": 2, "accelerator": "cpu"} | quiet | arguments)


@pytest.mark.parametrize("system", [CGRNN, CNN], ids=["cgrnn", "recommended"])
def test_a_plain_trainer_gives_the_jobs_model(tmp_path, system):
    as_a_job = [*QUICK, "trainer.max_epochs=2", "trainer.precision=32", "recipe.keep=last"]
    run = job_of(tmp_path, *system, *as_a_job).run()
    module, data = audiotag.build(system)
    trainer = trainer_of()
    trainer.fit(module, data)
    assert {"train/loss", "valid/loss", "valid/score"} <= trainer.callback_metrics.keys()
    (tested,) = trainer.test(module, data, verbose=False)
    assert tested["test/score"] == pytest.approx(run.read_record().score)
    predicted = torch.cat(trainer.predict(module, data))
    np.testing.assert_allclose(predicted, read_scores(run.path / "predictions.csv"), atol=1e-6)

    module.save("own.pt")
    own, jobs = audiotag.load("own.pt"), audiotag.load(run.path)
    torch.testing.assert_close(own.state_dict(), dict(weights_of(run)))
    assert own.thresholds == pytest.approx(jobs.thresholds) and own.seen == jobs.seen


def test_checkpoints_hold_the_weights_that_were_validated():
    module, data = audiotag.build(CNN)
    best = ModelCheckpoint(monitor="valid/loss")
    stop = EarlyStopping("valid/loss", patience=1, min_delta=9)
    trainer = trainer_of(max_epochs=5, callbacks=[best, stop])
    trainer.fit(module, data)
    assert trainer.current_epoch == 2
    loaded = audiotag.TaggerModule.load_from_checkpoint(best.best_model_path)
    loaded.save("best.pt")
    assert audiotag.load("best.pt").seen == module.tagger.seen
    (validated,) = trainer_of().validate(loaded, data, verbose=False)
    assert validated["valid/loss"] == pytest.approx(float(best.best_model_score))
    again = trainer.test(ckpt_path="best", datamodule=data, verbose=False)
    assert again == trainer_of().test(loaded, data, verbose=False)


def test_fast_dev_run_and_the_learning_rate_finder():
    module, data = audiotag.build(CNN)
    trainer_of(fast_dev_run=True).fit(module, data)
    trainer = trainer_of(max_epochs=5)
    found = Tuner(trainer).lr_find(
        module, datamodule=data, num_training=25, early_stop_threshold=None
    )
    assert module.lr == found.suggestion() != 0.005
    trainer.fit(module, data)
    assert trainer.optimizers[0].defaults["lr"] == module.lr and trainer.current_epoch == 5


def test_each_stage_can_be_saved():
    module, data = audiotag.build([*TINY_SCENES, *TINY_TWO_STAGE])
    for stage in (1, 2):
        module.start_stage(stage)
        trainer = trainer_of(max_epochs=1, enable_checkpointing=False)
        trainer.fit(module, data)
        module.save("model.pt")
        found = audiotag.load("model.pt").predict(data.audio.split.test[0].path)
        assert [*found.values()] == pytest.approx(
            trainer.predict(module, data)[0][0].tolist(), abs=1e-5
        )


def test_a_module_is_not_tested_on_what_it_learnt_from():
    module, data = audiotag.build(CGRNN)
    trainer_of(max_epochs=1).fit(module, data)
    with pytest.raises(UserError, match="has learnt from"):
        trainer_of().test(module, audiotag.build([*CGRNN, "fold=1"])[1])


def test_saving_loses_nothing(tmp_path):
    module, data = audiotag.build(CGRNN)
    (tmp_path / "mine.pt").write_text("mine")
    with pytest.raises(UserError, match="overwrite=True"):
        module.save("mine.pt", data)
    module.tagger.network.extra = torch.nn.Linear(1, 1)
    with pytest.raises(UserError, match="cannot be saved"):
        module.save("new.pt", data)


def test_keys_of_a_jobs_trainer_are_named_and_the_callers_hydra_survives(tmp_path):
    (tmp_path / "app.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        with pytest.warns(UserWarning, match=r"does not follow trainer\.max_epochs"):
            audiotag.build([*CGRNN, "trainer.max_epochs=3"])
        assert hydra.compose("app").answer == 42


SCRIPT = """
import sys, audiotag
from pytorch_lightning import Trainer
if __name__ == "__main__":
    module, data = audiotag.build(sys.argv[2:])
    trainer = Trainer(max_epochs=1, accelerator="cpu", devices=2, strategy=sys.argv[1])
    trainer.fit(module, data)
    module.save("model.pt")
    (tested,) = trainer.test(module, data)
    if trainer.is_global_zero:
        open("score", "w").write(str(tested["test/score"]))
"""


@pytest.mark.parametrize(
    "strategy",
    ["ddp", *(pytest.param(s, marks=pytest.mark.slow) for s in ("ddp_spawn", "ddp_notebook"))],
)
def test_ddp_scores_each_test_clip_once_with_the_saved_model(tmp_path, monkeypatch, strategy):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py", strategy, *CNN]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    module, data = audiotag.build([*TINY_DATA, "init=model.pt"])
    (tested,) = trainer_of().test(module, data, verbose=False)
    assert tested["test/score"] == pytest.approx(float((tmp_path / "score").read_text()))


class Linear(LightningModule):
    def __init__(self, bins, classes):
        super().__init__()
        self.layer, self.shapes = torch.nn.Linear(bins, classes), set()

    def training_step(self, batch):
        features, targets = batch
        self.shapes.add(features.shape[1:])
        return torch.nn.functional.binary_cross_entropy_with_logits(
            self.layer(features.mean(1)), targets
        )

    validation_step = test_step = predict_step = training_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def test_the_chime_data_module_feeds_any_lightning_module(tiny_home):
    data = audiotag.Dcase2016Task4DataModule(tiny_home, fold=1, spatial="imd", batch_size=8)
    module, trainer = Linear(40 + 257, len(data.classes)), trainer_of(max_epochs=1)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    assert len(trainer.predict(module, data)) == len(data.test_dataloader())
    assert module.shapes == {(249, 297)}
    parts = (data.train_dataloader(), data.val_dataloader(), data.test_dataloader())
    train, valid, test = ({clip.group for clip in part.dataset.clips} for part in parts)
    assert train.isdisjoint(test) and train.isdisjoint(valid)


def test_a_stock_nnaudio_layer_runs_after_the_transfer(tiny_home):
    layer = MelSpectrogram(sr=16_000, n_mels=20, verbose=False)
    data = audiotag.Dcase2016Task4DataModule(tiny_home, layer, sample_rate=16_000)
    loader = data.test_dataloader()
    features, targets = data.on_after_batch_transfer(next(iter(loader)), 0)
    clip = loader.dataset.clips[0]
    waveform = data.audio.recordings["test"][0].mean(0, keepdims=True)
    torch.testing.assert_close(features[0], layer(torch.tensor(waveform))[0].T)
    assert {name for name, one in zip(data.classes, targets[0], strict=True) if one} == {
        *clip.labels
    }
    with pytest.raises(UserError, match="weights to learn"):
        audiotag.Dcase2016Task4DataModule(tiny_home, "trainable_mel")


def test_the_tau_data_module_gives_phams_spectrograms():
    folder = job_of("runs", *TINY_SCENES, *TINY_TWO_STAGE).corpus.folder
    data = audiotag.Dcase2019Task1ADataModule(folder, batch_size=2)
    features, targets = data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)
    assert features.shape[::2] == (2, 3 * 128) and targets.sum(1).tolist() == [1, 1]


def test_loaders_without_their_data_module_train_the_same_and_guard_the_test():
    (module, data), (other, its_data) = audiotag.build(CNN), audiotag.build(CNN)
    trainer_of().fit(module, data)
    trainer_of().fit(other, its_data.train_dataloader(), its_data.val_dataloader())
    torch.testing.assert_close(other.state_dict(), module.state_dict())
    assert other.tagger.seen == module.tagger.seen

    another_fold, thresholds = audiotag.build([*CNN, "fold=1"])[1], other.tagger.thresholds
    with pytest.raises(UserError, match="has learnt from"):
        trainer_of().test(other, another_fold.test_dataloader())
    trainer_of().validate(other, its_data.test_dataloader(), verbose=False)
    assert other.tagger.thresholds == thresholds
    with pytest.raises(UserError, match="Test clips must not choose"):
        trainer_of().fit(other, its_data.train_dataloader(), its_data.test_dataloader())
    with pytest.raises(UserError, match=r"trainer\.fit\(module, data\)"):
        trainer_of().fit(other, another_fold.train_dataloader())


def test_what_was_seen_travels_with_checkpoints_and_weights():
    module, data = audiotag.build(CGRNN)
    trainer = trainer_of(max_epochs=1)
    trainer.fit(module, data)
    trainer.save_checkpoint("fold0.ckpt")
    with pytest.raises(UserError, match="has learnt from"):
        trainer_of().test(*audiotag.build([*CGRNN, "fold=1"]), ckpt_path="fold0.ckpt")
    other, other_data = audiotag.build([*CGRNN, "fold=1"])
    other.load_state_dict(module.state_dict())
    with pytest.raises(UserError, match="has learnt from"):
        trainer_of().test(other, other_data)
    with pytest.raises(UserError, match="other features"):
        trainer_of().test(
            *audiotag.build([*CGRNN, "features.hop_length=200"]), ckpt_path="fold0.ckpt"
        )
    with pytest.raises(UserError, match="is a checkpoint"):
        audiotag.load("fold0.ckpt")


def test_the_finders_callback_sets_the_peak_of_the_schedule():
    module, data = audiotag.build(CNN)
    trainer = trainer_of(
        max_epochs=5,
        callbacks=[LearningRateFinder(num_training_steps=25, early_stop_threshold=None)],
    )
    trainer.fit(module, data)
    assert trainer.lr_scheduler_configs[0].scheduler.base_lrs == [module.lr] != [0.005]
    assert (
        audiotag.TaggerModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path).lr
        == module.lr
    )


def test_trainer_flags_mean_what_they_mean_in_lightning(monkeypatch):
    def steps(**flags):
        trainer = trainer_of(max_epochs=1, **flags)
        trainer.fit(*audiotag.build(CNN))
        return trainer.global_step

    assert steps(accumulate_grad_batches=2) == math.ceil(steps() / 2)
    assert steps(overfit_batches=2) == 2
    with pytest.raises(UserError, match="Give it mode=max"):
        steps(callbacks=[ModelCheckpoint(monitor="valid/ap")])
    monkeypatch.setenv("PL_GLOBAL_SEED", "7")
    assert audiotag.build(CNN)[0].settings.seed == 7
    assert audiotag.build([*CNN, "seed=2"])[0].settings.seed == 2


def own_loss(logits, targets):
    return (logits.sigmoid() - targets).square().mean()


class Watch(Callback):
    pass


@pytest.mark.parametrize(
    ("override", "callback", "found"),
    [
        ("loss=focal", EarlyStopping("valid/loss"), None),
        ("recipe.loss._target_=torch.nn.BCEWithLogitsLoss", ModelCheckpoint(), None),
        (f"recipe.loss._target_={__name__}.own_loss", ModelCheckpoint(), "own_loss"),
        ("loss=standard", Watch(), "Watch"),
    ],
)
def test_only_users_code_stands_in_the_way_of_cuda_graphs(override, callback, found):
    module, data = audiotag.build([*CNN, override])
    Trainer(callbacks=[callback], accelerator="cpu", fast_dev_run=True).fit(module, data)
    assert users_code(module) == found
    if not found:
        module.tagger.network.register_forward_hook(lambda *_: None)
        assert users_code(module) == "a hook on tagger.network"
