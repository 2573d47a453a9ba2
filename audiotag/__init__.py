"""Audio tagging and acoustic scene classification."""

import os
from typing import TYPE_CHECKING

from audiotag.errors import UserError

if TYPE_CHECKING:
    from audiotag.inference.tagger import Tagger

__all__ = ["UserError", "load"]


def load(
    model: str | os.PathLike[str],
    *,
    trust: bool = False,
    precision: float | None = None,
    device: str = "cpu",
) -> "Tagger":
    """Open a `model.pt`, or the one in a run folder.

    A model with a network or front end from outside audiotag needs `trust=True`, because
    opening it imports and runs the code that it names. `precision` picks new thresholds from
    the run folder's validation scores.
    """
    from audiotag.inference.model_file import load_model  # keeps torch out of `audiotag --help`

    return load_model(model, trust, precision, device)
