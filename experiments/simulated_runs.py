"""Run folders with drawn scores in place of trained ones, to test and time the report."""

import copy
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from audiotag.config import compose
from audiotag.data.clips import Clip
from audiotag.runs.identity import digest, run_name
from audiotag.runs.record import RunRecord
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.scores import ScoredClips
from audiotag.task import Task

_compose = cache(compose)


@dataclass
class SimulatedCorpus:
    task: Task
    clips: list[Clip]

    @classmethod
    def draw(cls, task: Task, groups: int = 60, per_group: int = 6) -> "SimulatedCorpus":
        """Five folds."""
        rng, clips = np.random.default_rng(0), []
        for number in range(groups * per_group):
            group = number // per_group
            labels = tuple(name for name in task.classes if rng.random() < 0.3)
            if task.one_label:
                labels = (task.classes[rng.integers(len(task.classes))],)
            clips.append(Clip(f"{number}.wav", Path(), labels, f"g{group}", str(group % 5)))
        return cls(task, clips)

    def write_run(
        self,
        output: Path,
        overrides: Sequence[str] = (),
        fold: int = 0,
        seed: int = 0,
        skill: float = 2.0,
        **metrics: Any,
    ) -> RunFolder:
        """`skill` is the distance from negatives to positives. The next fold is validation."""
        config = copy.deepcopy(_compose(tuple(overrides))) | {"fold": fold, "seed": seed}
        parts = {str(fold): "test", str((fold + 1) % 5): "valid"}
        rows = [(parts.get(clip.fold or "", "train"), clip, "") for clip in self.clips]
        data = digest([(part, clip.file, clip.labels) for part, clip, _ in rows])
        code = metrics.setdefault("code_fingerprint", "c0ffee")
        run = RunFolder(output / run_name(config, data, code))
        run.path.mkdir(parents=True)
        run.write_config(config)
        run.write_splits(rows)
        rng, found = np.random.default_rng(zlib.crc32(run.path.name.encode())), {}
        for part, name in (("test", "predictions.csv"), ("valid", "valid_predictions.csv")):
            clips = [clip for where, clip, _ in rows if where == part]
            truth = torch.tensor(self.task.targets(clip.labels for clip in clips)).float()
            logits = skill * (truth - 0.5) + torch.tensor(rng.standard_normal(truth.shape)).float()
            scores = self.task.pool_patches(logits[:, None]).numpy()
            run.write_predictions(name, clips, self.task.classes, scores)
            thresholds, seconds = np.full(scores.shape[1], 0.5), [1.0] * len(clips)
            scored = ScoredClips(self.task, thresholds, clips, scores, [*scores[:, None]], seconds)
            found[part] = scored.measured.as_json()
        curves = ("train_loss", "valid_loss", "valid_score")
        run.write_history(
            [
                {"stage": 1, "epoch": epoch} | {name: (1 + rng.random()) / epoch for name in curves}
                for epoch in range(1, 22)
            ]
        )
        context: dict[str, Any] = {
            "metric": self.task.metric,
            "one_label": self.task.one_label,
            "valid": found["valid"],
            "best_epoch": 21,
            "earlier_stages": [],
            "corpus": "Simulated scores",
            "fold": fold,
            "protocol": None,
            "descriptions": {},
            "notes": [],
            "published": {},
            "pooled": {"folds": list("01234"), "published": {}},
            "precision": "32-true",
            "data_fingerprint": data,
        }
        run.finish(RunRecord(**found["test"] | context | metrics))
        return run
