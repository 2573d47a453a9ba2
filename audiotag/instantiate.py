"""Builds what a piece of config describes, after checking its keys against the constructor."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import pydantic
from pydantic_core import SchemaError

from audiotag.errors import UserError, suggest

# A `_target_` and its arguments, all plain values.
Spec = Mapping[str, Any]
# Configs that were written for Hydra's `instantiate` may have these.
HYDRA_FLAGS = ("_partial_", "_convert_", "_recursive_")


def build(key: str, spec: Spec, **context: Any) -> Any:
    """Call the spec's `_target_`. `key` is the spec's place in the config, for messages.

    Of the values in `context`, the target gets those that its signature names.
    """
    target = locate(key, spec)
    arguments = checked_arguments(key, target, spec, **context)
    try:
        return target(**arguments)
    except Exception as error:
        if not _is_about_arguments(error):
            raise
        raise UserError(f"{key}: {spec['_target_']} refuses its settings: {error}") from error


def _is_about_arguments(error: Exception) -> bool:
    # Lightning's own error is recognised by name, as only training may import Lightning.
    is_lightnings = type(error).__name__ == "MisconfigurationException"
    return is_lightnings or isinstance(error, TypeError | ValueError)


def build_with_parts(
    key: str, spec: Spec, defaults: Mapping[str, Any] | None = None, **context: Any
) -> Any:
    """Like `build`, and as in Hydra an argument may have a `_target_` of its own.

    A model file's parts must never come here, as opening one must not run what it names.
    `defaults` are for the arguments that the target has and the spec leaves open.
    """
    named = parameters_of(locate(key, spec))
    left_open = {n: v for n, v in (defaults or {}).items() if n in named and spec.get(n) is None}
    return build(key, with_parts_built(key, spec, **context) | left_open, **context)


def with_parts_built(key: str, spec: Spec, **context: Any) -> dict[str, Any]:
    def built(place: str, value: Any) -> Any:
        if isinstance(value, list):
            return [built(f"{place}.{number}", item) for number, item in enumerate(value)]
        if not isinstance(value, Mapping):
            return value
        arguments = with_parts_built(place, value, **context)
        if "_target_" not in value:
            return arguments
        return (
            bound(place, arguments)
            if value.get("_partial_")
            else build(place, arguments, **context)
        )

    return {n: built(f"{key}.{n}", value) for n, value in spec.items() if n not in HYDRA_FLAGS}


def bound(key: str, spec: Spec) -> Callable[..., Any]:
    """The spec's `_target_` with its arguments filled in, but not yet called."""
    return partial(locate(key, spec), **{n: v for n, v in spec.items() if n != "_target_"})


def is_given(spec: Spec | None) -> bool:
    """An optional part is absent if its spec is empty, or holds only `_target_: null`."""
    return any(value is not None for value in (spec or {}).values())


def locate(key: str, spec: Spec) -> Callable[..., Any]:
    if not isinstance(spec, Mapping) or not isinstance(spec.get("_target_"), str):
        option = "" if "." in key else f", or select an option with {key}=NAME"
        raise UserError(f"{key} has no _target_. Give it the name of a class{option}.")
    try:
        target = pkgutil.resolve_name(spec["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        remedy = "Check its spelling, and that its folder is the current one or on PYTHONPATH."
        if spec["_target_"].startswith("__main__."):
            remedy = "It was defined in a script or a notebook. Define it in this process too."
        raise UserError(
            f"{key}._target_: cannot import {spec['_target_']} ({error}). {remedy}"
        ) from None
    if not callable(target):
        raise UserError(f"{key}._target_={spec['_target_']} is not a class or a function.")
    return target


def checked_arguments(
    key: str, target: Callable[..., Any], spec: Spec, **context: Any
) -> dict[str, Any]:
    """The arguments for `target`, with no unknown key, none missing and none of a wrong type."""
    parameters = parameters_of(target).values()
    # A parameter such as `task_` is the key `task`, for a class that has another use for the name.
    variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    named = {p.name: p for p in parameters if p.kind not in variadic}
    spec = {f"{name}_" if f"{name}_" in named else name: value for name, value in spec.items()}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    prefix = f"{key}." if key else ""

    arguments = {name: value for name, value in context.items() if name in named}
    for name, value in spec.items():
        if name == "_target_":
            continue
        if name in context or (name not in named and not takes_any):
            known = (prefix + other.removesuffix("_") for other in named if other not in context)
            raise UserError(f"Unknown key {prefix}{name}. {suggest(prefix + name, known)}")
        annotation = named[name].annotation if name in named else Any
        arguments[name] = checked_value(prefix + name.removesuffix("_"), value, annotation)
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise UserError(f"{prefix}{name} needs a value.")
    return arguments


def parameters_of(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(target, eval_str=True).parameters
    except NameError:  # annotations that only a type checker can resolve
        from annotationlib import Format

        return inspect.signature(target, annotation_format=Format.STRING).parameters
    except ValueError:  # it is written in C, so it must check its own arguments
        return {"any": inspect.Parameter("any", inspect.Parameter.VAR_KEYWORD)}


def checked_value(key: str, value: Any, annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return value
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    try:
        return pydantic.TypeAdapter(tuple[annotation], config=config).validate_python([value])[0]
    except pydantic.ValidationError as error:
        raise UserError(_refusal(key, value, error.errors())) from None
    except (pydantic.PydanticUserError, SchemaError):  # a type that pydantic cannot check
        return value


def _refusal(key: str, value: Any, problems: list[Any]) -> str:
    reasons = list(dict.fromkeys(problem["msg"] for problem in problems))
    return f"{key} cannot be {value!r}: {' or '.join(reasons[:2]).replace('Input', 'it')}."


class Section(pydantic.BaseModel, extra="forbid", defer_build=True):
    """A part of the config whose keys are fixed. Sections may hold other sections."""

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise UserError(cls._explain(values, error.errors(), prefix="")) from None

    @classmethod
    def _explain(cls, values: Mapping[str, Any], problems: list[Any], prefix: str) -> str:
        """The first key at fault, in the user's terms."""
        name = problems[0]["loc"][0]
        key = f"{prefix}{name}"
        if name not in cls.model_fields:
            return f"Unknown key {key}. {suggest(key, (prefix + k for k in cls.model_fields))}"
        if name not in values:
            return f"{key} needs a value."
        problems = [p | {"loc": p["loc"][1:]} for p in problems if p["loc"][0] == name]
        inner = cls.model_fields[name].annotation
        if inspect.isclass(inner) and issubclass(inner, Section) and problems[0]["loc"]:
            return inner._explain(values[name], problems, f"{key}.")
        return _refusal(key, values[name], problems)
