"""On a GPU: both systems' steps against plain, how busy they keep it, and Table III."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import torch

from audiotag.config import compose
from audiotag.training.job import Job
from experiments import benchmark_cdnn_crnn, benchmark_cgrnn
from experiments.timing import TRAIN, run
from experiments.training_steps import epochs_of, train_first_stage

# As many training clips as CHiME-Home has with data.protocol=paper, and twice its test clips.
FULL_SIZE = ["data=demo_home", "data.segments=582"]


@contextmanager
def utilisation() -> Iterator[list[str]]:
    """Grows by the percentage of time in which a kernel ran, ten times a second."""
    query = "nvidia-smi -i 0 --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 100"
    samples: list[str] = []
    with subprocess.Popen(query.split(), stdout=subprocess.PIPE, text=True) as process:
        reader = Thread(target=samples.extend, args=[process.stdout])
        reader.start()
        try:
            yield samples
        finally:
            process.terminate()
            reader.join()


def print_busy(title: str, overrides: list[str]) -> None:
    """Over all epochs but the first, their validation and checkpoints included."""
    marks: list[int] = []
    with utilisation() as samples:
        train_first_stage(Job(compose(overrides)), lambda: marks.append(len(samples)))
    busy = statistics.mean(map(float, samples[marks[0] : marks[-1]]))
    print(f"{title}: the GPU is {busy:.0f}% busy", flush=True)


def steps() -> None:
    benchmark_cgrnn.compare_training("mfb_imd", "cuda", rounds=3)
    benchmark_cdnn_crnn.compare_training(1, 100, "cuda", rounds=3)


def busy() -> None:
    print_busy("mfb_imd", ["+experiment=mfb_imd", *FULL_SIZE, "trainer.max_epochs=4"])
    streamed = ["loader.feature_memory_gb=0", "trainer.max_epochs=2", *epochs_of(100)]
    print_busy("cdnn_crnn, fed from the store", [*benchmark_cdnn_crnn.SYSTEM, *streamed])


def table() -> None:
    Job(compose(FULL_SIZE)).corpus.fetch()  # generating the audio is not part of the job
    sweep = ["--config-dir", str(Path(__file__).with_name("conf")), "+table=xu3", *FULL_SIZE]
    with tempfile.TemporaryDirectory() as folder, utilisation() as samples:
        cost = run(*TRAIN, *sweep, "hydra/launcher=parallel", f"output={folder}")
    busy = statistics.mean(map(float, samples))
    print(f"Table III's 30 jobs: {cost.seconds:.0f} s, with the GPU {busy:.0f}% busy")


def main() -> None:
    parts = {part.__name__: part for part in (steps, busy, table)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    names = parser.parse_args().only
    if not torch.cuda.is_available():
        print("\nNo GPU, so its benchmarks are skipped.")
        return
    print(f"\n{torch.cuda.get_device_name()}")
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
