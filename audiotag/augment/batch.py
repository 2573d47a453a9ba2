"""A training batch, and what an augmentation is: a module that maps a batch to a batch."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import Field
from torch import Tensor, nn

Fraction = Annotated[float, Field(ge=0, le=1)]


class Batch(NamedTuple):
    """Single patches come first. The rest form bags: patches that share weak labels.

    Nobody knows which patch of a bag holds a tag. So an augmentation may change those patches, but
    must keep them at the end, and must not mix them with others.
    """

    inputs: Tensor  # (patches, frames, bins)
    targets: Tensor  # (patches, classes), from 0 to 1
    bags: tuple[int, ...] = ()  # the number of patches in each
    patches_per_window: int = 1
    weight: float = 1  # makes unequal pieces of a shared batch add up to its mean loss
    # Until the front end has run, `inputs` may be waveforms. These frames then make each patch.
    frames: Tensor | None = None

    @property
    def singles(self) -> int:
        return len(self.inputs) - sum(self.bags)

    def replace(self, inputs: Tensor, targets: Tensor | None = None) -> "Batch":
        return self._replace(inputs=inputs, targets=self.targets if targets is None else targets)


class Augmentation(nn.Module):
    """`forward` maps a Batch to a Batch. It runs only in training, on the device.

    A constructor gets any of `task`, `streams`, `patch_frames`, `front_end` and
    `takes_any_length` that it names.
    """

    idle_keys: Mapping[str, str] = {}  # its config keys that do nothing here, with the reasons


class OnPatches(Augmentation):
    """For any module that maps (patches, frames, bins) to the same, and leaves labels alone."""

    def __init__(self, transform: nn.Module) -> None:
        super().__init__()
        self.transform = transform

    def forward(self, batch: Batch) -> Batch:
        return batch.replace(self.transform(batch.inputs))
