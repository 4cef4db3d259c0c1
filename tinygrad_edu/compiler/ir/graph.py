"""Builds nodes. Asking twice for the same computation gives the same node."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...ops import Function
from .layouts import SHORTEST_VECTOR, from_end, layout_for, moved_axis, overlaps, to_end, without_repeats
from .nodes import NATIVE_TYPES, IRNode, Kind, Shape, View, ancestors, squeezed
from .primitives import COPY
from .trace import Primitive, Var

_broadcast_shapes = functools.lru_cache(maxsize=256)(np.broadcast_shapes)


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
    turns = moved_axis(x) is not None and x.dtype.kind == "f" and squeezed(x.shape)[-1] >= SHORTEST_VECTOR
    return "transpose" if turns else "map"


class Graph:
    def __init__(self, nodes: Iterable[IRNode] = ()) -> None:
        self.nodes = list(nodes)
        self.step_inputs: set[IRNode] = set()  # while the body of a scan is lowered: its carry and its rows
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

    def is_hoisted(self, node: IRNode) -> bool:
        """Whether a scan's body is being lowered, and `node` will be computed once, before the loop."""
        return bool(self.step_inputs) and self.step_inputs.isdisjoint(ancestors([node]))

    def constant(self, value: Any, dtype: Any = None) -> View:
        array = np.array(value, dtype, order="C")
        if array.size > 1 and array.tobytes() == array.flat[:1].tobytes() * array.size:
            return self.constant(array.flat[0]).broadcast(array.shape)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = self.new("constant", "constant", array.shape, array.dtype, info=array)
        return self._known[key].view

    def map(self, op: str, dtype: Any, *args: View, info: Any = None) -> View:
        shape = _broadcast_shapes(*(x.shape for x in args))
        # Along an axis where every argument repeats, the result does too, so it is computed once.
        args = tuple(x.broadcast(shape) for x in args)
        needed = tuple(n if any(x.strides[axis] for x in args) else 1 for axis, n in enumerate(shape))
        args = tuple(View(x.node, needed, x.strides, x.offset) for x in args)
        if (axis := layout_for(args)) is not None:
            args = tuple(to_end(self.contiguous(x, axis) if x.strides[axis] else x, axis) for x in args)
        return from_end(self.add("map", op, args[0].shape, dtype, args, info), axis).broadcast(shape)

    def reduce(self, op: str, x: View, axes: Shape) -> View:
        """`op` over `axes` of `x`. The result has only the other axes."""
        kept = [i for i in range(len(x.shape)) if i not in axes]
        if all(x.shape[i] == 1 for i in axes):
            return x.transposed(kept)
        axis = layout_for([x])
        order = sorted(range(len(x.shape)), key=lambda i: i == axis)
        shape = tuple(1 if i in axes else x.shape[i] for i in order)
        total = self.add("reduce", op, shape, x.dtype, (to_end(x, axis),), tuple(map(order.index, axes)))
        return from_end(total, axis).transposed(kept)

    def assemble(self, op: str, blank: IRNode, parts: list[tuple[View, View]]) -> IRNode:
        """A node like `blank`, made from each (place, values) in turn. With "add_parts", those after the first add."""
        place, first = parts[0]
        base = first.node
        is_padded = base.kind == "assemble" and len(base.args) == 2 and base.args[0].literal == 0
        is_same = base.shape == blank.shape and (first.strides, first.offset) == (place.strides, place.offset)
        if op == "add_parts" and is_padded and is_same and base.args[0].size == base.size:
            # The total so far is zeros with one part in them, so that part can be added like the others.
            parts = [*((View(blank, x.shape, *at), x) for x, at in zip(base.args, base.info)), *parts[1:]]
        places = tuple((place.strides, place.offset) for place, _ in parts)
        return self.add("assemble", op, blank.shape, blank.dtype, tuple(x for _, x in parts), places).node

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

    def contiguous(self, x: View, axis: int) -> View:
        """`x` with a stride of 1 along `axis`, copied only if it has to be."""
        n, step = x.shape[axis], x.strides[axis]
        if step == 1 or n == 1:
            return x
        if step and min(x.strides) >= 0 and x.node.size % (n * step) == 0 and overlaps(x):
            # Copying windows would copy each entry many times. If the node is a stack of n × step matrices whose rows
            # the other axes never cross, it is enough to transpose those.
            start = x.offset % (n * step)
            others = [pair for i, pair in enumerate(zip(x.shape, x.strides)) if i != axis]
            if start + sum((length - 1) * jump for length, jump in others if jump % (n * step)) < step:
                stack = View(x.node, (x.node.size // (n * step), step, n), (n * step, 1, step), 0)
                strides = [jump * n if jump % (n * step) else jump for jump in x.strides]
                strides[axis] = 1
                return View(self.packed(stack).node, x.shape, tuple(strides), x.offset - start + start * n)
        entries = to_end(without_repeats(x), axis)
        copy = self.packed(entries._replace(shape=(*entries.shape[:-1], n)))
        return from_end(copy, axis)._replace(shape=x.shape)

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
