"""What a report says, apart from how it is shown."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiotag.corpora.user.names import fold_order
from audiotag.errors import UserError
from audiotag.metrics import METRICS, Metric
from audiotag.reports.bootstrap import Resampling
from audiotag.reports.comparisons import Comparison, choose_pairs, compare
from audiotag.reports.runs import Conditions, Run, load_runs
from audiotag.reports.statistics import MIN_GROUPS, Interval, Sample, intervals
from audiotag.reports.systems import System, find_systems, grouped
from audiotag.runs.record import Cost

OUTSIDE_MARK = "†"
AT_THRESHOLDS = ("f1", "precision", "recall")


class Row(NamedTuple):
    name: str
    cells: list[Interval]  # each class, then the mean
    system: System | None = None  # none for a published row
    extent: str = ""  # its folds and seeds
    complete: bool = True

    @property
    def label(self) -> str:
        """Its name, marked if it has outside data or lacks folds."""
        marks = [OUTSIDE_MARK] if self.outside_data else []
        return " ".join([self.name, *marks, *([] if self.complete else ["*"])])

    @property
    def cost(self) -> Cost | None:
        """The largest, as automatic settings may differ between folds. Old runs have none."""
        costs = (
            [run.record.cost for run in self.system.runs if run.record.cost] if self.system else []
        )
        return max(costs, key=lambda cost: cost.multiply_adds, default=None)

    @property
    def outside_data(self) -> list[str]:
        return self.system.runs[0].outside_data if self.system else []


@dataclass
class Section:
    """Systems on one corpus and one set of folds."""

    title: str
    metric: Metric
    classes: Sequence[str]
    descriptions: dict[str, str]
    rows: list[Row]
    comparisons: list[Comparison]
    corrected_for: int
    warnings: list[str]
    notes: list[str]

    @property
    def ranked(self) -> list[Row]:
        return _ranked(self.rows, self.metric)


class Report(NamedTuple):
    sections: list[Section]
    left_out: list[str]


def make_report(
    folders: Sequence[Path],
    where: Sequence[str] = (),
    baseline: Sequence[str] = (),
    part: str = "test",
    metric: str | None = None,
    pool_code: bool = False,
) -> Report:
    """`metric` replaces each task's own. With `pool_code`, runs of different code share a row."""
    if part not in ("test", "valid"):
        raise UserError(f"The split must be test or valid, not {part}.")
    if metric is not None and metric.lower() not in METRICS:
        raise UserError(f"There is no metric called {metric}. Choose from: {', '.join(METRICS)}.")
    to_beat = Conditions("--baseline", baseline)
    runs, left_out = load_runs(folders, part, Conditions("--where", where))
    by_corpus = grouped(runs, _section_key)
    found = [find_systems(runs, pool_code) for runs in by_corpus]
    everyone = [system for systems, _ in found for system in systems]
    chosen = to_beat.select([system.facts for system in everyone]) if baseline else []
    baselines = [everyone[number] for number in chosen]
    sections = [
        _section(systems, warnings, baselines, {key for key, _ in to_beat.pairs}, part, metric)
        for systems, warnings in found
    ]
    return Report(sections, left_out)


def _section_key(run: Run) -> tuple[str, ...]:
    """The same for runs whose scores mean the same."""
    return run.record.corpus, run.record.metric, *run.predictions.classes, _family(run)


def _family(run: Run) -> str:
    """The same for folds that may be averaged."""
    return "folds" if len(run.record.pooled.folds) > 1 or run.fold.isdecimal() else run.fold


