"""Names a run by everything that decides its result, so that a result is never stale."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from audiotag.runs.code_digest import code_digests, without_place

# Settings that say where or how quickly a run happens, not what it finds.
INCIDENTAL_KEYS = {
    *("output", "logger", "choices", "loader.workers", "loader.keep_on_gpu"),
    *("data.root", "data.path", "data.mirror", "save_as", "typed", "automatic", "init"),
    *("distill.teacher", "distill.unlabelled", "distill.trust"),
}
PER_RUN_KEYS = ("fold", "seed", "started_from.weights", "taught_by.weights", "taught_by.audio")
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
        # Our own parts' `weights` is where a fixed file lies. A user's may be anything.
        is_a_place = name == "weights" and str(config.get("_target_")).startswith("audiotag.")
        if key in INCIDENTAL_KEYS or is_a_place:
            continue
        if isinstance(value, Mapping):
            yield from flatten(value, f"{key}.")
        elif name == "_target_" and isinstance(value, str):
            yield key, without_place(value)
        else:
            yield key, value


def run_name(config: Mapping[str, Any], data_fingerprint: str, code_fingerprint: str) -> str:
    choices = config["choices"]
    words = [choices.get(group) for group in ("debug", "data", "model", "features", "spatial")]
    words[0] = words[0] and "debug"
    words += [config.get("init") and "init", f"fold_{config['fold']}", f"seed_{config['seed']}"]
    return _name(words, digest([dict(flatten(config)), data_fingerprint, code_fingerprint])[:10])


def system_name(config: Mapping[str, Any], corpus_digest: str) -> str:
    """Like a run's name, but the same for all its folds and seeds."""
    words = [config["choices"].get(group) for group in ("data", "model")]
    return _name(words, digest([as_asked(config), corpus_digest])[:6])


def _name(words: list[str | None], ending: str) -> str:
    return "-".join([*(re.sub(r"\W", "_", w)[:24] for w in words if w and w != "none"), ending])


def as_asked(config: Mapping[str, Any]) -> dict[str, Any]:
    """A system's settings, less those that may differ between its folds and seeds."""
    settings = dict(flatten({**config, **(config.get("automatic") or {})}))
    return {k: v for k, v in settings.items() if k not in PER_RUN_KEYS}


def targets(config: Any) -> Iterator[str]:
    """The classes and functions that a config names, at any depth."""
    if isinstance(config, Mapping):
        if isinstance(config.get("_target_"), str):
            yield config["_target_"]
        config = list(config.values())
    if isinstance(config, list):
        for value in config:
            yield from targets(value)


def software_digests(names: Iterable[str], *libraries: str) -> dict[str, str]:
    """Of the code behind these dotted names, and of the libraries that may change its results."""
    # Without the build, such as +cpu: the device is in the config.
    versions = {name: installed_version(name) or "" for name in (*LIBRARIES, *libraries)}
    return code_digests(names) | {name: v.partition("+")[0] for name, v in versions.items()}


@cache
def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def embedding_version() -> str:
    """Of all the code that turns a clip into a pretrained encoder's embedding."""
    encoders = ["encoder.Encoder", "yamnet_statistics.YamnetStatistics"]
    names = [f"audiotag.models.pretrained.{name}" for name in encoders]
    return digest(software_digests(names, "transformers"))[:12]
