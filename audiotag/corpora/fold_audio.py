"""One fold of a corpus: its split, joined to audio at the rate that a front end wants."""

from functools import cached_property

import torch
from torch import Tensor

from audiotag.corpora.corpus import Corpus
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import (
    Decoded,
    Recordings,
    as_reason,
    decode,
    describe_faults,
    lack_of_stereo,
)
from audiotag.data.sources import Sources
from audiotag.data.splits import Split
from audiotag.errors import UserError, some
from audiotag.runs.identity import digest

USE_MONO = "Use spatial=none for this audio."


class FoldAudio:
    def __init__(
        self, corpus: Corpus, fold: str, sample_rate: int, channels: int, needs_stereo: bool
    ) -> None:
        self.corpus, self.fold, self.task = corpus, fold, corpus.task_for(fold)
        self.sample_rate, self.channels, self.needs_stereo = sample_rate, channels, needs_stereo
        self.form = corpus.form(sample_rate, channels)

    @cached_property
    def decoded(self) -> Decoded:
        return self.decode([clip for _, clip in self.corpus.split(self.fold)])

    def decode(self, clips: list[Clip]) -> Decoded:
        """Downloads, decodes and checks the audio, naming all bad files at once."""
        corpus = self.corpus
        facts, faults = decoded = decode(clips, corpus.store, self.form)
        if corpus.has_official_folds:  # a published corpus has no unfinished files
            cut = (clip for clip in clips if clip.path in facts and facts[clip.path].is_incomplete)
            faults |= {clip: f"{clip.path}: {facts[clip.path].note}" for clip in cut}
        not_stereo = lack_of_stereo(clips, facts) if self.needs_stereo else {}
        faults |= not_stereo
        if faults and not corpus.skip_bad:
            remedy = USE_MONO if not_stereo else corpus.remedy_for_bad_files
            raise UserError(f"{describe_faults(faults.values())}\n{remedy}")
        if self.channels == 2 and not any(file.channels_differ for file in facts.values()):
            raise UserError(
                "Left and right are the same in every file, so the audio is mono, but spatial "
                f"features need stereo audio. {USE_MONO}"
            )
        return decoded

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.decoded.facts, self.corpus.store)

    @cached_property
    def split(self) -> Split:
        whole, faults = self.corpus.split(self.fold), self.decoded.faults
        split = whole.without({clip: as_reason(fault, clip.path) for clip, fault in faults.items()})
        if not self.corpus.has_official_folds and not self.corpus.keeps_relatives_apart:
            close = self.sources.too_close(split.test, [*split.train, *split.valid], "test")
            split = split.without(close)
            split = split.without(self.sources.too_close(split.valid, split.train, "validation"))
        for name, clips in split.parts.items():
            if whole.parts[name] and not clips:
                reasons = some(sorted(set(split.left_out.values())), separator="; ")
                raise UserError(f"No clip is left in the part {name}. Left out: {reasons}.")
        return split

    @cached_property
    def recordings(self) -> dict[str, Recordings]:
        """Their stored samples are checked first, and decoded again if they are damaged."""
        store, clips = self.corpus.store, [clip for _, clip in self.split]
        facts = decode(clips, store, self.form, verify=True).facts
        for clip in clips:
            if facts.get(clip.path) != self.decoded.facts[clip.path]:
                raise UserError(f"{clip.path} changed while it was read. Run the command again.")
        waveforms = store.waveforms(self.form)
        return {part: Recordings(of, waveforms, facts) for part, of in self.split.parts.items()}

    @cached_property
    def training_labels(self) -> Tensor:
        """(clips, classes), as booleans: with thousands of classes, floats take gigabytes."""
        return torch.from_numpy(self.task.targets(clip.labels for clip in self.split.train))

    @cached_property
    def rows(self) -> list[tuple[str, Clip, str]]:
        """Each clip, after its part and before a digest of its file's audio."""
        return [(part, clip, self.decoded.facts[clip.path].digest) for part, clip in self.split]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the audio, its labels and its split, the same wherever the files lie."""
        rows = [[p, c.file, c.labels, c.group, c.subset, d, *c.times] for p, c, d in self.rows]
        return digest([self.corpus.identity, rows])

    @property
    def identity(self) -> str:
        """Stands for the corpus reader's code in a run's name, as it covers all that it gives."""
        task = self.task
        return digest([self.fingerprint, task.classes, task.kind, task.clip_seconds, self.form])

    @property
    def skipped(self) -> dict[Clip, str]:
        """The clips that cannot be used, each with its fault."""
        return self.corpus.skipped | self.decoded.faults

    def notes(self) -> list[str]:
        """What is unusual about the audio and the split."""
        split, notes = self.split, self.corpus.notes(self.fold)
        if self.corpus.has_official_folds:
            learnt = {self.sources.source(clip) for clip in (*split.train, *split.valid)}
            if count := sum(self.sources.source(clip) in learnt for clip in split.test):
                notes.append(
                    f"{count} test clip(s) share audio with clips that the model learns from. The "
                    "official folds stand as they are."
                )
        notes += self.corpus.rate_notes(self.fold, self.sample_rate)
        return notes + split.notes(self.task.classes) + self.decoded.notes()

    def account(self) -> Account:
        return self.corpus.account(self.split)
