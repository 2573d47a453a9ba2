"""Names a run by everything that decides its result, so that a result is never stale."""

import ast
import hashlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

# Settings that say where or how quickly a run happens, not what it finds.
INCIDENTAL_KEYS = {
    *("output", "logger", "choices", "loader.workers", "loader.keep_on_gpu"),
    *("data.root", "data.path", "data.mirror", "save_as", "typed", "automatic"),
}
# Another version of one of these may train or score differently.
LIBRARIES = ("torch", "pytorch-lightning", "torchaudio", "nnAudio", "numpy", "soxr")
# The config groups whose options make a system.
GROUPS = ("data", "features", "spatial", "model", "augment")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys and their values, less the incidental ones."""
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key in INCIDENTAL_KEYS:
            continue
        if isinstance(value, Mapping):
            yield from flatten(value, f"{key}.")
        else:
            yield key, value


def run_name(config: Mapping[str, Any], data_fingerprint: str, code_fingerprint: str) -> str:
    choices = config["choices"]
    words = [choices.get(group) for group in ("debug", "data", "model", "features", "spatial")]
    words[0] = words[0] and "debug"
    words += [f"fold_{config['fold']}", f"seed_{config['seed']}"]
    readable = "-".join(re.sub(r"\W", "_", w)[:24] for w in words if w not in (None, "none"))
    return f"{readable}-{digest([dict(flatten(config)), data_fingerprint, code_fingerprint])[:10]}"


def sources(config: Mapping[str, Any], *modules: str) -> dict[str, Path]:
    """The files of `modules`, the config's targets, and our or the user's code that they import."""
    return _sources([*modules, *(name for _, name in targets(config))])


def targets(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each part's key, and the class or function that it names."""
    named = ((key, value) for key, value in flatten(config) if key.endswith("._target_"))
    return [(key.removesuffix("._target_"), value) for key, value in named]


def source_digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: hashlib.sha256(_source(path)).hexdigest() for name, path in files.items()}


def library_versions(*others: str) -> dict[str, str]:
    """Without the build, such as +cpu: the device is in the config."""
    return {
        name: (installed_version(name) or "").partition("+")[0] for name in (*LIBRARIES, *others)
    }


@cache
def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def embedding_version() -> str:
    """Of all the code that turns a clip into a pretrained encoder's embedding."""
    code = source_digests(_sources(["audiotag.models.pretrained.encoder"]))
    return digest(code | library_versions("transformers"))[:12]


def _sources(names: list[str]) -> dict[str, Path]:
    # A user's own package counts even when it is installed; the libraries beneath it do not.
    own = {name.partition(".")[0] for name in names} - {"torch", "torchaudio", "nnAudio"}
    found: dict[str, Path] = {}
    while names:
        parts = re.split(r"[.:]", names.pop())
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            path = _module_file(name)
            # audiotag's own __init__ only serves `audiotag.load`.
            if name == "audiotag" or name in found or path is None:
                continue
            if parts[0] in own or not is_library(parts[0]):
                found[name] = path
                names += _imports(name, path)
    return found


@cache
def is_library(package: str) -> bool:
    """Part of Python, or in a folder that pip installs into."""
    if package == "__main__":
        return False
    spec = importlib.util.find_spec(package)
    if package in sys.stdlib_module_names or spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(any(Path(place).parent.glob("*.dist-info")) for place in places)


@cache
def _module_file(name: str) -> Path | None:
    """A module's source file, found without importing it."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # `__main__`, in a script
        return None
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    for folder in spec.submodule_search_locations or ():
        place = Path(folder, *rest)
        for path in (place / "__init__.py", place.with_suffix(".py")):
            if path.is_file():
                return path
    return None


@cache
def _imports(name: str, path: Path) -> list[str]:
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    names = []
    for node in ast.walk(ast.parse(_source(path))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


@cache  # a process keeps running the code that it imported, whatever is edited meanwhile
def _source(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")
