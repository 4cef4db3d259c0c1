"""What every lowering needs: a way to be registered, a way to decline, and a graph to add its nodes to."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ...engine.containers import leaves
from ...ops import Function
from .graph import Graph
from .layouts import from_end, layout_for, to_end
from .nodes import NATIVE_TYPES, IRNode, View
from .trace import Primitive, Var


class Decline(Exception):
    """A lowering does not handle this call, so NumPy will make it."""


def require(condition: Any) -> None:
    """Decline unless `condition` holds."""
    if not condition:
        raise Decline


# The back end's way to do a contraction, which depends on its hardware: see `lower_products.contract`. It may decline.
Multiply: TypeAlias = Callable[[Graph, View, View, list[View], bool], tuple[View, IRNode]]
F = TypeVar("F", bound=Callable[..., View | list[View]])

LOWERINGS: dict[Primitive, tuple[Callable[..., View | list[View]], inspect.Signature]] = {}


def lowers(*primitives: Primitive) -> Callable[[F], F]:
    """Register `lowering(graph, call, /, *call.args, **call.kwargs)`, which gives the view of each result.

    A call whose arguments do not fit the lowering's parameters, such as `x.sum(where=mask)`, is declined for it.
    """

    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(primitives, (lowering, inspect.signature(lowering))))
        return lowering

    return register


class Lowered(Graph):
    """A graph that is being made from a trace. `views` has the view for each Var so far."""

    def __init__(self, inputs: list[Var], multiply: Multiply) -> None:
        super().__init__()
        self.multiply = multiply
        self.factors: dict[
            IRNode, tuple[View, View, View]
        ] = {}  # for each product: its view, and its two factors
        self.views = {var: self.new("input", var.form, var.shape, var.dtype or object).view for var in inputs}

    def operand(self, x: Any, dtype: Any = None) -> View:
        """The view for one of a call's arguments, cast to `dtype` if that is given."""
        require(isinstance(x, Var | np.ndarray | np.generic | int | float | list))
        require(not (isinstance(x, list) and any(isinstance(item, Var) for item in leaves(x))))
        view = self.views[x] if isinstance(x, Var) else self.constant(x)
        require(view.dtype in NATIVE_TYPES and view.size)
        return view if dtype is None else self.cast(view, dtype)

    def check(self, holds: View, status: int) -> None:
        """Make the program stop with `status` unless `holds` is true everywhere."""
        if holds.literal is None or not holds.literal:
            self.map("check", bool, holds, info=status)

    def viewed(self, x: View, function: Function) -> View:
        """The view that a NumPy function makes of `x`, or else of a copy, in the same layout if that will do."""
        view = x.through(function)
        if view is None and (axis := layout_for([x])) is not None:
            view = from_end(self.packed(to_end(x, axis)), axis).through(function)
        view = view or self.packed(x).through(function)
        if view is None:
            raise Decline
        return view

    def reshaped(self, x: View, shape: tuple[int, ...]) -> View:
        return self.viewed(x, lambda array: array.reshape(shape))
