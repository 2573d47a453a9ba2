"""How much a count or a score from few clips can say."""

import math

import numpy as np

ONE_SIDED_95 = 1.645  # standard deviations


def lowest_likely_share(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Wilson's bound: the true share is at least this, with 95% confidence."""
    share, pull = hits / trials, ONE_SIDED_95**2 / trials
    return (share + pull / 2 - np.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)


def rate_interval(count: int, hours: float) -> tuple[float, float]:
    """The exact 95% interval of a rate an hour, for events that come independently."""
    from scipy.special import gammaincinv

    low = gammaincinv(count, 0.025) if count else 0
    return float(low / hours), float(gammaincinv(count + 1, 0.975) / hours)


def scenes_beat_chance(confusion: np.ndarray) -> bool:
    """Whether mean per-class accuracy is clearly above that of the same choices, shuffled."""
    clips = confusion.sum(1)
    tested, chosen = clips > 0, confusion.sum(0) / confusion.sum()
    gain = (confusion.diagonal()[tested] / clips[tested] - chosen[tested]).sum()
    return bool(
        gain > ONE_SIDED_95 * math.sqrt((chosen * (1 - chosen) / clips.clip(1))[tested].sum())
    )


def tags_beat_chance(auc: np.ndarray, positives: np.ndarray, clips: int) -> bool:
    """Mann and Whitney's test of the mean AUC, over the tags that the clips can judge."""
    variances = (clips + 1) / (12 * positives * (clips - positives))
    return bool((auc - 0.5).sum() > ONE_SIDED_95 * math.sqrt(variances.sum()))
