import re

import numpy as np
import pytest
import torch
import yaml
from sklearn.metrics import average_precision_score, roc_auc_score

import audiotag
from audiotag import UserError
from audiotag.config import compose
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.summary import print_summary
from audiotag.training.job import Job
from tests.helpers import (
    QUICK,
    TINY_CGRNN,
    make_epoch_two_the_best,
    noise,
    read_rows,
    read_scores,
    scores_of,
    tiny_job,
    weights_of,
    write_wav,
)


def job_on(root, *overrides):
    return Job(
        compose([f"data.root={root}", f"output={root}/runs", *TINY_CGRNN, *QUICK, *overrides])
    )


def test_the_run_folder_is_a_consistent_record(finished):
    job, run = finished
    assert {path.name for path in run.path.glob("[!.]*")} == {
        *("config.yaml", "splits.csv", "account.csv", "history.csv", "model.pt", "metrics.json"),
        *("predictions.csv", "valid_predictions.csv", "submission.csv"),
    }
    assert yaml.safe_load((run.path / "config.yaml").read_text()) == job.config
    splits, metrics = read_rows(run.path / "splits.csv"), run.read_metrics()
    assert (metrics["metric"], metrics["protocol"], metrics["fold"]) == ("eer", "strict", "eval")

    test = [row for row in splits if row["part"] == "test"]
    predictions = read_rows(run.path / "predictions.csv")
    assert [row["file"] for row in predictions] == [row["file"] for row in test]
    for tag in "cmfvpbo":
        truth = [tag in row["labels"].split(";") for row in test]
        scores = [float(row[tag]) for row in predictions]
        for name, reference in (("auc", roc_auc_score), ("ap", average_precision_score)):
            expected = pytest.approx(reference(truth, scores)) if any(truth) else None
            assert metrics[name]["per_class"][tag] == expected
    defined = [value for value in metrics["per_class"].values() if value is not None]
    assert metrics["score"] == pytest.approx(np.mean(defined))

    history = read_rows(run.path / "history.csv")
    patches = 8 * sum(row["part"] == "train" for row in splits)
    assert [(row["epoch"], int(row["examples"])) for row in history] == [
        (e, patches) for e in "123"
    ]
    submission = (run.path / "submission.csv").read_text().splitlines()
    assert len(submission) == 7 * len(test)
    assert submission[1] == f"generated.s5_chunk0.16kHz.wav,m,{predictions[0]['m']}"


def test_it_learns_and_keeps_the_best_validation_epoch(tmp_path):
    overrides = ["+experiment=mfb_imd", "data.segments=24", "data.chunks_per_segment=8"]
    overrides += ["model.filters=24", "model.gru_units=24", "model.dense_units=64"]
    overrides += ["recipe.batch_size=32", "recipe.optimizer.lr=0.01", "model.valid_hop=4"]
    run = tiny_job(tmp_path, *overrides, "trainer.max_epochs=6").run()
    metrics = run.read_metrics()
    assert metrics["score"] < 0.15
    best = min(float(row["valid_score"]) for row in read_rows(run.path / "history.csv"))
    assert metrics["valid"]["score"] == pytest.approx(best)


def test_a_worse_later_epoch_is_not_the_model(tmp_path, monkeypatch):
    two_epochs = tiny_job(tmp_path, "trainer.max_epochs=2")
    make_epoch_two_the_best(monkeypatch)
    run = tiny_job(tmp_path, "trainer.max_epochs=4").run()
    assert run.read_metrics()["best_epoch"] == 2
    torch.testing.assert_close(weights_of(run), weights_of(two_epochs.run()), atol=0, rtol=0)


def test_test_clips_decide_nothing(home_copy):
    job = job_on(home_copy, "trainer.max_epochs=3")
    before = job.run()
    for seed, clip in enumerate(job.data.split.test):
        write_wav(clip.path, noise(2, 192_000, seed=seed), 48_000)
        (home_copy / clip.file.replace(".48kHz.wav", ".csv")).write_text("majorityvote,")
    after = job_on(home_copy, "trainer.max_epochs=3").run()
    assert after != before and after.read_metrics()["score"] is None
    torch.testing.assert_close(weights_of(after), weights_of(before), atol=0, rtol=0)
    assert audiotag.load(after.path).thresholds == audiotag.load(before.path).thresholds


def test_a_finished_run_is_left_untouched(finished):
    job, run = finished
    before = {path: path.stat().st_mtime_ns for path in run.path.iterdir()}
    assert Job(job.config).run() == run
    assert {path: path.stat().st_mtime_ns for path in run.path.iterdir()} == before


@pytest.mark.parametrize("stop_after", [2, 4])
def test_a_resumed_run_ends_like_an_undisturbed_one(tmp_path, monkeypatch, capsys, stop_after):
    overrides = ["trainer.max_epochs=4", "augment=specaugment"]
    undisturbed = tiny_job(tmp_path / "a", *overrides).run()

    def fail(run, epochs):
        if len(epochs) == stop_after:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(RunFolder, "write_history", fail)
        tiny_job(tmp_path / "b", *overrides).run()
    capsys.readouterr()
    resumed = tiny_job(tmp_path / "b", *overrides).run()
    assert len(re.findall("^Epoch", capsys.readouterr().out, re.MULTILINE)) == 4 - stop_after
    histories = [read_rows(run.path / "history.csv") for run in (resumed, undisturbed)]
    assert [row | {"seconds": 0} for row in histories[0]] == [
        row | {"seconds": 0} for row in histories[1]
    ]
    torch.testing.assert_close(weights_of(resumed), weights_of(undisturbed), atol=0, rtol=0)


