"""From a command line to the configs that Hydra composes."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from audiotag.errors import UserError


@dataclass
class Request:
    """What a command line asks for."""

    arguments: Sequence[str]
    configs: list[dict[str, Any]] = field(default_factory=list)
    overrides: list[list[str]] = field(default_factory=list)  # for each config
    is_sweep: bool = False
    launcher: dict[str, Any] = field(default_factory=dict)
    hydra_overrides: list[str] = field(default_factory=list)


def read_request(arguments: Sequence[str]) -> Request:
    """The request has no configs if Hydra handled the arguments itself, as with `--cfg job`."""
    from unittest.mock import patch

    import hydra
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode
    from omegaconf import DictConfig, OmegaConf

    from audiotag.config import CONF, as_user_errors, plain_config, quote_text

    request = Request(arguments)

    @hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
    def gather(config: DictConfig) -> None:
        running = HydraConfig.get()
        launcher: Any = OmegaConf.to_container(running.launcher, resolve=True)
        choice = running.runtime.choices["hydra/launcher"]
        if choice != "basic" and not launcher["_target_"].startswith("audiotag."):
            raise UserError(f"hydra/launcher={choice} cannot be used. Choose parallel or slurm.")
        request.configs.append(plain_config(config, running))
        request.overrides.append(list(running.overrides.task))
        request.launcher = {} if choice == "basic" else launcher
        request.hydra_overrides = list(running.overrides.hydra)
        # Hydra would ignore a launcher without -m, and so train on a cluster's login node.
        request.is_sweep |= running.mode == RunMode.MULTIRUN or choice != "basic"

    sys.argv[1:] = map(quote_text, arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors and leave them to us
    # Since Python 3.14, argparse refuses a help text of Hydra 1.3's, which is not a string.
    with as_user_errors(), patch.object(ArgumentParser, "_check_help", create=True):
        gather()
    return request
