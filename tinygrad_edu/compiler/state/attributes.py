"""Which attributes of an object some code could use, given the names that the code spells."""

import inspect
import keyword
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...engine import CustomOp, Tensor
from ...engine.containers import leaves
from ...engine.tensor import own_attributes
from .guards import Guards
from .inspection import is_library, is_trusted
from .places import Place

OWN_TRACES = "_jit_traces"  # the attribute in which an object keeps its compiled methods

# Code that spells one of these may reach any attribute.
_REFLECTION = {
    "vars", "getattr", "hasattr", "setattr", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple",
    "deepcopy", "__match_args__",
}  # fmt: skip
_MAY_CONSTRUCT = {"type", "__class__", "replace"}  # with these, code can call a class that it does not name
# Special methods run without being named, so all of them count, except that these need one of some names.
_ONLY_WITH = {
    **dict.fromkeys(("__repr__", "__str__", "__format__"), frozenset({"repr", "str", "format"})),
    **dict.fromkeys(("__getstate__", "__setstate__", "__reduce__"), frozenset({"copy", "deepcopy"})),
    "__eq__": frozenset({"__eq__", "index", "count"}),
}
TELLING = _REFLECTION | _MAY_CONSTRUCT | {"id", "repr", "str", "format", "copy"}  # even as names of globals
_PATCHABLE = {"forward", "loss", "step", "change"}  # the library's methods that someone might replace


@dataclass(eq=False)
class Holder:
    """An object, a class or a module, whose attributes may be state."""

    value: Any
    variable: str  # the Python expression for it
    place: Place
    done: set[str] = field(default_factory=set)  # the attributes that have become places


def attributes_of(x: Any) -> dict[str, Any]:
    """What `x` has in its `__dict__`, less what this library keeps there."""
    found = own_attributes(x) if isinstance(x, Tensor) else getattr(x, "__dict__", {})
    return {key: value for key, value in found.items() if key != OWN_TRACES}


def _is_module(x: Any) -> bool:
    return hasattr(type(x), "module_members")


def _may_hold_weights(x: Any) -> bool:
    is_empty = x is None or (isinstance(x, list | dict) and not x)
    return is_empty or any(_is_module(y) or (isinstance(y, Tensor) and y.op is None) for y in leaves(x))


def may_use(x: Any, key: str, names: set[str], constructed: set[type]) -> bool:
    """Whether code that spells `names`, and calls the classes `constructed`, could use `x.key`."""
    if key in ("__init__", "__new__", "__post_init__") and isinstance(x, type):
        return x in constructed or bool(names & _MAY_CONSTRUCT)
    if key in _ONLY_WITH:
        return bool(names & _ONLY_WITH[key])
    if key.startswith("__") and key.endswith("__"):
        return key not in ("__wrapped__", "__annotate__", "__annotate_func__") and callable(vars(x).get(key))
    if type(x) is CustomOp:
        return key in ("forward", "rules")
    if key in names or names & _REFLECTION:
        return True
    if type(x) is types.SimpleNamespace:  # its special methods are written in C
        return bool(names & {"__eq__", "repr"})
    # `parameters()` goes through all the attributes of a module.
    return (
        _is_module(x) and "module_members" in names and _may_hold_weights(getattr(x, "__dict__", {}).get(key))
    )


def source_of(x: Any, variable: str, key: str) -> str:
    """The expression for an entry of `vars(x)`. The quicker `x.key` will do if it runs no code of the user's."""
    hooks = (getattr(type(x), hook, None) for hook in ("__getattribute__", "__getattr__", "__setattr__"))
    direct = (
        key.isidentifier()
        and not keyword.iskeyword(key)
        and not any(map(inspect.isfunction, hooks))
        and not inspect.isdatadescriptor(inspect.getattr_static(type(x), key, None))
    )
    return f"{variable}.{key}" if direct else f"vars({variable})[{key!r}]"


def nothing_added(holder: Holder, names: set[str], guards: Guards) -> Iterator[str]:
    """Conditions under which the attributes that did not become places still do not matter."""
    x, variable, bind = holder.value, holder.variable, guards.bind
    probes = names & {"hasattr", "getattr"}
    if isinstance(x, Tensor):
        if probes:
            yield f"[*{bind(own_attributes)}({variable})] == {[*own_attributes(x)]}"
        if "name" in names:
            yield f"{variable}.name == {bind(x.name)}"
    elif not isinstance(x, type | types.ModuleType | types.FunctionType):
        yield from _nothing_added_to_object(holder, names, guards)
    elif not is_library(x):
        if probes:
            yield f"len({bind(vars(x))}) == {len(vars(x))}"
        bases = [base for base in getattr(x, "__mro__", ())[1:] if not is_trusted(base)]
        inherited = {key for base in bases for key in vars(base)} - vars(x).keys()
        for key in sorted(inherited & names):  # a subclass may come to override these
            yield f"{key!r} not in {bind(vars(x))}"


def _nothing_added_to_object(holder: Holder, names: set[str], guards: Guards) -> Iterator[str]:
    x, variable, bind = holder.value, holder.variable, guards.bind
    is_fixed = variable in guards.namespace
    if is_fixed and not (is_library(type(x)) or is_trusted(type(x))):  # reloading a module changes its class
        yield f"type({variable}) is {bind(type(x))}"
    if hasattr(x, "__dict__"):  # a new attribute may hide one of the class
        yield f"len({bind(vars(x)) if is_fixed else f'vars({variable})'}) == {len(vars(x))}"
    for key in sorted(_PATCHABLE & names):
        if inspect.isfunction(method := getattr(type(x), key, None)) and is_library(method):
            yield f"{bind(type(x))}.{key} is {bind(method)}"
    if _is_module(x) and "module_members" in names:  # what holds no weights now must not come to
        for key in sorted(attributes_of(x).keys() - holder.done - {"training"}):
            yield f"type({source_of(x, variable, key)}) is {bind(type(vars(x)[key]))}"
