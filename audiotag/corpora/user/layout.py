"""What each level of a user's folders stands for: the split, the classes or the groups."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from audiotag.audio.spectrum import band_levels
from audiotag.corpora.user.names import are_numbered
from audiotag.corpora.user.parts import (
    NO_NAME,
    Role,
    Verdict,
    judge_folders,
    role_of,
    share_inner_names,
)
from audiotag.data.account import Account
from audiotag.errors import UserError, some

MEANINGS = ("split", "class", "group", "any")
SAMPLED_FILES = 150
# Subfolders may be the classes if they explain this many times more of the spectra's variance.
CLEARLY_MORE = 2

Level = list[str]  # each file's folder at one depth


class Layout:
    """Gives `parts`, `classes` and `groups`: lists with one item for each file."""

    def __init__(
        self, paths: Mapping[str, Path], given: str | None, keeps_split: bool, account: Account
    ) -> None:
        self.paths, self.account = list(paths.values()), account
        folders = [name.split("/")[:-1] for name in paths]
        self.levels = _levels(folders if given else _with_training_folder(folders))
        self.meanings = self._parse(given) if given else self._infer(keeps_split)
        self.parts = self._level("split") if keeps_split else None
        self.classes = self._level("class") or [NO_NAME] * len(folders)
        self.groups = _groups(self._level("group"), self.classes)

    def _level(self, meaning: str) -> Level | None:
        return self.levels[self.meanings.index(meaning)] if meaning in self.meanings else None

    def _parse(self, given: str) -> list[str]:
        meanings = given.strip("/").lower().split("/")
        is_repeated = any(meanings.count(meaning) > 1 for meaning in MEANINGS[:3])
        if "class" not in meanings or is_repeated or not set(meanings) <= set(MEANINGS):
            raise UserError(
                f"data.layout={given} must say what each level of folders is, as in "
                "split/class/group. It needs class, and `any` is a level without a meaning."
            )
        if len(meanings) > len(self.levels):
            raise UserError(
                f"data.layout={given} has more levels than the {len(self.levels)} found."
            )
        return meanings

    def _infer(self, keeps_split: bool) -> list[str]:
        meanings, levels = ["any"] * len(self.levels), self.levels
        varying = [depth for depth, level in enumerate(levels) if len(set(level)) > 1]
        unclear_depth = None
        for depth in varying:
            other = next((levels[d] for d in varying if d != depth), [NO_NAME] * len(self.paths))
            verdict = judge_folders(levels[depth], other, are_labels=depth != varying[0])
            if verdict == Verdict.SPLIT:
                meanings[depth], unclear_depth = "split", None
                varying.remove(depth)
                break
            matters = keeps_split or depth == varying[0]
            if verdict == Verdict.UNCLEAR and matters and unclear_depth is None:
                unclear_depth = depth
        if not varying and "split" not in meanings:
            varying = [len(levels) - 1]
        for depth, meaning in zip(varying, ("class", "group"), strict=False):
            meanings[depth] = meaning

        if unclear_depth is not None:
            self._ask(meanings, varying, unclear_depth)
        elif len(varying) > 1 and self._may_be_swapped(*(levels[depth] for depth in varying[:2])):
            self._ask(meanings, varying, varying[0])
        elif "split" in meanings and varying:
            parts = levels[meanings.index("split")]
            self._require_shared_classes(parts, levels[varying[0]], meanings)
        return meanings

    def _may_be_swapped(self, outer: Level, inner: Level) -> bool:
        """Whether the inner folders may be the classes, as in `kitchen/dog`, by name or sound."""
        if not share_inner_names(outer, inner):
            return False
        numbered = [are_numbered(set(level) - {NO_NAME}) for level in (outer, inner)]
        if numbered[0] != numbered[1]:
            return numbered[0]
        spectra, rows = [], []
        order = np.random.default_rng(0).permutation(len(self.paths))
        for row in order[:SAMPLED_FILES].tolist():
            with suppress(UserError):  # decoding lists all bad files at once
                spectrum = np.percentile(band_levels(self.paths[row])[0], 90, axis=0)
                spectra.append(spectrum - spectrum.mean())
                rows.append(row)
        by_outer, by_inner = (
            _explained_variance(np.array(spectra), [level[r] for r in rows])
            for level in (outer, inner)
        )
        return by_inner > max(CLEARLY_MORE * by_outer, 0.1)

    def _ask(self, meanings: list[str], varying: list[int], depth: int) -> None:
        def layout(changes: Mapping[int, str]) -> str:
            changed = [changes.get(number, meaning) for number, meaning in enumerate(meanings)]
            return "data.layout=" + "/".join(changed).removesuffix("/any")

        folders = sorted(set(self.levels[depth]) - {NO_NAME})
        like_parts = [name for name in folders if role_of(name)]
        names = like_parts + [name for name in folders if name not in like_parts]
        inferred = "classes" if depth == varying[0] else "groups or do not matter"
        choices = {f"they are {inferred}": layout({})}
        if depth != varying[0]:
            choices["they are your split"] = layout({depth: "split"})
        elif len(varying) > 1:
            inner = varying[1]
            if "split" not in meanings:
                choices["they are your split"] = layout({depth: "split", inner: "class"})
            choices["they are places or sources of the classes inside"] = layout(
                {depth: "group", inner: "class"}
            )
        if held_out := [name for name in names if role_of(name) not in (None, Role.TRAIN)]:
            choices[f"{some(held_out)} should be left out"] = f"data.ignore={','.join(held_out)}"
        answers = " ".join(f"If {case}, add {key}." for case, key in choices.items())
        self.account.ask(f"What are the folders {some(names, 8)}? {answers}")

    def _require_shared_classes(self, parts: Level, classes: Level, meanings: list[str]) -> None:
        pairs = {(part, name) for part, name in zip(parts, classes, strict=True) if name != NO_NAME}
        counts = Counter(name for _, name in pairs)
        if len({part for part, _ in pairs}) > 1 and max(counts.values()) == 1:
            self.account.ask(
                f"The folders {some(sorted(set(parts)))} look like a split, but have no class in "
                "common. Give each the same folders of classes. If they are classes themselves, "
                f"add data.layout={'any/' * meanings.index('split')}class."
            )


def _levels(folders: Sequence[Sequence[str]]) -> list[Level]:
    depths = range(max(map(len, folders)))
    return [[path[depth] if depth < len(path) else NO_NAME for path in folders] for depth in depths]


def _with_training_folder(folders: list[list[str]]) -> list[list[str]]:
    """`test/dog` may lie beside `dog`. The files outside it then count as being in `train`."""
    tops = {path[0] for path in folders}
    held_out = {top for top in tops if role_of(top) in (Role.VALID, Role.TEST)}
    inside = {path[1] for path in folders if path[0] in held_out and len(path) > 1}
    if len(inside & tops) < 2 or any(
        role_of(top) == Role.TRAIN and top not in inside for top in tops
    ):
        return folders
    return [path if path[0] in held_out else [str(Role.TRAIN), *path] for path in folders]


def _groups(level: Level | None, classes: Level) -> list[str]:
    """Each file's group. A class's only subfolder is no group, unless other classes have it too."""
    pairs = set(zip(level or (), classes, strict=False))
    of_class, of_name = Counter(c for _, c in pairs), Counter(name for name, _ in pairs)
    return [
        f"{name}/" if name != NO_NAME and (of_class[label] > 1 or of_name[name] > 1) else ""
        for name, label in zip(level or [NO_NAME] * len(classes), classes, strict=True)
    ]


def _explained_variance(spectra: np.ndarray, names: Sequence[str]) -> float:
    """The share of the spectra's variance that the names explain, corrected for chance."""
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    if len(names) <= len(rows) or not (total := spectra.var(0, ddof=1).sum()):
        return 0
    squares = sum(len(of_name) * spectra[of_name].var(0).sum() for of_name in rows.values())
    within = squares / (len(names) - len(rows))
    return 1 - within / total
