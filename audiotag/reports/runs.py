"""Finds the runs that a report is about."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from audiotag.errors import UserError, suggest
from audiotag.runs.identity import as_asked, digest, flatten
from audiotag.runs.predictions import FILES, Predictions
from audiotag.runs.record import RunRecord
from audiotag.runs.run_folder import RunFolder, find_runs

LATER_KEYS = {
    "skip_seen": False,
    "started_from": None,
    "taught_by": None,
    "fine_tune": {"blocks": None, "lr": 0.0001, "frozen_epochs": 2},
    "join": {"when": "never", "overrides": ["+experiment=recommended"]},
    "distill": {"share": 0.5},
}


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    choices: dict[str, str]
    settings: dict[str, Any]  # dotted keys; all that decides the result but fold and seed
    fold: str
    seed: int
    record: RunRecord
    splits: list[dict[str, str]]
    predictions: Predictions
    config_digest: str  # the same for runs that were asked for in the same way
    initial_weights: str = ""  # a digest, for a run with an init model or a teacher

    @property
    def outside_data(self) -> list[str]:
        """Runs of formats 1 and 2 did not record it, and could only have a pretrained encoder."""
        is_pretrained = self.settings.get("features._target_") == "audiotag.Encoder"
        return self.record.outside_data or (
            [self.settings["features.name"]] if is_pretrained else []
        )

    @property
    def facts(self) -> dict[str, Any]:
        """What `--where` can ask about."""
        code = self.record.code_fingerprint[:6]
        return self.settings | self.choices | {"fold": self.fold, "seed": self.seed, "code": code}


class Conditions:
    """KEY=VALUE, or KEY=A,B for either. All of them must hold."""

    def __init__(self, option: str, texts: Sequence[str]) -> None:
        self.option, self.texts = option, texts
        if bad := [text for text in texts if "=" not in text]:
            raise UserError(f"{option} {bad[0]}: write KEY=VALUE, such as spatial=none.")
        self.pairs = [text.lstrip("+").partition("=")[::2] for text in texts]

    def select(self, candidates: Sequence[Mapping[str, Any]]) -> list[int]:
        chosen = list(range(len(candidates)))
        for key, wanted in self.pairs:
            values = {number: candidates[number].get(key, ...) for number in chosen}
            if not (known := {show(value) for value in values.values() if value is not ...}):
                keys = {name for number in chosen for name in candidates[number]}
                raise UserError(f"{self.option}: no run has the key {key}. {suggest(key, keys)}")
            chosen = [number for number in chosen if _matches(values[number], wanted)]
            if not chosen:
                raise UserError(
                    f"{self.option} {' '.join(self.texts)} matches no run. "
                    f"{key} can be: {', '.join(sorted(known))}."
                )
        return chosen


def show(value: Any) -> str:
    """A value as it is typed."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _matches(value: Any, wanted: str) -> bool:
    for option in (wanted, *wanted.split(",")):
        with suppress(ValueError):
            if show(value) == option or (isinstance(value, int | float) and value == float(option)):
                return True
    return False


def load_runs(folders: Sequence[Path], part: str, where: Conditions) -> tuple[list[Run], list[str]]:
    """The runs that count, and a line on each kind that does not."""
    runs, problems = [], []
    left_out: Counter[str] = Counter()
    splits: dict[str, list[dict[str, str]]] = {}  # by data fingerprint
    for folder in (run for parent in folders for run in find_runs(parent)):
        try:
            outcome = _read(folder, part, splits)
        except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError, UserError) as error:
            problems.append(f"{folder.path} cannot be read, and is left out: {error}")
            continue
        if isinstance(outcome, Run):
            runs.append(outcome)
        else:
            left_out[outcome] += 1
    notes = [f"Left out: {count} run(s) {reason}." for reason, count in left_out.items()] + problems
    if not runs:
        raise UserError(
            " ".join([f"No run in {', '.join(map(str, folders))} can be reported.", *notes])
        )
    return [runs[number] for number in where.select([run.facts for run in runs])], notes


def _read(folder: RunFolder, part: str, splits: dict[str, list[dict[str, str]]]) -> Run | str:
    """The run, or else the reason why it does not count."""
    config = _with_later_keys(folder.read_config())
    if "debug" in config["choices"]:
        return "made with the debug preset"
    if not folder.finished:
        return "not finished (see audiotag status)"
    record = folder.read_record()
    folder.require_intact(["config.yaml", "splits.csv", "history.csv", FILES[part]])
    if (record if part == "test" else record.valid).score is None:
        return "without test labels (try --split valid)" if part == "test" else "without a score"
    if (data := record.data_fingerprint) not in splits:
        splits[data] = folder.read_splits()
    start, teacher = config["started_from"] or {}, config["taught_by"] or {}
    settings = {k: v for k, v in flatten(config) if not k.startswith(("started_from", "taught_by"))}
    settings |= {"init": start.get("system"), "distill.teacher": teacher.get("system")}
    settings["distill.unlabelled"] = teacher.get("has_unlabelled")
    if settings["join.when"] == "never":
        del settings["join.overrides"]
    sources = [start.get("weights"), teacher.get("weights"), teacher.get("audio")]
    del settings["fold"]
    del settings["seed"]
    predictions = Predictions.read(folder, record, part, splits[data])
    return Run(
        folder,
        config["choices"],
        settings,
        str(record.fold),
        config["seed"],
        record,
        splits[data],
        predictions,
        digest(as_asked(config)),
        digest(sources)[:6] if any(sources) else "",
    )


def _with_later_keys(config: dict[str, Any]) -> dict[str, Any]:
    """An old config with the keys that came later, at the values that say what it did."""
    recipe = {
        "solver": "gradient",
        "monitor": None,
        "loss": {"_target_": None},
        "scheduler": {"_target_": None},
    }
    return (
        LATER_KEYS
        | config
        | {
            "recipe": recipe | config["recipe"],
            "choices": {"loss": "standard"} | config["choices"],
        }
    )