@pytest.mark.parametrize(
    "override",
    [
        "trainer.accumulate_grad_batches=3",
        "loader.feature_memory_gb=0",
        "loader.feature_memory_gb=0 loader.workers=1",
    ],
)
def test_how_batches_arrive_does_not_change_training(tmp_path, override):
    plain = ["trainer.precision=32", "model.dropout=0", "recipe.optimizer._target_=torch.optim.SGD"]
    plain += ["recipe.optimizer.lr=0.5", "spatial=imd"]
    expected = tiny_job(tmp_path / "a", *plain).run()
    found = tiny_job(tmp_path / "b", *plain, *override.split()).run()
    torch.testing.assert_close(weights_of(found), weights_of(expected), atol=1e-5, rtol=0)


def test_a_stock_trainable_nnaudio_layer_learns(tmp_path):
    job = tiny_job(tmp_path, "features=trainable_mel", "features.trainable_STFT=true")
    before = {name: value.clone() for name, value in job.tagger.front_end.named_parameters()}
    after = dict(audiotag.load(job.run().path).front_end.named_parameters())
    assert len(before) == 3
    assert all((after[name] - before[name]).abs().max() > 1e-3 for name in before)


@pytest.mark.parametrize("spatial", ["imd", "ild", "ipd"])
def test_silence_dead_channels_and_tiny_files_train_in_bf16(home_copy, spatial):
    odd = [np.zeros((2, 192_000)), noise(2, 192_000) * [[1], [0]], noise(2, 1), noise(2, 480)]
    for number, waveform in enumerate(odd):
        for segment in (0, 1, 2):
            name = f"chunks/generated.s{segment}_chunk{number}.48kHz.wav"
            write_wav(home_copy / name, waveform, 48_000)
    overrides = ["augment=specaugment", "trainer.precision=bf16", "trainer.gradient_clip_val=1"]
    run = job_on(home_copy, f"spatial={spatial}", *overrides).run()
    assert run.read_metrics()["precision"] == "bf16-mixed"
    assert np.isfinite(read_scores(run.path / "predictions.csv")).all()


def test_a_loss_that_is_not_finite_leaves_no_result(tmp_path):
    with pytest.raises(UserError, match="loss is not finite"):
        tiny_job(tmp_path, "recipe.optimizer.lr=1e37", "recipe.batch_size=8").run()
    assert {path.name for path in tmp_path.glob("*/[!.]*")} == {
        "config.yaml",
        "splits.csv",
        "account.csv",
        "error.txt",
    }


def test_spatial_features_on_mono_audio_are_refused(home_copy):
    write_wav(home_copy / "chunks/generated.s1_chunk2.48kHz.wav", noise(1, 999))
    with pytest.raises(UserError, match=r"s1_chunk2.48kHz.wav: is mono.*\n.*spatial=none"):
        job_on(home_copy, "spatial=imd").run()
    for path in home_copy.glob("chunks/*.wav"):
        write_wav(path, noise(1, 999).repeat(2, axis=0))
    with pytest.raises(UserError, match="Left and right are the same"):
        job_on(home_copy, "spatial=imd").run()
    assert not (home_copy / "runs").exists()


def test_audio_under_two_names_never_lies_in_two_parts(tmp_path):
    rows = ["file,label"]
    for number in range(60):
        source = number % 45  # the last 15 repeat the first
        write_wav(tmp_path / f"{source}_{number}.wav", noise(1, 16_000, seed=source))
        rows.append(f"{source}_{number}.wav,{'ab'[source % 2]}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    job = job_on(tmp_path, "data=manifest", f"data.path={tmp_path}/t.csv")
    run = job.run()
    splits = read_rows(run.path / "splits.csv")
    assert len({(row["file"].split("_")[0], row["part"]) for row in splits}) == 45
    assert len(splits) == 60
    assert "30 files share audio" in run.read_metrics()["notes"][0]


def test_fold_all_has_no_test_score(tmp_path, capsys):
    run = tiny_job(tmp_path, "fold=all").run()
    parts = [row["part"] for row in read_rows(run.path / "splits.csv")]
    assert len(parts) == 48 and set(parts) == {"train", "valid"}
    assert run.read_metrics()["score"] is None
    print_summary(run)
    assert "this shows the validation clips" in capsys.readouterr().out


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["32", "bf16", "16"])
def test_a_model_trained_on_a_gpu_scores_the_same_on_a_cpu(tmp_path, precision):
    overrides = ["spatial=imd", "trainer.accelerator=cuda", f"trainer.precision={precision}"]
    job = tiny_job(tmp_path, *overrides)
    run = job.run()
    on_cpu = scores_of(audiotag.load(run.path), job.data.recordings["test"])
    np.testing.assert_allclose(on_cpu, read_scores(run.path / "predictions.csv"), atol=1e-5)
