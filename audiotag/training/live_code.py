"""Digests of the user's objects as they are in this process.

In a notebook, a class has no source file, and a job's module may be changed after it is built. A
run's name must still follow both.
"""

import dis
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from audiotag.runs.code_digest import is_library

PLAIN = (bool, int, float, complex, str, bytes, type(None))
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks")


def live_digests(things: Iterable[Any]) -> dict[str, str]:
    """For each of these classes and functions that is the user's own."""
    own = {f"{thing.__module__}.{thing.__qualname__}": thing for thing in things if _is_own(thing)}
    return {name: _digest(_describe(thing, set())) for name, thing in own.items()}


def state_digest(module: nn.Module) -> str:
    """Its layers, their settings, their code and their weights."""

    def pieces() -> Iterator[str]:
        for name, layer in module.named_modules():
            settings = {k: v for k, v in vars(layer).items() if k[0] != "_" and k != "training"}
            hooks = [list(getattr(layer, kind).values()) for kind in HOOKS]
            yield from _describe([name, type(layer), settings, hooks], set())
        yield from _describe(dict(module.state_dict()), set())
        yield str([weight.requires_grad for weight in module.parameters()])

    return _digest(pieces())


def _digest(pieces: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(pieces).encode(errors="replace")).hexdigest()


def _is_own(thing: Any) -> bool:
    package = (getattr(thing, "__module__", None) or "builtins").partition(".")[0]
    is_code = isinstance(thing, type | FunctionType)
    return is_code and package != "audiotag" and not is_library(package)


def _describe(thing: Any, seen: set[int]) -> Iterator[str]:
    """The same in every process for the same thing, so never by its address."""
    if isinstance(thing, PLAIN):
        yield repr(thing)
    elif isinstance(thing, Tensor):
        values = thing.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        yield f"{thing.shape} {xxhash.xxh3_64_hexdigest(values.data)}"
    elif isinstance(thing, np.ndarray):
        yield f"{thing.shape} {xxhash.xxh3_64_hexdigest(thing.tobytes())}"
    elif isinstance(thing, set | frozenset):
        yield from sorted("".join(_describe(item, seen)) for item in thing)
    elif id(thing) not in seen or isinstance(thing, tuple | list | dict):
        if not isinstance(thing, tuple | list | dict):
            seen.add(id(thing))
        yield getattr(thing, "__qualname__", type(thing).__qualname__)
        for part in _parts(thing):
            yield from _describe(part, seen)


def _parts(thing: Any) -> Iterable[Any]:
    if isinstance(thing, tuple | list):
        return thing
    if isinstance(thing, dict):
        return list(thing.items())
    if isinstance(thing, MethodType | staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, slice):  # such as the constant in x[:, :10]
        return [thing.start, thing.stop, thing.step]
    if isinstance(thing, CodeType):
        # Not its bytes, which a new docstring would change.
        return [(step.opname, step.argval) for step in dis.get_instructions(thing)]
    if isinstance(thing, FunctionType) and (inner := inspect.unwrap(thing)) is not thing:
        return [inner]
    if isinstance(thing, FunctionType) and _is_own(thing):
        used = {n: thing.__globals__[n] for n in _names(thing.__code__) if n in thing.__globals__}
        enclosed = inspect.getclosurevars(thing).nonlocals
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, enclosed]
    if isinstance(thing, type) and _is_own(thing):
        own = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")}
        own.pop("__annotate_func__", None)
        return [thing.__bases__, own]
    if is_dataclass(thing) and not isinstance(thing, type):
        return [getattr(thing, field.name, None) for field in fields(thing)]
    return [type(thing)] if _is_own(type(thing)) else []


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))
    return [*code.co_names, *inner]
