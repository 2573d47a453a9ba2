"""The problem, stated once. Each kind of task owns its loss, pooling, decision and metrics.

torch is imported only where a loss is taken, as reports and timelines do not need it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from audiotag.errors import UserError, suggest

if TYPE_CHECKING:
    from torch import Tensor

KINDS: dict[str, type["Task"]] = {}
# The likeliest scene is unsure unless it gets a third of the way from chance to certainty.
SURE_SHARE = 1 / 3


@dataclass(frozen=True)
class Task:
    """`Task(classes, kind, clip_seconds)` gives the subclass that was declared with that `kind`."""

    classes: tuple[str, ...]
    kind: str
    clip_seconds: float  # the length of a window

    # Names in `audiotag.metrics.METRICS`. The first is the task's score.
    metrics: ClassVar[tuple[str, ...]]
    # Exactly one class is right. Otherwise each class is detected by its own threshold.
    one_label: ClassVar[bool]
    # A label may hold for only a part of its clip.
    weak_labels: ClassVar[bool]
    # Config keys that do nothing for this kind.
    idle_keys: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, kind: str) -> None:
        KINDS[kind] = cls

    def __new__(cls, classes: Any = (), kind: str = "", clip_seconds: float = 0) -> "Task":
        if cls is Task and kind not in KINDS:
            raise UserError(f"There is no kind of task called {kind!r}. {suggest(kind, KINDS)}")
        return super().__new__(KINDS[kind] if cls is Task else cls)

    @property
    def metric(self) -> str:
        return self.metrics[0]

    def targets(self, labels: Iterable[Iterable[str] | None]) -> np.ndarray:
        """Each clip's labels -> (clips, classes), boolean"""
        labels = list(labels)
        columns = {name: column for column, name in enumerate(self.classes)}
        targets = np.zeros((len(labels), len(columns)), bool)
        for row, names in enumerate(labels):
            targets[row, [columns[name] for name in names or ()]] = True
        return targets

    def probabilities(self, logits: "Tensor") -> "Tensor":
        """The last axis is the classes."""
        raise NotImplementedError

    def logits(self, probabilities: "Tensor") -> "Tensor":
        """The reverse, so that a loss can be taken of pooled scores."""
        raise NotImplementedError

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """The mean loss. Both are (examples, classes), and targets may be soft."""
        raise NotImplementedError

    def adjusted_for_rare_classes(
        self, logits: "Tensor", targets: "Tensor", shares: "Tensor", smoothing: float, balance: bool
    ) -> tuple["Tensor", "Tensor"]:
        """What the loss gets in training. `shares` is each class's share of the windows."""
        return logits, targets

    def pool_patches(self, logits: "Tensor") -> "Tensor":
        """(windows, patches, classes) -> each window's mean probabilities, (windows, classes)"""
        return self.probabilities(logits).mean(1)

    def pool_windows(self, scores: Any) -> Any:
        """A recording's scores from those of its windows, which lie along the first axis.

        They are an array, except that exporting an ensemble passes a tensor.
        """
        raise NotImplementedError

    def pool_recordings(self, recordings: Iterable[np.ndarray]) -> np.ndarray:
        """(windows, classes) for each recording -> (recordings, classes)"""
        pooled = [self.pool_windows(scores) for scores in recordings]
        return np.array(pooled, np.float32).reshape(-1, len(self.classes))

    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        """Which classes are detected, in the shape of `scores`. The last axis is the classes."""
        raise NotImplementedError

    def is_unsure(self, scores: np.ndarray) -> bool:
        """Whether the decision for these scores, (classes,), should be shown as doubtful."""
        return False

    def scores_for_silence(self, is_silent_class: np.ndarray) -> np.ndarray:
        """(classes,). A network that has never heard silence would give it any label."""
        return is_silent_class.astype(np.float32)


class Tags(Task, kind="tags"):
    """Any number of labels a clip. A tag may sound anywhere in it."""

    metrics = ("eer", "ap", "auc", "f1")
    one_label = False
    weak_labels = True
    idle_keys = ("recipe.balance", "recipe.label_smoothing")

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def logits(self, probabilities: "Tensor") -> "Tensor":
        return probabilities.clamp(1e-7, 1 - 1e-7).logit()

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, targets)

    def pool_windows(self, scores: Any) -> Any:
        return scores.max(0) if isinstance(scores, np.ndarray) else scores.amax(0)

    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        return scores >= thresholds


class Scenes(Task, kind="scenes"):
    """Exactly one label a clip, which holds throughout it."""

    metrics = ("accuracy", "ap", "auc", "f1")
    one_label = True
    weak_labels = False
    idle_keys = ("thresholds.precision",)

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(-1)

    def logits(self, probabilities: "Tensor") -> "Tensor":
        return probabilities.clamp(1e-7, 1 - 1e-7).log()

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets)

    def adjusted_for_rare_classes(
        self, logits: "Tensor", targets: "Tensor", shares: "Tensor", smoothing: float, balance: bool
    ) -> tuple["Tensor", "Tensor"]:
        if balance:
            # Logit adjustment (Menon et al. 2021): the network need not learn how common each
            # scene is. It must still learn that a scene without clips is unlikely.
            logits = logits + shares.masked_fill(shares == 0, 1).log()
        # Smoothing that is spread evenly would outweigh the true label of a rare, balanced scene.
        return logits, targets.lerp(shares, smoothing)

    def pool_windows(self, scores: Any) -> Any:
        return scores.mean(0)

    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        return scores.argmax(-1)[..., None] == np.arange(len(self.classes))

    def is_unsure(self, scores: np.ndarray) -> bool:
        """A scene is always chosen, even for a sound that is like none of them."""
        chance = 1 / len(self.classes)
        return bool(scores.max() < chance + SURE_SHARE * (1 - chance))

    def scores_for_silence(self, is_silent_class: np.ndarray) -> np.ndarray:
        possible = is_silent_class if is_silent_class.any() else ~is_silent_class
        return (possible / possible.sum()).astype(np.float32)
