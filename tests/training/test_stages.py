from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

import audiotag
from audiotag.config import compose
from audiotag.runs.identity import flatten
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.summary import print_summary
from audiotag.training.data import datamodule
from audiotag.training.job import Job
from tests.helpers import (
    QUICK,
    TINY_CGRNN,
    TINY_DATA,
    TINY_SCENES,
    TINY_TWO_STAGE,
    make_epoch_two_the_best,
    read_rows,
    read_scores,
    run_command,
    two_stage_job,
    weights_of,
)

LEARNING = [
    *("data.training_locations=4", "data.clips_per_location=2", "model.width=0.125"),
    *("recipe.batch_size=32", "recipe.optimizer.lr=0.003", "features.hop_length=256"),
    *("trainer.max_epochs=3", "recipe.stage2_epochs=6"),
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    job = two_stage_job(tmp_path_factory.mktemp("runs"), *LEARNING)
    return job, job.run()


def test_both_stages_learn_and_are_reported(trained, capsys):
    job, run = trained
    metrics, classes = run.read_metrics(), np.array(job.tagger.classes)
    test = [row for row in read_rows(run.path / "splits.csv") if row["part"] == "test"]
    truth, subsets = (np.array([row[name] for row in test]) for name in ("labels", "subset"))
    stages = {"stage1_predictions.csv": metrics["earlier_stages"][0], "predictions.csv": metrics}
    for name, stage in stages.items():
        chosen = classes[read_scores(run.path / name).argmax(1)]
        assert 0.3 < stage["score"] == pytest.approx(balanced_accuracy_score(truth, chosen))
        for subset in ("seen", "unseen"):
            expected = balanced_accuracy_score(truth[subsets == subset], chosen[subsets == subset])
            assert stage["subsets"][subset]["score"] == pytest.approx(expected)
    assert run.read_confusion() == confusion_matrix(truth, chosen, labels=classes).tolist()

    history = read_rows(run.path / "history.csv")
    assert [row["stage"] for row in history] == ["1"] * 3 + ["2"] * 6
    patching, frames = job.tagger.network.patching, job.tagger.front_end.clip_frames
    patches = len(job.data.split.train) * len(patching.starts(frames, patching.train_hop))
    assert {int(row["examples"]) for row in history} == {2 * patches}  # with mixtures
    best = history[2 + metrics["best_epoch"]]
    assert float(best["valid_score"]) == pytest.approx(metrics["valid"]["score"])
    print_summary(run)
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("stage 1", "unseen", "Confusion", "street_pedestrian"))


def test_the_model_file_is_the_whole_second_stage(trained):
    job, run = trained
    tagger = audiotag.load(run.path)
    scores = [list(tagger.predict(clip.path).values()) for clip in job.data.split.test[:5]]
    np.testing.assert_allclose(scores, read_scores(run.path / "predictions.csv")[:5], atol=1e-5)
    assert np.abs(scores - read_scores(run.path / "stage1_predictions.csv")[:5]).max() > 0.01


def test_stage_two_embeds_once_and_changes_only_its_head(tmp_path, monkeypatch):
    calls, encode = [], datamodule.encode
    monkeypatch.setattr(datamodule, "encode", lambda *a, hop: calls.append(1) or encode(*a, hop))
    short = weights_of(two_stage_job(tmp_path, "recipe.stage2_epochs=1").run())
    make_epoch_two_the_best(monkeypatch, stage=2)
    longer = two_stage_job(tmp_path, "recipe.stage2_epochs=5").run()
    assert len(calls) == 4  # training and validation clips, in each run
    changed = {name for name, value in weights_of(longer).items() if not value.equal(short[name])}
    assert changed == {name for name in short if "second_head" in name}


@pytest.mark.parametrize("rows_written", [1, 3, 6])
def test_either_stage_resumes_and_patience_ends_it(tmp_path, monkeypatch, rows_written):
    overrides = ["trainer.max_epochs=2", "recipe.stage2_epochs=50", "recipe.patience=2"]

    def fail(run, epochs):
        if len(epochs) == rows_written:
            raise OSError(28, "No space left on device")

    make_epoch_two_the_best(monkeypatch, stage=2)
    undisturbed = two_stage_job(tmp_path / "a", *overrides).run()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(RunFolder, "write_history", fail)
        two_stage_job(tmp_path / "b", *overrides).run()
    resumed = two_stage_job(tmp_path / "b", *overrides).run()
    assert [row["stage"] for row in read_rows(resumed.path / "history.csv")] == list("112222")
    torch.testing.assert_close(weights_of(resumed), weights_of(undisturbed), atol=0, rtol=0)


def test_accumulation_keeps_the_number_of_steps_and_examples(tmp_path, monkeypatch):
    steps, step = [], torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda *a, **k: steps.append(1) or step(*a, **k))
    counts = []
    for pieces in (1, 5):
        run = two_stage_job(tmp_path, f"trainer.accumulate_grad_batches={pieces}").run()
        counts.append((len(steps), read_rows(run.path / "history.csv")[0]["examples"]))
        steps.clear()
    assert counts[0] == counts[1] and counts[0][0] > 3


def test_a_leaderboard_run_writes_both_submissions(tmp_path):
    run = two_stage_job(tmp_path, "fold=leaderboard").run()
    assert run.read_metrics()["score"] is None and not run.read_confusion()
    assert len(read_rows(run.path / "kaggle.csv")) == 10
    assert (run.path / "submission.csv").read_text().startswith("audio/0.wav\t")
    print_summary(run)


def test_either_model_trains_on_either_corpus(tmp_path):
    for overrides, metric in (
        (["+experiment=mfb_imd", *TINY_SCENES, *TINY_CGRNN], "accuracy"),
        (["+experiment=cdnn_crnn", *TINY_DATA, *TINY_TWO_STAGE], "eer"),
    ):
        metrics = Job(compose([*overrides, *QUICK, f"output={tmp_path}"])).run().read_metrics()
        assert metrics["metric"] == metric and 0 <= metrics["score"] <= 1


def test_each_ablation_changes_one_thing(tmp_path):
    conf = Path(__file__).parents[2] / "experiments/conf"
    overrides = ["+experiment=cdnn_crnn", "+ablation=glob(*)", *TINY_SCENES, "debug=default"]
    overrides += ["model.width=0.03", "model.patch_frames=16", "recipe.batch_size=8"]
    overrides += ["features.hop_length=8192", "features.n_bins=12", "features.fmin=200"]
    result = run_command("-m", "--config-dir", conf, *overrides, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    configs = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("runs/*/config.yaml")]
    settings = {config["choices"]["ablation"]: dict(flatten(config)) for config in configs}
    full = settings.pop("full")
    changes = {
        name: {key: value for key, value in keys.items() if value != full[key]}
        for name, keys in settings.items()
    }
    assert changes == {
        "attention": {"model.pooling": "attention"},
        "no_mixup": {"recipe.mixup": False},
        **{f"only_{name}": {"model.branches": [name]} for name in ("cdnn", "crnn")},
        **{f"only_{n}": {"features.spectrograms": [n]} for n in ("gammatone", "logmel", "cqt")},
    }
