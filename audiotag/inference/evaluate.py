"""`audiotag evaluate`: a saved model on labelled recordings."""

import json
from dataclasses import replace
from pathlib import Path

from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.names import spelling
from audiotag.corpora.user.table_split import OTHER_SPLIT
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, decode, describe_faults, lack_of_stereo
from audiotag.errors import UserError, suggest
from audiotag.inference.reading import note_lack_of_stereo
from audiotag.inference.tagger import Tagger
from audiotag.metrics import confusion
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.run_folder import Damaged, RunFolder, clip_table
from audiotag.runs.scores import chance_notes, detection, measure
from audiotag.runs.summary import print_scores
from audiotag.utils.console import console, track


def evaluate(
    tagger: Tagger,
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
    listing, task, channels = corpus.listing, tagger.task, tagger.front_end.channels
    guard = OutputGuard("evaluate", overwrite, [model, *listing.inputs])
    guard.claim(output)
    seen_audio = _seen_audio(model)
    listing.account.require_answers()
    if part:
        _keep_only(part, corpus)
    clips, form = _in_the_models_words(corpus, tagger), corpus.form(tagger.sample_rate, channels)
    facts, faults = corpus.decoded = decode(clips, corpus.store, form, verify=True)
    faults |= lack_of_stereo(clips, facts) if tagger.needs_stereo else {}
    if not (clips := [clip for clip in clips if clip not in faults]):
        raise UserError(describe_faults(corpus.faults))

    if channels == 2 and lack_of_stereo(clips, facts):
        note_lack_of_stereo()
    recordings = Recordings(clips, corpus.store.waveforms(form), facts)
    waveforms = (recordings[row] for row in track(range(len(clips)), "Scoring"))
    by_clip = list(tagger.score_windows(waveforms))
    scores, targets = task.pool_recordings(by_clip), task.targets(c.labels or () for c in clips)
    metrics = {"metric": task.metric, **measure(task, clips, scores)}
    metrics["notes"] = [
        *listing.notes,
        *([] if part else _notes_on_a_split(listing.account)),
        *corpus.decoded.notes(),
        *_notes_on_seen_audio(seen_audio, recordings),
        *chance_notes(task, metrics, scores, targets, "given"),
    ]
    metrics |= detection(task, tagger.thresholds, clips, by_clip, recordings.seconds)

    console.print(f"{corpus.title}: {len(clips)} clips")
    console.print("\n".join(corpus.account(None).lines(is_summary=True)))
    print_scores(
        metrics, [metrics], confusion(scores, targets).tolist() if task.kind == "scenes" else []
    )
    for path in output:
        with guard.open(path) as file:
            if path.suffix.lower() == ".csv":
                file.writelines(clip_table(clips, task.classes, (row.tolist() for row in scores)))
            else:
                text = json.dumps(metrics, indent=2, ensure_ascii=False) + "\n"
                file.write(text.encode(errors="surrogateescape"))
    if corpus.faults:
        raise UserError(f"{describe_faults(corpus.faults)}\nThe scores above are without them.")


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


def _notes_on_seen_audio(known: set[str], recordings: Recordings) -> list[str]:
    if not (seen := sum(facts.digest in known for facts in recordings.facts)):
        return []
    return [
        f"The model was trained or validated on the audio of {seen} of these {len(recordings)} "
        "clips, so this is not a test score."
    ]


def _in_the_models_words(corpus: UserCorpus, tagger: Tagger) -> list[Clip]:
    """Labels match the model's classes whatever their letter case or spacing."""
    classes = {spelling(name): name for name in tagger.classes}
    classes |= {name: name for name in tagger.classes}
    clips, is_scenes = [], tagger.task.kind == "scenes"
    for clip in corpus.listing.clips:
        labels = set()
        for label in clip.labels or ():
            if name := classes.get(label) or classes.get(spelling(label)):
                labels.add(name)
            elif is_scenes or not corpus.is_background(label):
                raise UserError(
                    f"{clip.file} has the label {label!r}, which the model does not know. "
                    + suggest(label, tagger.classes)
                )
        if is_scenes and len(labels) != 1:
            raise UserError(f"{clip.file} has {len(labels)} labels, but this model gives one.")
        clips.append(replace(clip, labels=tuple(sorted(labels))))
    return clips
