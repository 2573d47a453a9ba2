"""A pretrained front end whose embeddings training computes once, for all folds and jobs."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from audiotag.runs.identity import embedding_version
from audiotag.utils.files import cache_folder, write_bytes


class CachedEncoder(nn.Module):
    """A subclass has the network in `pretrained`, and defines `_embed`."""

    pretrained: Any
    name: str  # in reports
    settings: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__()
        self.is_caching = False
        self.is_tuned = False  # its weights change, so no embedding can be kept
        self._cache: Path | None = None
        self.register_load_state_dict_post_hook(_forget_cache)

    def _embed(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) -> (batch, values)"""
        raise NotImplementedError

    def train(self, mode: bool = True) -> "CachedEncoder":
        return super().train(False)

    def start_caching(self) -> None:
        self.is_caching = True

    def stop_caching(self) -> None:
        self.is_caching = False

    def weights_digest(self) -> str:
        return digest_of_weights(self.pretrained, repr(sorted(self.settings.items())))

    def embeddings(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) -> (batch, values, 1)"""
        if self.is_tuned or not self.is_caching:
            return self._embed(waveforms)[..., None]
        if self._cache is None:
            name = f"{embedding_version()}-{self.weights_digest()[:12]}"
            self._cache = cache_folder() / "embeddings" / name
        clips = waveforms.cpu().contiguous().numpy()
        paths = [self._cache / hashlib.sha256(clip.data).hexdigest()[:32] for clip in clips]
        kept = list(map(_read_embedding, paths))
        if new := [row for row, values in enumerate(kept) if not values]:
            self._cache.mkdir(parents=True, exist_ok=True)
            for row, values in zip(new, self._embed(waveforms[new]).cpu().numpy(), strict=True):
                kept[row] = values.tobytes()
                write_bytes(paths[row], xxhash.xxh3_64_digest(kept[row]) + kept[row])
        embeddings = np.stack([np.frombuffer(values, np.float32) for values in kept])
        return torch.from_numpy(embeddings).to(waveforms.device)[..., None]


def digest_of_weights(network: nn.Module, settings: str = "") -> str:
    hasher = hashlib.sha256(settings.encode())
    for tensor in network.state_dict().values():
        hasher.update(tensor.cpu().contiguous().numpy().tobytes())
    return hasher.hexdigest()


def _forget_cache(encoder: Any, _: Any) -> None:
    encoder._cache = None


def _read_embedding(path: Path) -> bytes:
    """Empty if it is missing, or differs from the checksum in front of it."""
    content = path.read_bytes() if path.exists() else b""
    return content[8:] if content[:8] == xxhash.xxh3_64_digest(content[8:]) else b""
