from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.data.clips import Clip
from audiotag.data.splits import draw_folds, hold_out_validation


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


@given(st.integers(0, 999), st.integers(1, 4))
def test_drawn_folds_keep_groups_whole_and_spread_each_class(seed, group_size):
    groups = [str(index // group_size) for index in range(60 * group_size)]
    labels = [("a" if int(group) < 10 else "b",) for group in groups]
    folds = draw_folds(labels, groups, seed)
    assert len(set(zip(groups, folds, strict=True))) == 60
    for fold in "01234":
        in_fold = [label for label, other in zip(labels, folds, strict=True) if other == fold]
        assert in_fold.count(("a",)) == 2 * group_size
        assert in_fold.count(("b",)) == 10 * group_size
    assert folds == draw_folds(labels, groups, seed) != draw_folds(labels, groups, seed + 1)
