"""Finds the places that a function can reach, by following the names in its code.

An attribute counts if any code reached so far spells its name. That code may be a method, which spells more
names, so the search goes round until it finds nothing new.
"""

import collections
import functools
import importlib.util
import inspect
import keyword
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...engine import Tensor
from ...engine.containers import leaves
from ...engine.lifetime import own_attributes
from ...ops import Op
from ..errors import RunPlain, TraceError
from . import inspection
from .guards import Guards
from .inspection import REFLECTION, WRAPPERS, is_library, is_opaque, is_trusted
from .places import Attribute, Item, PartialArguments, Place

MAX_PLACES = 50_000
OWN_TRACES = "_jit_traces"  # the attribute in which an object keeps its compiled methods

# Special methods run without being named, so all of them count, except that these need one of some names in use.
_ONLY_WITH = {
    **dict.fromkeys(("__repr__", "__str__", "__format__"), frozenset({"repr", "str", "format"})),
    **dict.fromkeys(("__getstate__", "__setstate__", "__reduce__"), frozenset({"copy", "deepcopy"})),
    "__eq__": frozenset({"__eq__", "index", "count"}),
    "__hash__": frozenset({"__eq__", "hash", "get"}),
}
_PATCHABLE = {"forward", "loss", "step", "change"}  # the library's methods that someone might replace
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_MAY_CONSTRUCT = {"type", "__class__", "replace"}  # with these, code can call a class that it does not name
_TELLING = REFLECTION | _MAY_CONSTRUCT | {"id", "repr", "str", "format", "hash", "copy"}


@dataclass(eq=False)
class Holder:
    """An object, a class or a module, whose attributes may be state."""

    value: Any
    variable: str  # the Python expression for it
    place: Place
    done: set[str] = field(default_factory=set)


def attributes_of(x: Any) -> dict[str, Any]:
    """What `x` has in its `__dict__`, less what this library keeps there."""
    found = own_attributes(x) if isinstance(x, Tensor) else getattr(x, "__dict__", {})
    return {key: value for key, value in found.items() if key != OWN_TRACES}


def _is_module(x: Any) -> bool:
    return hasattr(type(x), "_members")


def _holds_weights(x: Any) -> bool:
    return any(_is_module(y) or (isinstance(y, Tensor) and y.op is None) for y in leaves(x))


