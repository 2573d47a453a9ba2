"""Checks every job of a sweep before any starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audiotag.corpora.corpus import Corpus
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError, listing, some
from audiotag.runs.identity import run_name
from audiotag.training.idle_keys import refuse_idle_keys
from audiotag.training.job import Job
from audiotag.utils.console import track


@dataclass
class CheckedJob:
    """What a sweep keeps of a `Job`; hundreds of networks would not fit in memory."""

    config: dict[str, Any]
    output: Path
    data: FoldAudio
    code_fingerprint: str
    tracker: Any

    def name(self) -> str:
        """Fetches and decodes its data."""
        return run_name(self.config, self.data.identity, self.code_fingerprint)


def check_jobs(configs: list[dict[str, Any]], labels: list[str], here: bool) -> list[CheckedJob]:
    # Jobs on the same data share the work of reading it.
    corpora: dict[str, Corpus] = {}
    folds: dict[tuple[Any, ...], FoldAudio] = {}
    idle_keys: list[dict[str, str]] = []

    def check(config: dict[str, Any]) -> CheckedJob:
        job = Job(config, here, corpora)
        form = (job.data.sample_rate, job.data.channels, job.data.needs_stereo)
        data = folds.setdefault((id(job.corpus), job.data.fold, *form, job.data.init), job.data)
        idle_keys.append(job.idle_keys)
        if job.settings.save_as and len(configs) > 1:
            raise UserError(
                "save_as names one file, but this sweep has several jobs. Leave it out."
            )
        return CheckedJob(job.config, job.output, data, job.code_fingerprint, job.tracker)

    results = []
    mistakes: dict[str, list[str]] = {}
    for config, label in zip(track(configs, "Checking jobs"), labels, strict=True):
        try:
            results.append(check(config))
        except UserError as error:
            mistakes.setdefault(str(error), []).append(label)
    if not mistakes:
        # A key that serves some of the jobs is no mistake.
        everywhere = set.intersection(*map(set, idle_keys))
        refuse_idle_keys({key: idle_keys[0][key] for key in sorted(everywhere)})
        return results
    if len(mistakes) == 1 and not results:
        raise UserError(*mistakes)
    lines = [f"{some(jobs, 1)}: {mistake}" for mistake, jobs in mistakes.items()]
    raise UserError(
        f"{len(labels) - len(results)} of {len(labels)} jobs cannot run, so none was started:"
        + listing(lines)
    )
