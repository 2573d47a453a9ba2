"""Sorts runs into systems: runs that differ only in fold and seed, and so may be pooled."""

import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from audiotag.corpora.user.names import fold_order
from audiotag.errors import UserError
from audiotag.reports.runs import Run, show
from audiotag.runs.identity import GROUPS, digest

MAX_SYSTEMS_WITH_FULL_NAMES, MAX_KEYS_IN_FULL_NAMES = 6, 4
# Settings that make scores hard to compare, rather than being the idea under test.
FLAGGED = {"data.protocol": "protocol", "trainer.precision": "precision"}


@dataclass(eq=False)
class System:
    runs: list[Run]
    keys: dict[str, str] = field(default_factory=dict)  # what tells it from the others
    shown: dict[str, str] | None = None  # those in its name, if not all

    @property
    def name(self) -> str:
        choices = self.runs[0].choices
        usual = {group: choices[group] for group in GROUPS[1:4] if group in choices}
        return " ".join(map("=".join, (self.shown or self.keys or usual).items()))

    @property
    def facts(self) -> dict[str, Any]:
        return self.runs[0].facts | self.keys

    @cached_property
    def folds(self) -> dict[str, dict[int, Run]]:
        """Its runs by fold and seed. A copy of a run's folder counts once."""
        by_fold = grouped(sorted(self.runs, key=lambda run: fold_order(run.fold)), lambda r: r.fold)
        return {runs[0].fold: {run.seed: run for run in runs} for runs in by_fold}

    @property
    def counted_runs(self) -> list[Run]:
        return [run for by_seed in self.folds.values() for run in by_seed.values()]


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def find_systems(runs: list[Run], pool_code: bool = False) -> tuple[list[System], list[str]]:
    """The systems, and a warning for each way in which runs that look alike are not."""
    # Runs are alike if they were asked for in the same way, or came to the same settings.
    recipes: dict[str, str] = {}
    runs = _split_by_init(runs)
    alike = grouped(runs, lambda run: recipes.setdefault(digest(run.settings), run.config_digest))
    systems, warnings = [], []
    for same_config, keys in zip(
        alike, _distinguishing_keys([runs[0] for runs in alike]), strict=True
    ):
        name = System(same_config, keys).name
        by_code = grouped(same_config, lambda run: run.facts["code"])
        if pool_code and len(by_code) > 1:
            _require_one_run_each(same_config, name)
            warnings.append(f"Runs of {name} differ in their code, and are pooled as you asked.")
            by_code = [same_config]
        versions = _data_versions(same_config)
        for cause, key, parts in (("code", "code", by_code), ("data", "data_version", versions)):
            if len(parts) > 1:
                remedy = " Add --pool-code to merge them." if cause == "code" else ""
                warnings.append(
                    f"Runs of {name} differ in their {cause}, so each {key}= has a row.{remedy}"
                )
        for same_code in by_code:
            for version in versions:
                extra = {"code": same_code[0].facts["code"]} if len(by_code) > 1 else {}
                if len(versions) > 1:
                    extra["data_version"] = version[0].record.data_fingerprint[:6]
                both = set(map(id, version))
                if members := [run for run in same_code if id(run) in both]:
                    systems.append(System(members, keys | extra))
    _shorten_names(systems)
    for key, word in FLAGGED.items():
        if len(values := {show(run.settings[key]) for run in runs if key in run.settings}) > 1:
            warnings.append(
                f"These runs differ in {word} ({', '.join(sorted(values))}) and are not pooled "
                f"across it. Choose one with --where {key}=VALUE."
            )
    return sorted(systems, key=lambda system: _order(system.keys)), warnings


