"""`python -m audiotag.run`: train and test."""

import sys
from typing import Any

from audiotag.launch import launch


def train(config: dict[str, Any]) -> None:
    # Imported late, so that `--help` and a mistyped key do not wait for Lightning.
    from audiotag.results.summary import print_summary
    from audiotag.training.job import Job

    print_summary(Job(config).run())


if __name__ == "__main__":
    launch(train, sys.argv[1:])
