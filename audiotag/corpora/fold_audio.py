"""One fold of a corpus: its split, joined to audio at the rate that a front end wants."""

from functools import cached_property
from pathlib import Path

from torch import Tensor

from audiotag.corpora.corpus import Corpus
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings
from audiotag.data.splits import Split, without_repeats
from audiotag.data.store import Entry, WaveformStore
from audiotag.results.identity import digest


class FoldAudio:
    def __init__(self, corpus: Corpus, fold: str, sample_rate: int, channels: int) -> None:
        self.corpus, self.fold = corpus, fold
        self.sample_rate, self.channels = sample_rate, channels
        self.entries: dict[Path, Entry] = {}  # of the files decoded so far
        self.repeats = 0  # clips left out because another part holds the same audio

    @cached_property
    def split(self) -> Split:
        """Downloads, decodes and checks the audio on first use, naming all bad files at once."""
        split = self.corpus.split(self.fold)
        clips = [clip for _, clip in split]
        self.decode(clips)
        if self.corpus.has_official_folds:
            return split
        split = without_repeats(split, {path: entry.digest for path, entry in self.entries.items()})
        self.repeats = len(clips) - len(list(split))
        return split

    @cached_property
    def recordings(self) -> dict[str, Recordings]:
        parts = vars(self.split).items()
        return {part: Recordings(clips, self.store, self.entries) for part, clips in parts}

    @cached_property
    def store(self) -> WaveformStore:
        return self.corpus.store(self.sample_rate, self.channels)

    def decode(self, clips: list[Clip]) -> None:
        paths = [clip.path for clip in clips]
        self.entries.update(zip(paths, self.store.add(paths), strict=True))
        if self.channels == 2:
            Recordings(clips, self.store, self.entries).require_stereo()

    def targets(self, part: str) -> Tensor:
        return self.corpus.task.targets(clip.labels or () for clip in getattr(self.split, part))

    @cached_property
    def rows(self) -> list[tuple[str, Clip, str]]:
        """Each clip, after its part and before a digest of its audio."""
        return [(part, clip, self.entries[clip.path].digest) for part, clip in self.split]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the audio, its labels and its split, the same wherever the files lie."""
        return digest([[p, c.file, c.labels, c.group, c.subset, d] for p, c, d in self.rows])
