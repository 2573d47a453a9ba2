"""Says why a new run does not reuse the most similar one that exists."""

import json
from collections.abc import Mapping
from typing import Any

from audiotag.errors import some
from audiotag.runs.identity import flatten
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.files import write_text

INPUTS = ".inputs.json"
MAX_REASONS = 3


def note_inputs(
    run: RunFolder, config: Mapping[str, Any], data_fingerprint: str, sources: Mapping[str, str]
) -> str | None:
    """Record what the run's name is a hash of. For a new run with a look-alike, give the line."""
    if (run.path / INPUTS).exists():
        return None
    inputs = json.dumps(
        {"config": dict(flatten(config)), "data": data_fingerprint, "code": sources}
    )
    write_text(run.path / INPUTS, inputs)
    prefix = run.path.name.rpartition("-")[0]
    reasons = {
        other.name: _differences(RunFolder(other), json.loads(inputs))
        for other in sorted(run.path.parent.glob(f"{prefix}-*"))
        if other != run.path and (other / "config.yaml").exists()
    }
    if not reasons:
        return None
    nearest = min(reasons, key=lambda name: len(reasons[name]))
    why = some(reasons[nearest] or ["its folder was renamed"], MAX_REASONS, "; ")
    return f"Not reusing {nearest}: {why}."


def _differences(other: RunFolder, new: dict[str, Any]) -> list[str]:
    if not (other.path / INPUTS).exists():
        return ["an earlier release of audiotag made it"]
    try:
        old = json.loads((other.path / INPUTS).read_bytes())
    except ValueError:
        return ["it is damaged"]
    reasons = [
        f"{key} was {old['config'].get(key, 'unset')} and is {new['config'].get(key, 'unset')}"
        for key in old["config"] | new["config"]
        if old["config"].get(key, ...) != new["config"].get(key, ...)
    ]
    if old["data"] != new["data"]:
        reasons.append("the audio, labels or split differ")
    edited = [name for name, source in new["code"].items() if old["code"].get(name) != source]
    if edited:
        reasons.append(f"the code or version of {some(sorted(edited), MAX_REASONS)} differs")
    return reasons
