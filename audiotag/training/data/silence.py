"""Finds out whether silence is one of the classes."""

import numpy as np

from audiotag.audio.waveforms import is_silent
from audiotag.corpora.fold_audio import FoldAudio


def silent_classes(data: FoldAudio) -> np.ndarray:
    """(classes,): whether most training clips of each class are silent."""
    recordings, labels = data.recordings["train"], data.training_labels.numpy()
    # A whole file is silent only if its facts say so, which saves reading it.
    silent = [
        row
        for row, clip in enumerate(recordings.clips)
        if (clip.times or recordings.facts[row].is_silent) and is_silent(recordings[row])
    ]
    return 2 * labels[silent].sum(0) > labels.sum(0)