class Reach:
    """Queues places in `pending`. `Walk` takes them from there, and hands back the objects in them to `enter`."""

    def __init__(self) -> None:
        self.guards = Guards()
        self.found: dict[Place, Any] = {}  # every place, with what it held
        self.pending: collections.deque[Place] = collections.deque()
        self.holders: list[Holder] = []
        self.names = {"__call__"}
        self.only_called: dict[tuple[int, str], bool] = {}  # for each global, whether code only ever calls it
        self._constructed: set[type] = set()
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

    def _add_code_in(self, tree: Any, name: str) -> None:
        for x in leaves(tree):
            if (callable(x) or type(x) in WRAPPERS) and not is_opaque(x):
                self.add_fixed(x, name)

    def _add_attribute(self, owner: Any, key: str, name: str, kind: type[Place] = Attribute) -> None:
        holder = self.guards.bind(owner)
        self.add(kind(owner, key, f"{holder}.{key}", name, holder=holder))

    def note_class(self, place: Place, kind: type) -> None:
        """A class that is kept in a variable may be called. One that is only an object's type is not."""
        if place.writable:
            self._constructed.update(kind.__mro__)

    def enter(self, x: Any, variable: str, place: Place) -> None:
        """Queue the places inside `x`, which later calls will know as `variable`."""
        name = place.name
        if place.writable and inspect.isfunction(x) and x.__name__ in _TELLING:  # imported under another name
            self.names.add(x.__name__)
        if isinstance(x, types.FunctionType):
            self._enter_function(x, place)
        elif type(x) in WRAPPERS:
            for part in WRAPPERS[type(x)]:
                self.add_fixed(
                    getattr(x, part), (name.rpartition(".")[0] or "self") if part == "__self__" else name
                )
        elif isinstance(x, functools.partial):
            self._add_attribute(x, "args", f"{name}.args", PartialArguments)
            self.add_fixed(x.keywords, f"{name}.keywords")
            self.add_fixed(x.func, name)
        elif isinstance(x, type | types.ModuleType):
            if not is_trusted(x) and (isinstance(x, type) or not is_library(x)):
                self.holders.append(Holder(x, variable, place))
                for base in (*getattr(x, "__bases__", ()), type(x)):
                    self._add_code_in(base, base.__name__)
        elif isinstance(x, Op):
            if not x.builtin:
                self.names |= {"forward", "rules"}
                self._enter_object(x, variable, place)
        elif isinstance(x, Tensor) or inspection.is_transparent(x) or not is_trusted(type(x)):
            self._enter_object(x, variable, place)
        elif hasattr(x, "__wrapped__"):
            self.add_fixed(x.__wrapped__, name)

    def _enter_object(self, x: Any, variable: str, place: Place) -> None:
        if is_library(type(x)) and hasattr(x, "_follow"):  # an optimizer's state cannot move during a trace
            x._follow()
        self.holders.append(Holder(x, variable, place))
        self.add_fixed(type(x), type(x).__name__)
        if variable in self.guards.namespace and not (is_library(type(x)) or is_trusted(type(x))):
            self.guards.add(f"type({variable}) is {self.guards.bind(type(x))}", f"the class of {place.name}")
        if hasattr(x, "__dict__") and not isinstance(x, Tensor):  # a new attribute may hide one of the class
            attributes = (
                self.guards.bind(vars(x)) if variable in self.guards.namespace else f"vars({variable})"
            )
            self.guards.add(f"len({attributes}) == {len(vars(x))}", f"the attributes of {place.name}")

    def _enter_function(self, function: types.FunctionType, place: Place) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if is_trusted(function) or is_library(function):
            if hasattr(function, "__wrapped__"):
                self.add_fixed(function.__wrapped__, place.name)
            for name, cell in cells.items():
                self._add_code_in(Attribute(cell, "cell_contents", "", "").get(), name)
            if not is_trusted(function):
                self._read_library_code(function)
            return

        names, variable = inspection.names_in(code), self.guards.bind(function)
        self.names |= names.attributes | (names.globals.keys() & _TELLING)
        self.holders.append(Holder(function, variable, place))
        # Reloading a module in a notebook gives the old functions new code.
        self.guards.add(
            f"{variable}.__code__ is {self.guards.bind(code)}", f"the code of {function.__name__}"
        )
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._add_attribute(function, key, f"the defaults of {function.__name__}")
        for name, cell in cells.items():
            if name != "__class__":  # what super() uses
                self._add_attribute(cell, "cell_contents", name)
        scope = function.__globals__
        for name, called in names.globals.items():
            self.only_called[id(scope), name] = self.only_called.get((id(scope), name), True) and called
            self.add(Item(scope, name, f"{self.guards.bind(scope)}[{name!r}]", name))
        for name, dots in names.imports:
            self._enter_import(
                importlib.util.resolve_name("." * dots + name, scope.get("__package__")), function
            )

    def _read_library_code(self, function: types.FunctionType) -> None:
        names = inspection.names_in(function.__code__)
        self.names |= names.attributes - _TELLING - {"name", "__eq__"}
        for name in names.globals:
            self._add_code_in(function.__globals__.get(name), name)

    def _enter_import(self, module: str, function: types.FunctionType) -> None:
        if inspection.is_outside(module):
            raise TraceError(
                f"te.jit cannot compile {function.__name__}, which imports {module}; use it outside"
            )
        for name in () if is_trusted(module) else (module, module.partition(".")[0]):
            place = Item(sys.modules, name, f"{self.guards.bind(sys.modules)}[{name!r}]", name)
            (self.add if name in sys.modules else self.guards.absence)(place)

    def add_named_attributes(self) -> None:
        """Queue the attributes that the code read so far could use."""
        for holder in list(self.holders):
            x = holder.value
            keys = [*attributes_of(x), *([] if isinstance(x, type) else inspection.slots_of(x))]
            for key in keys:
                if key not in holder.done and self._may_use(x, key):
                    holder.done.add(key)
                    self._add_member(holder, key)

    def _may_use(self, x: Any, key: str) -> bool:
        if key in _CONSTRUCTORS and isinstance(x, type):
            return x in self._constructed or not self.names.isdisjoint(_MAY_CONSTRUCT)
        if key in _ONLY_WITH:
            return not self.names.isdisjoint(_ONLY_WITH[key])
        if key.startswith("__") and key.endswith("__"):
            return key != "__wrapped__" and callable(vars(x).get(key))
        compared = type(x) is types.SimpleNamespace and not self.names.isdisjoint({"__eq__", "repr"})
        if key in self.names or self.names & REFLECTION or compared:
            return not is_trusted(x) or not isinstance(x, Op) or key in ("forward", "rules")
        if _is_module(x) and "_members" in self.names:  # `parameters()` goes through all the attributes
            value = getattr(x, "__dict__", {}).get(key)
            return value is None or _holds_weights(value) or (isinstance(value, list | dict) and not value)
        return False

    def _add_member(self, holder: Holder, key: str) -> None:
        x, variable, name = holder.value, holder.variable, f"{holder.place.name}.{key}"
        if isinstance(x, type):
            self._add_class_member(x, key, name)
        elif key not in getattr(x, "__dict__", ()):
            self.add(Attribute(x, key, f"{variable}.{key}", name, holder.place, variable))
        else:
            self.add(Item(vars(x), key, _source(x, variable, key), name, holder.place, variable))

    def _add_class_member(self, kind: type, key: str, name: str) -> None:
        member, holder = vars(kind)[key], self.guards.bind(kind)
        if isinstance(member, classmethod) and not is_library(kind):
            self.names.add("__class__")  # its `cls(...)` may call any subclass
        if is_library(kind):
            self._add_code_in(member, name)
        elif key != "_abc_impl" and not (
            inspect.isdatadescriptor(member) and is_opaque(member)
        ):  # as a slot is
            self.add(Attribute(kind, key, f"{self.guards.bind(vars(kind))}[{key!r}]", name, holder=holder))

    def guard_additions(self) -> None:
        """Guard against new attributes, where the number of attributes is no guide."""
        for holder in self.holders:
            for condition in self._without_additions(holder):
                self.guards.add(condition, f"the attributes of {holder.place.name}")

    def _without_additions(self, holder: Holder) -> Iterator[str]:
        x, variable = holder.value, holder.variable
        bind, probes = self.guards.bind, self.names & {"hasattr", "getattr"}
        if isinstance(x, Tensor):
            if probes:
                yield f"[*{bind(own_attributes)}({variable})] == {[*own_attributes(x)]}"
            if "name" in self.names:
                yield f"{variable}.name == {bind(x.name)}"
        elif not isinstance(x, type | types.ModuleType | types.FunctionType):
            for key in sorted(_PATCHABLE & self.names):
                if inspect.isfunction(method := getattr(type(x), key, None)) and is_library(method):
                    yield f"{bind(type(x))}.{key} is {bind(method)}"
            if _is_module(x) and "_members" in self.names:  # what holds no weights now must not come to
                for key in sorted(attributes_of(x).keys() - holder.done - {"training"}):
                    yield f"type({_source(x, variable, key)}) is {bind(type(vars(x)[key]))}"
        elif not is_library(x):
            if probes:
                yield f"len({bind(vars(x))}) == {len(vars(x))}"
            bases = [base for base in getattr(x, "__mro__", ())[1:] if not is_trusted(base)]
            inherited = {key for base in bases for key in vars(base)} - vars(x).keys()
            for key in sorted(inherited & self.names):  # a subclass may come to override these
                yield f"{key!r} not in {bind(vars(x))}"


def _source(x: Any, variable: str, key: str) -> str:
    """The expression for an entry of `vars(x)`. The quicker `x.key` will do if it runs no code of the user's."""
    kind = type(x)
    hooks = (getattr(kind, hook, None) for hook in ("__getattribute__", "__getattr__", "__setattr__"))
    direct = (
        key.isidentifier()
        and not keyword.iskeyword(key)
        and not any(map(inspect.isfunction, hooks))
        and not inspect.isdatadescriptor(inspect.getattr_static(kind, key, None))
    )
    return f"{variable}.{key}" if direct else f"vars({variable})[{key!r}]"
