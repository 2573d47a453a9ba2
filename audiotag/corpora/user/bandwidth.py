"""Two risks of a sample rate: a file's bandwidth reveals its class, or a sound is filtered out."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from audiotag.audio.inspection import FileFacts
from audiotag.audio.spectrum import sound_lies_above
from audiotag.data.clips import Clip
from audiotag.errors import UserError, some

FEWEST_FILES, MOST_FILES = 4, 0.85  # a class needs this many files, and this share must agree
CLEARLY_WIDER = 1.08  # a ratio of bandwidths, just below that of 48 kHz to 44.1 kHz
# Resamplers differ in how they fade out the top of the band, which could also reveal a class.
UNTOUCHED_BAND = 0.9
SAMPLED_FILES = 5  # how many files of each class are analysed

Facts = Sequence[tuple[Clip, FileFacts]]


class Mismatch(NamedTuple):
    """Classes whose files lack high frequencies that other classes' files have."""

    classes: list[str]
    hertz: int

    @property
    def fair_rate(self) -> int:
        return int(2 * UNTOUCHED_BAND * self.hertz) // 100 * 100

    def shows_at(self, rate: int) -> bool:
        return rate > self.fair_rate

    def describe(self, rate: int) -> str:
        fact = (
            f"Only the files of {some(self.classes)} lack frequencies above "
            f"{self.hertz / 1000:.3g} kHz, as those of another recorder or format would."
        )
        if self.shows_at(rate):
            return f"{fact} At {rate} Hz a model can recognise the class by that alone."
        return f"{fact} The rate is {rate} Hz, so that a model cannot use this difference."


def _by_class(files: Facts) -> dict[str, dict[Path, FileFacts]]:
    by_class: dict[str, dict[Path, FileFacts]] = defaultdict(dict)
    for clip, facts in files:
        for label in clip.labels or ["background"]:
            if not facts.is_silent:
                by_class[label][clip.path] = facts
    return dict(sorted(by_class.items()))


def find_mismatch(files: Facts) -> Mismatch | None:
    at_most, at_least = {}, {}  # the bandwidth of most of a class's files
    for label, of_class in _by_class(files).items():
        if len(widths := sorted(facts.bandwidth for facts in of_class.values())) >= FEWEST_FILES:
            exceptions = int((1 - MOST_FILES) * len(widths))
            at_most[label], at_least[label] = widths[-1 - exceptions], widths[exceptions]
    widest = max(at_least.values(), default=0)
    narrow = [label for label, width in at_most.items() if CLEARLY_WIDER * width < widest]
    return Mismatch(narrow, min(at_most[label] for label in narrow)) if narrow else None


def rate_questions(files: Facts, rate: int) -> list[str]:
    """Questions about an automatic rate that would lose a class's sound or reveal a class."""
    questions, unheard, needed = [], [], 0
    for label, of_class in _by_class(files).items():
        paths = sorted(path for path, facts in of_class.items() if facts.bandwidth > rate / 2)
        if len(paths) < len(of_class) / 2:
            continue
        sample = paths[:: 1 + len(paths) // SAMPLED_FILES]
        with suppress(UserError):  # a file has changed, which training reports
            too_high = [path for path in sample if sound_lies_above(path, rate / 2)]
            if len(too_high) > len(sample) / 2:
                unheard.append(label)
                needed = max(needed, *(of_class[path].rate for path in sample))
    mismatch = find_mismatch(files)
    if unheard:
        caution = f" {mismatch.describe(needed)}" if mismatch and mismatch.shows_at(needed) else ""
        questions.append(
            f"The sounds of {some(unheard)} lie above {rate / 2000:.3g} kHz, which a model at "
            f"{rate} Hz cannot hear. Add features.sr={needed} to hear them, or features.sr={rate} "
            f"to continue without them.{caution}"
        )
    elif mismatch and mismatch.shows_at(rate):
        questions.append(
            f"{mismatch.describe(rate)} Add features.sr={mismatch.fair_rate} to prevent that, or "
            f"features.sr={rate} to accept it."
        )
    return questions
