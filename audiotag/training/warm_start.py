"""`init=RUN`: a run that starts from a saved model, for fine-tuning or to continue training."""

from collections.abc import Mapping
from typing import Any

import torch

from audiotag.config import compose
from audiotag.corpora.fold_audio import InitModel
from audiotag.corpora.user.names import spelling
from audiotag.errors import UserError, some
from audiotag.inference.loading import Untrusted, is_audioset, load_model, model_path, seen_by
from audiotag.inference.tagger import Tagger
from audiotag.task import KINDS, Task
from audiotag.utils.files import file_digest

PARTS = ("model", "features", "spatial")
# The option of `model` whose recipe suits each built-in network.
OPTIONS = {
    "CGRNN": "cgrnn",
    "CDNNCRNN": "cdnn_crnn",
    "SmallCNN": "small_cnn",
    "Probe": "pretrained",
    "Timm": "timm",
}


class WarmStart:
    """The saved model decides the front end and the network. The new data decides the classes."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.name = str(config["init"])
        # Code that the user's own config names is code that they trust.
        trusted = {(key, config[key].get("_target_")) for key in PARTS}
        trusted |= {("task", f"{cls.__module__}.{cls.__qualname__}") for cls in KINDS.values()}
        if is_audioset(self.name):
            raise UserError("To start from YAMNet, use +experiment=transfer, not init=audioset.")
        try:
            path = model_path(self.name)
            model = load_model(self.name, trust=trusted)
        except Untrusted as error:
            raise UserError(
                f"init={self.name} needs {error.name}, which is not part of audiotag. Select the "
                "option that names it, as when that model was trained."
            ) from None
        except UserError as error:
            raise UserError(f"init: {error}") from None
        if not isinstance(model, Tagger):
            raise UserError(
                f"init={self.name} is an ensemble, so it has no single network to start from. "
                "Use it as distill.teacher."
            )
        self.overruled: list[str] = []  # the values of an experiment that the model replaces
        self.model, self.digest = model, file_digest(path)[:16]
        self.init = InitModel(
            f"init={self.name}", seen_by(model, path), bool(config.get("skip_seen"))
        )

    def adapt(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """With the model's parts and, unless the user chose a model, its network's usual recipe."""
        typed, adapted = set(config.get("typed", ())), dict(config)
        network = self.model.specs["model"]["_target_"]
        is_chosen = bool({"model", "experiment"} & typed) or network == config["model"].get(
            "_target_"
        )
        if not is_chosen and (option := OPTIONS.get(network.rpartition(".")[2])):
            default, usual = compose([]), compose([f"model={option}"])
            adapted = _with_changes(adapted, default, usual, typed | {"typed"})
        for key in PARTS:
            adapted[key] = self._part(key, config, typed)
        chosen = adapted["choices"].items()
        adapted["choices"] = {g: option for g, option in chosen if g not in ("features", "spatial")}
        system = self.model.system or f"model-{self.digest[:6]}"
        return adapted | {"started_from": {"system": system, "weights": self.digest}}

    def _part(self, key: str, config: Mapping[str, Any], typed: set[str]) -> dict[str, Any]:
        saved, asked = dict(self.model.specs.get(key, {})), config[key]
        if stored_arguments := getattr(self.model.parts.get(key), "stored_arguments", None):
            saved |= dict.fromkeys(stored_arguments())  # weights do not belong in a config
        if "weights" in saved:  # where a copy of the pretrained file lies
            saved["weights"] = config["model"].get("weights")
        is_optional = asked.get("if_stereo") and not saved
        differs = asked.get("_target_") != saved.get("_target_") and not is_optional
        if differs and {key, f"{key}._target_", "experiment"} & typed:
            raise UserError(
                f"init={self.name} has {key}={_short_name(saved)}, but this run asks for "
                f"{_short_name(asked)}. Remove that override: {key} comes from the init model."
            )
        for name, value in ({} if is_optional else asked).items():
            if value in (saved.get(name), "auto") or name == "if_stereo":
                continue
            if not {key, f"{key}.{name}"} & typed:
                if "experiment" in typed:
                    self.overruled.append(f"{key}.{name}={saved.get(name)}")
            elif key == "model":  # such as dropout; sizes are checked on loading
                saved[name] = value
            else:
                raise UserError(
                    f"init={self.name} was trained with {key}.{name}={saved.get(name)}, not "
                    f"{value}. Remove that override: {key} comes from the init model."
                )
        return saved

    def require_known_history(self, task: Task, has_test: bool) -> None:
        """A model with the same classes has most likely learnt from the same corpus."""
        if has_test and not self.init.seen.is_complete and self._shared_classes(task):
            raise UserError(
                f"init={self.name} does not say which clips it has learnt from, so they may be "
                "this run's test clips. If an earlier release saved it, give its run folder. Or "
                "add fold=all, which trains without a test."
            )

    def _shared_classes(self, task: Task) -> dict[str, str]:
        """For each class that the model already has, its name there."""
        old = self.model.classes
        unclaimed = {spelling(name): name for name in old if name not in task.classes}
        found = {n: n if n in old else unclaimed.get(spelling(n)) for n in task.classes}
        return {name: old_name for name, old_name in found.items() if old_name is not None}

    def load_into(self, tagger: Tagger) -> str:
        """Gives a sentence on what became of the classes."""
        old, shared = self.model, self._shared_classes(tagger.task)
        for key, part in old.parts.items():
            if old.specs[key].get("stored") and part.digest != tagger.parts[key].digest:
                raise UserError(
                    f"init={self.name} was trained with other pretrained weights than these."
                )
        saved, weights = old.state_dict(), tagger.state_dict()
        if differing := sorted(saved.keys() ^ weights.keys()):
            raise self._shape_error(differing[0])
        old_rows = torch.tensor(
            [old.classes.index(name) for name in shared.values()], dtype=torch.long
        )
        new_rows = torch.tensor([tagger.classes.index(name) for name in shared], dtype=torch.long)
        class_axes = _class_axes(old)
        for name, values in saved.items():
            axes = class_axes.get(name, [])
            sizes = [
                len(tagger.classes) if axis in axes else size
                for axis, size in enumerate(values.shape)
            ]
            if old.classes == tagger.classes or not axes:
                if weights[name].shape != values.shape:
                    raise self._shape_error(name)
                weights[name] = values
            elif len(axes) > 1 or values.shape[axes[0]] != len(old.classes):
                raise UserError(
                    f"init={self.name}: it is not clear which part of {name} belongs to which "
                    "class, so this network's classes cannot be changed."
                )
            elif list(weights[name].shape) != sizes:
                raise self._shape_error(name)
            else:
                kept = values.index_select(axes[0], old_rows)
                weights[name] = weights[name].index_copy(axes[0], new_rows, kept)
        tagger.load_state_dict(weights)
        tagger.seen = self.init.seen

        new = [name for name in tagger.classes if name not in shared]
        dropped = [name for name in old.classes if name not in shared.values()]
        changes = [
            f"; {word}: {some(names)}"
            for word, names in [("new", new), ("dropped", dropped)]
            if names
        ]
        if self.overruled:
            changes.append(f". It has {some(self.overruled, 20)}, in place of the experiment's")
        return (
            f"Starting from {self.name}: {len(shared)} classes keep their weights{''.join(changes)}"
        )

    def _shape_error(self, name: str) -> UserError:
        return UserError(
            f"The weights of init={self.name} do not fit this run's network, as {name} differs. "
            "Remove the model options and keys that change it, or set "
            f"data.clip_seconds={self.model.task.clip_seconds:g}."
        )


def _class_axes(tagger: Tagger) -> dict[str, list[int]]:
    """For each weight, the axes that grow when the network gets one more class."""
    with torch.random.fork_rng(devices=[]):
        larger = tagger.build_network(len(tagger.classes) + 1, blank=True).state_dict()
    return {
        f"network.{name}": [
            axis for axis, size in enumerate(values.shape) if larger[name].shape[axis] != size
        ]
        for name, values in tagger.network.state_dict().items()
    }


def _with_changes(
    config: Mapping[str, Any],
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    typed: set[str],
    prefix: str = "",
) -> dict[str, Any]:
    """Makes the changes from `before` to `after`, except where the user has set a value."""
    result = dict(config)
    for name, value in after.items():
        key, own, old = f"{prefix}{name}", config.get(name), before.get(name)
        # A part of the user's own, such as an optimiser, may not take the same arguments.
        if {key.removeprefix("choices."), f"{key}._target_"} & typed:
            continue
        if isinstance(value, dict) and isinstance(own, dict):
            result[name] = _with_changes(own, old or {}, value, typed, f"{key}.")
        elif own == old:
            result[name] = value
    return result


def _short_name(spec: Mapping[str, Any]) -> str:
    return spec.get("_target_", "none").rpartition(".")[2]
