"""Between the options of `check` and `evaluate`, and the `data.*` keys of training."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from audiotag.corpora.user.corpus import UserCorpus
from audiotag.corpora.user.folder import Folder
from audiotag.corpora.user.manifest import Manifest
from audiotag.corpora.user.table import is_audio_name
from audiotag.errors import UserError
from audiotag.parts import checked_arguments

FOLDER_OPTIONS = ("task", "background", "group")


def corpus_from_options(data: Path, options: Mapping[str, str | None]) -> UserCorpus:
    given = {key: value for key, value in options.items() if value is not None}
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    if is_audio_name(data.name) and data.is_file():
        raise UserError(f"{data} is one recording. Give a folder of classes, or a table.")
    if not data.is_dir():
        return Manifest(**checked_arguments("data", Manifest, given | {"path": str(data)}))
    if unfit := [key for key in given if key not in FOLDER_OPTIONS]:
        raise UserError(f"--{unfit[0]} is for a table, but {data} is a folder.")
    return Folder(**checked_arguments("data", Folder, given | {"root": str(data)}))


def as_options(message: object) -> str:
    text = str(message).replace("use data=manifest data.path=FILE", "give that instead")
    text = re.sub(r"^data\.(path|root)=", "", text)
    return re.sub(r"(?<![\w/.])data\.(\w+)=", r"--\1=", text)


@contextmanager
def in_options() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(as_options(error)) from None


def training_command(corpus: UserCorpus, options: Mapping[str, str | None], skip_bad: bool) -> str:
    keys = {key: value for key, value in options.items() if value is not None}
    if isinstance(corpus, Manifest):
        group = {"group": corpus.likely_groups[0]} if corpus.likely_groups else {}
        words, keys = ["data=manifest"], {"path": str(corpus.path), **keys, **group}
    else:
        words, keys = ["data=folder"], {"root": str(corpus.root), **keys}
    words += [f"data.{key}={value}" for key, value in keys.items()]
    words += ["data.skip_bad=true"] * skip_bad
    return shlex.join(["python", "-m", "audiotag.run", "+experiment=recommended", *words])
