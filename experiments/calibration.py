"""Do the report's intervals and tests hold? Simulates systems whose true EER is known.

    python -m experiments.calibration [CHIME_HOME_FOLDER]

Only the corpus's lists are read: its real folds, groups and labels.
"""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from audiotag.corpora.chime_home import DEVELOPMENT_FOLDS, ChimeHome
from audiotag.data.clips import Clip
from audiotag.metrics import METRICS
from audiotag.reports.bootstrap import Resampling
from audiotag.reports.statistics import ALPHA, Sample, difference, intervals
from audiotag.runs.predictions import Predictions
from audiotag.task import Task
from audiotag.utils.console import console, track

TRUE_EER = np.array([0.125, 0.086, 0.140, 0.03, 0.110, 0.03, 0.230])  # near the published ones
GROUP_SHARE = 0.3  # of a score's variance, common to a group's clips with the same label
# Of the rest: what all systems find hard, what is one system's own, and what is one run's own.
SOURCES = (0.5, 0.25, 0.25)


class Scenario(NamedTuple):
    folds: Sequence[str]
    seeds: int
    systems: int = 2
    luck: float = 0.08  # spread between runs of the distance from positives to negatives
    shared_luck: bool = False  # whether a seed's folds have half of it in common
    gain: float = 0.0  # added to that distance for the first system


class Outcome(NamedTuple):
    class_coverage: float
    mean_coverage: float
    called_different: float


def simulate(
    clips: Sequence[Clip], classes: Sequence[str], scenario: Scenario, trials: int, seed: int = 0
) -> Outcome:
    rng = np.random.default_rng(seed)
    clips = [clip for clip in clips if clip.fold in scenario.folds]
    truth = np.array([[name in (clip.labels or ()) for name in classes] for clip in clips])
    names, groups = np.unique([clip.group for clip in clips], return_inverse=True)
    rows = {fold: np.flatnonzero([c.fold == fold for c in clips]) for fold in scenario.folds}
    distance = -2 * ndtri(TRUE_EER[: len(classes)])

    def noise() -> np.ndarray:
        shared = rng.standard_normal((2, len(names), len(classes)))[:, groups]
        own = rng.standard_normal(truth.shape)
        return GROUP_SHARE**0.5 * np.where(truth, *shared) + (1 - GROUP_SHARE) ** 0.5 * own

    def runs(fixed: np.ndarray, gain: float) -> Mapping[str, Mapping[int, Predictions]]:
        found: dict[str, dict[int, Predictions]] = {fold: {} for fold in rows}
        for number in range(scenario.seeds):
            scores = fixed + SOURCES[2] ** 0.5 * noise()
            luck = rng.standard_normal(len(rows))
            if scenario.shared_luck:
                luck = (luck + rng.standard_normal()) / 2**0.5
            for (fold, at), draw in zip(rows.items(), luck, strict=True):
                apart = distance + gain + scenario.luck * draw
                found[fold][number] = Predictions(
                    Task(tuple(classes), "tags", 1),
                    [],
                    [*names[groups[at]]],
                    truth[at],
                    (scores + apart * truth)[at],
                )
        return found

    true = ndtr(-distance / 2 / np.sqrt(1 + scenario.luck**2 / 4))
    covered, called = [], []
    for trial in track(range(trials), "Simulating"):
        resampling, common = Resampling(names, 300, trial), SOURCES[0] ** 0.5 * noise()
        gains = [scenario.gain] + [0.0] * (scenario.systems - 1)
        samples = [
            Sample.of(runs(common + SOURCES[1] ** 0.5 * noise(), gain), resampling, METRICS["eer"])
            for gain in gains
        ]
        found = intervals(samples[-1])
        mean = true[[not np.isnan(interval.value) for interval in found[:-1]]].mean()
        covered.append(
            [
                np.nan if np.isnan(interval.low) else interval.low <= value <= interval.high
                for interval, value in zip(found, [*true, mean], strict=True)
            ]
        )
        pairs = list(itertools.combinations(samples, 2))
        called.append(any(difference(*pair, len(pairs)).p < ALPHA for pair in pairs))
    table = np.array(covered, float)
    return Outcome(np.nanmean(table[:, :-1]), np.nanmean(table[:, -1]), float(np.mean(called)))


SCENARIOS = {
    "five folds, one seed": Scenario(DEVELOPMENT_FOLDS, 1),
    "five folds, three seeds": Scenario(DEVELOPMENT_FOLDS, 3),
    "five folds, two seeds, folds share luck": Scenario(DEVELOPMENT_FOLDS, 2, shared_luck=True),
    "five folds, one seed, six systems": Scenario(DEVELOPMENT_FOLDS, 1, systems=6),
    "five folds, one seed, unstable training": Scenario(DEVELOPMENT_FOLDS, 1, luck=0.25),
    "evaluation set, one seed, stable training": Scenario(["eval"], 1, luck=0),
    "evaluation set, one seed": Scenario(["eval"], 1),
    "evaluation set, three seeds": Scenario(["eval"], 3),
    "five folds, one seed, EERs .022 apart": Scenario(DEVELOPMENT_FOLDS, 1, gain=0.27),
}

if __name__ == "__main__":
    corpus = ChimeHome(root=sys.argv[1] if sys.argv[1:] else None)
    console.print(f"{'':<42} covers a class  covers the mean  called different")
    for title, scenario in SCENARIOS.items():
        shares = simulate(corpus.clips, corpus.task.classes, scenario, trials=1000, seed=1)
        console.print(f"{title:<42}" + "".join(f"{share:>16.1%}" for share in shares))
