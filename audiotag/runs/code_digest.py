"""Digests of what source code does, apart from where it lies and how it is worded.

Comments, docstrings, annotations, messages, formatting and the names of local variables do not
count. Of audiotag, only the functions, classes and constants that a run can reach count, whichever
file holds them. A user's module counts as a whole, as it may rely on anything that importing does.
"""

import ast
import hashlib
import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

# These parts of audiotag cannot change a result, or only through the clips and their split, which
# a run's name covers directly.
INCIDENTAL_CODE = re.compile(
    r"audiotag\.(errors|tracking|corpora\.(demo|download|user)|audio\.fingerprint"
    r"|data\.(account|drawing|relatives|seen|sources|splits)|utils\.(console|files|locks|processes)"
    r"|runs\.(code_digest|identity|output_guard|provenance|reuse)|training\.(idle_keys|loggers)|inference\.(loading|cost)|config)\b"
)
# Their version stands for their code, even where a config names one of their classes.
VERSIONED_PACKAGES = {"torch", "torchaudio", "nnAudio", "pytorch_lightning"}
PRINTING = {"print", "print_note", "console.print", "warnings.warn"}
IGNORED_FIELDS = {"annotation", "returns", "ctx", "kind", "type_comment", "type_ignores"}
# Words of a sentence. Patterns for einsum and regular expressions are not.
PROSE = re.compile(r"(?!.*(->|\\|\|)).*[A-Za-z]{2}[,.:;]? ", re.DOTALL)


def code_digests(names: Iterable[str]) -> dict[str, str]:
    """For the classes and functions with these dotted names, and all code that they use."""
    names = [name.replace(":", ".") for name in names]
    digests, waiting = {}, [name for name in names if _is_ours(name)]
    for name, path in users_modules(names).items():
        module = _Module(name, path)
        digests[name], used = module.digest(module.body)
        waiting += used
    by_name, visited = defaultdict(set), set()
    while waiting:
        name = waiting.pop()
        if name in visited or INCIDENTAL_CODE.match(name):
            continue
        visited.add(name)
        for digest, used in _our_definition(name):
            by_name[name.rpartition(".")[2]].add(digest)
            waiting += used
    return digests | {name: "".join(sorted(found)) for name, found in by_name.items()}


def users_modules(names: Iterable[str]) -> dict[str, Path]:
    """The user's source files that these dotted names lie in or import."""
    waiting = list(names)
    # A package that a config names counts even when it is installed; its libraries do not.
    named = {name.partition(".")[0] for name in waiting} - VERSIONED_PACKAGES
    found: dict[str, Path] = {}
    while waiting:
        parts = re.split(r"[.:]", waiting.pop())
        if parts[0] == "audiotag" or (parts[0] not in named and is_library(parts[0])):
            continue
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            if name not in found and (path := _module_file(name)):
                found[name] = path
                waiting += _Module(name, path).imported
    return found


@cache
def is_library(package: str) -> bool:
    """Part of Python, or in a folder that pip installs into."""
    if package == "__main__":
        return False
    spec = importlib.util.find_spec(package)
    if package in sys.stdlib_module_names or spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(any(Path(place).parent.glob("*.dist-info")) for place in places)


def without_place(name: str) -> str:
    """A dotted name within audiotag, as it stays when its code moves to another file."""
    return f"audiotag.{name.rpartition('.')[2]}" if _is_ours(name) else name


def _is_ours(name: str) -> bool:
    return re.fullmatch(r"audiotag(\.\w+)+", name) is not None


@cache
def _our_definition(dotted: str) -> list[tuple[str, set[str]]]:
    module_name, _, name = dotted.rpartition(".")
    if not (path := _module_file(module_name)):
        return []
    module = _Module(module_name, path)
    if name in module.definitions:
        return [module.digest([*module.definitions[name], *module.side_effects])]
    return [("", {target for target in module.imports.get(name, ()) if _is_ours(target)})]


@cache  # a process keeps running the code that it imported, whatever is edited meanwhile
class _Module:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.is_ours = name, name.partition(".")[0] == "audiotag"
        tree = ast.parse(path.read_bytes())
        self.body = [statement for statement in tree.body if not _has_no_effect(statement)]
        self.imports: dict[str, list[str]] = defaultdict(list)  # what each name stands for
        self.imported: list[str] = []
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        for statement in _statements(tree):
            self._note_import(statement, package)

        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.side_effects: list[ast.stmt] = []
        for statement in self.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                self.definitions[statement.name].append(statement)
            elif assigned := _assigned_names(statement):
                for variable in assigned:
                    self.definitions[variable].append(statement)
            else:
                self.side_effects.append(statement)

    def _note_import(self, statement: ast.AST, package: str) -> None:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                top = alias.name.partition(".")[0]
                self.imports[alias.asname or top].append(alias.name if alias.asname else top)
                self.imported.append(alias.name)
        elif isinstance(statement, ast.ImportFrom) and (package or not statement.level):
            relative = "." * statement.level + (statement.module or "")
            module = importlib.util.resolve_name(relative, package)
            for alias in statement.names:
                self.imports[alias.asname or alias.name].append(f"{module}.{alias.name}")
                self.imported.append(f"{module}.{alias.name}")

    def digest(self, statements: list[ast.stmt]) -> tuple[str, set[str]]:
        """Of some of its statements. Also gives the dotted names in audiotag that they use."""
        outline = _Outline(self)
        outline.add([statements, [] if self.is_ours else sorted(set(self.imported))], {})
        text = "\n".join(outline.tokens).encode(errors="replace")
        return hashlib.sha256(text).hexdigest()[:16], outline.used


