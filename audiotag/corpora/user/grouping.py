"""Which of a user's clips must stay on one side of a split."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from audiotag.audio.inspection import FileFacts
from audiotag.corpora.user.names import spelling
from audiotag.data.clips import Clip
from audiotag.data.sources import Sources
from audiotag.data.store import Store
from audiotag.errors import some

PIECE_OF_RECORDING = re.compile(
    r"(.*?)(?:[ ._-](?:part|chunk|seg|segment|slice)[ _-]?(\d+))?", re.I
)
FEWEST_COPIES = 3


class Grouping:
    """Clips are in one group if they share a group of the user's, or come from one recording.

    Where that would leave nothing to split, a recording is divided into stretches of time.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        facts: Mapping[Path, FileFacts],
        store: Store | None,
        join_by_name: bool,
        labels_last_throughout: bool,
    ) -> None:
        """Without a `store`, relatives are not looked for."""
        used = {clip.path: facts[clip.path] for clip in clips}
        self.sources = Sources(used, store, _series(clips) if join_by_name else ())
        self._labels_last_throughout = labels_last_throughout
        classes = {name for clip in clips for name in clip.labels or ()}
        self._class_folders = {"background", *map(spelling, classes)}
        # By group: the text that is hashed to draw its fold. A corrected label does not change it.
        self.keys: dict[str, str] = {}
        self.split_by_time: list[str] = []

        grouped = self._joined(clips)
        named = {new.group for old, new in zip(clips, grouped, strict=True) if old.group}
        to_divide = self._too_large_to_hold_out(grouped) - named
        self.clips = self._by_time(grouped, to_divide) if to_divide else grouped

    def _joined(self, clips: Sequence[Clip]) -> list[Clip]:
        joined: list[Hashable] = [self.sources.source(clip) for clip in clips]
        if any(clip.group for clip in clips):
            from scipy.cluster.hierarchy import DisjointSet

            sets = DisjointSet([*joined, *(clip.group for clip in clips)])
            for source, clip in zip(joined, clips, strict=True):
                if clip.group:
                    sets.merge(source, clip.group)
            joined = [sets[source] for source in joined]
        members = defaultdict(list)
        for group, clip in zip(joined, clips, strict=True):
            members[group].append(clip)
        names = {}
        for group, its_clips in members.items():
            key, name = self._key_and_name(its_clips)
            self.keys[name], names[group] = key, name
        return [replace(clip, group=names[g]) for g, clip in zip(joined, clips, strict=True)]

    def _key_and_name(self, clips: Sequence[Clip]) -> tuple[str, str]:
        """A group takes the first of the user's names for it, or else its first file's name."""
        if given := [clip.group for clip in clips if clip.group]:
            return min(given), min(given)
        files = {posixpath.normpath(clip.file) for clip in clips}
        return min((self._without_class(file), file) for file in files)

    def _without_class(self, file: str) -> str:
        *folders, name = posixpath.splitext(file)[0].split("/")
        return "/".join([*(f for f in folders if spelling(f) not in self._class_folders), name])

    def _too_large_to_hold_out(self, clips: Sequence[Clip]) -> set[str]:
        """The groups that a split cannot keep whole."""
        if clips and clips[0].fold is not None:
            parts = Counter(group for group, _ in {(clip.group, clip.fold) for clip in clips})
            crossing = [clip.group for clip in clips if parts[clip.group] > 1]
            # If most cross the user's parts, then the user has split them by time.
            return set(crossing) if len(crossing) > len(clips) / 2 else set()
        pairs = {(clip.group, label) for clip in clips for label in clip.labels or [""]}
        groups_with = Counter(label for _, label in pairs)
        labels = Counter(group for group, _ in pairs)
        only_here = Counter(group for group, label in pairs if groups_with[label] == 1)
        return {group for group, count in only_here.items() if 2 * count >= labels[group]}

    def _by_time(self, clips: Sequence[Clip], groups: set[str]) -> list[Clip]:
        cut = []
        for clip in clips:
            can_be_cut = self._labels_last_throughout or not clip.labels
            is_whole = clip.group in groups and clip.fold is None and not clip.times
            cut += self.sources.cut_up(clip) if can_be_cut and is_whole else [clip]
        blocks = self._in_blocks(cut, groups, by_fold=True)
        pairs = {(old.group, new.group) for old, new in zip(cut, blocks, strict=True)}
        divided = Counter(group for group, _ in pairs)
        self.split_by_time = sorted(group for group, count in divided.items() if count > 1)
        return blocks

    def _in_blocks(self, clips: Sequence[Clip], groups: set[str], by_fold: bool) -> list[Clip]:
        members = defaultdict(list)
        for number, clip in enumerate(clips):
            if clip.group in groups:
                members[clip.group].append(number)
        result = list(clips)
        for group, numbers in members.items():
            blocks = self.sources.time_blocks([clips[number] for number in numbers])
            for number, block in zip(numbers, blocks, strict=True):
                fold = clips[number].fold  # a stretch must not cross the user's own parts
                name = f"{group}, stretch {block + 1}"
                if by_fold and fold:
                    name += f" of {fold}"
                self.keys[name] = f"{self.keys[group]} {block}"
                result[number] = replace(clips[number], group=name)
        return result

    def coarse_to_fine(self, clips: list[Clip]) -> Iterator[list[Clip]]:
        """The clips in their groups, then grouped by recording, then by stretch of time."""
        yield clips
        by_recording = self._joined([replace(clip, group="") for clip in clips])
        yield by_recording
        yield self._in_blocks(by_recording, {clip.group for clip in by_recording}, by_fold=False)

    def too_close(
        self, held_out: Sequence[Clip], clips: Sequence[Clip], part: str, by_group: bool = True
    ) -> dict[Clip, str]:
        """The clips that are too close to held-out ones to train on, each with the reason."""
        groups = {clip.group for clip in held_out} if by_group else set()
        reasons = {clip: f"in a group with {part} clips" for clip in clips if clip.group in groups}
        return reasons | self.sources.too_close(held_out, clips, part)

    def notes(self) -> list[str]:
        notes = []
        if related := {path for pair in self.sources.relatives for path in pair}:
            notes.append(
                f"{len(related)} files share audio with another, as overlapping slices or "
                "copies. None is trained on while audio that it shares is held out."
            )
        if self.split_by_time:
            notes.append(
                f"{some(self.split_by_time, 3)}: split by time, with a gap around each held-out "
                "stretch. The score does not show how well the model works on another recording."
            )
        return notes


