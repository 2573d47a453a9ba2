"""Matplotlib figures in which users' names stay text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import matplotlib
from matplotlib.figure import Figure


@contextmanager
def png_figure(file: BinaryIO, width: float, height: float) -> Iterator[Figure]:
    """Sizes are in inches. Written on the way out."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(file, format="png")


def printable(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="replace").decode()
