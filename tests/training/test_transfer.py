"""`+experiment=transfer` and fine-tuning."""

import io
import shutil

import numpy as np
import pytest
from pytorch_lightning import Trainer

import audiotag
from audiotag import UserError
from audiotag.inference.export import export_onnx
from audiotag.models.pretrained.yamnet_statistics import YamnetStatistics
from audiotag.training import solved_stage
from tests.helpers import (
    PITCHES,
    call,
    folder_job,
    in_process,
    job_of,
    read_rows,
    read_scores,
    write_classes,
    write_wav,
)

SMALL = "join.overrides=['+experiment=recommended','model.channels=8','recipe.min_steps=4']"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    root = tmp_path_factory.mktemp("transfer") / "calls"
    write_classes(root, lambda name, number: f"{name}/{number}.wav", count=6)
    return root


@pytest.fixture
def transfer(yamnet_file, tmp_path):
    def job(root, *overrides):
        data = ["data=folder", f"data.root={root}", "trainer.accelerator=cpu"]
        return job_of(
            tmp_path / "runs",
            "+experiment=transfer",
            f"model.weights={yamnet_file}",
            *data,
            *overrides,
        )

    return job


def require_predict_agrees(run, job):
    model = audiotag.load(run.path)
    found = [[*model.predict(clip.path).values()] for clip in job.data.split.test]
    np.testing.assert_allclose(found, read_scores(run.path / "predictions.csv"), atol=1e-4)
    return model


@pytest.mark.parametrize("task", ["scenes", "tags"])
def test_a_handful_of_clips_gives_a_model_that_needs_nothing_else(
    calls, transfer, task, yamnet_file
):
    job = transfer(calls, f"data.task={task}", "logger=csv")
    record = (run := job.run()).read_record()
    assert record.score == (task == "scenes") and record.outside_data == ["YAMNet"]
    assert any("almost no mistakes" in note for note in record.notes)
    model = require_predict_agrees(run, job)
    assert model.seen.validated < model.seen.trained
    assert str(yamnet_file).encode() not in run.model.read_bytes()
    assert "test/score" in next(run.path.glob("csv/*/metrics.csv")).read_text()
    assert audiotag.report(run.path, metric="ap")[0]["multiply_adds"] > 60e6


def test_each_window_is_embedded_once_wherever_the_weights_lie(
    calls, transfer, yamnet_file, tmp_path, empty_cache, monkeypatch
):
    embedded, embed = [], YamnetStatistics._embed
    monkeypatch.setattr(
        YamnetStatistics, "_embed", lambda self, clips: embedded.extend(clips) or embed(self, clips)
    )
    runs = [transfer(calls, f"fold={fold}").run() for fold in (0, 1)]
    assert sum(bool(clip.any()) for clip in embedded) == 18
    copy = shutil.copy(yamnet_file, tmp_path / "copy.tflite")
    assert transfer(calls, "fold=0", f"model.weights={copy}").folder == runs[0]


def test_a_large_corpus_is_judged_on_its_validation_clips(calls, transfer, monkeypatch):
    monkeypatch.setattr(solved_stage, "MOST_CROSS_VALIDATED", 5)
    job = transfer(calls)
    model = audiotag.load((run := job.run()).path)
    assert model.seen.validated.isdisjoint(model.seen.trained)
    found = [[*model.predict(clip.path).values()] for clip in job.data.split.valid]
    np.testing.assert_allclose(found, read_scores(run.path / "valid_predictions.csv"), atol=1e-4)


def test_what_yamnet_cannot_hear_is_learnt_by_the_joined_network(transfer, tmp_path):
    for number in range(60):
        hertz = (10_000, 13_000)[number % 2]
        write_wav(tmp_path / f"high/{hertz}/{number}.wav", call(hertz, 1, 32_000, number), 32_000)
    job = transfer(tmp_path / "high", SMALL, "data.valid_fraction=0.3")
    record = (run := job.run()).read_record()
    assert record.earlier_stages[0].score < 0.85 and record.score == 1
    assert {row["stage"] for row in read_rows(run.path / "history.csv")} == {"1", "2"}
    assert not list(run.path.glob(".join*"))
    model = require_predict_agrees(run, job)
    assert model.shares[1] > 0.5 and export_onnx(model, io.BytesIO()) < 1e-4


