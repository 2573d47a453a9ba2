"""The user's own split: which of its parts train, validate and test.

Only a part that is clearly for training is trained on. Any other name is held out or asked about.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from audiotag.corpora.user.names import (
    are_numbered,
    fold_order,
    pick,
    spelling,
    whole_number,
    word_set,
    words,
)
from audiotag.errors import UserError, some


class Role(StrEnum):
    TRAIN = "train"
    VALID = "valid"
    TEST = "test"
    UNUSED = "unused"


ROLE_WORDS = {
    Role.TRAIN: word_set("train training trn trainval"),
    Role.VALID: word_set("val valid validation validate dev devel development"),
    Role.TEST: word_set(
        "test testing tst eval evaluate evaluation holdout heldout hold held out unseen leaderboard"
    ),
    Role.UNUSED: word_set(
        "exclude excluded skip skipped ignore ignored unused discard discarded reject rejected "
        "drop dropped remove removed unlabeled unlabelled unsorted"
    ),
}
FILLER = word_set(
    "set data dataset split part subset audio files clips wav wavs samples recordings "
    "is for in only use used"
)
NO_NAME = "(none)"  # the part of a row whose cell is empty, or of a file outside the parts' folders
EACH_IN_TURN = "others"  # as data.train
MOST_PARTS = 12
LARGEST_FOLD_SHARE = 0.55  # a part with a larger share of the clips is for training, not a fold


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role | None:
    """The role that a name states, if it states nothing else: `Test set`, but not `test tone`."""
    own = {word for word in words(name) if word not in FILLER and not word.isdecimal()}
    own = {word.removesuffix("set") for word in own}
    if own in ({"hold"}, {"out"}, set()):
        return None
    if own <= ROLE_WORDS[Role.VALID]:
        return Role.VALID
    own -= ROLE_WORDS[Role.VALID]  # corpora have parts such as dev_train and dev_test
    return next((role for role, known in ROLE_WORDS.items() if own <= known), None)


def says_fold(name: str) -> bool:
    return any(word in ("fold", "folds", "kfold", "cv") for word in words(name))


@dataclass(frozen=True)
class Parts:
    """In a `Clip`, the user's names have become `train`, `valid`, or the name of a fold."""

    fold_of: Mapping[str, str] = field(default_factory=dict)  # by the user's name; only used parts
    folds: tuple[str, ...] = ()  # those that can be tested, the default first
    rotating: tuple[str, ...] = ()  # the cross-validation folds
    never_trained: frozenset[str] = frozenset()  # unknown parts; not even fold=all uses them


class PartKeys(NamedTuple):
    train: str | None
    valid: str | None
    test: str | None


def assign_roles(sizes: Counter[str], keys: PartKeys, where: str, are_folds: bool) -> Parts:
    """`sizes` counts each name's clips. `are_folds` if a name such as `fold` says so."""
    roles = _roles(sizes, keys, where)
    unknown = sorted(name for name, role in roles.items() if role is None)
    rotating = _cross_validation_folds(unknown, sizes, roles, keys, are_folds)
    if not rotating:
        _require_training(roles, sizes, where)

    fold_of = _fold_names(roles)
    in_turn = sorted({fold_of[name] for name in rotating}, key=fold_order)
    tests = sorted({fold_of[name] for name in fold_of if roles[name] == Role.TEST})
    others = sorted({fold_of[name] for name in unknown} - {*in_turn, *tests})
    valid = ["valid"] if Role.VALID in roles.values() else []
    # Without a default test part, the first of these folds is scored: a cross-validation fold if
    # there is one, or else the validation part.
    default = _default_test(tests, [] if in_turn else others, keys, fold_of, where)
    folds = tuple(dict.fromkeys([*default, *tests, *in_turn, *valid, *others]))
    return Parts(fold_of, folds, tuple(in_turn), frozenset(others) - {*default})


