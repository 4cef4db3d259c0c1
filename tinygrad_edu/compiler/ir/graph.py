"""Builds nodes. Asking twice for the same computation gives the same node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...ops import Function
from .nodes import NATIVE_TYPES, IRNode, Kind, Shape, View
from .primitives import COPY
from .trace import Primitive, Var


@dataclass(eq=False)
class Replay:
    """A call that NumPy will make. Its arguments hold an Operand wherever the trace had a Var."""

    primitive: Primitive
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    can_fail: bool
    results: list[IRNode] = field(default_factory=list)


@dataclass(eq=False)
class Operand:
    view: View
    form: str


def _kind_of_copy(x: View) -> Kind:
    by_columns = len(x.shape) == 2 and x.strides[0] == 1 and x.strides[1] not in (0, 1)
    return "transpose" if by_columns and x.dtype.kind == "f" and min(x.shape) >= 4 else "map"


class Graph:
    def __init__(self, nodes: Iterable[IRNode] = ()) -> None:
        self.nodes = list(nodes)
        self._known: dict[Any, IRNode] = {}

    def add(
        self, kind: Kind, op: str, shape: Shape, dtype: Any, args: tuple[View, ...] = (), info: Any = None
    ) -> View:
        key = (kind, op, shape, dtype, args, info)
        if key not in self._known:
            self._known[key] = self.new(kind, op, shape, dtype, args, info)
        return self._known[key].view

    def new(
        self, kind: Kind, op: str, shape: Shape, dtype: Any, args: tuple[View, ...] = (), info: Any = None
    ) -> IRNode:
        self.nodes.append(IRNode(kind, op, shape, np.dtype(dtype), args, info))
        return self.nodes[-1]

    def constant(self, value: Any, dtype: Any = None) -> View:
        array = np.array(value, dtype, order="C")
        if array.size > 1 and array.tobytes() == array.flat[:1].tobytes() * array.size:
            return self.constant(array.flat[0]).broadcast(array.shape)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = self.new("constant", "constant", array.shape, array.dtype, info=array)
        return self._known[key].view

    def map(self, op: str, dtype: Any, *args: View, info: Any = None) -> View:
        shape = np.broadcast_shapes(*(x.shape for x in args))
        # Along an axis where every argument repeats, the result does too, so it is computed once.
        args = tuple(x.broadcast(shape) for x in args)
        needed = tuple(n if any(x.strides[axis] for x in args) else 1 for axis, n in enumerate(shape))
        return self.add(
            "map", op, needed, dtype, tuple(x._replace(shape=needed) for x in args), info
        ).broadcast(shape)

    def cast(self, x: View, dtype: Any) -> View:
        if x.dtype == dtype:
            return x
        if x.literal is not None:
            return self.constant(np.array(x.literal).astype(dtype)).broadcast(x.shape)
        return self.map("cast", dtype, x)

    def copy(self, x: View) -> View:
        """A new node that holds the entries of `x` in C order."""
        if x.dtype in NATIVE_TYPES and x.size:
            return self.new(_kind_of_copy(x), "copy", x.shape, x.dtype, (x,)).view
        return self.replay(
            "copy", Replay(COPY, np.copy, (Operand(x, "array"),), {}, can_fail=False), [x], [x]
        )[0]

    def packed(self, x: View) -> View:
        """`x` in C order, copied only if it has to be."""
        if x.is_whole or not (x.dtype in NATIVE_TYPES and x.size):
            return x if x.is_whole else self.copy(x)
        return self.add(_kind_of_copy(x), "copy", x.shape, x.dtype, (x,))

    def replay(
        self, name: str, call: Replay, reads: list[View], results: list[Var] | list[View]
    ) -> list[View]:
        for result in results:
            if call.results:
                node = self.new("sibling", name, result.shape, result.dtype, (call.results[0].view,))
            else:
                node = self.new("replay", name, result.shape, result.dtype, tuple(reads), call)
            call.results.append(node)
        return [node.view for node in call.results]