def _series(clips: Sequence[Clip]) -> list[list[Path]]:
    """Sets of files such as a.wav, a_pitch.wav, a_part1.wav and a_part2.wav, each in order."""
    stems = {
        c.path: posixpath.splitext(posixpath.normpath(c.file))[0] for c in clips if not c.group
    }
    originals = _originals(set(stems.values()))
    pieces = defaultdict(set)
    for path, stem in stems.items():
        if match := PIECE_OF_RECORDING.fullmatch(originals.get(stem, stem)):
            own = PIECE_OF_RECORDING.fullmatch(stem)
            number = int(own[2]) if own and own[2] else -1
            pieces[match[1]].add((number, path))
    return [[path for _, path in sorted(files)] for files in pieces.values() if len(files) > 1]


def _originals(stems: set[str]) -> dict[str, str]:
    """Maps a copy's name to its original's, such as a_pitch to a, if several have that ending."""
    by_ending: dict[str, dict[str, str]] = defaultdict(dict)
    for stem in stems:
        cuts = (mark.start() for mark in re.finditer(r"[ ._-](?=[^/]+$)", stem))
        if cut := next((cut for cut in cuts if stem[:cut] in stems), None):
            by_ending[stem[cut:]][stem] = stem[:cut]
    # Numbers are left alone: dog_1 and dog_2 beside dog are more likely further recordings.
    return {
        stem: original
        for ending, found in by_ending.items()
        if len(found) >= FEWEST_COPIES and re.search(r"[^\W\d_]", ending)
        for stem, original in found.items()
    }