class _Outline:
    """Writes a syntax tree as tokens, and leaves out all that cannot change what it computes."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.tokens: list[str] = []
        self.used: set[str] = set()

    def add(self, node: Any, variables: dict[str, str], is_data: bool = False) -> None:
        """`variables` numbers a function's local names. With `is_data`, no text is a message."""
        if isinstance(node, list):
            self.tokens.append("[")
            for item in node:
                if not _has_no_effect(item):
                    self.add(item, variables, is_data)
            self.tokens.append("]")
        elif not isinstance(node, ast.AST):
            self.tokens.append(repr(without_place(node) if isinstance(node, str) else node))
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            self.add(ast.Raise(node.exc.func), variables)
        elif self.module.is_ours and not is_data and _is_message(node):
            self.tokens.append("message")
        elif path := _dotted_path(node):
            self.tokens += self._resolved(path, variables)
        else:
            self._add_fields(node, variables, is_data)

    def _add_fields(self, node: ast.AST, variables: dict[str, str], is_data: bool) -> None:
        if isinstance(node, ast.FunctionDef) and not variables:
            variables = self._local_variables(node)
        # Text that is compared or split is data, however much it looks like a sentence.
        is_data = is_data or isinstance(node, ast.Compare | ast.Attribute)
        self.tokens.append(type(node).__name__)
        for field, value in ast.iter_fields(node):
            # Python's versions differ in which empty fields they have.
            if field not in IGNORED_FIELDS and value is not None and value != []:
                self.tokens.append(field)
                self.add(value, variables, is_data)

    def _local_variables(self, function: ast.FunctionDef) -> dict[str, str]:
        """Arguments keep their names, as callers and configs use them."""
        kept = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        kept |= {*self.module.definitions, *self.module.imports}
        names = [name for name in _assigned_names(function) if name not in kept]
        return {name: f"#{number}" for number, name in enumerate(names)}

    def _resolved(self, path: list[str], variables: dict[str, str]) -> list[str]:
        """A name such as `distributed.rank`, the same however it was imported."""
        first, *attributes = path
        targets = list(dict.fromkeys(self.module.imports.get(first, ())))
        if self.module.is_ours and first in self.module.definitions:
            targets.append(f"{self.module.name}.{first}")
        names = []
        for target in targets:
            rest = list(attributes)
            while rest and target.startswith("audiotag") and _module_file(target):
                target += f".{rest.pop(0)}"
            if _is_ours(target):
                self.used.add(target)
            names.append(".".join([without_place(target), *rest]))
        return names or [".".join([variables.get(first, first), *attributes])]


def _has_no_effect(node: Any) -> bool:
    """Imports count through the names that they give."""
    if isinstance(node, ast.Expr):
        is_call = isinstance(node.value, ast.Call)
        is_printing = is_call and ".".join(_dotted_path(node.value.func)) in PRINTING  # type: ignore[attr-defined]
        return is_printing or isinstance(node.value, ast.Constant)
    if isinstance(node, ast.If) and _dotted_path(node.test) == ["TYPE_CHECKING"]:
        return not node.orelse
    return isinstance(node, ast.Import | ast.ImportFrom)


def _is_message(node: ast.AST) -> bool:
    pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
    texts = [piece.value for piece in pieces if isinstance(piece, ast.Constant)]
    return any(isinstance(text, str) and PROSE.match(text) for text in texts)


def _dotted_path(node: ast.AST) -> list[str]:
    """`a.b.c` as its three names. Empty for any other expression."""
    if isinstance(node, ast.Attribute) and (start := _dotted_path(node.value)):
        return [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def _assigned_names(tree: ast.AST) -> list[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    stored = [node for node in names if isinstance(node.ctx, ast.Store)]
    stored.sort(key=lambda node: (node.lineno, node.col_offset))
    return list(dict.fromkeys(node.id for node in stored))


def _statements(tree: ast.AST) -> Iterable[ast.AST]:
    """At any depth. Quicker than `ast.walk`, which also visits expressions."""
    for child in ast.iter_child_nodes(tree):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


@cache
def _module_file(name: str) -> Path | None:
    """A module's source file, found without importing it."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # `__main__`, in a script
        return None
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    for folder in spec.submodule_search_locations or ():
        place = Path(folder, *rest)
        for path in (place / "__init__.py", place.with_suffix(".py")):
            # Some file systems would find the module task.py for the class Task.
            if path.is_file() and any(entry.stem == rest[-1] for entry in place.parent.iterdir()):
                return path
    return None
