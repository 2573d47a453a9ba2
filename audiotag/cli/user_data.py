"""Translates between the options of `check` and `evaluate`, and the `data` keys of training."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from audiotag.audio.finding import is_audio
from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.folder import Folder, OnlyTables
from audiotag.corpora.user.manifest import Manifest
from audiotag.errors import UserError
from audiotag.instantiate import checked_arguments


def corpus_from_options(data: Path, options: Mapping[str, str | None]) -> UserCorpus:
    """A folder is read as a folder of tables if it has no classes, or an option is for tables."""
    given = {key: value for key, value in options.items() if value is not None}
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    if data.is_file() and is_audio(data):
        raise UserError(f"{data} is one recording. Give a folder of classes, or a table.")
    for_folders = {field.name.removesuffix("_") for field in fields(Folder)} - {"root"}
    names_a_column = (
        given.get("group", "none") not in ("none", "subfolder")
        or given.get("fold", "none") != "none"
    )
    if data.is_dir() and given.keys() <= for_folders and not names_a_column:
        folder = Folder(**checked_arguments("data", Folder, given | {"root": str(data)}))
        folder.is_command_argument = True
        with suppress(OnlyTables):
            _ = folder.listing
            return folder
    if "layout" in given:
        raise UserError("--layout needs a folder of classes, but the other arguments need a table.")
    return Manifest(**checked_arguments("data", Manifest, given | {"path": str(data)}))


def as_options(message: str) -> str:
    """Spells the keys in a message as options: `data.label=` becomes `--label=`."""
    return re.sub(r"(?<![\w/.])(?:data|features)\.(\w+)=", r"--\1=", message)


@contextmanager
def keys_as_options() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # The command takes the table as an argument, so this one key has no option.
        message = str(error).removeprefix("data.path=") if error.key == "data.path" else str(error)
        raise UserError(as_options(message), key=error.key) from None


def training_command(
    corpus: UserCorpus, options: Mapping[str, str | None], rate: int | None
) -> str:
    keys = {key: value for key, value in options.items() if value is not None}
    if isinstance(corpus, Manifest):
        likely = corpus.listing.account.likely_answers
        words, keys = ["data=manifest"], {"path": str(corpus.path), **keys, **likely}
    else:
        words, keys = ["data=folder"], {"root": str(corpus.root), **keys}
    if corpus.faults and corpus.decoded.facts:
        keys["skip_bad"] = "true"
    words += [f"data.{key}={value}" for key, value in keys.items()]
    if rate:
        words.append(f"features.sr={rate}")
    return shlex.join(["python", "-m", "audiotag.run", "+experiment=recommended", *words])
