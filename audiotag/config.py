"""Between a command line and Hydra: quoting, plain values, and readable errors."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from audiotag.errors import UserError, describe, suggest

_PACKAGE = Path(__file__).parent
# A wheel carries conf/ inside the package; a checkout has it alongside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

# Keys whose values are paths or column names, unless already quoted, null or a sweep.
TEXT_OVERRIDE = re.compile(
    r"""(\+{0,2}(?:output|save_as|init|model\.(?:name|weights)|distill\.(?:teacher|unlabelled)"""
    r"""|data\.(?:root|mirror|path|file|label|group|fold"""
    r"""|start|end|duration|background|separator|encoding|ignore|layout|train|valid|test))=)"""
    r"""(?!null\Z|choice\(.*\)\Z|".*"\Z|'.*'\Z)(.+)""",
    re.DOTALL,
)


def quote_text(argument: str) -> str:
    """Hydra cannot parse `take=1, (é)`, and would read `2024_01` as a number."""
    if match := TEXT_OVERRIDE.fullmatch(argument):
        text = re.sub(r"^~(?=/|$)", lambda _: str(Path.home()), match[2])  # not every shell does
        return match[1] + QuotedString(text, Quote.single).with_quotes()
    return argument


def plain_config(config: DictConfig, hydra_config: Any) -> dict[str, Any]:
    """The resolved config as plain values, with each group's option and the typed keys."""
    _refuse_idle_hydra_keys(hydra_config)
    if any(override.startswith("logger=[") for override in hydra_config.overrides.task):
        raise UserError(
            "logger takes one option. Run the command again with the next one: a finished run is "
            "then logged without training."
        )
    choices = dict(hydra_config.runtime.choices)
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    chosen = {k: v for k, v in choices.items() if v is not None and not k.startswith("hydra/")}
    typed = {override.lstrip("+~").partition("=")[0] for override in hydra_config.overrides.task}
    return {**values, "choices": chosen, "typed": sorted(typed)}


def _refuse_idle_hydra_keys(hydra_config: Any) -> None:
    """Hydra only composes the configs. Jobs run afterwards, where its settings do not reach."""
    environment = "Set variables in your shell, or for Slurm in hydra.launcher.setup."
    folder = "Runs go into output=DIR."
    idle = {
        "job.env_set": (hydra_config.job.env_set, environment),
        "job.chdir": (hydra_config.job.chdir, folder),
        "run.dir": (hydra_config.run.dir != ".", folder),
        "sweep.subdir": (hydra_config.sweep.subdir != ".", folder),
        "sweep.dir": (
            any(o.startswith("hydra.sweep.dir") for o in hydra_config.overrides.hydra),
            folder,
        ),
        "callbacks": (hydra_config.callbacks, "Remove it."),
    }
    for key, (is_set, remedy) in idle.items():
        if is_set:
            raise UserError(f"hydra.{key} would do nothing to a job. {remedy}")


def compose(
    overrides: Sequence[str], config_dir: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """The config that these command-line overrides give. `config_dir` is like `--config-dir`."""
    if isinstance(overrides, str):
        raise UserError(f"Give the overrides as a list, such as {overrides.split()}.")
    arguments = [*map(quote_text, overrides)]
    if config_dir is not None:
        if not (folder := Path(config_dir).expanduser().absolute()).is_dir():
            raise UserError(f"config_dir: {folder} is not a folder.")
        place = QuotedString(f"file://{folder}", Quote.single).with_quotes()
        arguments.append(f"hydra.searchpath=[{place}]")
    with as_user_errors(), _hydra_of_our_own():
        config = hydra.compose("config", arguments, return_hydra_config=True)
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        return plain_config(own, config.hydra)


@contextmanager
def _hydra_of_our_own() -> Iterator[None]:
    """The caller may be a Hydra application too, and a process has room for only one."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from None
    except ValueError as error:
        if not str(error).startswith("Config group override"):  # Hydra's, such as for trainer=3
            raise
        raise UserError("A group takes the name of an option; --help lists them.") from None
    except OSError as error:
        if error.errno is None:
            raise
        raise UserError(describe(error)) from None


def _explain(error: Exception) -> str:
    """Hydra answers a misspelt key by offering to add it. Offer the right key instead."""
    message = str(error).partition("Config search path:")[0].strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"{group}={option} does not exist. {suggest(option, error.options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read the argument {error.override}. Settings are written KEY=VALUE."
    if (match := re.match(r"Could not override '(.+)'\.", message)) and match[1] != "experiment":
        return (
            f"Unknown key {match[1]}. {_nearest_key(match[1])}"
            f"To add a key that the config lacks, write +{match[1]}=VALUE."
        )
    if isinstance(error.__cause__, OmegaConfBaseException):
        message += f": {str(error.__cause__).splitlines()[0]}"
    return message


def _nearest_key(key: str) -> str:
    known = {"+experiment"}
    for path in CONF.rglob("*.yaml"):
        is_global = path.parent == CONF or "@package _global_" in path.read_text()
        content = OmegaConf.to_container(OmegaConf.load(path))
        stated = re.match(r"# @package (\S+)", path.read_text())
        group = stated[1] if stated else ".".join(path.parent.relative_to(CONF).parts)
        known.update(_keys(content, "" if is_global else f"{group}."))
        known.add(path.parent.name)
    if key in known:
        return "It belongs to an option that is not selected. "
    hint = suggest(key, known)
    return f"{hint} " if hint.endswith("?") else ""


def _keys(node: Any, prefix: str) -> Iterator[str]:
    for name, value in node.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{name}.")
