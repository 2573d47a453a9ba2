"""`audiotag check`: what a user's data holds, and what is wrong with it."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from rich import box
from rich.table import Table

from audiotag.audio.inspection import FileFacts, inspect_file
from audiotag.console import console, map_in_threads, print_whole
from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.options import as_options
from audiotag.data.clips import Clip
from audiotag.data.recordings import MAX_LISTED, require_within
from audiotag.errors import UserError, listing

FEW_GROUPS = 5


class Check:
    def __init__(self, corpus: UserCorpus) -> None:
        self.corpus = corpus
        paths = list(dict.fromkeys(clip.path for clip in corpus.grouped))
        found = map_in_threads(inspect_file, paths, "Reading")
        self.facts: dict[Path, FileFacts] = {}
        self.clips: list[Clip] = []  # the usable ones
        self.faults = [str(result) for result in found.values() if isinstance(result, UserError)]
        for clip in corpus.grouped:
            if isinstance(facts := found[clip.path], FileFacts):
                try:
                    require_within(clip, facts.seconds)
                except UserError as error:
                    self.faults.append(str(error))
                else:
                    self.facts[clip.path] = facts
                    self.clips.append(clip)

    def seconds(self, clip: Clip) -> float:
        return (clip.end or self.facts[clip.path].seconds) - (clip.start or 0)

    def print_contents(self) -> None:
        corpus, lengths = self.corpus, [self.seconds(clip) for clip in self.clips]
        console.print(
            f"{corpus.title}: {len(self.clips)} usable clips in "
            f"{len({clip.group for clip in self.clips})} groups, {sum(lengths) / 3600:.2f} hours. "
            f"The labels are {corpus.kind}."
        )
        if not self.clips:
            return
        table = Table("class", box=box.SIMPLE)
        for title in ("clips", "groups", "hours"):
            table.add_column(title, justify="right")
        for name, clips in self._by_class().items():
            groups, hours = {clip.group for clip in clips}, sum(map(self.seconds, clips)) / 3600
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

    def print_findings(self) -> None:
        files = {clip.path: clip for clip in self.clips}
        copies = _several(files.values(), lambda c: self.facts[c.path].digest, lambda c: c.file)
        crossing = _several(self.clips, lambda clip: clip.group, lambda clip: clip.fold)
        findings = {
            "file(s) cannot be used": self.faults,
            "file(s) are silent": [c.file for p, c in files.items() if self.facts[p].is_silent],
            "file(s) are clipped": [c.file for p, c in files.items() if self.facts[p].is_clipped],
            "set(s) of duplicates; training keeps each on one side of a split": [
                " = ".join(names) for names in copies.values()
            ],
            "group(s) cross folds; training leaves out their clips beyond the tested fold": [
                f"{group}: folds {', '.join(folds)}" for group, folds in crossing.items()
            ],
            f"class(es) lie in under {FEW_GROUPS} groups, too few to learn and test well": [
                name
                for name, clips in self._by_class().items()
                if len({clip.group for clip in clips}) < FEW_GROUPS
            ],
        }
        for title, lines in findings.items():
            if lines:
                most = MAX_LISTED if lines is self.faults else 20
                console.print(f"\n{len(lines)} {title}:{listing(lines, most)}")
        if not any(findings.values()):
            console.print("\nNo file is unreadable, silent, clipped or a duplicate.")

    def print_obstacles(self) -> bool:
        """What would stop training, if anything."""
        corpus = self.corpus
        problems = corpus.questions()
        try:
            if not problems:
                task, fold = corpus.task, corpus.fold_named(None)
                notes = [*corpus.notes(fold), f"Training cuts clips of {task.clip_seconds:g} s."]
                console.print("\n" + "\n".join(notes))
        except UserError as error:
            problems = [str(error)]
        for problem in problems:
            console.print(f"\nProblem: {as_options(problem)}", style="red")
        return bool(problems)

    def clip_named(self, name: str | None) -> Clip:
        """By default the first with something to show: stereo if there is one, and not silent."""
        if name is None:
            facts = self.facts
            return max(
                self.clips,
                key=lambda c: (facts[c.path].channels_differ, not facts[c.path].is_silent),
            )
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


def _several(
    clips: Iterable[Clip], key: Callable[[Clip], Hashable], value: Callable[[Clip], object]
) -> dict[Hashable, list[str]]:
    """The keys whose clips have more than one value."""
    values = defaultdict(set)
    for clip in clips:
        values[key(clip)].add(str(value(clip)))
    return {name: sorted(found) for name, found in values.items() if len(found) > 1}
