"""The software and hardware behind a result."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from audiotag.runs.identity import installed_version

SNAPSHOT_COMMIT = ".audiotag-commit"  # beside the copy of the code that a sweep runs
PACKAGES = (
    *("audiotag", "torch", "pytorch-lightning", "torchmetrics", "torchaudio", "nnAudio"),
    *("hydra-core", "numpy", "av", "soundfile", "soxr"),
)


def provenance(device: torch.device) -> dict[str, Any]:
    return {
        "versions": {
            "python": platform.python_version(),
            **{p: installed_version(p) for p in PACKAGES},
        },
        "hardware": {
            "platform": platform.platform(),
            "cpu": torch.cpu.get_capabilities().get("cpu_name"),
            "threads": torch.get_num_threads(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
        "commit": commit(),
    }


def commit() -> str | None:
    """audiotag's commit, known in a checkout and in an install from a git URL."""
    checkout = Path(__file__).parents[2]
    if (checkout / SNAPSHOT_COMMIT).exists():
        return (checkout / SNAPSHOT_COMMIT).read_text() or None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        if (checkout / ".git").exists():
            return (
                subprocess.check_output(command, cwd=checkout, stderr=subprocess.DEVNULL)
                .decode()
                .strip()
            )
        origin = metadata.distribution("audiotag").read_text("direct_url.json") or "{}"
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        return None
    return json.loads(origin).get("vcs_info", {}).get("commit_id")
