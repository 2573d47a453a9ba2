"""One fold of a corpus: its split, joined to audio at the rate that a front end wants."""

from functools import cached_property
from pathlib import Path

from torch import Tensor

from audiotag.corpora.corpus import Corpus
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, decode, describe_faults
from audiotag.data.splits import Split, without_repeats
from audiotag.data.store import Entry, WaveformStore
from audiotag.errors import UserError
from audiotag.results.identity import digest

USE_MONO = "Use spatial=none for this audio."


class FoldAudio:
    def __init__(self, corpus: Corpus, fold: str, sample_rate: int, channels: int) -> None:
        self.corpus, self.fold = corpus, fold
        self.sample_rate, self.channels = sample_rate, channels
        self.entries: dict[Path, Entry] = {}  # of the files decoded so far
        self.skipped: dict[Clip, str] = {}  # with their faults
        self.repeats = 0  # clips left out because another part holds the same audio

    @cached_property
    def split(self) -> Split:
        """Downloads, decodes and checks the audio on first use, naming all bad files at once."""
        split = self.corpus.split(self.fold)
        self.decode([clip for _, clip in split])
        if self.corpus.has_official_folds:
            return split
        parts = {name: [c for c in of if c not in self.skipped] for name, of in vars(split).items()}
        if emptied := [name for name in parts if getattr(split, name) and not parts[name]]:
            raise UserError(f"{describe_faults(self.skipped)}\nNo {emptied[0]} clip is left.")
        digests = {path: entry.digest for path, entry in self.entries.items()}
        split = without_repeats(Split(**parts), digests)
        self.repeats = sum(map(len, parts.values())) - len(list(split))
        return split

    @cached_property
    def recordings(self) -> dict[str, Recordings]:
        parts = vars(self.split).items()
        return {part: Recordings(clips, self.store, self.entries) for part, clips in parts}

    @cached_property
    def store(self) -> WaveformStore:
        return self.corpus.store(self.sample_rate, self.channels)

    def decode(self, clips: list[Clip]) -> None:
        self.entries, self.skipped = decode(clips, self.store, self.channels == 2)
        if self.skipped and not self.corpus.skip_bad:
            faults = describe_faults(self.skipped)
            remedy = USE_MONO if "need stereo" in faults else self.corpus.remedy_for_bad_files
            if any(clip.times and clip.path in self.entries for clip in self.skipped):
                remedy += " If the files are cut already, add data.start=none."
            raise UserError(f"{faults}\n{remedy}")
        if self.channels == 2 and not any(e.channels_differ for e in self.entries.values()):
            raise UserError(
                "Left and right are the same in every file, so the audio is mono, but spatial "
                f"features need stereo audio. {USE_MONO}"
            )

    def targets(self, part: str) -> Tensor:
        return self.corpus.task.targets(clip.labels or () for clip in getattr(self.split, part))

    @cached_property
    def rows(self) -> list[tuple[str, Clip, str]]:
        """Each clip, after its part and before a digest of its file's audio."""
        return [(part, clip, self.entries[clip.path].digest) for part, clip in self.split]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the audio, its labels and its split, the same wherever the files lie."""
        return digest(
            [[p, c.file, c.labels, c.group, c.subset, d, *c.times] for p, c, d in self.rows]
        )
