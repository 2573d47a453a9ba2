"""A picture of what the front ends make of a clip."""

from typing import BinaryIO

import numpy as np
import torch

from audiotag.audio.sound import Sound
from audiotag.audio.waveforms import to_mono
from audiotag.data.clips import Clip
from audiotag.features.automatic import follow_data
from audiotag.features.basic import LogMel
from audiotag.features.spatial import LevelDifference, MagnitudeDifference, PhaseDifference
from audiotag.utils.figures import png_figure, printable

MAX_SECONDS = 10
SPATIAL = {
    "imd: left minus right magnitude": MagnitudeDifference,
    "ild: left over right, in dB": LevelDifference,
    "ipd: phase difference": PhaseDifference,
}


def plot_features(clip: Clip, file: BinaryIO) -> None:
    sound = Sound.open(clip.path)
    waveform, rate = _beginning(sound, clip), sound.rate
    automatic = dict.fromkeys(["sr", "n_fft", "hop_length"], "auto")
    sizes = follow_data(automatic, {}, lambda: rate)["features"]
    tensor, seconds = torch.from_numpy(waveform)[None], waveform.shape[1] / rate
    images = {"log-mel": LogMel(**sizes, n_mels=80)(tensor.mean(1))[0]}
    if sound.channels == 2:
        for title, layer in SPATIAL.items():
            images[title] = layer(sizes["n_fft"], sizes["hop_length"], "hann", True)(tensor)[0]

    with png_figure(file, 10, 1.8 + 1.9 * len(images)) as figure:
        top, *rows = figure.subplots(1 + len(images), sharex=True)
        for channel in waveform:
            top.plot(np.arange(len(channel)) / rate, channel, linewidth=0.4, alpha=0.7)
        labels = ", ".join(clip.labels or ())
        top.set_title(printable(f"{clip.file}  {labels}"), loc="left")
        for axes, (title, image) in zip(rows, images.items(), strict=True):
            is_mel = title == "log-mel"
            limit = float(np.percentile(image.abs(), 99)) or 1
            style = {"cmap": "magma"} if is_mel else {"cmap": "RdBu_r", "clim": (-limit, limit)}
            extent = (0, seconds, 0, len(image) if is_mel else rate / 2000)
            shown = axes.imshow(
                image.numpy(), origin="lower", aspect="auto", extent=extent, **style
            )
            axes.set_title(title, loc="left", fontsize=10)
            axes.set_ylabel("mel band" if is_mel else "kHz")
            figure.colorbar(shown, ax=axes, pad=0.01)
        rows[-1].set_xlabel("seconds")


def _beginning(sound: Sound, clip: Clip) -> np.ndarray:
    start = round((clip.start or 0) * sound.rate)
    seconds = min(MAX_SECONDS, (clip.end or np.inf) - (clip.start or 0))
    stop, pieces = start + max(1, round(seconds * sound.rate)), []
    for block in sound:
        first = sound.samples - block.shape[1]
        pieces.append(block[:, max(0, start - first) : stop - first].copy())
        if sound.samples >= stop:
            break
    waveform = np.concatenate(pieces, axis=1)
    return waveform if sound.channels == 2 else to_mono(waveform)
