import shutil

import numpy as np
import onnxruntime
import pytest
import soxr
import torch

import audiotag
from audiotag.detection.thresholds import choose_thresholds
from audiotag.inference.ensemble import Ensemble, _resampled
from audiotag.inference.export import export_onnx
from audiotag.task import Task
from tests.helpers import (
    TINY_CGRNN,
    TINY_CNN,
    folder_job,
    in_process,
    make_tagger,
    noise,
    read_rows,
    read_scores,
    targets_of,
    write_classes,
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("ensemble") / "calls"
    write_classes(root, lambda name, number: f"{name}/{number}.wav", count=15)
    variants = {"first": [], "other rate": ["features.sr=16000"], "other fold": ["fold=1"]}
    jobs = {name: folder_job(root, "data.task=tags", *keys) for name, keys in variants.items()}
    return root, jobs["first"], {name: job.run().path for name, job in jobs.items()}


def unlike_members():
    """They differ in rate, channels, window length and the order of their classes."""
    first = make_tagger(*TINY_CGRNN, "spatial=imd", task=Task(tuple("abc"), "tags", 1.0))
    mono = [*TINY_CNN, "spatial=none", "features.sr=22050"]
    return first, make_tagger(*mono, task=Task(tuple("cab"), "tags", 2.5))


def test_scores_are_the_mean_of_the_members_and_timelines_follow_the_finest():
    members, audio = unlike_members(), noise(2, 16_000 * 7) * np.linspace(0, 5, 16_000 * 7)
    found = Ensemble(members).timeline(audio, 16_000, embed=True)
    fine, coarse = (member.timeline(audio, 16_000, embed=True) for member in members)
    assert found.overall == pytest.approx(
        {n: (fine.overall[n] + coarse.overall[n]) / 2 for n in "abc"}
    )
    nearest = coarse.scores[[0, 0, 0, 1, 1, 2, 2]][:, [1, 2, 0]]
    np.testing.assert_allclose(found.scores, (fine.scores + nearest) / 2, atol=1e-6)
    assert found.embeddings.shape == (7, fine.embeddings.shape[1] + coarse.embeddings.shape[1])


@pytest.mark.parametrize(
    ("rate", "new_rate"), [(48_000, 16_000), (44_100, 16_000), (16_000, 8_000)]
)
def test_the_exported_resampler_is_soxr(rate, new_rate):
    audio = noise(2, rate // 2 + 7)
    found = _resampled(torch.tensor(audio)[None], rate, new_rate)[0]
    expected = soxr.resample(audio.T, rate, new_rate).T
    np.testing.assert_allclose(found[:, 2:], expected[:, 2:], atol=1e-6)
    np.testing.assert_allclose(found, expected, atol=2e-3)  # soxr's stages start up differently


def test_unlike_members_export_as_one_file_that_agrees_with_predict(tmp_path):
    ensemble = Ensemble(unlike_members()).eval()
    with (tmp_path / "model.onnx").open("wb") as file:
        export_onnx(ensemble, file)
    clips = noise(3, 2, ensemble.form.samples)
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"clips": clips})
    np.testing.assert_allclose(scores, [[*ensemble.predict(c).values()] for c in clips], atol=1e-4)


def test_thresholds_come_from_the_shared_validation_clips(runs, tmp_path, capsys):
    root, job, paths = runs
    members, model = [paths["first"], paths["other rate"]], tmp_path / "model.pt"
    assert in_process("combine", *members, "--output", model) == 0
    assert "test clips that all members share" in capsys.readouterr().out
    valid = np.mean([read_scores(path / "valid_predictions.csv") for path in members], axis=0)
    expected = choose_thresholds(valid, targets_of(job, "valid").numpy())
    assert [*audiotag.load(model).thresholds.values()] == pytest.approx(expected)

    assert in_process("evaluate", model, root, "--output", tmp_path / "scores.csv") == 0
    tested = np.mean([read_scores(path / "predictions.csv") for path in members], axis=0)
    np.testing.assert_allclose(read_scores(tmp_path / "scores.csv"), tested, atol=1e-4)
    assert in_process("predict", model, root, "--output", tmp_path / "all.csv") == 0
    assert len(read_rows(tmp_path / "all.csv")) == 45


def test_combined_folds_get_no_test_score_on_their_corpus(runs, tmp_path, capsys):
    root, _, paths = runs
    copies = [
        shutil.copy(paths[name] / "model.pt", tmp_path / name) for name in ("first", "other fold")
    ]
    for members, cause in [
        (copies, "without its run folder"),
        ([paths["first"], paths["other fold"]], ""),
    ]:
        assert in_process("combine", *members, "--output", tmp_path / "model.pt") == 0
        said = capsys.readouterr().out
        assert "there is no test score" in said and cause in said
        assert in_process("evaluate", tmp_path / "model.pt", root) == 1
        assert "so none can test it" in capsys.readouterr().err


def test_what_cannot_be_combined_is_refused(runs, finished, tmp_path, capsys):
    first = runs[2]["first"]
    for members, message in [
        ([first], "two or more"),
        ([first, first / "model.pt"], "are the same model"),
        ([first, finished[1].path], "must have the same classes"),
    ]:
        assert in_process("combine", *members, "--output", tmp_path / "model.pt") == 1
        assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_members_precision_holds_for_the_ensemble(runs, tmp_path, capsys):
    root, _, paths = runs
    strict = folder_job(root, "data.task=tags", "thresholds.precision=0.99").run().path
    assert in_process("combine", paths["first"], strict, "--output", tmp_path / "model.pt") == 0
    assert "a precision of 0.99" in capsys.readouterr().out
    assert min(audiotag.load(tmp_path / "model.pt").thresholds.values()) >= 0.99
