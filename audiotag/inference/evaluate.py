"""`audiotag evaluate`: a saved model on labelled recordings."""

import json
from dataclasses import replace
from pathlib import Path

from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.names import name_finder
from audiotag.corpora.user.table_split import OTHER_SPLIT
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import decode, describe_faults, lack_of_stereo
from audiotag.data.seen import Seen, find_overlap
from audiotag.errors import UserError, suggest
from audiotag.inference.clip_scores import score_clips
from audiotag.inference.loading import seen_by
from audiotag.inference.model import Model
from audiotag.inference.windows import WindowForm, note_lack_of_stereo
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.run_folder import clip_table
from audiotag.runs.summary import print_scores
from audiotag.utils.console import console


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
    seen = seen_by(tagger, model)
    corpus.listing.account.require_answers()
    if part:
        _keep_only(part, corpus)
    clips = _usable(_with_the_models_labels(corpus, tagger), corpus, tagger.form)
    clips, notes_on_seen = _without_seen(clips, corpus, tagger, seen)
    scored = score_clips(tagger, clips, corpus.store, corpus.form)
    notes = [
        *corpus.listing.notes,
        *([] if part else _notes_on_a_split(corpus.listing.account)),
        *corpus.decoded.notes(),
        *notes_on_seen,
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


def _keep_only(part: str, corpus: UserCorpus) -> None:
    listing = corpus.listing
    if not listing.parts.folds:
        raise UserError(f"--part {part} would do nothing, as no split was found in {corpus.title}.")
    if (fold := corpus.fold_named(part)) == "all":
        return
    others = (clip.origin for clip in listing.clips if clip.fold != fold)
    listing.account.leave_out(listing.unit, others, f"not in the part {fold}")
    listing.clips = [clip for clip in listing.clips if clip.fold == fold]


def _leave_out(origins: set[str], corpus: UserCorpus, reason: str) -> None:
    listing = corpus.listing
    listing.account.leave_out(listing.unit, sorted(origins), reason)
    listing.clips = [clip for clip in listing.clips if clip.origin not in origins]


def _notes_on_a_split(account: Account) -> list[str]:
    if not any(entry.detail == OTHER_SPLIT for entry in account.entries.values()):
        return []
    return ["The table has a split, and all its parts are scored. To score one, add --part NAME."]


def _without_seen(
    clips: list[Clip], corpus: UserCorpus, model: Model, seen: Seen
) -> tuple[list[Clip], list[str]]:
    """A single model's seen clips are only counted, as its score on them can be of interest.

    The members of an ensemble have often seen each other's test clips, which is easy to overlook.
    """
    notes = []
    if not seen.is_complete:
        notes.append(
            "The model has no list of its training clips, so this may not be a test score."
        )
    found, unchecked = find_overlap(seen.excerpts, clips, corpus.decoded.facts, corpus.store)
    if unchecked:
        notes.append(
            f"{unchecked} file(s) that the model learnt from are not in the cache, so altered "
            "copies of them cannot be found."
        )
    if not found:
        return clips, notes
    count = f"the audio of {len(found)} of these {len(clips)} clips"
    if not model.system.startswith("ensemble-"):  # one run's joined model counts as single
        return clips, [
            *notes,
            f"The model was trained or validated on {count}, so this is not a test score.",
        ]
    if len(found) == len(clips):
        raise UserError(
            f"The ensemble's members were trained or validated on {count}, so none can test it. "
            "Give recordings that no member has seen."
        )
    _leave_out({clip.origin for clip in found}, corpus, "a member has learnt from its audio")
    notes.append(f"Members were trained or validated on {count}, so those are left out.")
    return [clip for clip in clips if clip not in found], notes


def _with_the_models_labels(corpus: UserCorpus, tagger: Model) -> list[Clip]:
    """Labels match the model's classes whatever their letter case or spacing."""
    find_class = name_finder(tagger.classes)
    clips, one_label = [], tagger.task.one_label
    for clip in corpus.listing.clips:
        labels = set()
        for label in clip.labels or ():
            if name := find_class(label):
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
