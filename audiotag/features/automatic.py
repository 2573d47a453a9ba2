"""Front-end settings that follow the data."""

import math
from collections.abc import Callable
from typing import Any

from audiotag.instantiate import Spec

FRAMES_PER_SECOND = 50
FRAME_SECONDS = 0.05  # to the nearest power of two


def follow_data(
    features: Spec,
    spatial: Spec,
    data_rate: Callable[[], int],
    is_stereo: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """Both specs, with `if_stereo` settled, and `auto` in `sr`, `hop_length` and `n_fft`."""
    rate = data_rate() if features.get("sr") == "auto" else features.get("sr")
    if not isinstance(rate, int) or rate < 1:  # the front end says what is wrong with it
        return {"features": features, "spatial": spatial}
    spatial = dict(spatial)
    if spatial.pop("if_stereo", False) and not is_stereo():
        spatial = {}
    values = {
        "sr": rate,
        "hop_length": round(rate / FRAMES_PER_SECOND),
        "n_fft": 2 ** round(math.log2(FRAME_SECONDS * rate)),
    }
    return {
        key: {name: values.get(name, v) if v == "auto" else v for name, v in spec.items()}
        for key, spec in (("features", features), ("spatial", spatial))
    }
