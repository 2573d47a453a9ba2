"""Keys that would do nothing in a job. A preset may set them, but a user who does is mistaken."""

import re
from collections.abc import Mapping

from torch.optim.lr_scheduler import ReduceLROnPlateau

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError
from audiotag.instantiate import is_given
from audiotag.runs.identity import flatten
from audiotag.training.module import TaggerModule
from audiotag.training.schedules import try_scheduler

# No preset sets these, so a value for one is the user's wherever it comes from.
NEVER_PRESET = ("thresholds.precision", "data.mirror", "distill.unlabelled")
BY_GRADIENT = re.compile(
    r"recipe\.(?!solver|balance).*|(augment|callbacks|loss)\b.*|model\.dropout"
)


def find_idle_keys(module: TaggerModule, data: FoldAudio) -> dict[str, str]:
    """Maps each key that was set, but has no effect, to the reason."""
    settings, tagger = module.settings, module.tagger
    scheduler = try_scheduler(settings.recipe)
    reasons = {f"data.{key}": why for key, why in data.corpus.idle_keys(data.fold).items()}
    reasons |= {f"augment.{key}": why for key, why in module.augment.idle_keys.items()}

    def idle(why: str, *keys: str) -> None:
        reasons.update(dict.fromkeys(keys, why))

    idle(f"the task is {tagger.task.kind}", *tagger.task.idle_keys)
    if all(stage.epochs for stage in module.stages[1:]):
        idle("this network has no stage that uses it", "recipe.stage2_epochs")
    if module.stages[0].epochs and not settings.fine_tune.blocks:
        idle("this network sets the length of its first stage", "trainer.max_epochs")
    if settings.recipe.keep == "last":
        idle("recipe.keep=last trains to the end", "recipe.patience")
        if not isinstance(scheduler, ReduceLROnPlateau):
            idle("recipe.keep=last picks no epoch", "recipe.monitor")
    if scheduler is not None:
        idle("recipe.scheduler takes its place", "recipe.schedule")
    if module.objective.loss_weighs_classes:
        idle("the loss weighs the classes itself", "recipe.balance")
    if not settings.init and not settings.distill.teacher:
        idle("there is no init or teacher", "skip_seen")
    if not settings.distill.teacher:
        idle("there is no distill.teacher", "distill.unlabelled", "distill.share", "distill.trust")
    if not settings.fine_tune.blocks:
        idle("fine_tune.blocks is not set", "fine_tune.lr", "fine_tune.frozen_epochs")
    if settings.join.when == "never":
        idle("join.when is never", "join.overrides")
    if settings.recipe.solver == "ridge":
        idle("recipe.solver=ridge replaces the frozen stage", "fine_tune.frozen_epochs")
    if settings.recipe.solver == "ridge" and not settings.fine_tune.blocks:
        why = "recipe.solver=ridge does not train by gradient"
        if settings.join.when != "never":
            why += " (the joined network takes its keys from join.overrides)"
        else:
            idle(why, "trainer.max_epochs", "trainer.limit_train_batches")
        idle(why, *filter(BY_GRADIENT.fullmatch, settings.typed))
    if tagger.network.ignores_filter_length:
        idle("it is for CGRNN", "features.filter_length", "spatial.filter_length")
    if tagger.form.channels == 1:
        spatial = [key for key in settings.typed if key.startswith("spatial.")]
        idle("the job has no spatial features", "model.mono_share", *spatial)

    config = settings.model_dump()
    values = dict(flatten(config | config["automatic"]))
    values["data.mirror"] = settings.data.get("mirror")
    values |= {f"distill.{key}": value for key, value in config["distill"].items()}
    values |= {"augment": settings.augment, "loss": is_given(settings.recipe.loss)}
    # Turning something off that is off anyway is no mistake.
    asked = [key for key in (*settings.typed, *NEVER_PRESET) if values.get(key)]
    return {key: why for key, why in reasons.items() if key in asked}


def refuse_idle_keys(reasons: Mapping[str, str]) -> None:
    if reasons:
        sentences = (f"{key} would do nothing, as {why}." for key, why in reasons.items())
        raise UserError(f"{' '.join(sentences)} Leave {'them' if len(reasons) > 1 else 'it'} out.")
