"""What `audiotag check` finds in a user's data, and how it prints that."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.table import Table

from audiotag.cli.user_data import as_options
from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.names import fold_order
from audiotag.data.clips import Clip
from audiotag.data.recordings import MAX_LISTED
from audiotag.data.splits import Split
from audiotag.errors import UserError, listing, some
from audiotag.utils.console import console, print_whole

FEW_GROUPS = 5


class Findings:
    """Prepares the default fold as training would, and collects the problems and notes."""

    def __init__(self, corpus: UserCorpus, rate: int | None) -> None:
        self.corpus, self.facts = corpus, corpus.decoded.facts
        self.problems = list(corpus.listing.account.questions)
        self.clips: list[Clip] = []  # the usable clips
        self.split: Split | None = None
        self.notes: list[str] = []
        try:
            self.clips = corpus.grouping.clips
            if not self.problems:
                self._try_the_default_fold(rate)
        except UserError as error:
            self.problems.append(str(error))

    def _try_the_default_fold(self, chosen_rate: int | None) -> None:
        corpus = self.corpus
        corpus.skip_bad = True  # bad files are listed separately
        fold = corpus.fold_named(None)
        split = self.split = corpus.split(fold)
        rate = chosen_rate or corpus.rate_for(fold)
        if not chosen_rate:
            self.problems += corpus.rate_questions(fold, rate)
        self.notes = [
            *corpus.notes(fold),
            *corpus.rate_notes(fold, rate),
            *split.notes(corpus.classes),
            f"Fold {fold} has {len(split.train)} training, {len(split.valid)} validation and "
            f"{len(split.test)} test clips.",
            f"Training cuts windows of {corpus.clip_seconds_for(fold):g} s at {rate} Hz.",
        ]

    def print(self) -> None:
        self._print_contents()
        console.print("\n" + "\n".join(map(as_options, self.corpus.account(self.split).lines())))
        self._print_findings()
        if self.notes:
            console.print("\n" + "\n".join(map(as_options, self.notes)))
        for problem in self.problems:
            console.print(f"\nProblem: {as_options(problem)}", style="red")

    def _print_contents(self) -> None:
        corpus, seconds = self.corpus, self.corpus.decoded.seconds
        if not self.clips:
            console.print(f"{corpus.title}: no usable clips yet.")
            return
        lengths = list(map(seconds, self.clips))
        console.print(
            f"{corpus.title}: {len(self.clips)} usable clips in "
            f"{len({clip.group for clip in self.clips})} groups, {sum(lengths) / 3600:.2f} hours. "
            f"The labels are {corpus.kind}."
        )
        table = Table("class", box=box.SIMPLE)
        for title in ("clips", "groups", "hours"):
            table.add_column(title, justify="right")
        for name, clips in self._by_class().items():
            groups, hours = {clip.group for clip in clips}, sum(map(seconds, clips)) / 3600
            table.add_row(name, str(len(clips)), str(len(groups)), f"{hours:.3f}")
        print_whole(table)
        files = self.facts.values()
        console.print(f"Rates:     {_tally(f'{facts.rate} Hz' for facts in files)}")
        console.print(f"Channels:  {_tally(facts.channels for facts in files)}")
        console.print(
            f"Lengths:   {min(lengths):.2f} to {max(lengths):.2f} s, "
            f"median {statistics.median(lengths):.2f} s"
        )
        if self.clips[0].fold is not None:
            console.print(f"Folds:     {_tally(clip.fold for clip in self.clips)}")

    def _print_findings(self) -> None:
        faults = self.corpus.faults
        files = {clip.file: self.facts[clip.path] for clip in self.clips}
        folds = defaultdict(set)
        for clip in self.clips:
            folds[clip.group].add(str(clip.fold))
        findings = {
            "file(s) cannot be used": faults,
            "file(s) are unusual": [f"{name} {f.note}" for name, f in files.items() if f.note],
            "file(s) are silent": [name for name, facts in files.items() if facts.is_silent],
            "file(s) are clipped": [name for name, facts in files.items() if facts.is_clipped],
            "set(s) of duplicates or overlapping files; a split keeps each on one side": (
                self._relatives()
            ),
            "recording(s) occur twice, with different labels": self._contradictions(),
            "group(s) cross folds; their clips outside the tested fold are left out of training": [
                f"{group}: folds {', '.join(sorted(its_folds, key=fold_order))}"
                for group, its_folds in folds.items()
                if len(its_folds) > 1
            ],
            f"class(es) have fewer than {FEW_GROUPS} groups, too few to train and test well": [
                name
                for name, clips in self._by_class().items()
                if len({clip.group for clip in clips}) < FEW_GROUPS
            ],
        }
        for title, lines in findings.items():
            if lines:
                most = MAX_LISTED if lines is faults else 20
                console.print(f"\n{len(lines)} {title}:{listing(lines, most)}")
        if self.clips and not any(findings.values()):
            console.print("\nNo file is unreadable, silent, clipped or a duplicate.")

    def _relatives(self) -> list[str]:
        if not self.clips:
            return []
        sources = self.corpus.grouping.sources
        sets: dict[int, dict[str, str]] = defaultdict(dict)  # each file's digest
        related = {path for pair in sources.relatives for path in pair}
        for clip in self.clips:
            if clip.path in related:
                sets[sources.source(clip)][clip.file] = self.facts[clip.path].digest
        return [
            some(sorted(digests), separator=" = " if len(set(digests.values())) == 1 else ", ")
            for digests in sets.values()
        ]

    def _contradictions(self) -> list[str]:
        same = defaultdict(list)
        for clip in self.clips:
            if not (facts := self.facts[clip.path]).is_silent:
                same[facts.digest, clip.times].append(clip)
        return [
            some([clip.file for clip in clips], separator=" = ")
            for clips in same.values()
            if len({clip.labels for clip in clips}) > 1
        ]

    def clip_to_plot(self, name: str | None) -> Clip:
        """The named clip. Without a name, the first that is stereo, or else not silent."""
        if name is None:
            stereo = [clip for clip in self.clips if self.facts[clip.path].channels_differ]
            clips = stereo or self.clips
            return next((clip for clip in clips if not self.facts[clip.path].is_silent), clips[0])
        for clip in self.clips:
            if name in (clip.file, clip.path.name) or Path(name).resolve() == clip.path:
                return clip
        raise UserError(
            f"--clip {name} is not one of the usable files, such as {self.clips[0].file}."
        )

    def _by_class(self) -> dict[str, list[Clip]]:
        by_class = defaultdict(list)
        for clip in self.clips:
            for name in clip.labels or ["(background)"]:
                by_class[name].append(clip)
        return dict(sorted(by_class.items()))


def _tally(values: Iterable[object]) -> str:
    return ", ".join(f"{value} ({count})" for value, count in Counter(values).most_common())
