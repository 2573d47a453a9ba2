import io
import random
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest

from audiotag import UserError
from audiotag.corpora.chime_home import ChimeHome
from audiotag.corpora.download import fetch_archives

CONTENT = random.Random(0).randbytes(500_000)


def tar_of(name="corpus/a.bin", link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        member = tarfile.TarInfo(name)
        if link:
            member.type, member.linkname = tarfile.SYMTYPE, link
        else:
            member.size = len(CONTENT)
        tar.addfile(member, io.BytesIO(CONTENT))
    return buffer.getvalue()


def test_a_corpus_is_downloaded_once_from_a_mirror(server, tiny_home, empty_cache, monkeypatch):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as tar:
        tar.add(tiny_home, "chime_home")
    archive = server.publish("chime_home.tar.gz", buffer.getvalue())
    monkeypatch.setattr(ChimeHome, "archives", [replace(archive, url=f"unused:/{archive.name}")])
    for _ in range(2):
        clips = ChimeHome(mirror=server.url).clips
        assert len(clips) == 48 and all(clip.path.is_file() for clip in clips)
    assert len(server.requests) == 1
    assert not list(empty_cache.rglob("*.part"))


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_cut_download_resumes(server, tmp_path, serves_ranges):
    archive = server.publish("a.tar.gz", tar_of())
    server.cut_after, server.serves_ranges = 300_000, serves_ranges
    with pytest.raises(UserError, match="resumes"):
        fetch_archives([archive], tmp_path)
    assert not (tmp_path / "corpus").exists()
    server.cut_after = None
    fetch_archives([archive], tmp_path)
    assert (tmp_path / "corpus/a.bin").read_bytes() == CONTENT
    assert (server.requests[1][1] > 200_000) == serves_ranges


@pytest.mark.parametrize(
    "alter", [lambda data: data[:-1] + b"x", lambda data: data[:99], lambda data: data * 3]
)
def test_an_altered_archive_is_never_ready_and_a_rerun_recovers(server, tmp_path, alter):
    content = tar_of()
    archive = server.publish("a.tar.gz", content)
    server.files["a.tar.gz"] = alter(content)
    with pytest.raises(UserError, match="MD5"):
        fetch_archives([archive], tmp_path)
    assert not (tmp_path / "corpus").exists()
    server.files["a.tar.gz"] = content
    fetch_archives([archive], tmp_path)
    assert (tmp_path / "corpus/a.bin").read_bytes() == CONTENT


@pytest.mark.parametrize("member", [{"name": "../outside"}, {"link": "../../outside"}])
def test_nothing_unpacks_outside_the_folder(server, tmp_path, member):
    with pytest.raises(UserError, match="not safe"):
        fetch_archives([server.publish("a.tar.gz", tar_of(**member))], tmp_path / "inside")
    assert [path.name for path in tmp_path.iterdir()] == ["inside"]


def test_a_missing_file_and_a_small_disk_are_explained(server, tmp_path):
    archive = server.publish("a.tar.gz", tar_of())
    with pytest.raises(UserError, match="answered 404"):
        fetch_archives([replace(archive, url=f"{server.url}/b.tar.gz")], tmp_path)
    with pytest.raises(UserError, match=r"needs .* PB in .* free"):
        fetch_archives([replace(archive, size=10**16)], tmp_path)
    assert not server.requests


def test_jobs_that_start_together_download_once(server, tmp_path):
    archive = server.publish("a.tar.gz", tar_of())
    script = (
        "from pathlib import Path; from audiotag.corpora.download import *; print(); input(); "
        f"fetch_archives([{archive!r}], Path()); "
        "assert Path('corpus/a.bin').stat().st_size == 500000"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-u", "-c", script]
    jobs = [subprocess.Popen(command, cwd=tmp_path, **pipes) for _ in range(4)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.write(b"\n")
    for job in jobs:
        job.communicate(timeout=60)
    assert [job.returncode for job in jobs] == [0] * 4
    assert len(server.requests) == 1
