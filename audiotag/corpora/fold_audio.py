"""One fold of a corpus: its split, joined to audio at the rate that a front end wants."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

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
from audiotag.data.seen import Excerpt, Overlap, Seen, find_overlap
from audiotag.data.sources import Sources
from audiotag.data.splits import Split
from audiotag.errors import UserError, some
from audiotag.runs.identity import digest
from audiotag.utils.console import console

USE_MONO = "Use spatial=none for this audio."


class InitModel(NamedTuple):
    """A run's init model or teacher. The run must not be tested on audio that it has seen."""

    name: str  # with its key, as in init=RUN
    seen: Seen
    skip_seen: bool  # leave such test clips out, in place of refusing the model


class FoldAudio:
    def __init__(
        self,
        corpus: Corpus,
        fold: str,
        sample_rate: int,
        channels: int,
        needs_stereo: bool,
        init: InitModel | None = None,
    ) -> None:
        self.init, self._unchecked_files = init, 0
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
        is_mono = not any(file.channels_differ for file in facts.values())
        # A model that has also learnt without spatial cues can go on learning from mono audio.
        if self.channels == 2 and is_mono and (self.needs_stereo or not self.init):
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
        if self.init:
            split = self._without_seen_tests(split, self.init)
        for name, clips in split.parts.items():
            if whole.parts[name] and not clips:
                reasons = some(sorted(set(split.left_out.values())), separator="; ")
                raise UserError(f"No clip is left in the part {name}. Left out: {reasons}.")
        return split

    def _without_seen_tests(self, split: Split, init: InitModel) -> Split:
        # What this run learns from anyway has been judged already, by the corpus's own rules.
        seen_only_by_init = init.seen.excerpts - self._seen_in(split).excerpts
        overlap = self._overlap(seen_only_by_init, split.test)
        self._unchecked_files = overlap.unchecked
        if overlap.clips and not init.skip_seen:
            names = some(sorted(clip.file for clip in overlap.clips), 3)
            raise UserError(
                f"{init.name} has learnt from {len(overlap.clips)} of this run's "
                f"{len(split.test)} test clips, or from their relatives: {names}. The test score "
                "would be too good. Use that model's fold. If the files have changed since, add "
                "skip_seen=true to test only on the other clips."
            )
        return split.without(
            dict.fromkeys(overlap.clips, "the init model or the teacher has learnt from its audio")
        )

    def require_test_clips(self) -> None:
        if not self.split.test:
            raise UserError(f"fold={self.fold} has no test clips. Choose another fold.")

    def require_unseen_tests(self, seen: Seen) -> None:
        """For a model that may have been trained on other folds or data before."""
        checked = self.seen | self.init.seen if self.init else self.seen
        if clips := self._overlap(seen.excerpts - checked.excerpts, self.split.test).clips:
            raise UserError(
                f"This module has learnt from {len(clips)} of the {len(self.split.test)} test "
                f"clips of fold {self.fold}, so they cannot test it. Build a new module for "
                "each fold."
            )

    def _overlap(self, excerpts: Iterable[Excerpt], clips: list[Clip]) -> Overlap:
        return find_overlap(excerpts, clips, self.decoded.facts, self.corpus.store)

    @cached_property
    def seen(self) -> Seen:
        """What a model learns from in this fold."""
        return self._seen_in(self.split)

    def _seen_in(self, split: Split) -> Seen:
        facts = self.decoded.facts
        return Seen.of((part, Excerpt(facts[c.path].digest, c.start, c.end)) for part, c in split)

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
        if self.init:
            notes += self._notes_on(self.init.seen)
        notes += self.corpus.rate_notes(self.fold, self.sample_rate)
        return notes + split.notes(self.task.classes) + self.decoded.notes()

    def _notes_on(self, init: Seen) -> list[str]:
        notes = []
        if not init.is_complete and self.split.test:
            notes.append("The init model has no list of its clips, so it may have seen test clips.")
        if self._unchecked_files:
            notes.append(
                f"{self._unchecked_files} file(s) that the earlier model learnt from are not in "
                "the cache. No test clip is an exact copy of one, but altered copies cannot be "
                "found."
            )
        if count := len(self.seen.validated & init.trained):
            notes.append(
                f"The earlier model was trained on {count} of the validation clips, so "
                "validation scores and thresholds are optimistic."
            )
        return notes

    def account(self) -> Account:
        return self.corpus.account(self.split)

    def announce(self) -> None:
        """What a user's own corpus shows may be a reason to stop and start again."""
        if not self.corpus.has_official_folds:
            console.print("\n".join(self.account().lines(is_summary=True)))
            for note in self.notes():
                console.print(f"Note: {note}")
