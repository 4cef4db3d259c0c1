"""Finds the places that a function can reach, by following the names in its code.

An attribute counts if any code reached so far spells its name. That code may be a method, which spells more
names, so the search goes round until it finds nothing new.
"""

import collections
import functools
import importlib.util
import inspect
import sys
import types
from typing import Any

from ...engine import Tensor
from ...engine.containers import leaves
from ...ops import Op, is_builtin
from ..errors import RunPlain
from .attributes import TELLING, Holder, attributes_of, may_use, source_of
from .guards import Guards
from .inspection import (
    WRAPPERS,
    is_library,
    is_opaque,
    is_outside,
    is_transparent,
    is_trusted,
    names_in,
    slots_of,
)
from .places import Attribute, Item, PartialArguments, Place

MAX_PLACES = 50_000


class Reach:
    """Queues places in `pending`. `Walk` takes them from there, and hands back the objects in them to `enter`."""

    def __init__(self) -> None:
        self.guards = Guards()
        self.found: dict[Place, Any] = {}  # every place, with what it held
        self.pending: collections.deque[Place] = collections.deque()
        self.holders: list[Holder] = []
        self.names = {"__call__"}  # the attributes that the code spells
        self.constructed: set[type] = set()  # the classes that it may call, with their bases
        self.only_called: dict[tuple[int, str], bool] = {}  # for each global, whether code only ever calls it
        self.imports_libraries = False  # some code imports NumPy, say, and so gets no stand-in for it
        self._taken: set[tuple[int, Any]] = set()

    def add(self, place: Place) -> None:
        """Queue `place`, unless it is known: several functions may share a global or a closure's cell."""
        if len(self.found) >= MAX_PLACES:
            raise RunPlain(f"it can reach more than {MAX_PLACES:,} Python values, such as `{place.name}`")
        if isinstance(place.owner, tuple) or (id(place.owner), place.key) not in self._taken:
            self._taken.add((id(place.owner), place.key))
            self.found[place] = place.get()
            self.pending.append(place)

    def add_fixed(self, x: Any, name: str) -> None:
        """Queue an object that is reached by a path that cannot change."""
        self.add(Place(x, None, self.guards.bind(x), name))

    def note_callable(self, x: Any) -> None:
        """A class that the code can get hold of may be called. One that is only an object's type is not."""
        if isinstance(x, type):
            self.constructed.update(x.__mro__)
        elif inspect.isfunction(x) and x.__name__ in TELLING:  # it may be imported under another name
            self.names.add(x.__name__)

    def _add_code_in(self, tree: Any, name: str) -> None:
        for x in leaves(tree):
            if (callable(x) or type(x) in WRAPPERS) and not is_opaque(x):
                self.add_fixed(x, name)

    def _add_attribute(self, owner: Any, key: str, name: str, kind: type[Place] = Attribute) -> None:
        holder = self.guards.bind(owner)
        self.add(kind(owner, key, f"{holder}.{key}", name, holder=holder))

    def _entry(self, scope: dict[str, Any], name: str) -> Item:
        return Item(scope, name, f"{self.guards.bind(scope)}[{name!r}]", name)

    def enter(self, holder: Holder) -> None:
        """Queue the places inside an object."""
        x, name = holder.value, holder.place.name
        if isinstance(x, types.FunctionType):
            (self._enter_own_function if is_trusted(x) or is_library(x) else self._enter_function)(holder)
        elif type(x) in WRAPPERS:
            owner = name.rpartition(".")[0] or "self"
            for part in WRAPPERS[type(x)]:
                self.add_fixed(getattr(x, part), owner if part == "__self__" else name)
        elif isinstance(x, functools.partial):
            self._add_attribute(x, "args", f"{name}.args", PartialArguments)
            self.add_fixed(x.keywords, f"{name}.keywords")
            self.add_fixed(x.func, name)
            self.note_callable(x.func)
        elif isinstance(x, type | types.ModuleType):
            if not is_trusted(x) and (isinstance(x, type) or not is_library(x)):
                self.holders.append(holder)
                self._add_code_in([*getattr(x, "__bases__", ()), type(x)], name)
        elif isinstance(x, Op):
            if not is_builtin(x):
                self.names |= {"forward", "rules"}
                self._enter_object(holder)
        elif isinstance(x, Tensor) or is_transparent(x) or not is_trusted(type(x)):
            self._enter_object(holder)
        elif hasattr(x, "__wrapped__"):
            self.add_fixed(x.__wrapped__, name)

    def _enter_object(self, holder: Holder) -> None:
        x = holder.value
        if is_library(type(x)) and hasattr(
            x, "follow_parameters"
        ):  # an optimizer's state cannot move during a trace
            x.follow_parameters()
        self.holders.append(holder)
        self.add_fixed(type(x), type(x).__name__)

    def _enter_function(self, holder: Holder) -> None:
        """A user's function: its code, defaults, closure, globals and imports may all change."""
        function, name = holder.value, holder.value.__name__
        names, scope = names_in(function.__code__), function.__globals__
        self.names |= names.attributes | (names.globals.keys() & TELLING)
        self.holders.append(holder)
        # Reloading a module in a notebook gives the old functions new code.
        self.guards.add(f"{holder.variable}.__code__ is {self.guards.bind(function.__code__)}", name)
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._add_attribute(function, key, f"the defaults of {name}")
        for variable, cell in _cells(function).items():
            if variable != "__class__":  # what super() uses
                self._add_attribute(cell, "cell_contents", variable)
        for variable, called in names.globals.items():
            self.only_called[id(scope), variable] = (
                self.only_called.get((id(scope), variable), True) and called
            )
            self.add(self._entry(scope, variable))
        for module, dots in names.imports:
            self._enter_import(
                importlib.util.resolve_name("." * dots + module, scope.get("__package__")), name
            )

    def _enter_import(self, module: str, importer: str) -> None:
        if is_outside(module):
            raise RunPlain(f"{importer} imports {module}, whose use no trace can see")
        self.imports_libraries |= is_trusted(module)
        for name in () if is_trusted(module) else (module, module.partition(".")[0]):
            (self.add if name in sys.modules else self.guards.absence)(self._entry(sys.modules, name))

    def _enter_own_function(self, holder: Holder) -> None:
        """A library's function needs no guards. It matters for the functions that it calls, as a decorator does."""
        function, name = holder.value, holder.place.name
        if hasattr(function, "__wrapped__"):
            self.add_fixed(function.__wrapped__, name)
        for variable, cell in _cells(function).items():
            self._add_code_in(Attribute(cell, "cell_contents", "", "").get(), variable)
        # A layer or an optimizer, which reads the attributes of the user's objects.
        if not is_trusted(function):
            names = names_in(function.__code__)
            self.names |= names.attributes - TELLING - {"name", "__eq__"}
            for variable in names.globals:
                found = function.__globals__.get(variable)
                if inspect.ismodule(found) and is_library(found):  # as in `prediction.predict(...)`
                    found = [vars(found).get(name) for name in sorted(names.attributes)]
                self._add_code_in(found, variable)

    def add_named_attributes(self) -> None:
        """Queue the attributes that the code read so far could use."""
        for holder in list(self.holders):
            x = holder.value
            for key in [*attributes_of(x), *([] if isinstance(x, type) else slots_of(x))]:
                if key not in holder.done and may_use(x, key, self.names, self.constructed):
                    holder.done.add(key)
                    self._add_member(holder, key)

    def _add_member(self, holder: Holder, key: str) -> None:
        x, variable, name = holder.value, holder.variable, f"{holder.place.name}.{key}"
        if isinstance(x, type):
            self._add_class_member(x, key, f"{x.__name__}.{key}")
        elif key in getattr(x, "__dict__", ()):
            source = source_of(x, variable, key)
            if (
                variable in self.guards.namespace
            ):  # the same object on each call: its dict is the quickest way in
                self.guards.add(f"{variable}.__dict__ is {self.guards.bind(vars(x))}", holder.place.name)
                source = f"{self.guards.bind(vars(x))}[{key!r}]"
            self.add(Item(vars(x), key, source, name, holder.place, variable))
        else:
            self.add(Attribute(x, key, f"{variable}.{key}", name, holder.place, variable))

    def _add_class_member(self, kind: type, key: str, name: str) -> None:
        member, bind = vars(kind)[key], self.guards.bind
        # A slot, say.
        is_machinery = key == "_abc_impl" or (inspect.isdatadescriptor(member) and is_opaque(member))
        if is_library(kind):
            self._add_code_in(member, name)
        elif not is_machinery:
            if isinstance(member, classmethod):  # its `cls(...)` may call any subclass
                self.names.add("__class__")
            self.add(Attribute(kind, key, f"{bind(vars(kind))}[{key!r}]", name, holder=bind(kind)))


def _cells(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
