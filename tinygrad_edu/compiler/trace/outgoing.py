"""How to make again, on a later call, what a function returned or stored.

Each outgoing value becomes a recipe. One object that goes out twice gets one recipe, and so is still one object.
"""

import collections
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine import Tensor
from ...engine.squashing import squashed
from ...engine.state import leaf_tensor, result_tensor, with_squashing
from ...engine.tensor import own_attributes
from ...ops import Function, Op, is_builtin
from ..errors import NotYet, RunPlain
from ..ir.primitives import COPY, ONES_LIKE
from ..ir.trace import Call, Var, is_array
from ..state.inspection import is_transparent, is_trusted, is_value, slots_of
from ..state.places import Place, set_attribute
from ..state.walk import Walk
from .calls import is_traced, value_of, var_of
from .recording import Recording
from .stand_ins import StandIn, Untraceable


@dataclass(eq=False)
class Existing:
    """Something that is there before the call: a constant, or an object that the function found."""

    source: str


@dataclass(eq=False)
class Computed:
    """A new array or number, which the program computes."""

    var: Var
    in_tensor: bool = False  # an array with no axes will do for a NumPy scalar


@dataclass(eq=False)
class Made:
    """A new object: `function(*parts)`."""

    function: Function
    parts: list["Recipe"]


Recipe = Existing | Computed | Made


def _with_attributes(x: Any, keys: list[str], *values: Any) -> Any:
    for key, value in zip(keys, values):
        set_attribute(x, key, value)
    return x


def _sequence(kind: Any, *items: Any) -> Any:
    return tuple.__new__(kind, items) if issubclass(kind, tuple) else kind(items)


def _mapping(empty: dict[Any, Any], *items: Any) -> dict[Any, Any]:
    mapping = empty.copy()  # a defaultdict keeps its factory
    for key, value in zip(items[::2], items[1::2]):
        mapping[key] = value
    return mapping


class Outgoing:
    """Writes the recipes for one trace."""

    def __init__(self, walk: Walk, recording: Recording, inputs: dict[int, Place]) -> None:
        """`inputs` has, for the id of each tracer or tuple that was swapped in, the place that it was put in."""
        self._walk, self._recording, self._inputs = walk, recording, inputs
        self._recipes: dict[int, tuple[Any, Recipe]] = {}
        self._ones = {call.results[0] for call in recording.calls if call.primitive is ONES_LIKE}
        self.copied: list[Any] = []  # the tracers that go out as new arrays
        self.vars: set[Var] = set()  # all that the program has to give out
        self.passed_on: list[Place] = []  # the inputs that go out as the very objects that came in

    def _constant(self, x: Any) -> Existing:
        return Existing(self._walk.guards.bind(x))

    def _made(self, function: Function, *parts: Any) -> Made:
        return Made(function, [x if isinstance(x, Recipe) else self._constant(x) for x in parts])

    def recipe(self, x: Any) -> Recipe:
        """The recipe for `x`."""
        if id(x) not in self._recipes:
            self._recipes[id(x)] = x, self._new_recipe(x)
        return self._recipes[id(x)][1]

    def copy_of(self, x: Any, in_tensor: bool = True) -> Recipe:
        """The recipe for a tensor's value or gradient, which shares its memory with nothing."""
        if x is None:
            return self._constant(None)
        if is_traced(x) and not var_of(x).constant:
            self.vars.add(var_of(x))
            return Computed(var_of(x), in_tensor)
        value = value_of(x) if is_traced(x) else x
        var = Var.of(value, settled=True)
        self._recording.add(Call(COPY, "copy", np.copy, (value.copy(),), {}, [var]))
        return Computed(var)

    def _new_recipe(self, x: Any) -> Recipe:
        place = self._inputs.get(id(x))
        if place and not place.in_tensor:
            self.passed_on.append(place)
            return Existing(place.source)
        if type(x) is Untraceable:
            bool(x)  # refuses
        if is_traced(x) or is_array(x):
            if x.dtype is None or x.dtype.kind not in "biufc":
                raise RunPlain("it returns or stores an array that does not hold numbers")
            self.copied += [x] * (is_traced(x) and var_of(x).form == "array")
            return self.copy_of(x, in_tensor=False)
        if id(x) in self._walk.known:
            return Existing(self._walk.known[id(x)].variable)
        if type(x) is StandIn:
            return self._constant(x.unwrapped())
        if (is_value(x) and not isinstance(x, tuple)) or isinstance(x, np.ufunc | type) or _is_shared_code(x):
            return self._constant(x)
        if isinstance(x, Tensor):
            return self._tensor(x)
        return self._container(x)

    def _tensor(self, x: Tensor) -> Recipe:
        array, grad = self.copy_of(x.value), self._gradient(x.grad_value)
        if x.tracked and x.op is not None:
            made = self._made(result_tensor, array, grad, x.name)
        else:
            made = self._made(leaf_tensor, array, grad, x.name, type(x), x.tracked)
        if note := squashed(x):
            logits = (self.recipe if isinstance(note.logits, Tensor) else self.copy_of)(note.logits)
            made = self._made(with_squashing, made, note.op, logits)
        return self._attributes(made, own_attributes(x))

    def _gradient(self, grad: Any) -> Recipe:
        if is_traced(grad) and var_of(grad) in self._ones and not grad.shape and grad.device == "cpu":
            return self._constant(grad.dtype.type(1))  # a loss's own gradient costs a step nothing
        return self.copy_of(grad)

    def _attributes(self, made: Made, attributes: dict[str, Any]) -> Made:
        values = map(self.recipe, attributes.values())
        return self._made(_with_attributes, made, [*attributes], *values) if attributes else made

    def _container(self, x: Any) -> Recipe:
        kind = type(x)
        if kind in (list, tuple, set, frozenset) or (isinstance(x, tuple) and hasattr(kind, "_fields")):
            return self._made(_sequence, kind, *map(self.recipe, x))
        if kind in (dict, collections.OrderedDict, collections.defaultdict):
            (empty := x.copy()).clear()
            return self._made(_mapping, empty, *(self.recipe(part) for item in x.items() for part in item))
        if not is_transparent(x):
            raise NotYet(
                f"it returns or stores a new {kind.__name__}, which is no array, number, list or dict"
            )
        slots = {key: getattr(x, key) for key in slots_of(x) if hasattr(x, key)}
        new = next(base for base in kind.__mro__ if is_trusted(base) and "__new__" in vars(base)).__new__
        return self._attributes(self._made(new, kind), getattr(x, "__dict__", {}) | slots)


def _is_shared_code(x: Any) -> bool:
    """Whether `x` is one of the libraries' own functions or ops, which is the same on every call."""
    if isinstance(x, Op):
        return is_builtin(x)
    return (
        callable(x)
        and is_trusted(x)
        and "<" not in getattr(x, "__qualname__", "<")
        and not hasattr(x, "__self__")
    )