def test_fine_tuning_changes_only_the_last_blocks(calls, transfer):
    job = transfer(
        calls, "fine_tune.blocks=2", "trainer.max_epochs=1", "recipe.min_steps=1", "join.when=never"
    )
    before = [layer.weight.clone() for layer in job.tagger.parts["features"].pretrained.body]
    model = require_predict_agrees(run := job.run(), job)
    after = model.parts["features"].pretrained.body
    assert [not one.equal(layer.weight) for one, layer in zip(before, after, strict=True)] == [
        False
    ] * 23 + [True] * 4
    assert run.read_record().score == 1 and model.seen.validated.isdisjoint(model.seen.trained)


def test_it_trains_in_a_trainer_of_ones_own(calls, yamnet_file, tmp_path):
    module, data = audiotag.build(
        [
            "+experiment=transfer",
            f"model.weights={yamnet_file}",
            "data=folder",
            f"data.root={calls}",
        ]
    )
    trainer = Trainer(max_epochs=2, accelerator="cpu", default_root_dir=tmp_path)
    trainer.fit(module, data)
    module.save(tmp_path / "model.pt")
    assert trainer.test(module, data)[0]["test/score"] == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("recipe.optimizer.lr=0.1", "takes its keys from join.overrides"),
        ("loss=focal", "loss would do nothing"),
        ("join.when=never trainer.max_epochs=3", "does not train by gradient"),
        ("fine_tune.lr=0.1", "fine_tune.blocks is not set"),
        ("fine_tune.blocks=15", "this network has 14"),
        ("join.overrides=['model.chanels=1']", "join.overrides: Unknown key"),
        ("join.overrides=['seed=3']", "seed cannot be set for the joined system alone"),
        ("model.weights=nowhere", "nowhere does not exist"),
    ],
)
def test_mistakes_show_before_training(calls, transfer, overrides, message):
    with pytest.raises(UserError, match=message):
        transfer(calls, *overrides.split())


def test_later_thresholds_come_from_the_same_cross_validated_clips(
    calls, transfer, tmp_path, capsys
):
    strict = transfer(calls, "data.task=tags", "thresholds.precision=0.5").run()
    assert audiotag.load(strict.path, precision=0.5).thresholds == pytest.approx(
        audiotag.load(strict.path).thresholds
    )
    other = transfer(calls, "data.task=tags", "seed=1").run()
    assert in_process("combine", strict.path, other.path, "--output", tmp_path / "both.pt") == 0
    clips = strict.read_record().cross_validated.clips
    assert f"a precision of 0.5, on {clips} clips" in capsys.readouterr().out


def test_classes_that_differ_only_in_direction_get_the_joined_network(transfer, tmp_path):
    gains = {"left": [[1], [0.2]], "right": [[0.2], [1]]}
    for name, hertz in (PITCHES | {"left": 500, "right": 500}).items():
        for number in range(8):
            sound = call(hertz, 1, seed=[ord(name[0]), number]) * np.float32(
                gains.get(name, [[1], [1]])
            )
            write_wav(tmp_path / f"mixed/{name}/{number}.wav", sound, 8000)
    model = audiotag.load(transfer(tmp_path / "mixed", SMALL, "trainer.max_epochs=12").run().path)
    heard = [
        model.timeline(call(500, 1, seed=seed) * np.float32(gain), 8000).labels == [name]
        for name, gain in gains.items()
        for seed in range(5)
    ]
    assert sum(heard) >= 9


@pytest.mark.gpu
@pytest.mark.parametrize(
    "more", [f"join.when=always {SMALL}", "join.when=never fine_tune.blocks=2"]
)
def test_on_a_gpu_it_gives_a_model_that_scores_the_same_on_a_cpu(calls, transfer, more):
    job = transfer(calls, "trainer.accelerator=cuda", "trainer.max_epochs=2", *more.split())
    require_predict_agrees(run := job.run(), job)
    student = folder_job(calls, f"distill.teacher={run.path}", "trainer.accelerator=cuda")
    require_predict_agrees(student.run(), student)
