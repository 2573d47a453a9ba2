"""`audiotag evaluate`: a saved model on labelled recordings."""

import json
from dataclasses import replace
from pathlib import Path

from audiotag.console import console, track
from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.labels import spelling
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, decode, describe_faults
from audiotag.errors import UserError, suggest
from audiotag.files import write_text
from audiotag.inference.reading import note_lack_of_stereo
from audiotag.inference.tagger import Tagger
from audiotag.metrics import confusion
from audiotag.results.run_folder import RunFolder, write_clips
from audiotag.results.scores import detection, measure
from audiotag.results.summary import print_scores


def evaluate(tagger: Tagger, run: RunFolder, corpus: UserCorpus, output: list[Path]) -> None:
    """`run` is the folder that the model lies in. Bad files are named, and the rest are scored."""
    if odd := [path for path in output if path.suffix.lower() not in (".csv", ".json")]:
        raise UserError(
            f"--output {odd[0]}: end the name in .csv for scores, or .json for metrics."
        )
    task, channels = tagger.task, tagger.front_end.channels
    clips = _in_the_models_words(corpus, tagger)
    store = corpus.store(tagger.sample_rate, channels)
    entries, faults = decode(clips, store, tagger.needs_stereo)
    if not (clips := [clip for clip in clips if clip not in faults]):
        raise UserError(describe_faults(faults))

    if channels == 2 and any(entries[clip.path].channels != 2 for clip in clips):
        note_lack_of_stereo()
    recordings = Recordings(clips, store, entries)
    waveforms = (recordings[row] for row in track(range(len(clips)), "Scoring"))
    by_clip = list(tagger.score_clips(waveforms))
    scores = task.pool_recordings(by_clip)
    metrics = {"metric": task.metric, **measure(task, clips, scores), "notes": []}
    metrics |= detection(task, tagger.thresholds, clips, by_clip, recordings.seconds)
    if (run.path / "splits.csv").exists():
        known = {row.get("audio_digest") for row in run.read_splits() if row["part"] != "test"}
        if seen := sum(entries[clip.path].digest in known for clip in clips):
            metrics["notes"].append(
                f"The model was trained or validated on the audio of {seen} of these {len(clips)} "
                "clips, so this is not a test score."
            )
    for path in output:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".csv":
            write_clips(path, clips, task.classes, scores.tolist())
        else:
            write_text(path, json.dumps(metrics, indent=2, ensure_ascii=False) + "\n")

    console.print(f"{corpus.title}: {len(clips)} clips")
    targets = task.targets(clip.labels or () for clip in clips)
    print_scores(
        metrics, [metrics], confusion(scores, targets).tolist() if task.kind == "scenes" else []
    )
    if faults:
        raise UserError(f"{describe_faults(faults)}\nThe scores above are without them.")


def _in_the_models_words(corpus: UserCorpus, tagger: Tagger) -> list[Clip]:
    """Labels match the model's classes whatever their letter case or spacing."""
    classes = {spelling(name): name for name in tagger.classes}
    classes |= {name: name for name in tagger.classes}
    clips, is_scenes = [], tagger.task.kind == "scenes"
    for clip in corpus.listed:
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
