"""Fetches files and a corpus's archives: resumed, verified, unpacked safely, and only once."""

import hashlib
import sys
import tarfile
import zipfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import requests
from rich import filesize
from rich.progress import DownloadColumn, TransferSpeedColumn

from audiotag.errors import UserError
from audiotag.utils.console import console, progress_bar
from audiotag.utils.files import file_digest, require_space
from audiotag.utils.locks import locked, require_lock

TIMEOUT_SECONDS = (15, 60)  # to connect, and between two blocks
# Audio hardly compresses, so this bounds what an archive unpacks to.
UNPACKED_RATIO = 1.35


@dataclass(frozen=True)
class Archive:
    url: str
    size: int  # bytes, at most
    md5: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class DownloadError(UserError):
    """The server could not be reached, or the download was incomplete."""


def fetch_archives(archives: Sequence[Archive], folder: Path, mirror: str | None = None) -> None:
    """Unpack the archives into `folder`, one at a time, skipping those that are already there."""
    if not _pending(archives, folder):
        return
    with locked(folder):
        pending = _pending(archives, folder)
        if not pending:
            return
        sizes = [archive.size for archive in pending]
        arrived = sum(part.stat().st_size for part in folder.glob("*.part"))
        require_space(folder, int(UNPACKED_RATIO * sum(sizes)) + max(sizes) - arrived, "The corpus")
        for archive in pending:
            part = folder / f"{archive.name}.part"
            url = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url
            _download(url, archive.size, part)
            require_lock(folder)
            _verify(url, archive, part)
            _unpack(archive, part, folder)
            _marker(archive, folder).touch()
            part.unlink()


def fetch_file(url: str, size: int, sha256: str, path: Path) -> None:
    with locked(path.parent):
        if path.exists() and file_digest(path) == sha256:  # another process was quicker
            return
        part = path.with_name(f"{path.name}.part")
        with redirect_stdout(sys.stderr):  # `predict` may be printing a table
            _download(url, size, part)
        if file_digest(part) != sha256:
            part.unlink()
            raise DownloadError(f"{url} arrived with a wrong checksum, and was discarded.")
        part.replace(path)


def _marker(archive: Archive, folder: Path) -> Path:
    return folder / f".{archive.name}.unpacked"


def _pending(archives: Sequence[Archive], folder: Path) -> list[Archive]:
    return [archive for archive in archives if not _marker(archive, folder).exists()]


def _download(url: str, size: int, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    if have >= size:
        return
    console.print(f"Downloading {url} ({filesize.decimal(size)})")
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code == requests.codes.range_not_satisfiable:
                return  # the server has no more bytes; the checksum shows if ours are complete
            response.raise_for_status()
            resumed = response.status_code == requests.codes.partial_content
            with (
                part.open("ab" if resumed else "wb") as file,
                progress_bar(DownloadColumn(), TransferSpeedColumn()) as bar,
            ):
                task = bar.add_task(part.stem, total=size, completed=file.tell())
                for block in response.iter_content(1 << 16):
                    bar.advance(task, file.write(block))
                    if file.tell() > size:
                        break
    except requests.RequestException as error:
        if isinstance(error, requests.HTTPError):
            cause = f"the server answered {error.response.status_code} {error.response.reason}"
        else:
            cause = "the connection failed"
        raise DownloadError(
            f"Cannot download {url}: {cause}. The same command resumes the download."
        ) from None


def _verify(url: str, archive: Archive, part: Path) -> None:
    with console.status(f"Checking {archive.name}"), part.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if md5 != archive.md5:
        part.unlink()
        raise DownloadError(
            f"{url} arrived with MD5 {md5} instead of {archive.md5}, and was discarded. "
            "The same command downloads it again."
        )


def _unpack(archive: Archive, part: Path, folder: Path) -> None:
    try:
        with console.status(f"Unpacking {archive.name}"):
            if archive.name.endswith(".zip"):
                with zipfile.ZipFile(part) as members:  # keeps every path inside, makes no links
                    members.extractall(folder)
            else:
                with tarfile.open(part) as tar:
                    tar.extractall(folder, filter="data")
    except tarfile.TarError as error:
        raise UserError(f"{part} is not safe to unpack: {error}") from None
