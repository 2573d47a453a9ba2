import pytest

from audiotag import UserError
from audiotag.corpora.chime_home import FOLDS_LIST, ChimeHome
from audiotag.corpora.demo.demo_home import DemoHome
from audiotag.data.splits import classes_tested_on_seen_groups

TEST_CHUNKS = [383, 442, 463, 271, 387, 816]
TRAINING_CHUNKS = {
    "strict": [3487, 3402, 3454, 3478, 3422, 4378],
    "paper": [3995, 3936, 3915, 4107, 3991, 4378],
}


@pytest.mark.parametrize("protocol", TRAINING_CHUNKS)
def test_official_folds(real_chime_lists, protocol):
    corpus = ChimeHome(root=str(real_chime_lists), protocol=protocol)
    splits = [corpus.split(fold) for fold in corpus.folds]
    assert [len(split.test) for split in splits] == TEST_CHUNKS
    assert [len(split.train) + len(split.valid) for split in splits] == TRAINING_CHUNKS[protocol]
    for split in splits:
        assert len({clip.file for _, clip in split}) == len(list(split))
        others = {clip.group for clip in split.train + split.test}
        assert not others & {clip.group for clip in split.valid}
        for clips in (split.train, split.valid):
            assert {tag for clip in clips for tag in clip.labels} == set("cmfvpbo")


def test_labels_match_the_organisers_own_list(real_chime_lists, real_data):
    clips = ChimeHome(root=str(real_chime_lists)).clips
    ours = {clip.path.name.replace("48kHz", "16kHz"): set(clip.labels) for clip in clips}
    lines = (real_data / "chime_home/fold1_evaluate.csv").read_text().split()
    assert len(lines) == 1946
    for name, vote in (line.split(",") for line in lines):
        assert ours[name] == set(vote) - {"S", "U"}


def test_broadband_noise_is_reported_as_tested_on_seen_segments(real_chime_lists):
    corpus = ChimeHome(root=str(real_chime_lists))
    found = [classes_tested_on_seen_groups(corpus.split(fold)) for fold in corpus.folds]
    assert found == [["b"]] * 5 + [[]]


def test_root_is_the_folder_or_the_one_above(home_copy):
    assert ChimeHome(root=str(home_copy)).clips == ChimeHome(root=str(home_copy.parent)).clips
    for wrong, problem in ((home_copy / "chunks", "holds no"), (home_copy / "x", "not a folder")):
        with pytest.raises(UserError, match=f"data.root=.* {problem}.*data=demo_home"):
            ChimeHome(root=str(wrong)).fetch()


def test_lists_saved_again_by_a_spreadsheet_read_the_same(home_copy):
    expected = ChimeHome(root=str(home_copy)).clips
    for path in home_copy.rglob("*.csv"):
        path.write_text("\ufeff" + path.read_text() + ",\n\n", newline="\r\n", encoding="utf-8")
    assert ChimeHome(root=str(home_copy)).clips == expected


@pytest.mark.parametrize(
    ("file", "content", "problem"),
    [
        (FOLDS_LIST, None, "is missing"),
        (FOLDS_LIST, b"0;a;1\n", "needs 3 values separated by ',' on line 1"),
        (FOLDS_LIST, b"0,a,7\n", "puts a in fold '7'"),
        ("chunks/generated.s0_chunk0.csv", b"", "has no majorityvote"),
        ("chunks/generated.s0_chunk0.csv", b"majorityvote,xyz", "has no majorityvote"),
        ("chunks/generated.s0_chunk0.csv", b"\xff\xfe\x00", "is not a UTF-8 table"),
    ],
)
def test_damaged_lists_are_named(home_copy, file, content, problem):
    (home_copy / file).unlink()
    if content is not None:
        (home_copy / file).write_bytes(content)
    with pytest.raises(UserError, match=f"{file} {problem}"):
        ChimeHome(root=str(home_copy)).read()


def test_published_scores_need_the_verified_corpus_and_the_same_fold_and_system():
    assert ChimeHome().published("cgrnn mfb imd", "eval")["Xu et al."][-1] == 0.123
    assert not ChimeHome().published("cgrnn mfb imd", "0")
    assert not ChimeHome().published("cgrnn mfb ild", "eval")
    assert not ChimeHome(root="a copy").published("cgrnn mfb imd", "eval")
    assert ChimeHome(root="a copy", original=True).published("cgrnn mfb imd", "eval")
    assert not DemoHome().published("cgrnn mfb imd", "eval")
