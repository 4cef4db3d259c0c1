"""What can be told about a function or an object without running it."""

import argparse
import dis
import enum
import functools
import numbers
import sys
import types
from typing import Any, NamedTuple

import numpy as np

# Code from these holds no state of the user's, so the walk does not read it.
_TRUSTED = sys.stdlib_module_names | {
    "numpy",
    "scipy",
    "cupy",
    "cupyx",
    "pandas",
    "tqdm",
    "torch",
    "jax",
    "sklearn",
}
_OWN_CORE = ("tinygrad_edu.ops", "tinygrad_edu.engine", "tinygrad_edu.compiler")
# Code from these reads or changes the world outside.
_OUTSIDE = {
    "time", "datetime", "random", "_random", "secrets", "uuid", "os", "posix", "nt", "sys", "io", "_io", "pathlib",
    "logging", "warnings", "_warnings", "socket", "subprocess", "threading", "pprint", "tqdm", "torch",
}  # fmt: skip
OUTSIDE_BUILTINS = {"print", "input", "open", "eval", "exec", "globals", "breakpoint"}
# Code that names one of these may reach any attribute.
REFLECTION = {
    "vars",
    "getattr",
    "hasattr",
    "setattr",
    "__dict__",
    "attrgetter",
    "asdict",
    "astuple",
    "copy",
    "deepcopy",
}
_VALUES = (
    type(None),
    type(...),
    str,
    bytes,
    numbers.Number,
    range,
    slice,
    frozenset,
    enum.Enum,
    np.dtype,
    np.generic,
)
_PLAIN_BASES = (object, types.SimpleNamespace, argparse.Namespace, *argparse.Namespace.__bases__)


def is_trusted(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _TRUSTED or (module or "").startswith(_OWN_CORE)


def is_library(module: str | None) -> bool:
    """The layers and optimizers: their code is read, but nobody rebinds their globals or their methods."""
    return (module or "").partition(".")[0] == "tinygrad_edu"


def is_outside(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _OUTSIDE


def is_value(x: Any) -> bool:
    """Whether `x` can never change."""
    return isinstance(x, _VALUES) or (type(x) is tuple and all(map(is_value, x)))


def same(a: Any, b: Any) -> bool:
    """Whether two values, or lists of them, are alike in type and content. Unlike ==, this tells 1 from 1.0."""
    if type(a) is not type(b):
        return False
    if type(a) in (tuple, list):
        return len(a) == len(b) and all(x is y or same(x, y) for x, y in zip(a, b))
    return repr(a) == repr(b) if isinstance(a, float | np.floating) else bool(a == b)


def is_transparent(x: Any) -> bool:
    """Whether all the state of the object `x` is in its attributes."""
    bases = [
        base
        for base in type(x).__mro__
        if base not in _PLAIN_BASES and base.__module__ not in ("abc", "typing")
    ]
    written_in_python = all(base.__flags__ & (1 << 9) and not base.__flags__ & (1 << 8) for base in bases)
    return written_in_python and not any(is_trusted(base.__module__) for base in bases)


class Names(NamedTuple):
    every: frozenset[str]  # globals, attributes and strings: whatever could name an attribute
    globals: tuple[str, ...]
    assigned: tuple[str, ...]  # the globals that it writes
    imports: tuple[str, ...]


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    """The names that a function's code uses, with those of the functions defined inside it."""
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    instructions = [(i.opname, i.argval) for i in dis.get_instructions(code)]

    def used_by(*opnames: str) -> list[str]:
        return [name for opname, name in instructions if opname in opnames]

    def merged(own: list[str], field: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*own, *(name for names in inner for name in getattr(names, field))]))

    return Names(
        frozenset(merged(list(code.co_names), "every")),
        merged(used_by("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"), "globals"),
        merged(used_by("STORE_GLOBAL", "DELETE_GLOBAL"), "assigned"),
        merged(used_by("IMPORT_NAME"), "imports"),
    )
