"""A scenes run's accuracy on its own clips when they are quieter or have a DC offset.

python -m experiments.robustness AUDIO_FOLDER RUN... [--part valid]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import audiotag
from audiotag.audio.sound import Sound
from audiotag.runs.run_folder import RunFolder


def in_16_bits(waveform: np.ndarray) -> np.ndarray:
    return np.round(waveform * 32_768) / 32_768


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "as they are": lambda waveform: waveform,
    "20 dB quieter, in 16 bits": lambda waveform: in_16_bits(waveform / 10),
    "40 dB quieter": lambda waveform: waveform / 100,
    "40 dB quieter, in 16 bits": lambda waveform: in_16_bits(waveform / 100),
    "DC offset of 0.05": lambda waveform: waveform + 0.05,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--part", default="test")
    options = parser.parse_args()
    right: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    noise_scores = []
    for run in options.runs:
        tagger = audiotag.load(run)
        for row in RunFolder(run).read_splits():
            if row["part"] == options.part:
                sound = Sound.open(options.folder / row["file"])
                waveform = np.hstack(list(sound))
                for name, change in CHANGES.items():
                    labels = tagger.timeline(change(waveform), sound.rate).labels
                    right[name][row["labels"]].append(labels == [row["labels"]])
        for seed in range(10):
            noise = np.random.default_rng(seed).normal(0, 0.05, tagger.form.samples)
            noise_scores.append(max(tagger.predict(noise).values()))
    for name, by_class in right.items():
        print(f"{name:<28}{100 * np.mean([np.mean(of) for of in by_class.values()]):5.1f}%")
    print(f"The top score for white noise is {min(noise_scores):.2f} to {max(noise_scores):.2f}.")


if __name__ == "__main__":
    main()
