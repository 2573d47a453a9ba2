"""A job's config, checked before any data is fetched."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping

from audiotag.errors import UserError
from audiotag.instantiate import Section, build_with_parts, checked_arguments, checked_value, locate

# Trainer arguments that a run's record depends on.
FIXED_TRAINER_ARGUMENTS: dict[str, Any] = {
    "enable_checkpointing": True,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "num_sanity_val_steps": 0,
    "check_val_every_n_epoch": 1,
    "val_check_interval": None,
    "limit_val_batches": None,
    "limit_test_batches": None,
    "reload_dataloaders_every_n_epochs": 1,
    "use_distributed_sampler": False,
    "fast_dev_run": False,
    "overfit_batches": 0,
    "num_nodes": 1,
}
# Training is in these; the weights, features and scores stay float32.
PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
AUTO_EXAMPLES, FEWEST_AUTO_EXAMPLES, MOST_AUTO_EXAMPLES = 50, 1_000, 50_000
Indices = Annotated[list[NonNegativeInt], Field(min_length=1)]


class Recipe(Section):
    batch_size: PositiveInt
    optimizer: dict[str, Any]
    mixup: bool
    patience: PositiveInt | None
    stage2_epochs: PositiveInt
    solver: Literal["gradient", "ridge"] = "gradient"
    min_steps: NonNegativeInt | Literal["auto"] = 0
    schedule: Literal["constant", "linear"] = "constant"
    loss: dict[str, Any] = Field(default_factory=dict)
    scheduler: dict[str, Any] = Field(default_factory=dict)
    monitor: str | None = None
    keep: Literal["best", "last", "auto"] = "best"
    average: bool = False
    balance: bool = False
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0
    cuda_graphs: bool | Literal["auto"] = "auto"

    def model_post_init(self, context: Any) -> None:
        if self.mixup and self.batch_size % 4:
            raise UserError(
                f"recipe.batch_size={self.batch_size} must be a multiple of 4 with recipe.mixup: "
                "two mixed patches are added for each pair."
            )

    def least_examples(self, patches: int, classes: int) -> int:
        """Of an epoch. More patches or classes take longer to learn, but not in proportion."""
        if self.min_steps != "auto":
            return self.min_steps * self.batch_size
        fitting = round(AUTO_EXAMPLES * math.sqrt(patches * classes))
        return min(max(fitting, FEWEST_AUTO_EXAMPLES), MOST_AUTO_EXAMPLES)

    def build_optimizer(
        self, parameters: Any, fused: bool = True, lr: float | None = None
    ) -> torch.optim.Optimizer:
        spec = self.optimizer if lr is None else self.optimizer | {"lr": lr}
        return build_with_parts("recipe.optimizer", spec, params=parameters, fused=fused)


class Loader(Section):
    workers: NonNegativeInt | None
    feature_memory_gb: NonNegativeFloat
    keep_on_gpu: bool = True

    def place_for(self, size: int, device: torch.device) -> torch.device:
        """Where to keep this many bytes of training data."""
        wanted = self.keep_on_gpu and device.type == "cuda"
        fits = wanted and 4 * size <= torch.cuda.mem_get_info(device)[0]
        return device if fits else torch.device("cpu")


class Thresholds(Section):
    precision: Annotated[float, Field(gt=0, le=1)] | None


class FineTune(Section):
    blocks: PositiveInt | Literal["all"] | None = None
    lr: PositiveFloat = 0.0001
    frozen_epochs: NonNegativeInt = 2


class Join(Section):
    when: Literal["never", "auto", "always"] = "never"
    overrides: list[str] = Field(default_factory=list)


class Distill(Section):
    teacher: str | None = None
    unlabelled: str | None = None
    share: Annotated[float, Field(ge=0, le=1)] = 0.5
    trust: bool = False


class Settings(Section):
    """The config's top level. `choices` is the option selected in each group."""

    data: dict[str, Any]
    features: dict[str, Any]
    spatial: dict[str, Any]
    model: dict[str, Any]
    augment: dict[str, Any]
    trainer: dict[str, Any]
    logger: dict[str, Any]
    recipe: Recipe
    loader: Loader
    thresholds: Thresholds
    fold: int | str | None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    output: str
    choices: dict[str, str]
    save_as: str | None = None
    callbacks: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    init: str | None = None
    skip_seen: bool = False
    fine_tune: FineTune = Field(default_factory=FineTune)
    join: Join = Field(default_factory=Join)
    distill: Distill = Field(default_factory=Distill)
    taught_by: dict[str, str | bool] | None = None  # stands for the teacher in a run's name
    started_from: dict[str, str] | None = None  # stands for `init` in a run's name
    # The keys that the user set on the command line.
    typed: list[str] = Field(default_factory=list)
    automatic: dict[str, Any] | None = None  # features and spatial, before they followed the data

    @property
    def processes(self) -> int:
        devices = self.trainer["devices"]
        if isinstance(devices, list):
            return len(devices)
        return 1 if devices == "auto" else devices

    @classmethod
    def check(cls, config: Mapping[str, Any], here: bool = True) -> "Settings":
        """A job that will not run `here` keeps its `auto` values for the machine that it gets."""
        settings = cls.checked(config)
        for spec in (settings.logger, *settings.callbacks.values()):
            _use_our_lightning(spec or {})
        if settings.recipe.keep == "auto":
            settings.recipe.keep = "best" if settings._asks_for_the_best_epoch() else "last"
        trainer = _trainer_arguments(settings.trainer)
        settings.trainer = _on_this_machine(trainer) if here else trainer
        pieces = settings.trainer["accumulate_grad_batches"]
        smallest_piece = 4 if settings.recipe.mixup else 1
        if pieces * settings.processes * smallest_piece > settings.recipe.batch_size:
            raise UserError(
                f"trainer.accumulate_grad_batches={pieces} on {settings.processes} device(s) is "
                "too many for this batch size. Lower it, or raise recipe.batch_size."
            )
        settings.recipe.build_optimizer([torch.zeros(1, requires_grad=True)])
        return settings

    def _asks_for_the_best_epoch(self) -> bool:
        named = [(key, spec) for key, spec in self.callbacks.items() if spec]
        kinds = [locate(f"callbacks.{key}", spec) for key, spec in named]
        stops_early = any(isinstance(k, type) and issubclass(k, EarlyStopping) for k in kinds)
        return bool(stops_early or self.recipe.monitor or self.recipe.patience)


