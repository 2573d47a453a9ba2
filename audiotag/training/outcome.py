"""Writes what a trained run has found."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.splits import classes_tested_on_seen_groups
from audiotag.detection.thresholds import threshold_notes
from audiotag.errors import UserError
from audiotag.inference.cost import cost_of
from audiotag.inference.model import Model
from audiotag.inference.model_file import reloads_faithfully, save_model
from audiotag.inference.tagger import Tagger
from audiotag.runs.predictions import FILES
from audiotag.runs.provenance import provenance
from audiotag.runs.record import Cost, Pooled, RunRecord, StageScores
from audiotag.runs.run_folder import RunFolder, write_clips
from audiotag.runs.scores import ScoredClips
from audiotag.training.settings import Settings
from audiotag.utils.console import console
from audiotag.utils.files import write_text


class StageOutcome(NamedTuple):
    best_epoch: int
    valid: ScoredClips
    test: ScoredClips
    cross_validated: ScoredClips | None = None  # if more than `valid` chose the thresholds
    notes: Sequence[str] = ()

    @property
    def held_out(self) -> ScoredClips:
        """The clips that chose the thresholds."""
        return self.cross_validated or self.valid

    @property
    def scores(self) -> StageScores:
        test = self.test.measured.as_json()
        return StageScores(**test, valid=self.valid.measured, best_epoch=self.best_epoch)


def write_outcome(
    run: RunFolder,
    stages: list[StageOutcome],
    tagger: Model,
    data: FoldAudio,
    settings: Settings,
    code_fingerprint: str,
) -> None:
    *earlier, last = stages
    taggers = [one for one in tagger.modules() if isinstance(one, Tagger)]
    if settings.callbacks and not all(map(reloads_faithfully, taggers)):
        raise UserError(
            "A callback has changed the network in a way that cannot be saved in model.pt."
        )
    save_model(tagger, run.model)
    files = {"valid_predictions.csv": last.valid, "predictions.csv": last.test}
    files |= {f"stage{n}_predictions.csv": stage.test for n, stage in enumerate(earlier, 1)}
    if last.cross_validated:
        files[FILES["cross_validation"]] = last.cross_validated
    for name, scored in files.items():
        run.write_predictions(name, scored.clips, tagger.classes, scored.scores)
    if confusion := last.test.confusion():
        run.write_confusion(tagger.classes, confusion)
    if data.skipped:
        causes = ([cause] for cause in data.skipped.values())
        write_clips(run.path / "skipped.csv", list(data.skipped), ["cause"], causes)
    test_scores = torch.from_numpy(last.test.scores)
    for name, text in data.corpus.submissions(data.fold, data.split.test, test_scores).items():
        write_text(run.path / name, text)

    corpus, choices = data.corpus, settings.choices
    system = " ".join(choices.get(group, "") for group in ("model", "features", "spatial"))
    parts = [item for one in taggers for item in one.parts.items()]
    pretrained = [getattr(p, "name", key) for key, p in parts if getattr(p, "digest", None)]
    others = [
        str(model["system"]) for model in (settings.started_from, settings.taught_by) if model
    ]
    is_comparable = not others  # with papers, which train from scratch
    record = RunRecord(
        **last.scores.as_json(),
        metric=tagger.task.metric,
        one_label=tagger.task.one_label,
        earlier_stages=[stage.scores for stage in earlier],
        corpus=corpus.title,
        fold=data.fold if settings.fold is None else settings.fold,
        protocol=settings.data.get("protocol"),
        descriptions=corpus.descriptions,
        notes=_notes(last, tagger, data, settings),
        published=corpus.published(system, data.fold) if is_comparable else {},
        pooled=Pooled(
            folds=corpus.folds_pooled_with(data.fold),
            published=corpus.published_pooled(system, data.fold) if is_comparable else {},
        ),
        cross_validated=last.cross_validated.measured if last.cross_validated else None,
        cost=_cost(taggers),
        outside_data=pretrained + others,
        precision=settings.trainer["precision"],
        **provenance(tagger.device),
        data_fingerprint=data.fingerprint,
        code_fingerprint=code_fingerprint,
    )
    run.finish(record)


def _cost(taggers: list[Tagger]) -> Cost | None:
    try:
        costs = [cost_of(tagger) for tagger in taggers]
    except RuntimeError as error:  # a user's layer may run only on a GPU
        console.print(f"Note: multiply-adds cannot be counted: {str(error).splitlines()[0]}")
        return None
    return Cost(
        parameters=sum(cost.parameters for cost in costs),
        multiply_adds=sum(cost.multiply_adds for cost in costs),
        clip_seconds=costs[0].clip_seconds,
    )


def _notes(last: StageOutcome, tagger: Model, data: FoldAudio, settings: Settings) -> list[str]:
    """What a reader needs in order to judge the scores."""
    notes = [*data.notes(), *last.notes]
    if seen := classes_tested_on_seen_groups(data.split):
        notes.append(
            f"Every test clip of {', '.join(seen)} shares its recording group with training "
            "clips, so this score does not show how it does on new recordings."
        )
    if data.skipped:
        notes.append(f"{len(data.skipped)} unusable clip(s) were skipped; see skipped.csv.")
    if "debug" in settings.choices:
        notes.append("This is a debug run; its scores mean nothing.")
    if not tagger.task.one_label:
        valid, precision = last.held_out.judged, settings.thresholds.precision
        notes += threshold_notes(tagger.thresholds, valid.scores, valid.truth, precision)
    if last.test.measured.score is None:
        return notes + last.held_out.chance_notes("validation")
    return notes + last.test.chance_notes("test")
