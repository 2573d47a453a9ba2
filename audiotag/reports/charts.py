"""The geometry of the page's charts, which its template draws as SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 280, 190  # of the area inside the axes
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#333333"),
    *("#b8a900", "#8c564b", "#999999"),
)


class Axis:
    """Round ticks that span some values, placed along `length` units."""

    def __init__(self, values: Iterable[float], length: float, whole: bool = False) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        rough = max((high - low) / 5 or 0.1, whole)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        self.low, self.scale = first * step, length / ((last - first) * step)
        self.ticks = [(self.place(n * step), f"{n * step:.6g}") for n in range(first, last + 1)]

    def place(self, value: float) -> float:
        return round((value - self.low) * self.scale, 1)


class Series(NamedTuple):
    name: str
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray


class LineChart:
    """Series with the same name share a colour."""

    def __init__(self, title: str, x_title: str, series: list[Series], whole_x: bool) -> None:
        self.title, self.x_title = title, x_title
        self.x = Axis((value for line in series for value in line.x), WIDTH, whole_x)
        self.y = Axis((value for line in series for value in line.y), HEIGHT)
        names = list(dict.fromkeys(line.name for line in series))
        self.colours = {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(names)}
        self.lines = [(line.name, self._points(line)) for line in series]

    def _points(self, line: Series) -> str:
        pairs = zip(map(float, line.x), map(float, line.y), strict=True)
        points = [f"{self.x.place(x):g},{HEIGHT - self.y.place(y):.1f}" for x, y in pairs]
        return " ".join(points * 2 if len(points) == 1 else points)  # a lone point shows as a dot
