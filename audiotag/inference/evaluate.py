"""`audiotag evaluate`: a saved model on labelled recordings."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.names import spelling
from audiotag.corpora.user.table_split import OTHER_SPLIT
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, decode, describe_faults, lack_of_stereo
from audiotag.errors import UserError, suggest
from audiotag.inference.model import Model
from audiotag.inference.windows import Recording, WindowForm, note_lack_of_stereo
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.run_folder import Damaged, RunFolder, clip_table
from audiotag.runs.scores import ScoredClips
from audiotag.runs.summary import print_scores
from audiotag.utils.console import console, track


def evaluate(
    tagger: Model,
    model: Path,
    corpus: UserCorpus,
    part: str | None,
    output: list[Path],
    overwrite: bool,
) -> None:
    """Bad files are named, and the rest are scored."""
    if odd := [path for path in output if path.suffix.lower() not in (".csv", ".json")]:
        raise UserError(
            f"--output {odd[0]}: end the name in .csv for scores, or .json for metrics."
        )
    guard = OutputGuard("evaluate", overwrite, [model, *corpus.listing.inputs])
    guard.claim(output)
    seen_audio = _seen_audio(model)
    corpus.listing.account.require_answers()
    if part:
        _keep_only(part, corpus)
    clips = _usable(_with_the_models_labels(corpus, tagger), corpus, tagger.form)
    scored = _score(tagger, clips, corpus)
    notes = [
        *corpus.listing.notes,
        *([] if part else _notes_on_a_split(corpus.listing.account)),
        *corpus.decoded.notes(),
        *_notes_on_seen_audio(seen_audio, [corpus.decoded.facts[c.path].digest for c in clips]),
        *scored.chance_notes("given"),
    ]

    console.print(f"{corpus.title}: {len(clips)} clips")
    console.print("\n".join(corpus.account(None).lines(is_summary=True)))
    print_scores(tagger.task.metric, [scored.measured], scored.confusion(), notes)
    for path in output:
        with guard.open(path) as file:
            if path.suffix.lower() == ".csv":
                rows = (row.tolist() for row in scored.scores)
                file.writelines(clip_table(clips, tagger.classes, rows))
            else:
                metrics = {"metric": tagger.task.metric, **scored.measured.as_json()}
                text = json.dumps(metrics | {"notes": notes}, indent=2, ensure_ascii=False)
                file.write(f"{text}\n".encode(errors="surrogateescape"))
    if corpus.faults:
        raise UserError(f"{describe_faults(corpus.faults)}\nThe scores above are without them.")


def _usable(clips: list[Clip], corpus: UserCorpus, form: WindowForm) -> list[Clip]:
    stored = corpus.form(form.rate, form.channels)
    facts, faults = corpus.decoded = decode(clips, corpus.store, stored)
    if form.needs_stereo:
        faults |= lack_of_stereo(clips, facts)
    if not (clips := [clip for clip in clips if clip not in faults]):
        raise UserError(describe_faults(corpus.faults))
    if form.channels == 2 and lack_of_stereo(clips, facts):
        note_lack_of_stereo()
    return clips


def _score(model: Model, clips: list[Clip], corpus: UserCorpus) -> ScoredClips:
    def recordings(form: WindowForm) -> Iterator[Recording]:
        stored = corpus.form(form.rate, form.channels)
        facts = decode(clips, corpus.store, stored, verify=True).facts
        waveforms = Recordings(clips, corpus.store.waveforms(stored), facts)
        for row, clip in enumerate(clips):
            yield Recording(waveforms[row], form, clip.file)

    scores, window_scores = [], []
    for result in track(model.timelines_of(recordings), "Scoring", len(clips)):
        if isinstance(result, UserError):
            raise result
        scores.append(result.pooled())
        window_scores.append(result.scores)
    seconds = [corpus.decoded.seconds(clip) for clip in clips]
    thresholds = model.threshold_array
    return ScoredClips(model.task, thresholds, clips, np.array(scores), window_scores, seconds)


def _keep_only(part: str, corpus: UserCorpus) -> None:
    listing = corpus.listing
    if not listing.parts.folds:
        raise UserError(f"--part {part} would do nothing, as no split was found in {corpus.title}.")
    if (fold := corpus.fold_named(part)) == "all":
        return
    others = (clip.origin for clip in listing.clips if clip.fold != fold)
    listing.account.leave_out(listing.unit, others, f"not in the part {fold}")
    listing.clips = [clip for clip in listing.clips if clip.fold == fold]


def _notes_on_a_split(account: Account) -> list[str]:
    if not any(entry.detail == OTHER_SPLIT for entry in account.entries.values()):
        return []
    return ["The table has a split, and all its parts are scored. To score one, add --part NAME."]


def _seen_audio(model: Path) -> set[str]:
    """Digests of what the model learnt from, if it lies in its run folder."""
    run = RunFolder(model.parent)
    if model != run.model or not (run.finished and (run.path / "config.yaml").exists()):
        return set()
    try:
        run.require_intact(["splits.csv"])
        return {row.get("audio_digest", "") for row in run.read_splits() if row["part"] != "test"}
    except (Damaged, OSError, ValueError, LookupError):
        raise Damaged(
            f"{run.path} is damaged or has been edited, so it cannot tell what the model was "
            "trained on. To score the model regardless, copy its model.pt out of the folder."
        ) from None


def _notes_on_seen_audio(known: set[str], digests: list[str]) -> list[str]:
    if not (seen := sum(digest in known for digest in digests)):
        return []
    return [
        f"The model was trained or validated on the audio of {seen} of these {len(digests)} "
        "clips, so this is not a test score."
    ]


def _with_the_models_labels(corpus: UserCorpus, tagger: Model) -> list[Clip]:
    """Labels match the model's classes whatever their letter case or spacing."""
    classes = {spelling(name): name for name in tagger.classes}
    classes |= {name: name for name in tagger.classes}
    clips, one_label = [], tagger.task.one_label
    for clip in corpus.listing.clips:
        labels = set()
        for label in clip.labels or ():
            if name := classes.get(label) or classes.get(spelling(label)):
                labels.add(name)
            elif one_label or not corpus.is_background(label):
                raise UserError(
                    f"{clip.file} has the label {label!r}, which the model does not know. "
                    + suggest(label, tagger.classes)
                )
        if one_label and len(labels) != 1:
            raise UserError(f"{clip.file} has {len(labels)} labels, but this model gives one.")
        clips.append(replace(clip, labels=tuple(sorted(labels))))
    return clips
