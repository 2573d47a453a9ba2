import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from audiotag.task import Task
from audiotag.training.ridge import Regression, Values, solve


def values_of(clips, folder):
    return Values((np.float32(clip) for clip in clips), [clips[0].shape[1] - 4, 4], folder)


@pytest.mark.parametrize("rows", [12, 3000])
def test_both_forms_are_scikit_learns(tmp_path, rows):
    rng = np.random.default_rng(0)
    values = values_of(rng.normal(3, 2, (rows, 1, 20)), tmp_path)
    targets, importance = (
        torch.tensor(rng.random((rows, 3))).float(),
        torch.tensor(rng.random(rows)).float(),
    )
    some = torch.arange(rows)[2:]
    found = Regression(values, some, importance).solve(targets, 0.3)
    reference = Ridge(0.3, fit_intercept=False).fit(
        values.take(some), targets[some], importance[some]
    )
    np.testing.assert_allclose(found.T, reference.coef_, atol=1e-4)


def test_held_out_scores_know_nothing_of_their_own_labels(tmp_path):
    rng = np.random.default_rng(0)
    labels = torch.eye(2, dtype=torch.bool)[rng.integers(0, 2, 200)]
    values = values_of(rng.standard_normal((200, 1, 400)), tmp_path)
    task = Task(("a", "b"), "scenes", 1)
    scores = np.concatenate(solve(values, labels, torch.arange(200) % 5, task, True, True).held_out)
    assert roc_auc_score(labels[:, 0], scores[:, 0]) < 0.62 and scores.max() < 0.9


@pytest.mark.parametrize("use_all", [True, False])
def test_weak_labels_find_the_one_window_with_the_sound(tmp_path, use_all):
    rng = np.random.default_rng(0)
    clips, labels = rng.standard_normal((120, 10, 30)), torch.tensor(rng.random((120, 2)) < 0.4)
    sounding = np.zeros((120, 10, 2), bool)
    for row, column in labels.nonzero().tolist():
        sounding[row, rng.integers(10), column] = True
    clips[..., :2] += 7 * sounding
    values, folds = values_of(clips, tmp_path), torch.arange(120) % 5
    folds = folds if use_all else torch.where(folds == 0, 0, -1)
    solution = solve(values, labels, folds, Task(("a", "b"), "tags", 1), False, use_all)
    logits = (torch.tensor(clips).float() - values.mean) @ solution.weights + solution.bias
    assert ((logits > 0).numpy() == sounding).mean() > 0.99
    assert len(solution.held_out) == int((folds >= 0).sum())
