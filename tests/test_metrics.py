import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn import metrics as reference

from audiotag.metrics import METRICS, EqualErrorRate, Judged
from audiotag.task import Task
from tests.helpers import TAGS

# Few distinct scores, so that ties are common.
clips = st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=40).filter(
    lambda rows: len({truth for _, truth in rows}) == 2
)


def as_arrays(rows):
    scores, truth = np.float32(rows).T
    return (scores[:, None] + 1) / 10, truth[:, None] > 0


def test_eer_of_the_challenge_baseline(real_data):
    with (real_data / "chime_home/fold1_evaluate.csv").open() as file:
        labels = dict(csv.reader(file))
    with (real_data / "chime_home/results_fold1.csv").open() as file:
        found = {(name, tag): float(score) for name, tag, score in csv.reader(file)}
    scores = [[found[name, tag] for tag in TAGS.classes] for name in labels]
    targets = torch.tensor(TAGS.targets(set(tags) & set(TAGS.classes) for tags in labels.values()))
    metric = EqualErrorRate()
    for rows in torch.arange(len(labels)).split(100):
        metric.update(torch.tensor(scores, dtype=torch.float64)[rows], targets[rows])
    expected = [0.196870, 0.212644, 0.277814, 0.062745, 0.232680, 0.131292, 0.232687]
    assert metric.compute().tolist() == pytest.approx(expected, abs=1e-6)
    assert float(metric.compute().mean()) == pytest.approx(0.192390, abs=1e-6)


@given(clips)
def test_metrics_equal_scikit_learn(rows):
    scores, truth = as_arrays(rows)
    fpr, tpr, _ = reference.roc_curve(truth, scores)
    along = np.arange(len(fpr))
    crossing = brentq(lambda t: np.interp(t, along, fpr + tpr - 1), 0, along[-1])
    expected = {
        "eer": np.interp(crossing, along, fpr),
        "ap": reference.average_precision_score(truth, scores),
        "auc": reference.roc_auc_score(truth, scores),
        "f1": reference.f1_score(truth, scores > 0.45),
    }
    for scaled in (scores, 5000 * scores - 100):
        judged = Judged(truth, scaled, scores > 0.45)
        found = {name: METRICS[name].per_class(judged).item() for name in expected}
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["eer", "ap", "auc"])
def test_a_tag_that_is_always_or_never_there_is_undefined(name):
    truth = np.array([[0, 1, 1], [0, 1, 0]], bool)
    values = METRICS[name].per_class(Judged(truth, np.eye(2, 3), truth))
    assert np.isnan(values).tolist() == [True, True, False]


def test_scene_accuracy_is_recall_and_undefined_for_an_absent_scene():
    scores, truth = np.random.default_rng(0).random((60, 4)), np.arange(60) % 3
    detected = Task(tuple("abcd"), "scenes", 1).decide(scores, 0.5)
    found = METRICS["accuracy"].per_class(Judged(np.eye(4, dtype=bool)[truth], scores, detected))
    recall = reference.recall_score(truth, scores.argmax(1), labels=[0, 1, 2], average=None)
    np.testing.assert_allclose(found, [*recall, np.nan])
