"""The clip table: the rows that every corpus reader gives."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Clip:
    file: str  # its name in results, the same wherever the corpus is stored
    path: Path
    labels: tuple[str, ...] | None  # None where they are not public
    group: str  # clips of one group are too similar to be on both sides of a split
    fold: str | None = None  # the fold that tests it
    subset: str = ""  # a part of the test clips that is also scored by itself
    start: float | None = None  # seconds, for a part of a file
    end: float | None = None
    origin: str = field(default="", compare=False)  # the row or file that the user gave

    @property
    def times(self) -> tuple[float | None, ...]:
        return () if self.start is None else (self.start, self.end)
