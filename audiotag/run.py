"""`python -m audiotag.run`: train and test."""

import sys

from audiotag.config import as_user_errors
from audiotag.sweeps.request import read_request
from audiotag.utils.processes import as_command


def main() -> None:
    with as_command("The same command resumes the work."), as_user_errors():
        request = read_request(sys.argv[1:])
        # Imported late, so that `--help` and a mistyped key do not wait for Lightning.
        if request.is_sweep:
            from audiotag.sweeps.sweep import run_sweep

            run_sweep(request)
        elif request.configs:
            from audiotag.runs.summary import print_summary
            from audiotag.training.job import Job

            print_summary(Job(request.configs[0]).run())


if __name__ == "__main__":
    main()