def _fold_names(roles: Mapping[str, Role | None]) -> dict[str, str]:
    """Each used part's name as a fold. Spellings such as `Fold 1` and `fold01` get one name."""
    fold_of: dict[str, str] = {}
    first_spelling: dict[object, str] = {}
    for name, role in sorted(roles.items()):
        if role in (Role.TRAIN, Role.VALID):
            fold_of[name] = str(role)
        elif role != Role.UNUSED:
            own = tuple(int(w) if w.isdecimal() else w for w in words(whole_number(name)))
            if role and set(own) - FILLER <= {"test", "testing", "testset"}:
                fold_of[name] = "test"
            else:
                is_negative = name.startswith("-")
                fold_of[name] = first_spelling.setdefault((is_negative, own), whole_number(name))
    return fold_of


def _roles(sizes: Counter[str], keys: PartKeys, where: str) -> dict[str, Role | None]:
    roles = {name: role_of(name) for name in sizes}
    if keys.train == EACH_IN_TURN:
        keys = keys._replace(train=None)
    elif keys.train:
        roles = {name: None if role == Role.TRAIN else role for name, role in roles.items()}
    elif Role.TRAIN not in roles.values():
        # With no other part to learn from, `dev` or the unmarked clips must be for training.
        others_have_roles = all(role or name == NO_NAME for name, role in roles.items())
        for name in sizes:
            is_development = roles[name] == Role.VALID and words(name)[0].startswith("dev")
            if is_development or (name == NO_NAME and len(sizes) > 1 and others_have_roles):
                roles[name] = Role.TRAIN
    for key, value in keys._asdict().items():
        roles |= dict.fromkeys(pick(key, value, sizes, f"part in {where}"), Role(key))
    if not keys.train:
        _refuse_unclear_names(roles, where)
    return roles


def _refuse_unclear_names(roles: Mapping[str, Role | None], where: str) -> None:
    """Refuses a likely typo or a second training part, whose clips would silently go unused."""
    training = [name for name, role in roles.items() if role == Role.TRAIN]
    for name in (name for name, role in roles.items() if role is None and training):
        is_typo = get_close_matches(spelling(name), ["train", "valid", "test"], 1, 0.74)
        is_another_test = ROLE_WORDS[Role.TEST].intersection(words(name))
        if ROLE_WORDS[Role.TRAIN].intersection(words(name)) or (is_typo and not is_another_test):
            raise UserError(
                f"{where} has the part {name!r}. Correct it, or list the parts to train on: "
                f"data.train={','.join(training)} keeps it out of training."
            )


def _cross_validation_folds(
    unknown: list[str],
    sizes: Counter[str],
    roles: Mapping[str, Role | None],
    keys: PartKeys,
    are_folds: bool,
) -> list[str]:
    """The names that are folds of a cross-validation."""
    named = [name for name in unknown if name != NO_NAME and not re.fullmatch(r"-\d+", name)]
    if keys.train:
        return named if keys.train == EACH_IN_TURN else []
    if len(folds := [name for name in named if says_fold(name)]) > 1:
        return folds
    numbers = [name for name in named if whole_number(name).isdecimal()]
    folds = numbers if len(numbers) > 1 else named
    if len(folds) < 2 or (Role.TRAIN in roles.values() and not (are_folds and folds is numbers)):
        return []
    largest = max(sizes[name] for name in folds) / sum(sizes[name] for name in folds)
    if are_folds:
        is_clear = are_numbered(folds) or (len(folds) > 2 and largest < LARGEST_FOLD_SHARE)
    else:  # 0 and 1, or 0, 1 and 2, may be codes for training, validation and test
        is_clear = are_numbered(folds) and len(folds) > 2 and largest < 1.5 / len(folds)
    return folds if is_clear else []


def _require_training(roles: Mapping[str, Role | None], sizes: Counter[str], where: str) -> None:
    if Role.TRAIN not in roles.values():
        parts = some([f"{name} ({size})" for name, size in sizes.most_common()], MOST_PARTS)
        candidates = [name for name in sizes if roles[name] is None] or list(sizes)
        largest = max(sorted(candidates), key=lambda name: sizes[name])
        raise UserError(
            f"{where} has the parts {parts}, and none is clearly for training. Say which is, as in "
            f"data.train={largest}; data.valid and data.test name the others. To test each part in "
            f"turn, add data.train={EACH_IN_TURN}. To draw a new split, add data.fold=none."
        )


