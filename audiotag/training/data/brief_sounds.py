"""Long recordings with one label each may be scenes, or may each hold one brief sound.

A model that takes the second kind for the first learns their backgrounds, and no sound.
"""

import math

import torch
from torch import Tensor

from audiotag.audio.waveforms import cut_windows
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError
from audiotag.features.basic import LogMel
from audiotag.training.data.weak_labels import novelty_of, rises_of

MOST_RECORDINGS = 300
CLEAR_LEAD = 2.5  # standard deviations of a sign test


def require_lasting_scenes(data: FoldAudio) -> None:
    """Stops if a training recording's usual window says less about its label than its oddest."""
    recordings, rate = data.recordings["train"], data.sample_rate
    samples = round(data.task.clip_seconds * rate)
    rows = [row for row, starts in enumerate(recordings.window_starts(samples)) if len(starts) > 2]
    if not (rows := rows[:: 1 + len(rows) // MOST_RECORDINGS]):
        return
    frame = 2 ** round(math.log2(0.032 * rate))
    log_mel = LogMel(rate, frame, frame, n_mels=32)
    usual, oddest = [], []
    for row in rows:
        windows = (torch.from_numpy(w) for *_, w in cut_windows([recordings[row]], samples, 1))
        peaks = torch.cat([log_mel(window).amax(2) for window in windows])  # (windows, bands)
        usual.append(peaks.median(0).values)
        oddest.append(rises_of(peaks)[novelty_of(peaks).argmax()])

    labels = data.training_labels[rows].byte().argmax(1)
    groups = [data.split.train[row].group for row in rows]
    by_usual = _neighbour_agrees(torch.stack(usual), labels, groups)
    by_oddest = _neighbour_agrees(torch.stack(oddest), labels, groups)
    lead, disputed = by_oddest.sum() - by_usual.sum(), (by_oddest != by_usual).sum()
    if lead > CLEAR_LEAD * disputed.sqrt():
        raise UserError(
            f"The labels seem to mark brief sounds. In {len(rows)} training recordings, the moment "
            f"that stands out most gives the label in {by_oddest.sum()}, and the usual sound in "
            f"only {by_usual.sum()}. Add data.task=tags to learn those sounds, or data.task=scenes "
            "if each label does describe its whole recording."
        )


def _neighbour_agrees(values: Tensor, labels: Tensor, groups: list[str]) -> Tensor:
    """For each row, whether the nearest one from another group has its label."""
    is_related = torch.tensor([[one == other for other in groups] for one in groups])
    return labels[torch.cdist(values, values).masked_fill(is_related, math.inf).argmin(1)] == labels