def _shorten_names(systems: list[System]) -> None:
    """Many variants of one system list only what differs from it. It keeps its full name."""
    keys = {key for system in systems for key in system.keys} - {"code", "data_version"}
    if len(systems) <= MAX_SYSTEMS_WITH_FULL_NAMES or len(keys) <= MAX_KEYS_IN_FULL_NAMES:
        return
    common = {key: statistics.mode(system.keys.get(key) for system in systems) for key in keys}
    short = [{k: v for k, v in system.keys.items() if v != common.get(k)} for system in systems]
    if {} in short and len({tuple(one.items()) for one in short}) == len(systems):
        for system, one in zip(systems, short, strict=True):
            system.shown = one


def _require_one_run_each(runs: list[Run], name: str) -> None:
    for same in grouped(runs, lambda run: (run.fold, run.seed, run.record.data_fingerprint)):
        if len(codes := sorted({run.facts["code"] for run in same})) > 1:
            raise UserError(
                f"--pool-code: {name} has run fold {same[0].fold} and seed {same[0].seed} with "
                f"code={' and code='.join(codes)}. Only one can count, so leave the other out."
            )


def _split_by_init(runs: list[Run]) -> list[Run]:
    """Each fold may start from its own model. Two models for one fold and seed are two systems."""
    result = []
    for alike in grouped(runs, lambda run: run.config_digest):
        repeats = grouped(alike, lambda run: (run.fold, run.seed))
        if any(len({run.initial_weights for run in same}) > 1 for same in repeats):
            key = "init" if alike[0].settings["init"] else "distill.teacher"
            alike = [
                replace(
                    run,
                    settings=run.settings | {key: f"{run.settings[key]}-{run.initial_weights}"},
                    config_digest=f"{run.config_digest} {run.initial_weights}",
                )
                for run in alike
            ]
        result += alike
    return result


def _order(keys: dict[str, str]) -> list[tuple[float, str]]:
    def number(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            return -1 if text in ("none", "null", "standard") else 0

    return [(number(value), value) for value in keys.values()]


def _distinguishing_keys(runs: list[Run]) -> list[dict[str, str]]:
    """For one run of each config: the options that vary, then settings that they do not explain."""
    facts = [{key: show(value) for key, value in run.facts.items()} for run in runs]

    def varies(key: str, within: list[str]) -> bool:
        alike = grouped(facts, lambda known: tuple(map(known.get, within)))
        return any(len({known.get(key) for known in same}) > 1 for same in alike)

    # A group of the user's own, such as `ablation`, may set anything.
    groups = {group for run in runs for group in run.choices}
    own = [
        g for g in sorted(groups - {*GROUPS, "experiment", "logger", "trainer"}) if varies(g, [])
    ]
    if varies("init", []):  # which also decides the front end and the network
        own.insert(0, "init")
    keys = own + [group for group in GROUPS if varies(group, own)]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        section = key.partition(".")[0]
        option = "model" if section in ("recipe", "trainer") else section
        if key not in keys and varies(key, [] if key in FLAGGED else [*own, option]):
            keys.append(key)
    return [{key: known[key] for key in keys if key in known} for known in facts]


def _data_versions(runs: list[Run]) -> list[list[Run]]:
    """Each fold has its own fingerprint, so folds belong together unless their clips disagree."""
    versions: list[tuple[list[Run], dict[str, Any], set[str]]] = []
    oldest_first = sorted(runs, key=lambda run: (run.folder.path / "metrics.json").stat().st_mtime)
    for same in grouped(oldest_first, lambda run: run.record.data_fingerprint):
        rows = same[0].splits
        clips = {
            row["clip"]: (row["labels"], row["group"], row.get("audio_digest")) for row in rows
        }
        tested = {row["clip"] for row in rows if row["part"] == "test"}
        for members, known, tested_before in versions:
            if (
                same[0].fold not in {run.fold for run in members}
                and tested.isdisjoint(tested_before)
                and all(known.get(file, clip) == clip for file, clip in clips.items())
            ):
                members += same
                known |= clips
                tested_before |= tested
                break
        else:
            versions.append((list(same), clips, tested))
    return [members for members, *_ in versions]
