"""Keys that would do nothing in a job. A preset may set them, but a user who does is mistaken."""

from collections.abc import Mapping

from torch import nn

from audiotag.augment.vary import Vary
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError
from audiotag.inference.tagger import Tagger
from audiotag.models.network import TwoStageNetwork
from audiotag.runs.identity import flatten
from audiotag.training.settings import Settings

# No preset sets these, so a value for one is the user's wherever it comes from.
NEVER_PRESET = ("thresholds.precision", "data.mirror")
IGNORES_FILTER_LENGTH = ("SmallCNN", "CDNNCRNN", "Probe")


def find_idle_keys(
    settings: Settings, config: Mapping, tagger: Tagger, augment: nn.Module, data: FoldAudio
) -> dict[str, str]:
    """Each with the reason."""
    network = tagger.network
    reasons = {f"data.{key}": why for key, why in data.corpus.idle_keys(data.fold).items()}

    def idle(why: str, *keys: str) -> None:
        reasons.update(dict.fromkeys(keys, why))

    is_vary = isinstance(augment, Vary)
    if tagger.task.kind == "tags":
        for_scenes = ["augment.crop"] if is_vary else []
        idle(
            "it is for scenes, and the task is tags",
            "recipe.balance",
            "recipe.label_smoothing",
            *for_scenes,
        )
    else:
        idle("it is for tags, and the task is scenes", "thresholds.precision")
    if is_vary and not network.takes_any_length:
        idle("this network takes patches of one length", "augment.crop")
    if is_vary and not tagger.front_end.normalises:
        idle("it needs features.normalise=true", "augment.hiss_share")
    if not isinstance(network, TwoStageNetwork):
        idle("this network trains in one stage", "recipe.stage2_epochs")
    if settings.recipe.keep == "last":
        idle("recipe.keep=last trains to the end", "recipe.patience")
    if type(network).__name__ in IGNORES_FILTER_LENGTH:
        idle("it is for CGRNN", "features.filter_length", "spatial.filter_length")
    if tagger.front_end.channels == 1:
        spatial = [key for key in settings.typed if key.startswith("spatial.")]
        idle("the job has no spatial features", "model.mono_share", *spatial)

    values = dict(flatten(config | config["automatic"])) | {
        "data.mirror": settings.data.get("mirror")
    }
    # Turning something off that is off anyway is no mistake.
    is_on = {key for key, value in values.items() if value and (key, value) != ("augment.crop", 1)}
    return {
        k: why for k, why in reasons.items() if k in is_on and k in (*settings.typed, *NEVER_PRESET)
    }


def refuse_idle_keys(reasons: Mapping[str, str]) -> None:
    if reasons:
        sentences = (f"{key} would do nothing, as {why}." for key, why in reasons.items())
        raise UserError(f"{' '.join(sentences)} Leave {'them' if len(reasons) > 1 else 'it'} out.")
