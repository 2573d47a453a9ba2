"""A frozen pretrained encoder as a front end: a clip becomes one frame, its embedding."""

import hashlib
import importlib.util
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from audiotag.errors import UserError
from audiotag.runs.identity import embedding_version
from audiotag.utils.files import cache_folder, write_bytes


class Encoder(nn.Module):
    """(batch, samples) -> (batch, values, 1)

    Its weights stay out of `state_dict`, and so out of every epoch's checkpoint. A model file
    holds them as the argument `stored`, so it opens without a network.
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
        self.cache: Path | None = None  # where training keeps each clip's embedding
        self.register_state_dict_post_hook(_drop_weights)
        self.register_load_state_dict_post_hook(_miss_no_weights)

    def train(self, mode: bool = True) -> "Encoder":
        return super().train(False)

    def stored_arguments(self) -> dict[str, Any]:
        from audiotag.models.pretrained import hub

        return {"stored": hub.pack(self.model) | {"settings": self.settings}}

    def start_caching(self) -> None:
        """Training then encodes each window once, for all folds and seeds."""
        self.cache = cache_folder() / "embeddings" / f"{embedding_version()}-{self.digest[:12]}"

    def stop_caching(self) -> None:
        self.cache = None

    @cached_property
    def digest(self) -> str:
        hasher = hashlib.sha256(repr(sorted(self.settings.items())).encode())
        for tensor in self.model.state_dict().values():
            hasher.update(tensor.cpu().contiguous().numpy().data)
        return hasher.hexdigest()

    def forward(self, waveforms: Tensor) -> Tensor:
        if self.cache is None:
            return self._embed(waveforms)[..., None]
        clips = waveforms.cpu().contiguous().numpy()
        paths = [self.cache / hashlib.sha256(clip.data).hexdigest()[:32] for clip in clips]
        kept = list(map(_read_embedding, paths))
        if new := [row for row, values in enumerate(kept) if not values]:
            self.cache.mkdir(parents=True, exist_ok=True)
            for row, values in zip(new, self._embed(waveforms[new]).cpu().numpy(), strict=True):
                kept[row] = values.tobytes()
                write_bytes(paths[row], xxhash.xxh3_64_digest(kept[row]) + kept[row])
        embeddings = np.stack([np.frombuffer(values, np.float32) for values in kept])
        return torch.from_numpy(embeddings).to(waveforms.device)[..., None]

    def _embed(self, waveforms: Tensor) -> Tensor:
        samples, most = waveforms.shape[1], self.inputs.max_samples
        if samples > most:
            raise ValueError(f"{self.name} hears {most / 16_000:.1f} s; lower data.clip_seconds")
        states = self.model(self.inputs(waveforms)).last_hidden_state  # (batch, steps, values)
        return states[:, : self.inputs.useful_steps(samples)].mean(1)


def _read_embedding(path: Path) -> bytes:
    """Empty if it is missing, or differs from the checksum in front of it."""
    content = path.read_bytes() if path.exists() else b""
    return content[8:] if content[:8] == xxhash.xxh3_64_digest(content[8:]) else b""


def _drop_weights(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        del state[key]


def _miss_no_weights(module: nn.Module, keys: Any) -> None:
    own = tuple(f".{name}" for name, _ in (*module.named_parameters(), *module.named_buffers()))
    keys.missing_keys[:] = [key for key in keys.missing_keys if not key.endswith(own)]
