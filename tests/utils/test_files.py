import os

import pytest

from audiotag.utils.files import whole_folder, write_text


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    write_text(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*/a\.txt"):
        write_text(tmp_path / "a.txt", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unfinished_folder_never_appears(tmp_path):
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path / "corpus") as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
