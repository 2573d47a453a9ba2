import csv
import io
import shutil
import zipfile
from collections import Counter

import pytest
import torch

from audiotag import UserError
from audiotag.corpora import download, tau2019
from audiotag.corpora.demo.demo_scenes import DemoScenes
from audiotag.corpora.tau2019 import Tau2019
from audiotag.corpora.tau2019_archives import PARTS, archives_of, folder_name


@pytest.fixture(scope="module")
def tiny_scenes():
    """The folder that holds the three sets."""
    return DemoScenes(training_locations=2, clips_per_location=1).folder.parent


@pytest.fixture
def lists_copy(tiny_scenes, tmp_path):
    return shutil.copytree(tiny_scenes, tmp_path / "tau", ignore=shutil.ignore_patterns("*.wav"))


def test_the_official_split(real_data):
    corpus = Tau2019(root=str(real_data / "tau2019"))
    split = corpus.split("1")
    assert len(corpus.clips) == 14_400
    assert (len(split.train) + len(split.valid), len(split.test)) == (9185, 4185)
    unused = {clip.file for clip in corpus.clips} - {clip.file for _, clip in split}
    assert Counter(file.split("-")[1] for file in unused) == {"milan": 1030}
    assert all((clip.subset == "unseen") == ("-milan-" in clip.file) for clip in split.test)
    locations = [{clip.group for clip in part} for part in vars(split).values()]
    assert sum(map(len, locations)) == len(set().union(*locations))
    held_out = Counter(clip.labels for clip in split.valid)
    assert len(held_out) == 10 and all(60 < count < 130 for count in held_out.values())


@pytest.mark.parametrize(("fold", "count"), [("leaderboard", 1200), ("eval", 7200)])
def test_submissions_learn_from_the_whole_development_set(real_data, fold, count):
    split = Tau2019(root=str(real_data / "tau2019" / Tau2019.folder_name)).split(fold)
    assert (len(split.train) + len(split.valid), len(split.test)) == (14_400, count)
    assert all(clip.labels is None for clip in split.test)


def test_archives_match_the_published_list(real_data):
    with (real_data / "tau2019/archives.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    ours = [archive for dataset in PARTS for archive in archives_of(dataset)]
    assert [(a.url, a.size, a.md5) for a in ours] == [
        (row["url"], int(row["bytes"]), row["md5"]) for row in rows
    ]


def test_submission_formats(lists_copy):
    corpus = Tau2019(root=str(lists_copy))
    clips, scores = corpus.split("leaderboard").test[:2], torch.eye(10)[[9, 1]]
    challenge = {"submission.csv": "audio/0.wav\ttram\naudio/1.wav\tbus\n"}
    kaggle = {"kaggle.csv": "Id,Scene_label\n0,tram\n1,bus\n"}
    assert corpus.submissions("leaderboard", clips, scores) == challenge | kaggle
    assert corpus.submissions("eval", clips, scores) == challenge
    assert not corpus.submissions("1", clips, scores)


def test_a_missing_set_and_a_damaged_list_are_named(lists_copy):
    shutil.rmtree(lists_copy / folder_name("evaluation"))
    with pytest.raises(UserError, match="evaluation set is not beside"):
        Tau2019(root=str(lists_copy)).split("eval")
    meta = lists_copy / Tau2019.folder_name / "meta.csv"
    meta.write_text("\n".join(meta.read_text().splitlines()[:-1]))
    with pytest.raises(UserError, match=r"meta\.csv lacks 'audio/tram-unseen"):
        Tau2019(root=str(lists_copy)).split("1")


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_sets_download_archive_by_archive_when_needed(server, lists_copy, empty_cache, monkeypatch):
    archives = {dataset: [] for dataset in PARTS}
    for dataset in PARTS:
        for number, path in enumerate(sorted((lists_copy / folder_name(dataset)).rglob("*.csv"))):
            content = zipped({str(path.relative_to(lists_copy)): path.read_bytes()})
            archives[dataset].append(server.publish(f"{dataset}.{number}.zip", content))
    monkeypatch.setattr(Tau2019, "archives", archives["development"])
    monkeypatch.setattr(tau2019, "archives_of", archives.get)

    withheld = server.files.pop("development.2.zip")
    with pytest.raises(UserError, match=r"(?s)404.*data\.root=.*data=demo_scenes"):
        Tau2019().split("1")
    assert not list(empty_cache.rglob("*.part"))  # each zip went once it was unpacked
    server.files["development.2.zip"] = withheld
    assert len(Tau2019().split("1").test) == 20
    assert len(Tau2019().split("leaderboard").test) == 10
    expected = ["development.0.zip", "development.1.zip", "development.2.zip", "leaderboard.0.zip"]
    assert [name for name, _ in server.requests] == expected


def test_a_zip_cannot_write_outside_its_folder(server, tmp_path):
    archive = server.publish("a.zip", zipped({"../outside": b"x"}))
    download.fetch_archives([archive], tmp_path / "inside")
    assert [path.name for path in tmp_path.iterdir()] == ["inside"]


def test_published_scores_need_the_verified_corpus_and_the_official_split():
    system = "cdnn_crnn gam_mel_cqt none"
    rows = Tau2019().published(system, "1")
    assert [row[-1] for row in rows.values()] == [0.737, 0.625]
    assert all(sum(row[:-1]) / 10 == pytest.approx(row[-1], abs=1e-3) for row in rows.values())
    assert list(Tau2019().published("cdnn logmel none", "1")) == ["DCASE baseline"]
    for corpus, fold in ((Tau2019(), "eval"), (Tau2019(root="x"), "1"), (DemoScenes(), "1")):
        assert not corpus.published(system, fold)
