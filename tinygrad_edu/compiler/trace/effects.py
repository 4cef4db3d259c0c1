"""Finds out whether the function of a scan changes anything outside itself. If it does, one step cannot stand for all.

The walk has seen what there was before the compiled function began. This looks at what is there in the middle of the
trace, when arrays are tracers and the function has made objects of its own.
"""

import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.op import Wrapper
from ...engine import Tensor
from ...engine.state import Listener
from ...ops import Function, Op, is_builtin
from ..state.attributes import attributes_of, may_use
from ..state.inspection import (
    COLLECTIONS,
    WRAPPERS,
    is_library,
    is_opaque,
    is_transparent,
    is_trusted,
    is_value,
    names_in,
    slots_of,
)
from ..state.places import MISSING, Attribute
from ..state.walk import Walk
from .calls import is_traced, var_of
from .stand_ins import StandIn, Untraceable


class Snapshot:
    """All that the function `f` can reach, as it is now."""

    def __init__(self, f: Function, walk: Walk) -> None:
        self._walk = walk
        self._found: list[tuple[str, Any]] = [("the function", f)]
        # A function may import a module, and so reach it by no variable.
        self._found += [(x.place.name, x.value) for x in walk.holders if type(x.value) is types.ModuleType]
        self._contents: dict[int, Any] = {}  # by id, what is in each array and generator that is not a tracer
        self._hidden = ""  # the name of something whose changes cannot be seen
        seen = set()
        for name, x in self._found:
            if id(x) not in seen:
                seen.add(id(x))
                self._found += self._parts(name, x)

    def _parts(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        """What `x` holds, with a name for each."""
        if is_traced(x):
            yield name, var_of(x)
        elif type(x) in (StandIn, Untraceable) or x is MISSING or (type(x) is not tuple and is_value(x)):
            return
        elif isinstance(x, np.ndarray):
            self._contents[id(x)] = hash(x.tobytes())
        elif isinstance(x, np.random.Generator):
            self._contents[id(x)] = repr(x.bit_generator.state)
        elif isinstance(x, Tensor):
            value, node = x.value, x.node
            gradient = vars(node).get("_gradient") if isinstance(node, Listener) else node.grad
            # Reading .data puts a copy in the place of a tracer, and that is no change.
            parts = (var_of(value) if is_traced(value) else value, node, gradient, x.tracked)
            yield from ((name, part) for part in parts)
            yield from self._attributes(name, x)
        elif isinstance(x, Wrapper):
            yield name, x.value  # type: ignore[attr-defined]
        elif isinstance(x, (tuple, *COLLECTIONS)):
            yield from ((name, item) for item in ([*x, *x.values()] if isinstance(x, dict) else x))
            yield from self._attributes(name, x)
        elif isinstance(x, types.FunctionType):
            yield from self._variables(name, x)
        elif type(x) in WRAPPERS or isinstance(x, functools.partial):
            yield from (
                (name, getattr(x, part)) for part in WRAPPERS.get(type(x), ("func", "args", "keywords"))
            )
        elif isinstance(x, type | types.ModuleType):
            if not (is_trusted(x) or is_library(x)):
                yield from self._attributes(name, x)
        elif is_transparent(x) or not is_trusted(type(x)) or (isinstance(x, Op) and not is_builtin(x)):
            yield from self._attributes(name, x)
        elif hasattr(x, "__wrapped__"):
            yield name, x.__wrapped__
        elif isinstance(
            owner := getattr(x, "__self__", None), (np.ndarray, np.random.Generator, *COLLECTIONS)
        ):
            yield name, owner  # as for `log.append`
        elif is_opaque(x) and (not is_library(type(x)) or isinstance(x, Iterator)):
            self._hidden = self._hidden or name

    def _attributes(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        walk = self._walk
        yield from ((name, kind) for kind in (type(x), *getattr(x, "__bases__", ())))
        for key, value in attributes_of(x).items():
            is_machinery = key == "_abc_impl" or type(value) is types.MemberDescriptorType
            if may_use(x, key, walk.names, walk.constructed) and not is_machinery:
                yield f"{name}.{key}", value
        for key in () if isinstance(x, type) else slots_of(x):
            yield f"{name}.{key}", Attribute(x, key, "", "").get()

    def _variables(self, name: str, f: types.FunctionType) -> Iterator[tuple[str, Any]]:
        for variable, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            yield variable, Attribute(cell, "cell_contents", "", "").get()
        if not (is_trusted(f) or is_library(f)):
            yield from ((name, defaults) for defaults in (f.__defaults__, f.__kwdefaults__))
            yield from self._attributes(name, f)
            for variable in names_in(f.__code__).globals:
                yield variable, f.__globals__.get(variable, MISSING)

    def change(self, later: "Snapshot") -> str:
        """What has happened between this snapshot and a later one, or "" if nothing has."""
        if self._hidden:
            return f"it can reach `{self._hidden}`, whose changes cannot be seen"
        end = [("its variables", MISSING)]
        for (name, before), (other, after) in zip(self._found + end, later._found + end):
            if before is not after or self._contents.get(id(before)) != later._contents.get(id(after)):
                return f"it changes `{other if len(later._found) > len(self._found) else name}`"
        return ""
