"""Finds the state that a function can reach, by following the names in its code.

Arrays, random generators and some numbers become inputs of the compiled program. Everything else is built into
the trace, and gets a guard: a Python condition that holds for as long as the trace is still right.
"""

import collections
import functools
import keyword
import sys
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import same_bits
from ..ops import Op
from .errors import RunPlain, TraceError
from .inspection import (
    OUTSIDE_BUILTINS,
    REFLECTION,
    is_library,
    is_outside,
    is_transparent,
    is_trusted,
    is_value,
    names_in,
    same,
)
from .places import MISSING, Attribute, Item, Place
from .tracer import is_array

MAX_PLACES = 50_000


@dataclass
class Guard:
    condition: str
    place: Place


class Walk:
    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], varying: set[str]
    ) -> None:
        self.objects: dict[str, Any] = {"same": same, "same_bits": same_bits}  # the globals of the guards
        self.guards: list[Guard] = []
        self.found: dict[Place, Any] = {}  # every place, with what it held
        self.inputs: list[Place] = []
        self.untraceable: list[Place] = []
        self.tensors: dict[Tensor, tuple[str, Place]] = {}  # with the expression that names each
        self.collections: dict[
            int, tuple[Any, Any, str]
        ] = {}  # each list, dict and set, a copy of it, and its name
        self.instances: list[tuple[Any, str, set[str]]] = []  # each object, its name, and the attributes done
        self._varying = varying  # the names of numbers that have been seen to change
        self._names = {"__call__"}
        self._bound: dict[int, str] = {}
        self._seen: dict[int, tuple[Any, str]] = {}
        self._shared: dict[tuple[int, str], Place] = {}
        self._pending: collections.deque[Place] = collections.deque()

        self.arguments = [list(args), dict(kwargs)]
        self._guard_arguments(function)
        self._enter(function, getattr(function, "__name__", "the function"))
        while self._pending or self._more_attributes():
            while self._pending:
                self._visit(self._pending.popleft())

    def bind(self, x: Any) -> str:
        """The name under which guards can refer to `x`."""
        name = self._bound.setdefault(id(x), f"o{len(self._bound)}")
        self.objects[name] = x
        return name

    def is_bound(self, x: Any) -> bool:
        return id(x) in self._bound

    def guard(self, place: Place, condition: str) -> None:
        self.guards.append(Guard(condition, place))

    def _guard_arguments(self, function: Any) -> None:
        args, kwargs = self.arguments
        shape = f"len(args) == {len(args)} and " + (f"[*kwargs] == {[*kwargs]}" if kwargs else "not kwargs")
        self.guard(Item(self.arguments, 0, "args", "the number of arguments"), shape)
        code = getattr(function, "__code__", None)
        names = code.co_varnames[isinstance(function, types.MethodType) : code.co_argcount] if code else ()
        for i in range(len(args)):
            self._add(
                Item(args, i, f"args[{i}]", names[i] if i < len(names) else f"argument {i}", argument=True)
            )
        for key in kwargs:
            self._add(Item(kwargs, key, f"kwargs[{key!r}]", key, argument=True))

    def _add(self, place: Place) -> None:
        if len(self.found) >= MAX_PLACES:
            raise RunPlain(f"it can reach more than {MAX_PLACES:,} Python values, such as {place.name}")
        self.found[place] = place.get()
        self._pending.append(place)

    def attribute(self, owner: Any, key: str, name: str, **details: Any) -> Attribute:
        plain = key.isidentifier() and not keyword.iskeyword(key) and not isinstance(owner, type)
        source = f"{self.bind(owner)}.{key}" if plain else f"{self.bind(owner)}.__dict__[{key!r}]"
        return Attribute(owner, key, source, name, **details)

    def _visit(self, place: Place) -> None:
        """Decide what a trace may assume about the value in `place`."""
        value, source = self.found[place], place.source
        if value is MISSING:
            if isinstance(place, Item):
                self.guard(place, f"{place.key!r} not in {self.bind(place.owner)}")
        elif self._is_input(place, value):
            self.inputs.append(place)
        elif is_array(value):
            if type(value) is not np.ndarray or value.dtype.kind == "O":
                raise RunPlain(f"`{place.name}` is an array of a kind that it cannot compile")
            self.guard(place, f"same_bits({source}, {self.bind(value.copy())})")
        elif is_value(value):
            exact = value is None or isinstance(value, bool)
            self.guard(place, f"{source} is {value}" if exact else self._same(source, value))
        elif isinstance(value, Tensor):
            self._visit_tensor(place, value)
        elif isinstance(value, list | tuple | dict | set | collections.deque):
            self._visit_collection(place, value)
        else:
            self.guard(
                place, f"{source} {'==' if isinstance(value, types.MethodType) else 'is'} {self.bind(value)}"
            )
            if not self._enter(value, place.name):
                if not place.swappable:
                    raise TraceError(
                        f"te.jit cannot compile a function that is bound to `{place.name}`, {value!r}"
                    )
                self.untraceable.append(place)

    def _same(self, source: str, value: Any) -> str:
        return f"({source} is {self.bind(value)} or same({source}, {self.bind(value)}))"

    def _is_input(self, place: Place, value: Any) -> bool:
        if not place.swappable:
            return False
        if is_array(value):
            return value.dtype.kind in "biufc" and (
                type(value) in (np.ndarray, np.memmap) or not isinstance(value, np.ndarray)
            )
        if type(value) in (int, float) or isinstance(value, np.integer | np.floating):
            declared = isinstance(place, Attribute) and place.key in getattr(
                type(place.owner), "_varying", ()
            )
            float_argument = (
                place.argument and place.parent is None and isinstance(value, float | np.floating)
            )
            return declared or float_argument or place.name in self._varying
        return type(value) is np.random.Generator

    def _first_sight(self, place: Place, value: Any, variable: str) -> bool:
        """Guard the type of a value that later calls may replace by another like it, and give it a variable."""
        if id(value) in self._seen:
            self.guard(place, f"{place.source} is {self._seen[id(value)][1]}")
            return False
        self._seen[id(value)] = value, variable
        if variable in self.objects:
            self.guard(place, f"{place.source} is {variable}")
        else:
            self.guard(place, f"type({variable} := {place.source}) is {self.bind(type(value))}")
        return True

    def _visit_tensor(self, place: Place, tensor: Tensor) -> None:
        trained = tensor._tracked and tensor.op is None
        variable = self.bind(tensor) if trained else f"v{len(self.guards)}"
        if self._first_sight(place, tensor, variable):
            self.guard(place, f"{variable}._tracked" if tensor._tracked else f"not {variable}._tracked")
            if not trained:
                self.guard(place, f"{variable}.op is {self.bind(tensor.op)}")
            self.tensors[tensor] = variable, place
            array = Attribute(
                tensor, "_array", f"{variable}._array", place.name, place.argument and not trained, place
            )
            self.found[array] = tensor._array
            self.inputs.append(array)
            self._enter(type(tensor), type(tensor).__name__)

    def _visit_collection(self, place: Place, value: Any) -> None:
        variable = f"v{len(self.guards)}"
        if not self._first_sight(place, value, variable):
            return
        self._enter(type(value), type(value).__name__)
        contents = dict(value) if isinstance(value, dict) else list(value)
        self.collections[id(value)] = value, contents, place.name
        if isinstance(value, set) or (
            isinstance(value, list) and len(value) > 16 and all(map(is_value, value))
        ):
            self.guard(place, f"same([*{variable}], {self.bind(contents)})")
            return
        keys = list(value) if isinstance(value, dict) else range(len(value))
        ordered = isinstance(value, dict) and len(value) > 1
        self.guard(
            place, f"[*{variable}] == {self.bind(keys)}" if ordered else f"len({variable}) == {len(value)}"
        )
        swappable = place.swappable or not isinstance(value, tuple)
        for key in keys:
            source = f"{variable}[{key if type(key) is int else self.bind(key)}]"
            self._add(Item(value, key, source, f"{place.name}[{key!r}]", place.argument, place, swappable))

    def _enter(self, x: Any, name: str) -> bool:
        """Look inside an object that is known by identity. False means that there is no seeing inside it."""
        if isinstance(x, types.MethodType):
            return all(
                [self._enter(x.__self__, name.rpartition(".")[0] or "self"), self._enter(x.__func__, name)]
            )
        module = x.__name__ if isinstance(x, types.ModuleType) else getattr(x, "__module__", None)
        if is_outside(module) or (
            isinstance(x, types.BuiltinFunctionType) and x.__name__ in OUTSIDE_BUILTINS
        ):
            return False
        if isinstance(x, types.BuiltinFunctionType | types.MethodWrapperType):
            return isinstance(x.__self__, types.ModuleType | type | None)
        if id(x) in self._seen:
            return True
        if isinstance(x, types.FunctionType):
            self._enter_function(x)
        elif isinstance(x, functools.partial):
            for key in ("func", "args", "keywords"):
                self._add(self.attribute(x, key, f"{name}.{key}", swappable=False))
        elif isinstance(x, Op):
            for function in () if x.builtin else (x.forward, *x.rules):
                self._enter(function, name)
        elif isinstance(x, type | types.ModuleType):
            owners = x.__mro__ if isinstance(x, type) else [x]
            for owner in owners[1:]:
                self._enter(owner, owner.__name__)
            if not is_trusted(module) and not (isinstance(x, types.ModuleType) and is_library(module)):
                self.instances.append((x, name, set()))
        elif is_transparent(x):
            self._enter(type(x), type(x).__name__)
            self.instances.append((x, name, set()))
            if hasattr(x, "__dict__"):
                count = Attribute(x, "__dict__", "", f"the attributes of {name}")
                self.guard(count, f"len({self.bind(x)}.__dict__) == {len(vars(x))}")
        elif hasattr(x, "__wrapped__"):  # another compiled function, or one of NumPy's
            self._enter(x.__wrapped__, name)
        elif not isinstance(x, np.ufunc) and type(x).__module__ != "numpy.lib._index_tricks_impl":
            return False
        self._seen[id(x)] = x, ""
        return True

    def _enter_function(self, function: types.FunctionType) -> None:
        self._seen[id(function)] = function, ""
        module, code = function.__globals__.get("__name__"), function.__code__
        cells = [
            self.attribute(cell, "cell_contents", n)
            for n, cell in zip(code.co_freevars, function.__closure__ or ())
        ]
        if is_trusted(module):  # a decorator's wrapper, say: only the function that it wraps matters
            for cell in cells:
                if callable(cell.get()):
                    self._enter(cell.get(), cell.name)
            return
        names = names_in(code)
        self._names |= names.every - REFLECTION if is_library(module) else names.every
        for cell in cells:
            if self._is_new(cell):
                self._add(cell)
        if is_library(module):
            for name in names.globals:
                held = function.__globals__.get(name)
                for x in held.values() if isinstance(held, dict) else [held]:
                    self._enter(x, name)
            return
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._add(self.attribute(function, key, f"the defaults of {function.__name__}"))
        self.instances.append((function, function.__name__, set()))
        for name in names.globals:
            place = Item(function.__globals__, name, f"{self.bind(function.__globals__)}[{name!r}]", name)
            if self._is_new(place) and (
                name in place.owner or name in names.assigned or name in OUTSIDE_BUILTINS
            ):
                self._add(place)
                if name in OUTSIDE_BUILTINS and name not in place.owner:
                    self.untraceable.append(place)
        for name in names.imports:
            if is_outside(name):
                raise TraceError(
                    f"te.jit cannot compile {function.__name__}, which imports {name}; use it outside"
                )
            self._enter(sys.modules.get(name), name)

    def _is_new(self, place: Place) -> bool:
        """Several functions may share a global or a closure cell."""
        return self._shared.setdefault((id(place.owner), place.key), place) is place

    def _more_attributes(self) -> bool:
        """Add the attributes that the code read so far could name. Reading more code may add more."""
        before = len(self._seen), len(self.found)
        everything = not self._names.isdisjoint(REFLECTION - {"copy"})
        for x, name, done in list(self.instances):
            is_class, is_module = isinstance(x, type), isinstance(x, types.ModuleType)
            lists_itself = hasattr(
                type(x), "_members"
            )  # a module finds its layers by going through its attributes
            slots = [
                key for base in type(x).__mro__ for key in getattr(base, "__slots__", ()) if not is_class
            ]
            for key in [*getattr(x, "__dict__", ()), *slots]:
                special = key.startswith("__") and key.endswith("__")
                if special:
                    wanted = is_class and isinstance(vars(x)[key], types.FunctionType) and key != "__init__"
                    wanted = wanted or (key == "__init__" and is_class and x.__name__ in self._names)
                else:
                    wanted = key in self._names or lists_itself or (everything and not is_module)
                if wanted and key not in done:
                    done.add(key)
                    self._add_member(x, key, f"{name}.{key}")
        return before != (len(self._seen), len(self.found))

    def _add_member(self, x: Any, key: str, name: str) -> None:
        place = self.attribute(x, key, name)
        member = place.get()
        if isinstance(x, type):
            wrapped = [getattr(member, part, None) for part in ("fget", "fset", "__func__", "func")]
            wrapped = [function for function in wrapped if isinstance(function, types.FunctionType)]
            if (
                wrapped
                or is_library(x.__module__)
                or isinstance(member, types.MemberDescriptorType)
                or key == "_abc_impl"
            ):
                for function in wrapped or [member]:
                    self._enter(function, name)
                return
        self._add(place)
