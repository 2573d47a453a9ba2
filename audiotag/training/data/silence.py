"""A network has never heard silence, and would give it any label."""

import torch
from torch import Tensor

from audiotag.audio.waveforms import is_silent
from audiotag.corpora.fold_audio import FoldAudio


def scores_for_silence(data: FoldAudio) -> Tensor:
    """(classes,): no tag, and every scene alike, unless most clips of some class are silent."""
    recordings, task = data.recordings["train"], data.task
    clips, silent = torch.zeros(2, len(task.classes))
    columns = {name: column for column, name in enumerate(task.classes)}
    for row, clip in enumerate(recordings.clips):
        # A whole file is silent only if its facts say so, which saves reading it.
        if (clip.times or recordings.facts[row].is_silent) and is_silent(recordings[row]):
            silent[[columns[name] for name in clip.labels or ()]] += 1
    if silent.any():
        clips = data.training_labels.count_nonzero(0).float()
    scores = (2 * silent > clips).float()
    if task.kind == "tags":
        return scores
    return scores / scores.sum() if scores.any() else torch.full_like(scores, 1 / len(scores))
