"""`audiotag combine`: makes an ensemble, with thresholds from its members' saved scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiotag.data.seen import Excerpt
from audiotag.errors import UserError
from audiotag.inference.ensemble import Ensemble
from audiotag.inference.loading import (
    excerpt_of,
    load_model,
    model_path,
    require_usable_precision,
    run_of,
    saved_scores,
    seen_by,
    validation_part,
)
from audiotag.metrics import METRICS, Judged, mean_of_defined
from audiotag.runs.identity import digest
from audiotag.runs.predictions import rows_of
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.files import file_digest


class Scored(NamedTuple):
    """A member's saved result for one clip, with the classes in the ensemble's order."""

    part: str
    excerpt: Excerpt
    truth: np.ndarray
    scores: np.ndarray


def combine(
    models: Sequence[Path], trust: bool = False, precision: float | None = None
) -> tuple[Ensemble, list[str]]:
    """The ensemble, and sentences on its thresholds and its test score."""
    paths = [model_path(model) for model in models]
    if len(paths) < 2:
        raise UserError("Give two or more models, such as runs/*.")
    first_with: dict[str, Path] = {}
    for given, path in zip(models, paths, strict=True):
        if (content := file_digest(path)) in first_with:
            raise UserError(
                f"{first_with[content]} and {given} are the same model. Name each one once."
            )
        first_with[content] = given
    members = [load_model(model, trust) for model in models]
    for member, path in zip(members, paths, strict=True):
        member.seen = seen_by(member, path)
    ensemble = Ensemble(members).eval()
    ensemble.system = f"ensemble-{digest(sorted(member.system for member in members))[:6]}"
    if precision is not None:
        require_usable_precision(precision, ensemble.task)

    runs = [run for path in paths if (run := run_of(path))]
    clips = _scored_by_all(runs, ensemble) if len(runs) == len(paths) else None
    notes = [] if ensemble.task.one_label else _choose_thresholds(ensemble, runs, clips, precision)
    return ensemble, [*notes, _test_score(ensemble, clips)]


def _scored_by_all(runs: list[RunFolder], ensemble: Ensemble) -> list[list[Scored]]:
    """Each member's result for each clip that all of them have validated or tested on."""
    by_member = []
    for run, columns in zip(runs, ensemble.columns, strict=True):
        splits, results = run.read_splits(), []
        parts = {"valid": validation_part(run), "test": "test"}
        if run.read_record().score is None:
            del parts["test"]
        for part, stored_as in parts.items():
            saved = saved_scores(run, stored_as)
            excerpts = [*map(excerpt_of, rows_of(stored_as, splits))]
            rows = zip(excerpts, saved.truth[:, columns], saved.scores[:, columns], strict=True)
            results += [Scored(part, *row) for row in rows]
        by_member.append(results)

    def key(result: Scored) -> tuple[Excerpt, bytes]:
        return result.excerpt, result.truth.tobytes()

    first, *others = by_member
    # Official folds may hold the same audio in two parts, so its own part is looked for first.
    in_part = [{(r.part, key(r)): r for r in results} for results in others]
    anywhere = [{key(r): r for r in results} for results in others]
    return [
        [
            r,
            *(
                same.get((r.part, key(r)), known[key(r)])
                for same, known in zip(in_part, anywhere, strict=True)
            ),
        ]
        for r in first
        if all(key(r) in known for known in anywhere)
    ]


def _choose_thresholds(
    ensemble: Ensemble,
    runs: list[RunFolder],
    clips: list[list[Scored]] | None,
    precision: float | None,
) -> list[str]:
    # A solved classifier's validation scores come from versions of it that never saw those clips.
    solved = [run.read_config()["recipe"].get("solver") == "ridge" for run in runs]
    pairs = zip(ensemble.members, solved, strict=False)
    trained = frozenset().union(
        *(member.seen.trained for member, is_solved in pairs if not is_solved)
    )
    usable = [
        results
        for results in clips or ()
        if any(r.part == "valid" for r in results) and results[0].excerpt not in trained
    ]
    if not usable:
        cause = (
            "There is no validation clip that every member has scored and none was trained on"
            if clips is not None
            else "A model without its run folder has no validation scores"
        )
        if precision is not None:
            raise UserError(f"{cause}, so --precision cannot be met.")
        return [f"{cause}, so each threshold is the mean of the members' own."]
    truth, scores = _truth_and_scores(usable)
    # Without --precision, the ensemble is as strict as its strictest member.
    asked = [run.read_config()["thresholds"]["precision"] for run in runs]
    precision = precision or max(filter(None, asked), default=None)
    aim = f"a precision of {precision}" if precision else "F1"
    return [
        f"Thresholds were chosen for {aim}, on {len(usable)} clips that every member had held out.",
        *ensemble.choose_thresholds(scores.mean(1), truth, precision),
    ]


def _test_score(ensemble: Ensemble, clips: list[list[Scored]] | None) -> str:
    tested = [results for results in clips or () if all(r.part == "test" for r in results)]
    if not tested:
        return (
            "No clip is known to be a test clip for every member, so there is no test score. "
            "Use audiotag evaluate on new recordings."
        )
    task, (truth, by_member) = ensemble.task, _truth_and_scores(tested)
    metric = METRICS[task.metric]

    def measured(scores: np.ndarray) -> str:
        judged = Judged(truth, scores, task.decide(scores, ensemble.threshold_array))
        return f"{mean_of_defined(metric.per_class(judged)):.3f}"

    alone = ", ".join(map(measured, by_member.swapaxes(0, 1)))
    return (
        f"Test {metric.title} on the {len(tested)} test clips that all members share: "
        f"{measured(by_member.mean(1))}. The members alone: {alone}."
    )


def _truth_and_scores(clips: list[list[Scored]]) -> tuple[np.ndarray, np.ndarray]:
    """(clips, classes) and (clips, members, classes)"""
    truth = np.array([results[0].truth for results in clips])
    return truth, np.array([[result.scores for result in results] for results in clips])
