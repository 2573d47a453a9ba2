"""Takes a clip's DC offset and its gain out, which say more about the recorder than the sound."""

import torch
from torch import Tensor

TARGET_RMS = 0.1
# A stretch is silent if it has under this share of the power of the clip's loudest.
SILENT_SHARE = 1e-7


def stretches(waveforms: Tensor, count: int) -> Tensor:
    """(batch, channels, samples) -> (batch, channels, count, samples of each)"""
    length = waveforms.shape[2] // count
    return waveforms[..., : length * count].unflatten(2, (-1, length))


def normalised(waveforms: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """The clips at one level, and which frames have sound: (batch, frames)"""
    # Zeros that pad a short recording have no offset.
    counts = torch.arange(1, waveforms.shape[2] + 1, device=waveforms.device, dtype=torch.float32)
    lengths = (waveforms.sign().abs() * counts).amax((1, 2), keepdim=True).clamp(min=1)
    offsets = waveforms.sum(2, keepdim=True) / lengths
    centred = waveforms - offsets * (counts <= lengths)

    pieces = stretches(centred, frames)
    powers = (pieces - pieces.mean(3, keepdim=True)).square().mean((1, 3))  # (batch, frames)
    has_sound = powers > SILENT_SHARE * powers.amax(1, keepdim=True)
    power = powers.sum(1) / has_sound.sum(1).clamp(min=1)
    # All channels get the same gain, which keeps the spatial cues.
    gains = TARGET_RMS / power.sqrt().clamp(min=1e-6)
    return centred * gains[:, None, None], has_sound


def looped(features: Tensor, has_sound: Tensor) -> Tensor:
    """Where a clip ends in digital silence, its sound starts again. `has_sound`: (batch, frames)"""
    frames = torch.arange(features.shape[1], device=features.device)
    lengths = (has_sound * frames).amax(1, keepdim=True) + 1
    return features.gather(1, (frames % lengths)[..., None].expand_as(features))