def _default_test(
    tests: list[str], others: list[str], keys: PartKeys, fold_of: Mapping[str, str], where: str
) -> list[str]:
    """The part that is scored unless `fold` names another, if there is one."""
    if keys.test:
        return [fold_of[pick("test", keys.test, fold_of, "part")[0]]]
    if tests:
        return ["test" if "test" in tests else tests[0]]
    if len(others) > 1:
        raise UserError(
            f"{where} holds out the parts {some(others, MOST_PARTS)}. Say which is the test, as in "
            f"data.test={others[0]}, and with data.valid=NAME if one is for validation."
        )
    return others


class Verdict(StrEnum):
    SPLIT = "split"
    UNCLEAR = "unclear"
    NO_SPLIT = "no split"


def judge_folders(names: Sequence[str], classes: Sequence[str], are_labels: bool) -> Verdict:
    """Whether the folders at one depth are a split, given each file's folder there and its class.

    `are_labels` says that `classes` are known to be labels, and not just folders at another depth.
    """
    sizes = Counter(names)
    roles = {name: role_of(name) for name in sizes}
    unknown = [name for name, role in roles.items() if role is None and name != NO_NAME]
    has_training = Role.TRAIN in roles.values()
    has_held_out = bool({*roles.values()} - {None, Role.TRAIN})
    folds = list(filter(says_fold, unknown))
    if len(sizes) < 2:
        return Verdict.NO_SPLIT
    if len(folds) > 1 and are_numbered(folds):
        return Verdict.SPLIT
    if has_held_out:
        is_clear = not unknown or (has_training and len(unknown) <= 2)
        return Verdict.SPLIT if is_clear else Verdict.UNCLEAR
    # The names do not decide: `train` may be a class. A split has few parts, with shared classes.
    if len(sizes) > 4:
        return Verdict.NO_SPLIT
    if not share_inner_names(names, classes):
        is_odd = has_training and not are_labels and _has_folders_only(names, classes)
        return Verdict.UNCLEAR if is_odd else Verdict.NO_SPLIT
    ((largest, most),) = sizes.most_common(1)
    if has_training and roles[largest] and most > LARGEST_FOLD_SHARE * len(names):
        return Verdict.SPLIT if are_labels or not are_numbered(set(classes)) else Verdict.UNCLEAR
    if not are_labels and are_numbered(set(classes) - {NO_NAME}):
        return Verdict.NO_SPLIT
    is_unbalanced = most > LARGEST_FOLD_SHARE * len(names) and len(sizes) <= 3
    is_doubtful = is_unbalanced and not are_numbered(sizes)
    could_be_halves = has_training and (len(sizes) == 2 or are_labels)
    return Verdict.UNCLEAR if is_doubtful or could_be_halves else Verdict.NO_SPLIT


def _has_folders_only(names: Sequence[str], classes: Sequence[str]) -> bool:
    """Whether `train` holds folders of its own, beside a folder that holds only files."""
    inside = _inside(names, classes)
    in_training = set().union(*(inside[name] for name in inside if role_of(name) == Role.TRAIN))
    return len(in_training - {NO_NAME}) > 1 and {NO_NAME} in inside.values()


def share_inner_names(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """Whether the same inner names recur under several outer ones, as classes do in a split."""
    counts = Counter(name for names in _inside(outer, inner).values() for name in names)
    del counts[NO_NAME]
    recurring = sum(count > 1 for count in counts.values())
    return recurring > 1 and 2 * recurring >= len(counts)


def _inside(outer: Sequence[str], inner: Sequence[str]) -> dict[str, set[str]]:
    inside = defaultdict(set)
    for one, other in zip(outer, inner, strict=True):
        inside[one].add(other)
    return inside
