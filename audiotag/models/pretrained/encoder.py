"""A frozen pretrained encoder as a front end: a clip becomes one frame, its embedding."""

import importlib.util
from functools import cached_property
from typing import Any, Literal

from torch import Tensor, nn

from audiotag.errors import UserError
from audiotag.models.pretrained.cached import CachedEncoder


class Encoder(CachedEncoder):
    """(batch, samples) -> (batch, values, 1)

    Unless it is fine-tuned, its weights stay out of `state_dict`, and so out of every epoch's
    checkpoint. A model file holds them as the argument `stored`, so it opens without a network.
    """

    libraries = ("transformers",)  # whose version is part of a run's name

    def __init__(
        self, sr: Literal[16_000], name: str, stored: dict[str, Any] | None, blank: bool = False
    ) -> None:
        super().__init__()
        if importlib.util.find_spec("transformers") is None:
            raise UserError(
                "Pretrained encoders need an extra: pip install 'PATH_TO_CLONE[pretrained]'"
            )
        from audiotag.models.pretrained import hub

        if stored or blank:  # a model file must not make us fetch anything
            self.model, self.settings = hub.unpack(stored or {}), (stored or {})["settings"]
        else:
            self.model, self.settings = hub.fetch(name)
        self.inputs = hub.input_layer(self.model, self.settings)
        self.name = name
        self.register_state_dict_post_hook(_drop_weights)
        self.register_load_state_dict_post_hook(_miss_no_weights)

    @property
    def pretrained(self) -> Any:
        return self.model

    @property
    def pretrained_blocks(self) -> list[list[nn.Module]]:
        """The transformer's layers, which are the largest list in each family."""
        lists = (part for part in self.model.modules() if isinstance(part, nn.ModuleList))
        layers = max(lists, key=lambda part: sum(weight.numel() for weight in part.parameters()))
        return [[layer] for layer in layers]

    def stored_arguments(self) -> dict[str, Any]:
        from audiotag.models.pretrained import hub

        return {"stored": hub.pack(self.model) | {"settings": self.settings}}

    @cached_property
    def digest(self) -> str:
        return self.weights_digest()

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.embeddings(waveforms)

    def _embed(self, waveforms: Tensor) -> Tensor:
        samples, most = waveforms.shape[1], self.inputs.max_samples
        if samples > most:
            raise ValueError(f"{self.name} hears {most / 16_000:.1f} s; lower data.clip_seconds")
        states = self.model(self.inputs(waveforms)).last_hidden_state  # (batch, steps, values)
        return states[:, : self.inputs.useful_steps(samples)].mean(1)


def _drop_weights(encoder: Any, state: dict[str, Any], prefix: str, _: Any) -> None:
    for key in [key for key in state if key.startswith(prefix) and not encoder.is_tuned]:
        del state[key]


def _miss_no_weights(module: nn.Module, keys: Any) -> None:
    own = tuple(f".{name}" for name, _ in (*module.named_parameters(), *module.named_buffers()))
    keys.missing_keys[:] = [key for key in keys.missing_keys if not key.endswith(own)]
