"""Scores clips from a store with any model, at whatever rates it needs."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, decode
from audiotag.data.store import Form, Store
from audiotag.errors import UserError
from audiotag.inference.model import Model
from audiotag.inference.windows import Recording, WindowForm
from audiotag.runs.scores import ScoredClips
from audiotag.utils.console import track


def score_clips(
    model: Model, clips: Sequence[Clip], store: Store, form_for: Callable[[int, int], Form]
) -> ScoredClips:
    """`form_for` says how the store keeps audio for a rate and a number of channels."""
    seconds: list[float] = []

    def recordings(form: WindowForm) -> Iterator[Recording]:
        stored = form_for(form.rate, form.channels)
        facts = decode(clips, store, stored, verify=True).facts
        waveforms = Recordings(clips, store.waveforms(stored), facts)
        seconds[:] = waveforms.seconds
        for row, clip in enumerate(clips):
            yield Recording(waveforms[row], form, clip.file)

    scores, window_scores = [], []
    for result in track(model.timelines_of(recordings), "Scoring", len(clips)) if clips else ():
        if isinstance(result, UserError):
            raise result
        scores.append(result.pooled)
        window_scores.append(result.scores)
    pooled = np.array(scores, np.float32).reshape(-1, len(model.classes))
    return ScoredClips(model.task, model.threshold_array, clips, pooled, window_scores, seconds)
