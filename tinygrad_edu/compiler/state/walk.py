"""Decides what a trace may assume about each place that the function can reach.

Arrays, random generators and some numbers become inputs of the compiled program. Everything else is built into
the trace, and gets a guard. The first trace assumes much, since that is quick to check. Whatever is then seen to
change is `varying` in later traces: a number becomes an input, and an object may be any other like it.
"""

import collections
import copy
import enum
import inspect
from typing import Any

import numpy as np

from ...engine import Tensor
from ...engine.state import origin_condition
from ...ops import Function
from ..errors import RunPlain
from ..ir.trace import is_array
from .attributes import Holder, nothing_added
from .inspection import COLLECTIONS, is_opaque, is_transparent, is_value
from .places import MISSING, Attribute, Item, Place, TupleItem
from .reach import Reach

_LONG = 16  # a list or dict of more values than this is guarded as a whole


class Walk(Reach):
    """All that `function(*args, **kwargs)` can reach, sorted into `inputs`, `untraceable` and `guards`.

    With `assume_unused`, the walk takes it that the function does not use the lists that have changed, such as a
    log of losses whose name it happens to spell. They count as untraceable, so the trace fails if it does use one.
    """

    def __init__(
        self,
        function: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        varying: set[str],
        assume_unused: bool,
    ) -> None:
        super().__init__()
        self.function, self.args, self.kwargs = function, list(args), dict(kwargs)
        self.inputs: list[Place] = []
        self.untraceable: list[Place] = []
        self.known: dict[int, Holder] = {}  # every object that is no input and no value, by its id
        self.tensors: list[Holder] = []
        self.collections: list[tuple[Any, str]] = []  # each list, dict and set, with its name
        self._varying, self._assume_unused = varying, assume_unused

        self._add_arguments()
        self.add_fixed(function, getattr(function, "__name__", type(function).__name__))
        self.note_callable(function)
        while self.pending:
            while self.pending:
                self._visit(self.pending.popleft())
            self.add_named_attributes()
        for holder in self.holders:
            for condition in nothing_added(holder, self.names, self.guards):
                self.guards.add(condition, f"the attributes of {holder.place.name}")
        self._guard_identities()

    def _add_arguments(self) -> None:
        args, kwargs = self.args, self.kwargs
        keywords = f"[*kwargs] == {[*kwargs]}" if kwargs else "not kwargs"
        self.guards.add(f"len(args) == {len(args)} and {keywords}", "the number of arguments")
        code = getattr(self.function, "__code__", None)
        names = code.co_varnames[inspect.ismethod(self.function) : code.co_argcount] if code else ()
        for i in range(len(args)):
            name = names[i] if i < len(names) else f"argument {i}"
            self.add(Item(args, i, f"args[{i}]", name, argument=True))
        for key in kwargs:
            self.add(Item(kwargs, key, f"kwargs[{key!r}]", key, argument=True))

    def _varies(self, place: Place | None) -> bool:
        """Whether `place`, or something that it lies in, has been seen to change."""
        if place is None or not place.writable:
            return False
        return place.name in self._varying or self._varies(place.parent)

    def _visit(self, place: Place) -> None:
        value = self.found[place]
        if value is MISSING:
            self.guards.absence(place)
        elif place.writable and self._is_input(place, value):
            self.inputs.append(place)
        elif is_value(value) and not (isinstance(value, tuple) and place.name in self._varying):
            self.guards.equality(place, value)
            if isinstance(value, enum.Enum):  # it may have methods
                self.add_fixed(type(value), place.name)
        elif isinstance(value, tuple):
            self._visit_tuple(place, value)
        elif is_opaque(value) or self._may_be_unused(place, value):
            self._visit_opaque(place, value)
        else:
            if place.writable:
                self.note_callable(value)
            if id(value) in self.known:
                self.guards.identity(place, self.known[id(value)].variable)
            else:
                self._visit_object(place, value)

    def _is_input(self, place: Place, value: Any) -> bool:
        if is_array(value):
            ordinary = type(value) in (np.ndarray, np.memmap) or not isinstance(value, np.ndarray)
            return ordinary and value.dtype.kind in "biufc"
        is_float = type(value) is float or isinstance(value, np.floating)
        if is_float or isinstance(value, np.integer) or (type(value) is int and abs(value) < 2**63):
            owner = self.found[place.parent] if place.parent else None
            declared = place.key in getattr(type(owner), "jit_inputs", ())  # as a learning rate is
            is_argument = place.argument and not place.parent
            return declared or (is_float and is_argument) or place.name in self._varying
        return type(value) is np.random.Generator

    def _may_be_unused(self, place: Place, value: Any) -> bool:
        # `match` looks at an object without touching it.
        assume_unused = self._assume_unused and "__match_args__" not in self.names
        return (
            assume_unused and type(value) in (list, dict) and place.writable and place.name in self._varying
        )

    def _visit_opaque(self, place: Place, value: Any) -> None:
        if not place.writable:
            raise RunPlain(
                f"it is bound to `{place.name}` ({type(value).__name__}), which no trace can see into"
            )
        if self._varies(place):  # the function does not use it, so any other will do
            self.guards.kind(place, type(value))
        else:
            self.guards.identity(place, self.guards.bind(value))
        self.untraceable.append(place)

    def _visit_tuple(self, place: Place, value: tuple[Any, ...]) -> None:
        """A tuple that is still the same object has the same items, so those need no guards."""
        loose = place.argument or self._varies(place)
        if loose:
            variable = self.guards.kind(place, type(value))
            self.guards.add(f"len({variable}) == {len(value)}", place.name)
        else:
            self.guards.identity(place, variable := self.guards.bind(value))
        self.add_fixed(type(value), type(value).__name__)
        for i, item in enumerate(value):
            source = f"{variable}[{i}]" if loose else self.guards.bind(item)
            self.add(TupleItem(value, i, source, f"{place.name}[{i}]", place, variable, place.argument))

    def _visit_object(self, place: Place, value: Any) -> None:
        if self._may_be_replaced(place, value):
            variable = self.guards.kind(place, type(value))
        else:
            self.guards.identity(place, variable := self.guards.bind(value))
        holder = self.known[id(value)] = Holder(value, variable, place)
        if isinstance(value, Tensor):
            self._visit_tensor(holder)
        elif isinstance(value, COLLECTIONS):
            self._visit_collection(holder)
        self.enter(holder)

    def _may_be_replaced(self, place: Place, value: Any) -> bool:
        """Whether the trace should serve for any other object like `value`."""
        if isinstance(value, COLLECTIONS):
            return place.source not in self.guards.namespace
        if isinstance(value, Tensor):
            return self._varies(place) or (place.argument and not (value.tracked and value.op is None))
        return self._varies(place) and is_transparent(value)

    def _visit_tensor(self, holder: Holder) -> None:
        tensor, variable, place = holder.value, holder.variable, holder.place
        self.guards.add(f"{variable}.tracked" if tensor.tracked else f"not {variable}.tracked", place.name)
        if tensor.op is not None or variable not in self.guards.namespace:
            self.guards.add(origin_condition(tensor, variable, place.argument), place.name)
            self.add(
                Attribute(tensor, "squashed_from", f"{variable}.squashed_from", place.name, place, variable)
            )
        self.tensors.append(holder)
        is_data = place.argument and not (tensor.tracked and tensor.op is None)
        array = Attribute(tensor, "value", f"{variable}.value", place.name, place, variable, is_data)
        self.found[array] = tensor.value
        self.inputs.append(array)

    def _visit_collection(self, holder: Holder) -> None:
        value, variable, place, bind = holder.value, holder.variable, holder.place, self.guards.bind
        if _is_long_data(value):
            if place.argument and self._varies(place):
                raise RunPlain(f"`{place.name}` is a long list that changes; pass it as a NumPy array")
            rows = [row for row in value if type(row) is list]
            self.collections += [(x, place.name) for x in (value, *rows)]
            self.guards.add(f"same({variable}, {bind(copy.deepcopy(value))})", place.name)
            return

        self.collections.append((value, place.name))
        if isinstance(value, list | collections.deque):
            keys: Any = range(len(value))
            self.guards.add(f"len({variable}) == {len(value)}", place.name)
        else:
            keys = list(value)
            self.guards.keys(variable, keys, place.name)
            for key in keys:
                self.add_fixed(key, f"a key of {place.name}")
        for i, key in enumerate(() if isinstance(value, set | frozenset) else keys):
            source = f"{variable}[{repr(key) if type(key) in (int, str) else bind(key)}]"
            name = f"{place.name}[{repr(key) if is_value(key) else f'key {i}'}]"
            self.add(Item(value, key, source, name, place, variable, place.argument))

    def _guard_identities(self) -> None:
        """An object that may be replaced must not turn out to be one that the trace took for another."""
        loose = [h for h in self.known.values() if h.variable not in self.guards.namespace]
        if "id" in self.names:
            for holder in loose:
                self.guards.add(f"{holder.variable} is {self.guards.bind(holder.value)}", holder.place.name)
        self.keep_apart({type(h.value) for h in loose if not isinstance(h.value, COLLECTIONS)})

    def keep_apart(self, kinds: set[type]) -> None:
        """Require that the objects of these types stay different from each other."""
        alike = [h for h in self.known.values() if type(h.value) in kinds]
        loose = [f"id({h.variable})" for h in alike if h.variable not in self.guards.namespace]
        fixed = {id(h.value) for h in alike if h.variable in self.guards.namespace}
        if loose and len(alike) > 1:
            apart = [f"{x} not in {fixed}" for x in loose if fixed]
            apart += [f"len({{{', '.join(loose)}}}) == {len(loose)}"] * (len(loose) > 1)
            self.guards.add(" and ".join(apart), "which names share an object")


def _is_long_data(x: Any) -> bool:
    """Whether `x` is a long list or dict of values, or a list of rows of them."""
    if type(x) not in (list, dict):
        return False
    items = x.items() if type(x) is dict else [y for row in x for y in (row if type(row) is list else [row])]
    return len(items) > _LONG and all(map(is_value, items))
