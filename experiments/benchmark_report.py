"""Times `audiotag report` on 300 runs of CHiME-Home's size: 6 systems, 5 folds, 10 seeds."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from audiotag.console import track
from audiotag.corpora.chime_home import ChimeHome
from experiments.simulated_runs import SimulatedCorpus


def main() -> None:
    corpus = SimulatedCorpus.draw(ChimeHome.task, groups=60, per_group=33)
    jobs = list(itertools.product(("spec", "raw", "mfb"), ("none", "imd"), range(5), range(10)))
    with tempfile.TemporaryDirectory() as folder:
        for features, spatial, fold, seed in track(jobs, "Writing runs"):
            corpus.write_run(
                Path(folder), [f"features={features}", f"spatial={spatial}"], fold, seed
            )
        command = [str(Path(sys.executable).with_name("audiotag")), "report", folder]
        for options in ([], ["--output", f"{folder}/report.html"]):
            started = time.perf_counter()
            subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
            print(f"{'HTML' if options else 'terminal':<9} {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
