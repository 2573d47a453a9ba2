"""A split that is written inside longer names, such as dog_test.wav or birds_train.csv."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from audiotag.corpora.user.names import words
from audiotag.corpora.user.parts import (
    LARGEST_FOLD_SHARE,
    NO_NAME,
    ROLE_WORDS,
    Role,
    role_of,
    says_fold,
)

# Words that name a part, except those that often mean something else.
PART_WORDS = frozenset().union(*ROLE_WORDS.values()) - {"out", "hold", "held", "drop"}
FOLD = re.compile(r"(?<![a-z])fold[ _-]?(\d\d?)(?!\d)", re.I)
# Free text that keeps clips out of training.
NOT_FOR_TRAINING = re.compile(
    r"\b((test|validation|evaluation) (set|only)|h[oe]ld[ -]?out|(not|n't|never) (\w+ ){0,2}train)",
    re.I,
)
LEAST_HELD_OUT = 0.05  # a smaller share of names is not a part, but chance, as in mic_test.wav


def part_named_in(name: str, part_words: Collection[str] = PART_WORDS) -> str:
    """`birds_train` gives `train`, and a name with no word for a part gives NO_NAME."""
    own = re.sub(r"\b(hold|held) out\b", r"\1out", " ".join(words(name))).split()
    return " ".join(word for word in own if word in part_words) or NO_NAME


def is_part_heading(line: str) -> bool:
    """Whether the line starts a part, as `TEST SET` does. The remark `# mic test` does not."""
    return bool(
        role_of(line) or NOT_FOR_TRAINING.search(line) or re.search(r"(?i)train(ing)? set", line)
    )


def part_words_except(classes: Collection[str]) -> frozenset[str]:
    """The words that name a part, except those in a class's name: a class may be called train."""
    return PART_WORDS - {word for name in classes for word in words(name)}


def parts_in_names(names: Sequence[str], classes: Collection[str]) -> list[str] | None:
    """Each name's part, if many say that they are for training or some that they are held out."""
    part_words = part_words_except(classes)
    parts = [part_named_in(name, part_words) for name in names]
    roles = Counter(map(role_of, parts))
    held_out = roles[Role.TEST] + roles[Role.VALID]
    has_training = len(parts) / 3 <= roles[Role.TRAIN] < len(parts)
    has_held_out = LEAST_HELD_OUT <= held_out / len(parts) <= LARGEST_FOLD_SHARE
    return parts if has_training or has_held_out else None


def parts_in_file_names(files: Sequence[str], classes: Collection[str]) -> list[str] | None:
    stems = [PurePosixPath(file).stem for file in files]
    folds = [match[1] if (match := FOLD.search(stem)) else None for stem in stems]
    if all(folds) and len(set(folds)) > 1 and not any(map(says_fold, classes)):
        return parts_in_names(stems, classes) or [f"fold{number}" for number in folds]
    return parts_in_names(stems, classes)


def split_off_parts(labels: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each label's class and part, if most labels look like dog_train and dog_test."""
    found = {label: _class_and_part(label) for label in labels}
    roles = defaultdict(set)
    for name, part in found.values():
        roles[name].add(role_of(part))
    held_out = {Role.TEST, Role.VALID}
    divided = [name for name, own in roles.items() if len(own) > 1 and own & held_out]
    return found if len(divided) >= max(2, len(roles) / 2) else {}


def _class_and_part(label: str) -> tuple[str, str]:
    for pattern in (r"(?P<name>.+?)[\W_]+(?P<part>[^\W_]+)\W*", r"(?P<part>.+?)[\W_]+(?P<name>.+)"):
        if (match := re.fullmatch(pattern, label)) and role_of(match["part"]):
            return match["name"], match["part"]
    return label, NO_NAME
