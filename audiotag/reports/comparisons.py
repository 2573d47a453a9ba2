"""Which systems are compared, and the verdict on each pair."""

import itertools
import math
from enum import StrEnum
from typing import NamedTuple

from audiotag.errors import UserError
from audiotag.reports.statistics import ALPHA, Interval, Sample, difference
from audiotag.reports.systems import System

MAX_SYSTEMS_IN_PAIRS = 6  # beyond that, only the best is shown against each other one


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    OTHER_CLIPS = "cannot tell: scored on different clips"
    FEW_GROUPS = "cannot tell: too few recording groups"


class Comparison(NamedTuple):
    system: str
    baseline: str
    difference: Interval
    verdict: Verdict
    caveat: str = ""

    @property
    def is_clear(self) -> bool:
        return self.verdict in (Verdict.BETTER, Verdict.WORSE)

    @property
    def remark(self) -> str:
        return f"{self.verdict}{self.caveat}"


def choose_pairs(
    ranked: list[System], baselines: list[System], keys: set[str]
) -> tuple[list[tuple[System, System]], int]:
    """Pairs of a system and its baseline, and the number of comparisons to correct for.

    Where several systems fit `--baseline`, each meets those that differ from it only in `keys`.
    """
    chosen = [system for system in ranked if system in baselines]
    if not chosen:
        pairs = list(itertools.combinations(ranked, 2))
        # Choosing the best system compares every pair, even those that are not shown.
        shown = pairs if len(ranked) <= MAX_SYSTEMS_IN_PAIRS else pairs[: len(ranked) - 1]
        return shown, len(pairs)

    def rest(system: System) -> dict[str, str]:
        return {k: v for k, v in system.keys.items() if not {k, k.partition(".")[0]} & keys}

    pairs = [
        (system, baseline)
        for system in ranked
        if system not in chosen
        for baseline in chosen
        if len(chosen) == 1 or rest(system) == rest(baseline)
    ]
    if not pairs and len(ranked) > 1:
        names = "; ".join(system.name for system in chosen)
        raise UserError(f"--baseline fits several systems ({names}). Add a key that picks one.")
    return pairs, len(pairs)


def compare(
    system: System, baseline: System, samples: dict[System, Sample], count: int, part: str
) -> Comparison:
    folds = [
        fold
        for fold in system.folds
        if fold in baseline.folds and _same_clips(system, baseline, fold, part)
    ]
    if not folds:
        return Comparison(system.name, baseline.name, Interval(math.nan), Verdict.OTHER_CLIPS)
    first, second = samples[system].only(folds), samples[baseline].only(folds)
    found, caveat = difference(first, second, count), ""
    if math.isnan(found.p):
        verdict = Verdict.FEW_GROUPS
    elif found.p >= ALPHA:
        verdict = Verdict.UNCLEAR
    else:
        verdict = Verdict.BETTER if first.metric.error(found.value) < 0 else Verdict.WORSE
        if len(folds) == 1 and None in (first.seed_variance(), second.seed_variance()):
            caveat = " in this run; with one seed, another training may differ"
    if len(folds) < max(len(system.folds), len(baseline.folds)):
        caveat += f" (on fold {', '.join(folds)} only)"
    return Comparison(system.name, baseline.name, found, verdict, caveat)


def _same_clips(first: System, second: System, fold: str, part: str) -> bool:
    one, other = (next(iter(system.folds[fold].values())).splits for system in (first, second))
    # The first release did not record the audio's digest.
    columns = [
        c for c in ("clip", "labels", "group", "audio_digest") if c in one[0] and c in other[0]
    ]

    def clips(rows: list[dict[str, str]]) -> set[tuple[str, ...]]:
        return {tuple(map(row.__getitem__, columns)) for row in rows if row["part"] == part}

    return one is other or clips(one) == clips(other)
