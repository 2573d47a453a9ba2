"""The copy of the code that a sweep's jobs run, so that later edits do not reach them."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from audiotag.runs.identity import digest
from audiotag.runs.provenance import SNAPSHOT_COMMIT, commit
from audiotag.utils.files import whole_folder
from audiotag.utils.locks import locked


def take_snapshot(modules: Mapping[str, Path], parent: Path) -> Path:
    """Copy the packages that hold these modules, and return the folder to import them from."""
    tops = {_top(name, path) for name, path in modules.items()}
    entries = {path.relative_to(top.parent): path for top in tops for path in _entries(top)}
    code = {name: path.read_bytes() for name, path in entries.items() if path.suffix == ".py"}
    code[Path(SNAPSHOT_COMMIT)] = (commit() or "").encode()
    digests = {str(name): hashlib.sha256(source).hexdigest() for name, source in code.items()}
    folder = parent / digest([digests, sorted(map(str, entries.values()))])[:12]
    with locked(parent):
        if not folder.exists():
            with whole_folder(folder) as draft:
                for name in code.keys() | entries.keys():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    if name in code:
                        (draft / name).write_bytes(code[name])
                    else:  # data that a module finds beside itself, which may be large
                        (draft / name).symlink_to(entries[name].absolute())
    return folder


def _top(name: str, path: Path) -> Path:
    """The folder of a module's outermost package, or the file of one that has none."""
    levels = name.count(".") + (path.stem == "__init__")
    return path.parents[levels - 1] if levels else path


def _entries(path: Path) -> Iterator[Path]:
    """Files, and whole folders where they hold no Python."""
    if not path.is_dir() or next(path.rglob("*.py"), None) is None:
        yield path
        return
    for entry in path.iterdir():
        if not entry.name.startswith(".") and entry.name != "__pycache__":
            yield from _entries(entry)
