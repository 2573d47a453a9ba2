"""Matplotlib figures that show file and class names as plain text, never as formulas."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import matplotlib
from matplotlib.figure import Figure


@contextmanager
def png_figure(file: BinaryIO, width: float, height: float) -> Iterator[Figure]:
    """A figure that is saved to `file` when the block ends. Sizes are in inches."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(file, format="png")


def printable(name: str) -> str:
    """Replaces any bytes in a file's name that are not valid text."""
    return name.encode(errors="replace").decode()
