from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.data.clips import Clip
from audiotag.data.drawing import draw_folds, draw_validation
from audiotag.data.splits import hold_out_validation


def clips_of(rows):
    return [Clip(str(i), Path(), tuple(tags), str(group)) for i, (group, tags) in enumerate(rows)]


def tags_in(clips):
    return {tag for clip in clips for tag in clip.labels}


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sets(st.sampled_from("cmf"))), max_size=50),
    st.integers(0, 99),
)
def test_validation_is_whole_untested_groups_and_leaves_every_class(rows, seed):
    clips = clips_of([*rows, (10, "c"), (11, "c"), (12, "b")])
    split = hold_out_validation(clips, clips_of([(0, "c")]), 0.1, seed)
    assert split.valid
    assert sorted(split.train + split.valid, key=clips.index) == clips
    assert not {c.group for c in split.valid} & {c.group for c in split.train + split.test}
    assert tags_in(split.train) == tags_in(clips)


def test_each_class_gets_about_its_share_and_the_seed_decides():
    rng = np.random.default_rng(0)
    clips = clips_of(
        (i // 4, rng.choice(list("cmfb"), p=[0.6, 0.2, 0.15, 0.05])) for i in range(999)
    )
    first, again, other = (hold_out_validation(clips, [], 0.2, seed) for seed in (0, 0, 1))
    assert first == again != other
    for tag in "cmfb":
        share = sum(tag in c.labels for c in first.valid) / sum(tag in c.labels for c in clips)
        assert share == pytest.approx(0.2, abs=0.03)


def test_too_few_groups_are_refused():
    with pytest.raises(UserError, match="none can be held out"):
        hold_out_validation(clips_of([(0, "c"), (1, "m")]), [], 0.1, 0)


def drawn(labels, seed):
    """Each group's fold and its part in fold 0, for a mapping of groups to labels."""
    clips, keys = (
        clips_of((group, [label]) for group, label in labels.items()),
        {g: g for g in labels},
    )
    folds = draw_folds(clips, keys, seed)
    valid = draw_validation([clip for clip in clips if folds[clip.group] != "0"], keys, 0.1, seed)
    parts = {g: "test" if folds[g] == "0" else "valid" if g in valid else "train" for g in labels}
    return folds, parts


@given(st.integers(0, 999), st.integers(5, 200))
def test_every_fold_and_every_part_has_about_its_share_of_each_class(seed, count):
    labels = {f"{name}{n}": name for name, size in (("a", 5), ("b", count)) for n in range(size)}
    folds, parts = drawn(labels, seed)
    for name, size in (("a", 5), ("b", count)):
        in_folds = Counter(folds[group] for group in labels if labels[group] == name)
        assert len(in_folds) == 5
        assert all(
            abs(found - size / 5) <= max(1.5, size / 20) + 1e-6 for found in in_folds.values()
        )
        assert len({parts[group] for group in labels if labels[group] == name}) == 3
    assert folds != drawn(labels, seed + 1)[0]


@pytest.mark.parametrize("count", [8, 14, 100])
def test_a_corrected_label_or_new_files_move_few_others(count):
    labels = {f"{name}{number}": name for name in "abc" for number in range(count)}
    added = {f"new {name}{n}": name for name in "abc" for n in range(1 + count // 10)}
    for change, most_on_average in (({"a0": "b"}, 1.2), (added, 2 + count / 50)):
        moved = []
        for seed in range(30):
            before, after = drawn(labels, seed)[1], drawn(labels | change, seed)[1]
            moved.append(sum(before[group] != after[group] for group in labels.keys() - change))
        assert np.mean(moved) <= most_on_average


@given(
    st.lists(
        st.tuples(st.integers(0, 30), st.sets(st.sampled_from("cmfv"))), min_size=1, max_size=60
    ),
    st.integers(0, 99),
)
def test_no_fold_is_empty_and_validation_never_takes_a_whole_tag(rows, seed):
    clips = clips_of(rows)
    keys = {clip.group: clip.group for clip in clips}
    assume(len(keys) > 1)
    assert len(set(draw_folds(clips, keys, seed).values())) == min(5, len(keys))
    valid = draw_validation(clips, keys, 0.3, seed)
    assert tags_in(clip for clip in clips if clip.group not in valid) == tags_in(clips)