def _use_our_lightning(spec: dict[str, Any]) -> None:
    """Lightning is published under two names, and objects of the two cannot be mixed."""
    if isinstance(target := spec.get("_target_"), str):
        spec["_target_"] = re.sub(r"^lightning\.pytorch\.", "pytorch_lightning.", target)


def _trainer_arguments(spec: dict[str, Any]) -> dict[str, Any]:
    ours = {*FIXED_TRAINER_ARGUMENTS, "plugins", "strategy"}
    if spec.get("strategy") in ("auto", "ddp"):  # what it is anyway
        spec = {name: value for name, value in spec.items() if name != "strategy"}
    if "callbacks" in spec or "logger" in spec:
        raise UserError(
            "trainer takes no callbacks or logger. Write +callbacks.NAME._target_=... or "
            "logger=NAME instead."
        )
    if taken := sorted(spec.keys() & ours):
        raise UserError(
            f"trainer.{taken[0]} is set by audiotag and cannot be changed in a job. To choose it, "
            "train in a Trainer of your own, with audiotag.build."
        )
    precision = str(spec.get("precision", "auto"))
    arguments = checked_arguments("trainer", Trainer, {**spec, "precision": None})
    for name in ("max_epochs", "accumulate_grad_batches"):
        checked_value(f"trainer.{name}", arguments.get(name), PositiveInt)
    if arguments.get("limit_train_batches") == 0:
        raise UserError("trainer.limit_train_batches=0 would train nothing.")

    accelerator = arguments.get("accelerator", "auto")
    checked_value("trainer.accelerator", accelerator, Literal["auto", "cpu", "gpu", "cuda"])
    devices = "auto" if spec.get("devices") == -1 else spec.get("devices", 1)
    devices = checked_value("trainer.devices", devices, PositiveInt | Indices | Literal["auto"])
    precision = PRECISIONS.get(precision, precision)
    if precision not in ("auto", *PRECISIONS.values()):
        choices = ", ".join(PRECISIONS.values())
        raise UserError(f"trainer.precision cannot be {precision}. Choose from: auto, {choices}.")
    return arguments | {"accelerator": accelerator, "devices": devices, "precision": precision}


def _on_this_machine(arguments: dict[str, Any]) -> dict[str, Any]:
    """With each `auto` replaced by what this machine gives."""
    choice, devices, precision = (arguments[key] for key in ("accelerator", "devices", "precision"))
    gpus = torch.cuda.device_count() if choice != "cpu" and torch.cuda.is_available() else 0
    accelerator = "cuda" if gpus else "cpu"
    if choice in ("gpu", "cuda") and not gpus:
        raise UserError(f"trainer.accelerator={choice}, but torch finds no CUDA device.")
    if devices == "auto":
        devices = gpus or 1
    needed = max(devices) + 1 if isinstance(devices, list) else devices
    if needed > gpus and (gpus or isinstance(devices, list)):
        raise UserError(f"trainer.devices={devices}, but torch finds {gpus} CUDA device(s).")
    if precision == "auto":
        precision = PRECISIONS["bf16" if has_fast_bf16(accelerator) else "32"]
    if precision == "16-mixed" and not gpus:
        raise UserError("trainer.precision=16-mixed needs a GPU. Use auto or bf16-mixed.")
    return arguments | {"accelerator": accelerator, "devices": devices, "precision": precision}


def has_fast_bf16(accelerator: str) -> bool:
    """Elsewhere bf16 is emulated, and slower than float32."""
    if accelerator == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(map(capabilities.get, ("avx512_bf16", "amx_bf16")))
