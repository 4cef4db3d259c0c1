"""What can be told about a function or an object without running it."""

import argparse
import collections
import dis
import enum
import functools
import inspect
import numbers
import operator
import os
import sys
import types
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Tensor, no_grad
from ...ops import Op

# Code from these holds no state of the user's, so the walk does not read it.
SCIENTIFIC = {"numpy", "scipy", "cupy", "cupyx", "pandas", "jax", "sklearn", "numba"}
_HOME = os.path.dirname(os.__file__)
_OWN_CORE = (
    "tinygrad_edu.core",
    "tinygrad_edu.ops",
    "tinygrad_edu.engine",
    "tinygrad_edu.transforms",
    "tinygrad_edu.compiler",
)
# These only compute. The rest of Python's own packages may read or change the world outside.
_PURE = {
    "abc", "argparse", "bisect", "builtins", "cmath", "collections", "collections_abc", "contextlib",
    "copy", "dataclasses", "decimal", "enum", "fractions", "functools", "heapq", "itertools", "json", "math",
    "numbers", "operator", "re", "reprlib", "statistics", "string", "textwrap", "types", "typing",
}  # fmt: skip
_OUTSIDE = {"IPython", "dask", "joblib", "matplotlib", "mpi4py", "torch", "tqdm"}
OUTSIDE_BUILTINS = {"print", "input", "open", "eval", "exec", "globals", "breakpoint", "__import__"}
# Objects that only hold functions, and the attributes in which they hold them.
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func",),
    functools.partialmethod: ("func", "args", "keywords"),
}
COLLECTIONS = (list, dict, set, frozenset, collections.deque)

_VALUES = (type(None), type(...), str, bytes, numbers.Number, range, slice, enum.Enum, np.dtype, np.generic)
_READABLE = (types.FunctionType, types.ModuleType, type, functools.partial, Op, Tensor, tuple, *COLLECTIONS)
_STATELESS: tuple[type, ...] = (
    np.ufunc,
    type(no_grad()),
    *map(type, (np.r_, np.c_, np.s_)),
    np.finfo,
    np.iinfo,
    types.UnionType,
)
_PLAIN_BASES = (object, types.SimpleNamespace, argparse.Namespace, *argparse.Namespace.__bases__)
# Syntax that uses a name without spelling it.
_IMPLIED = {
    "FORMAT_VALUE": "repr", "FORMAT_SIMPLE": "repr", "FORMAT_WITH_SPEC": "repr", "CONVERT_VALUE": "repr",
    "CONTAINS_OP": "__eq__", **dict.fromkeys(("MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING"), "__match_args__"),
}  # fmt: skip


def package_of(x: Any) -> str:
    """The top-level package that `x`, or the module named `x`, comes from."""
    return _module_of(x).partition(".")[0]


def _module_of(x: Any) -> str:
    if isinstance(x, str | types.ModuleType):
        return x if isinstance(x, str) else x.__name__
    if isinstance(x, types.FunctionType):  # its own `__module__` may be that of a function that it wraps
        return str(x.__globals__.get("__name__"))
    has_own = isinstance(x, type) or (inspect.isroutine(x) and getattr(x, "__module__", None))
    return str((x if has_own else type(x)).__module__)


def is_trusted(x: Any) -> bool:
    """Whether `x` is code that keeps none of the user's state. Under pytest, every `assert` names some."""
    package = package_of(x)
    return (
        _is_standard(package)
        or package in SCIENTIFIC
        or package == "_pytest"
        or _module_of(x).startswith(_OWN_CORE)
    )


def _is_standard(package: str) -> bool:
    """Whether this is Python's own package, and not a user's file of the same name."""
    file = getattr(sys.modules.get(package), "__file__", None)
    return package in sys.stdlib_module_names and (
        not file or not file.endswith(".py") or file.startswith(_HOME)
    )


def is_library(x: Any) -> bool:
    """The layers and optimizers: their code is read, but nobody rebinds their globals or their methods."""
    # A schedule computes with Python's numbers, and the demo is a user of the library: both count as users' code.
    as_users = ("tinygrad_edu.optim.schedules", "tinygrad_edu.demo")
    return package_of(x) == "tinygrad_edu" and _module_of(x) not in as_users


def is_outside(x: Any) -> bool:
    """Whether `x` reads or changes the world outside Python's objects."""
    package = package_of(x)
    return package in _OUTSIDE or (_is_standard(package) and package.removeprefix("_") not in _PURE)


def is_value(x: Any) -> bool:
    """Whether `x` can never change."""
    return isinstance(x, _VALUES) or (type(x) in (tuple, frozenset) and all(map(is_value, x)))


def same(a: Any, b: Any) -> bool:
    """Whether two values, or collections of them, are alike in type and content. Unlike ==, 1 is not 1.0."""
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return same([*a], [*b]) and same([*a.values()], [*b.values()])
    if isinstance(a, list | tuple | collections.deque):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)  # so NaN equals NaN, and -0.0 differs from 0.0
    return a is b or (is_value(a) and bool(a == b))


def is_transparent(x: Any) -> bool:
    """Whether all the state of the object `x` is in its attributes."""
    return not any(
        is_trusted(base) or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        for base in type(x).__mro__
        if base not in _PLAIN_BASES and base.__module__ not in ("abc", "typing")
    )


def is_opaque(x: Any) -> bool:
    """Whether `x` can change, or act, where no walk can see it."""
    if type(x) in WRAPPERS:
        return any(is_opaque(getattr(x, part)) for part in WRAPPERS[type(x)])
    if is_value(x) or isinstance(x, _STATELESS):
        return False
    if is_outside(x) or hasattr(type(x), "cache_info"):
        return True
    if isinstance(x, _READABLE) or is_transparent(x):
        return False
    if hasattr(x, "__wrapped__"):  # another compiled function, or one of NumPy's
        return is_opaque(x.__wrapped__)
    if not inspect.isroutine(x) or hasattr(x, "dispatcher"):
        return True
    owner = getattr(x, "__self__", None)  # written in C: a function, or a method such as `losses.append`
    acts = package_of(x) == "builtins" and x.__name__ in OUTSIDE_BUILTINS
    return acts or not isinstance(owner, types.ModuleType | type | np.ufunc | None)


def slots_of(x: Any) -> list[str]:
    """The attributes that `x` keeps in `__slots__`, leaving out the engine's own."""
    return [
        key
        for base in type(x).__mro__
        if not is_trusted(base)
        for key, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


@dataclass
class Names:
    """The names that some code uses."""

    attributes: set[str] = field(default_factory=set)
    globals: dict[str, bool] = field(default_factory=dict)  # with whether all that it does is call them
    imports: list[tuple[str, int]] = field(default_factory=list)  # with the number of leading dots


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    """The names that a function's code uses, with those of the functions defined inside it."""
    names, codes = Names(), [code]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
        for position, i in enumerate(instructions):
            if i.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"):
                called = i.opname == "LOAD_GLOBAL" and "NULL" in i.argrepr  # a call pushes a NULL too
                names.globals[i.argval] = names.globals.get(i.argval, True) and called
            elif i.opname == "IMPORT_NAME":
                names.imports.append((i.argval, instructions[position - 2].argval))
            elif i.opname in _IMPLIED or (i.opname == "COMPARE_OP" and i.argval in ("==", "!=")):
                names.attributes.add(_IMPLIED.get(i.opname, "__eq__"))
            elif i.opcode in dis.hasname:
                names.attributes.add(i.argval)
    return names
