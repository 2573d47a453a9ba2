"""`audiotag predict audioset` against a loop that runs the same file in LiteRT, on all cores."""

import argparse
import csv
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

PATCH = 15_600


def litert_loop(weights: str, folder: str, output: str) -> None:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(weights, num_threads=os.cpu_count())
    interpreter.allocate_tensors()
    result = interpreter.get_output_details()[0]["index"]
    with Path(output).open("w", newline="") as file:
        for path in sorted(Path(folder).glob("*.wav")):
            samples, scores = soundfile.read(path, dtype="float32")[0], []
            for start in range(0, len(samples), PATCH):
                start = min(start, len(samples) - PATCH)
                interpreter.set_tensor(0, samples[start : start + PATCH])
                interpreter.invoke()
                scores.append(interpreter.get_tensor(result)[0])
            csv.writer(file).writerow([path, *np.max(scores, 0).tolist()])


def main() -> None:
    from audiotag.models.pretrained.yamnet_file import yamnet_path
    from experiments.timing import compare, whole_command

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="a copy of YAMNet's file")
    weights = str(yamnet_path(parser.parse_args().weights, "--weights FILE"))
    loop = f"import sys, {__spec__.name} as b; b.litert_loop(*sys.argv[1:])"
    for files, seconds in ((1, 5), (2000, 5), (4, 3600)):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as outputs:
            rng = np.random.default_rng(0)
            for number in range(files):
                soundfile.write(
                    f"{folder}/{number}.wav", 0.1 * rng.standard_normal(16_000 * seconds), 16_000
                )
            theirs = [sys.executable, "-c", loop, weights, folder, f"{outputs}/litert.csv"]
            ours = [str(Path(sys.executable).with_name("audiotag")), "predict", "audioset", folder]
            ours += [
                "--weights",
                weights,
                "--output",
                f"{outputs}/ours.csv",
                "--overwrite",
                "--device",
                "cpu",
            ]
            rivals = {
                "LiteRT, 8 bits": partial(whole_command, *theirs),
                "audiotag": partial(whole_command, *ours),
            }
            compare(f"{files} file(s) of {seconds} s", rivals, rounds=3, warm_ups=0)


if __name__ == "__main__":
    main()
