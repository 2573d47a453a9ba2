"""Many items in one file, each found by a key and checked against a checksum."""

import os
import uuid
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import xxhash

CHUNK_BYTES = 8 << 20


class Slot(NamedTuple):
    offset: int
    size: int
    checksum: int


class Pack:
    """The file is only ever appended to or replaced, so what a reader has opened stays valid."""

    def __init__(self, path: Path, slots: dict[str, Slot]) -> None:
        self.path, self.slots = path, slots

    @classmethod
    def create(cls, folder: Path, name: str) -> "Pack":
        path = folder / f"{name}.{uuid.uuid4().hex[:8]}.pack"
        path.touch()
        return cls.open(path, {})

    @classmethod
    def open(cls, path: Path, slots: dict[str, Slot]) -> "Pack":
        """Leaves out items that lie past the end of the file, as after it was truncated."""
        pack = cls(path, {})
        size = pack.size
        pack.slots = {key: slot for key, slot in slots.items() if slot.offset + slot.size <= size}
        return pack

    @cached_property
    def file(self) -> BinaryIO:
        return self.path.open("rb", buffering=0)

    def __reduce__(self) -> Any:
        return Pack, (self.path, self.slots)  # a loader's process opens the file itself

    def __del__(self) -> None:
        if "file" in vars(self):
            self.file.close()

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def append(self, key: str, chunks: Iterable[bytes | memoryview]) -> None:
        checksum, size = xxhash.xxh3_64(), 0
        with self.path.open("ab") as file:
            for chunk in chunks:
                checksum.update(chunk)
                size += file.write(chunk)
            file.flush()
            # Take the offset last: a writer that has lost its lock may have appended too.
            self.slots[key] = Slot(file.tell() - size, size, checksum.intdigest())

    def chunks(self, key: str) -> Iterator[bytes]:
        offset, size, _ = self.slots[key]
        for start in range(0, size, CHUNK_BYTES):
            yield os.pread(self.file.fileno(), min(CHUNK_BYTES, size - start), offset + start)

    def is_intact(self, key: str) -> bool:
        checksum = xxhash.xxh3_64()
        for chunk in self.chunks(key):
            checksum.update(chunk)
        return checksum.intdigest() == self.slots[key].checksum

    def copy_of(self, keys: Iterable[str]) -> "Pack":
        """A new file with only these items. A damaged item still fails its checksum there."""
        copy = Pack.create(self.path.parent, self.path.name.partition(".")[0])
        for key in keys:
            copy.append(key, self.chunks(key))
            copy.slots[key] = copy.slots[key]._replace(checksum=self.slots[key].checksum)
        return copy
