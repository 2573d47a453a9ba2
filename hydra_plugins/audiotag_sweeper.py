"""audiotag's sweeper. Hydra accepts plugins only from this namespace, so it lives here.

It composes a sweep's configs and hands each to the application, which gathers and checks them all
before it gives any to `hydra.launcher`.
"""

from typing import Any

from hydra._internal.core_plugins import basic_sweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf


class Sweeper(basic_sweeper.BasicSweeper):
    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.loader, self.gather, self.master = hydra_context.config_loader, task_function, config

    def sweep(self, arguments: list[str]) -> Any:
        parser = OverridesParser.create(config_loader=self.loader)
        overrides = parser.parse_overrides([*self._parse_config(), *arguments])
        (jobs,) = self.split_arguments(overrides, max_batch_size=None)
        for job in jobs:
            config = self.loader.load_sweep_config(self.master, job)
            HydraConfig.instance().set_config(config)
            self.gather(
                OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
            )
