import numpy as np
import pytest
import torch
from torch.nn import functional as F

from audiotag import UserError
from audiotag.task import Task
from audiotag.training.losses import ClassWeighted, Focal
from tests.helpers import TINY_CNN, TINY_SCENES, job_of, tiny_job, weights_of

TAGS, SCENES = (Task(tuple("abc"), kind, 1) for kind in ("tags", "scenes"))
LOGITS = torch.tensor(np.random.default_rng(0).normal(0, 3, (40, 3))).float()
LABELS = torch.arange(40) ** 2 % 7 % 3
TARGETS = F.one_hot(LABELS, 3).float()


def doubled(logits, targets, factor):
    return factor * F.binary_cross_entropy_with_logits(logits, targets)


def number(logits, targets):
    return 1.0


def test_focal_loss_is_lin_et_als():
    right = LOGITS.softmax(1)[range(40), LABELS]
    assert Focal(SCENES)(LOGITS, TARGETS) == pytest.approx(
        (-((1 - right) ** 2) * right.log()).mean()
    )
    right = torch.where(TARGETS > 0, LOGITS.sigmoid(), 1 - LOGITS.sigmoid())
    expected = (-((1 - right) ** 2) * right.log()).mean()
    assert Focal(TAGS)(LOGITS, TARGETS) == pytest.approx(float(expected), rel=1e-4)


@pytest.mark.parametrize("task", [TAGS, SCENES])
def test_at_zero_both_are_the_standard_loss_and_sure_answers_keep_a_gradient(task):
    for loss in (Focal(task, gamma=0), ClassWeighted(task, power=0)):
        assert loss(LOGITS, TARGETS) == pytest.approx(task.loss(LOGITS, TARGETS))
    logits = (400 * (TARGETS - 0.5)).requires_grad_()
    Focal(task, gamma=0.5)(logits, TARGETS).backward()
    assert logits.grad.isfinite().all()


def test_class_weights_are_torchs():
    shares = TARGETS.mean(0)
    scenes, tags = ClassWeighted(SCENES), ClassWeighted(TAGS)
    scenes.class_shares = tags.class_shares = shares
    assert scenes(LOGITS, TARGETS) == pytest.approx(F.cross_entropy(LOGITS, LABELS, 1 / shares))
    weights = 0.5 / torch.where(TARGETS > 0, shares, 1 - shares)
    expected = F.binary_cross_entropy_with_logits(LOGITS, TARGETS, weights)
    assert tags(LOGITS, TARGETS) == pytest.approx(expected)


def test_the_weighted_loss_gets_the_training_shares_and_replaces_balance(tmp_path):
    job = tiny_job(tmp_path, "loss=weighted")
    job.datamodule.setup("fit")
    expected = job.data.training_labels.float().mean(0)
    torch.testing.assert_close(job.module.objective.loss.class_shares, expected)
    assert not job_of(tmp_path, *TINY_SCENES, *TINY_CNN, "loss=weighted").module.objective.balance


def test_a_users_loss_is_the_one_that_trains(tmp_path):
    sgd = ["recipe.optimizer._target_=torch.optim.SGD"]
    own = [f"+recipe.loss._target_={__name__}.doubled", "+recipe.loss.factor=2"]
    stock = ["recipe.loss._target_=torch.nn.BCEWithLogitsLoss", "+recipe.loss.weight=[2]"]
    expected = weights_of(tiny_job(tmp_path, *sgd, "recipe.optimizer.lr=0.25").run())
    for loss in (own, stock):
        found = weights_of(tiny_job(tmp_path, *sgd, *loss, "recipe.optimizer.lr=0.125").run())
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["recipe.loss._target_=torch.nn.NLLLoss"], "fails on a trial batch"),
        ([f"recipe.loss._target_={__name__}.number"], "must return a tensor"),
        (["loss=focal", "+recipe.loss.gama=1"], "Did you mean recipe.loss.gamma"),
        (["+recipe.loss.gamma=1"], "recipe.loss has no _target_"),
    ],
)
def test_a_wrong_loss_is_refused_before_training(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        tiny_job(tmp_path, *overrides)