def _section(
    systems: list[System],
    warnings: list[str],
    baselines: list[System],
    keys: set[str],
    part: str,
    asked: str | None,
) -> Section:
    runs = [run for system in systems for run in system.runs]
    first = runs[0]
    metric = METRICS[(asked or first.record.metric).lower()]
    if metric.name == "accuracy" and not first.record.one_label:
        raise UserError(
            f"{first.record.corpus} has tags, and accuracy is for scenes. Try ap or f1."
        )
    resampling = Resampling(group for run in runs for group in run.predictions.groups)

    def sample(system: System) -> Sample:
        folds = system.folds.items()
        scored = {fold: {s: run.predictions for s, run in seeds.items()} for fold, seeds in folds}
        return Sample.of(scored, resampling, metric)

    with ThreadPoolExecutor(2) as pool:
        samples = dict(zip(systems, pool.map(sample, systems), strict=True))
    folds = sorted({f for run in runs for f in run.record.pooled.folds}, key=fold_order)
    rows = [_row(system, samples[system], folds, warnings) for system in systems]

    ranked = _ranked(rows, metric)
    pairs, count = choose_pairs([row.system for row in ranked if row.system], baselines, keys)
    comparisons = [compare(*pair, samples, count, part) for pair in pairs]

    notes = _run_notes(runs, part)
    if sources := sorted({source for row in rows for source in row.outside_data}):
        notes.insert(0, f"{OUTSIDE_MARK} Has outside data, from: {', '.join(sources)}.")
        if part == "test" and any(run.record.pooled.published for run in runs):
            notes[0] += " The published systems were trained from scratch."
    if part == "valid" and metric.name in AT_THRESHOLDS and not first.record.one_label:
        notes.append(f"These clips chose the thresholds, so the {metric.title} is optimistic.")
    if any(math.isnan(cell.low) for row in rows for cell in row.cells):
        notes.append(f"A class in fewer than {MIN_GROUPS} recording groups gets no interval.")
    if any(samples[system].seed_variance() is None for system in systems):
        notes.append(
            "With one seed, the randomness of training is estimated from the folds."
            if all(len(system.folds) > 1 for system in systems)
            else "One seed and one fold cannot show the randomness of training. Add seed=0,1,2."
        )
    title = f"{first.record.corpus}, {'folds' if len(folds) > 1 else 'fold'} {', '.join(folds)}"
    if first.record.protocol and all(run.record.protocol == first.record.protocol for run in runs):
        title += f", {first.record.protocol} protocol"
    title += f": {'test' if part == 'test' else 'validation'} {metric.title}"
    rows = _with_published(rows) if (part, metric.name) == ("test", first.record.metric) else rows
    classes, descriptions = first.predictions.classes, first.record.descriptions
    return Section(title, metric, classes, descriptions, rows, comparisons, count, warnings, notes)


def _ranked(rows: list[Row], metric: Metric) -> list[Row]:
    """The best mean first, and undefined ones last."""
    means = [metric.error(row.cells[-1].value) for row in rows]
    return [rows[number] for number in np.argsort(means, kind="stable")]


def _row(system: System, sample: Sample, folds: list[str], warnings: list[str]) -> Row:
    seeds = sorted({len(by_seed) for by_seed in system.folds.values()})
    if missing := [fold for fold in folds if fold not in system.folds]:
        warnings.append(f"{system.name} is missing fold(s) {', '.join(missing)}.")
    if len(seeds) > 1:
        warnings.append(f"{system.name} has more seeds on some folds; each fold counts equally.")
    extent = f"{len(system.folds)} x {'-'.join(map(str, dict.fromkeys([seeds[0], seeds[-1]])))}"
    return Row(system.name, intervals(sample), system, extent, not missing)


def _with_published(rows: list[Row]) -> list[Row]:
    """A system's own published row follows it; rows that several share come last."""
    published = []
    for row in rows:
        assert row.system
        known = row.system.runs[0].record.pooled.published if row.complete else {}
        published.append([(f"{name} (published)", *values) for name, values in known.items()])
    counts = Counter(entry for entries in published for entry in entries)

    def rows_of(entries: list[tuple]) -> list[Row]:
        return [Row(name, [*map(Interval, values)]) for name, *values in entries]

    result = []
    for row, entries in zip(rows, published, strict=True):
        result += [row, *rows_of([entry for entry in entries if counts[entry] == 1])]
    return result + rows_of([entry for entry, count in counts.items() if count > 1])


def _run_notes(runs: list[Run], part: str) -> list[str]:
    folds: dict[str, set[str]] = {}
    for run in runs:
        for note in run.record.notes:
            folds.setdefault(note, set()).add(run.fold)
    every = {run.fold for run in runs}
    notes = [n if of == every else f"Fold {', '.join(sorted(of))}: {n}" for n, of in folds.items()]
    if part == "valid" and any(run.settings.get("recipe.keep") != "last" for run in runs):
        notes.append("If these clips selected a run's best epoch, its score is optimistic.")
    return notes
