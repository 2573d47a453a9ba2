"""The loss that training lowers: the task's own, focal, class-weighted, or the user's."""

import copy
import inspect
from collections.abc import Callable

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from audiotag.augment.batch import Batch
from audiotag.errors import UserError
from audiotag.instantiate import Spec, bound, build, is_given, locate, with_parts_built
from audiotag.task import Task
from audiotag.training.settings import Recipe

# Gets logits and targets, both (examples, classes). Targets may be soft.
Loss = Callable[[Tensor, Tensor], Tensor]


class Focal(nn.Module):
    """Lin et al. 2017: the surer a right answer already is, the less it counts."""

    def __init__(self, task: Task, gamma: NonNegativeFloat = 2) -> None:
        super().__init__()
        self.task, self.gamma = task, gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_probabilities = _log_probabilities(self.task, logits)
        # At exactly 0, the gradient would not be finite for a gamma below 1.
        one_minus_p = (-log_probabilities.expm1()).clamp(min=1e-12)
        return (
            -(one_minus_p**self.gamma * _answers(self.task, targets) * log_probabilities)
            .sum(2)
            .mean()
        )


class ClassWeighted(nn.Module):
    """An answer counts more the rarer it is in training. The mean weight stays 1."""

    class_shares: Tensor

    def __init__(self, task: Task, power: NonNegativeFloat = 1) -> None:
        super().__init__()
        self.task, self.power = task, power
        self.register_buffer("class_shares", torch.ones(len(task.classes)) / len(task.classes))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        shares = _answers(self.task, self.class_shares[None])
        weights = torch.where(shares > 0, shares**-self.power, 0)
        weights = weights / (weights * shares).sum(2, keepdim=True)
        terms = weights * _answers(self.task, targets) * _log_probabilities(self.task, logits)
        return -terms.sum(2).mean()


def _answers(task: Task, values: Tensor) -> Tensor:
    """(examples, classes) -> (examples, questions, answers)

    Scenes are one question with an answer for each class. Each tag is a question of yes or no.
    """
    return values[:, None] if task.one_label else torch.stack([values, 1 - values], dim=2)


def _log_probabilities(task: Task, logits: Tensor) -> Tensor:
    """In the shape of `_answers`."""
    odds = logits[:, None] if task.one_label else torch.stack([logits, 0 * logits], dim=2)
    return odds.log_softmax(2)


def build_loss(spec: Spec, task: Task) -> Loss:
    """A class is built, and may ask for `task`. A function gets the spec's keys on each call."""
    key = "recipe.loss"
    if not is_given(spec):
        return task.loss
    target = locate(key, spec)
    arguments = with_parts_built(key, spec, task=task)
    if target.__module__.startswith("torch."):  # they take class weights only as tensors
        lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
        arguments |= {name: torch.tensor(value).float() for name, value in lists.items()}
    loss = build(key, arguments, task=task) if inspect.isclass(target) else bound(key, arguments)
    _try_loss(copy.deepcopy(loss), task, spec["_target_"])
    return loss


def _try_loss(loss: Loss, task: Task, name: str) -> None:
    """So that a mistake shows before the data is read."""
    examples, classes = 12, len(task.classes)
    logits = torch.linspace(-2, 2, examples * classes).view(examples, classes).requires_grad_()
    targets = nn.functional.one_hot(torch.arange(examples) % classes, classes).float()
    wanted = f"It gets logits and targets, both floats shaped (examples, {classes} classes)."
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            value = loss(logits, targets)
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        raise UserError(f"recipe.loss: {name} fails on a trial batch: {error}\n{wanted}") from error
    if not isinstance(value, Tensor) or not value.requires_grad:
        raise UserError(f"recipe.loss: {name} must return a tensor with a gradient. {wanted}")


class Objective(nn.Module):
    """The loss of each patch. With weak labels, that of each class's highest window score."""

    class_shares: Tensor  # (classes,): of the training windows

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.smoothing = task, recipe.label_smoothing
        self.loss = build_loss(recipe.loss, task)
        # Such a loss makes up for rare classes itself, and doing so twice would favour them.
        self.loss_weighs_classes = hasattr(self.loss, "class_shares")
        self.balance = recipe.balance and not self.loss_weighs_classes
        self.register_buffer("class_shares", torch.ones(len(task.classes)) / len(task.classes))

    def set_class_shares(self, shares: Tensor) -> None:
        self.class_shares.copy_(shares)
        if (of_loss := getattr(self.loss, "class_shares", None)) is not None:
            of_loss.copy_(shares)

    def forward(self, logits: Tensor, batch: Batch) -> Tensor:
        logits, singles = logits.float(), batch.singles
        if not batch.bags:
            return self._of_patches(logits, batch.targets)
        loss = self._of_bags(logits[singles:], batch.targets[singles:], batch)
        if singles:  # a bag counts for as much as a clip of one window
            share = singles / (singles + len(batch.bags) * batch.patches_per_window)
            loss = loss.lerp(self._of_patches(logits[:singles], batch.targets[:singles]), share)
        return loss

    def _of_patches(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits, targets = self.task.adjusted_for_rare_classes(
            logits, targets, self.class_shares, self.smoothing, self.balance
        )
        return self.loss(logits, targets).mean()

    def _of_bags(self, logits: Tensor, targets: Tensor, batch: Batch) -> Tensor:
        per_window = batch.patches_per_window
        windows = self.task.pool_patches(logits.unflatten(0, (-1, per_window)))
        bags = windows.split([patches // per_window for patches in batch.bags])
        scores = torch.stack([bag.amax(0) for bag in bags])
        truth = torch.stack([rows[0] for rows in targets.split(list(batch.bags))])
        return self.loss(self.task.logits(scores), truth).mean()
