"""Lowers the calls that move entries about and compute nothing: views, copies, indexing and joining."""

import math
import operator
from typing import Any

import numpy as np

from ...engine.containers import leaves
from ...ops.indexing import ARRAY, fill
from . import primitives as p
from .layouts import blank, layout_for, to_end, without_repeats
from .lowering import Decline, Lowered, lowers, require
from .nodes import BAD_VALUE, Shape, View
from .trace import Call, Var

# Past this, NumPy does better, since it touches only the entries that are picked.
_MOST_ENTRIES = 4096


def _require_plain(*options: Any) -> None:
    """The options of a view must be known when compiling, and may ask for no order but C's."""
    require(not any(isinstance(x, Var) or (isinstance(x, str) and x != "C") for x in leaves(options)))


@lowers(p.VIEW, p.RESHAPE, p.WINDOWS)
def _view(graph: Lowered, call: Call, x: Any, /, *args: Any, **kwargs: Any) -> View:
    _require_plain(args, kwargs)
    kwargs.pop("copy", None)  # a node is never written to, so a copy and a view are alike
    return graph.viewed(graph.operand(x), lambda array: call.function(array, *args, **kwargs))


@lowers(p.FLATTEN)
def _flatten(graph: Lowered, call: Call, x: Any, /, order: Any = "C") -> View:
    _require_plain(order)
    return graph.reshaped(graph.operand(x), call.out.shape)


@lowers(p.COPY, p.CAST)
def _cast(
    graph: Lowered, call: Call, x: Any, /, dtype: Any = None, copy: bool = True, like: Any = None
) -> View:
    if isinstance(x, list | tuple):  # np.array([a, b])
        require(call.out.dtype.kind == "f")
        return assemble(graph, call.out.shape, call.out.dtype, _nested(graph, x, ()))
    view, dtype = graph.operand(x), call.out.dtype
    if dtype.kind in "iu" and view.dtype != dtype:
        # What NumPy does with a value that does not fit is its own affair.
        require(dtype in (np.int32, np.int64) if view.dtype.kind == "f" else x.form != "python")
    return graph.cast(view, dtype)


def _nested(graph: Lowered, x: Any, key: tuple[int, ...]) -> list[tuple[Any, View]]:
    """Each item of some nested lists, with its position."""
    if not isinstance(x, list | tuple):
        return [(key, graph.operand(x))]
    return [part for i, item in enumerate(x) for part in _nested(graph, item, (*key, i))]


@lowers(p.ITEM)
def _item(graph: Lowered, call: Call, x: Any, /) -> View:
    return graph.cast(graph.operand(x)._replace(shape=(), strides=()), call.out.dtype)


@lowers(p.ZEROS_LIKE, p.ONES_LIKE)
def _filled(graph: Lowered, call: Call, /, *args: Any, **kwargs: Any) -> View:
    return graph.constant(call.primitive is p.ONES_LIKE, call.out.dtype).broadcast(call.out.shape)


def _basic(key: Any) -> tuple[Any, ...] | None:
    """A key of integers and slices, with a `...` so that it gives a view even of one entry. None for other keys."""
    key = key if isinstance(key, tuple) else (key,)
    if any(type(part) not in (int, slice, type(None), type(...)) for part in key):
        return None
    return key if ... in key else (*key, ...)


def _are_whole_axes(parts: Any) -> bool:
    return all(isinstance(part, slice) and part == slice(None) for part in parts)


def _rows(graph: Lowered, rows: Any, n: int) -> View:
    """Row numbers, checked to be in range, and with negative ones counted from the end."""
    view = graph.operand(rows)
    require(view.dtype.kind in "iu" and not (isinstance(rows, Var) and rows.random))
    view, zero, limit = graph.cast(view, np.int64), graph.constant(0), graph.constant(n)
    is_negative, from_end = graph.map("less", bool, view, zero), graph.map("add", np.int64, view, limit)
    view = graph.map("where", np.int64, is_negative, from_end, view)
    inside = graph.map("greater_equal", bool, view, zero), graph.map("less", bool, view, limit)
    graph.check(graph.map("bitwise_and", bool, *inside), BAD_VALUE)
    return graph.packed(view)


def _fixed_positions(graph: Lowered, shape: Shape, key: Any) -> View | None:
    """The numbers of the entries that `key` picks, if it is more than row numbers, and is known when compiling."""
    parts = key if isinstance(key, tuple) else (key,)
    is_fixed = not any(isinstance(part, Var) for part in leaves(key))
    is_rows = np.asarray(parts[0]).dtype.kind in "iu" if is_fixed else True
    if (is_rows and _are_whole_axes(parts[1:])) or not is_fixed or math.prod(shape) > _MOST_ENTRIES:
        return None
    return graph.packed(graph.constant(np.arange(math.prod(shape)).reshape(shape)[key], np.int64))


@lowers(p.INDEX)
def _index(graph: Lowered, call: Call, x: Any, key: Any, /) -> View:
    table = graph.operand(x)
    if basic := _basic(key):
        return graph.viewed(table, operator.itemgetter(basic))
    if numbers := _fixed_positions(graph, table.shape, key):
        return graph.add("gather", "gather", numbers.shape, table.dtype, (graph.packed(table), numbers))
    rows, *others = key if isinstance(key, tuple) else (key,)
    require(table.shape and _are_whole_axes(others))
    numbers = _rows(graph, rows, table.shape[0])
    shape = numbers.shape + table.shape[1:]
    return graph.add("gather", "gather", shape, table.dtype, (graph.packed(table), numbers))


@lowers(p.SCATTER_ADD)
def _scatter_add(graph: Lowered, call: Call, g: Any, /, *arrays: Any, key: Any, shape: Any) -> View:
    out, values = call.out, graph.operand(g)
    if not arrays:
        return assemble(graph, out.shape, out.dtype, [(..., graph.constant(0, out.dtype)), (key, values)])
    require(out.shape and out.dtype.kind == "f")
    if numbers := _fixed_positions(graph, out.shape, fill(key, arrays)):
        picked = numbers.shape
    else:
        require(key[0] is ARRAY and _are_whole_axes(key[1:]))
        numbers = _rows(graph, arrays[0], out.shape[0])
        picked = numbers.shape + out.shape[1:]
    require(numbers.size)
    values = graph.packed(graph.cast(values, out.dtype).broadcast(picked))
    return graph.add("scatter", "scatter", out.shape, out.dtype, (values, numbers))


@lowers(p.ADD_PARTS)
def _add_parts(graph: Lowered, call: Call, /, *inputs: Any, keys: dict[int, Any]) -> View:
    """A part that has an array in its key is padded with zeros to the full size. The others are added in place."""
    out, parts = call.out, [(..., graph.operand(inputs[0]))]
    padded = sum(ARRAY in key for key in keys.values())
    require(padded <= 4 or parts[0][1].size <= _MOST_ENTRIES)
    for i, key in keys.items():
        value = graph.operand(inputs[i])
        require(out.dtype.kind == "f" or value.dtype == out.dtype)
        if ARRAY in key:
            arrays = inputs[i + 1 : i + 1 + key.count(ARRAY)]
            key, value = ..., _scatter_add(graph, call, inputs[i], *arrays, key=key, shape=out.shape)
        if len(parts) > 1 and out.dtype.kind == "f" and _basic(key) and _basic(key) == _basic(parts[-1][0]):
            # The loop that computes two parts for one place can add them, and then stores only their sum.
            value = graph.map("add", out.dtype, *(graph.cast(x, out.dtype) for x in (parts.pop()[1], value)))
        parts.append((key, value))
    return assemble(graph, out.shape, out.dtype, parts, "add_parts")


def assemble(
    graph: Lowered, shape: Shape, dtype: Any, parts: list[tuple[Any, View]], op: str = "assemble"
) -> View:
    """An array whose part `[key]` is `view`, for each pair in turn. With "add_parts", each is added instead."""
    largest = max((view for _, view in parts), key=lambda view: without_repeats(view).size)
    keeps_axes = all(len(view.shape) in (0, len(shape)) for _, view in parts)
    axis = layout_for([largest]) if keeps_axes else None
    array, placed = blank(shape, dtype, axis), []
    for key, view in parts:
        key = _basic(key)
        place = array.through(operator.itemgetter(key)) if key else None
        if place is None or len(view.shape) > len(place.shape):
            raise Decline
        last = axis if len(place.shape) == len(shape) else None
        placed.append((to_end(place, last), to_end(graph.cast(view, dtype).broadcast(place.shape), last)))
    return array._replace(node=graph.assemble(op, array.node, placed))


@lowers(p.ASSIGN)
def _assign(graph: Lowered, call: Call, array: Any, key: Any, value: Any, /) -> View:
    value = graph.operand(value)
    require(call.out.dtype.kind == "f" or value.dtype == call.out.dtype)
    out, row = call.out, key[0] if isinstance(key, tuple) and len(key) == 1 else key
    if isinstance(row, Var) and not row.shape:  # out[i] = v, where i is known only when the program runs
        require(len(value.shape) < len(out.shape))
        numbers = graph.constant(np.arange(out.shape[0]).reshape(-1, *[1] * (len(out.shape) - 1)))
        chosen = graph.map("equal", bool, numbers, _rows(graph, row, out.shape[0]))
        return graph.map("where", out.dtype, chosen, graph.cast(value, out.dtype), graph.operand(array))
    return assemble(graph, out.shape, out.dtype, [(..., graph.operand(array)), (key, value)])


@lowers(p.ASSIGN_OP)
def _assign_op(graph: Lowered, call: Call, array: Any, value: Any, /, *arrays: Any, key: Any) -> View:
    return _assign(graph, call, array, fill(key, arrays), value)


def _axes_before(out: Var, arrays: Any, axis: Any) -> tuple[slice, ...]:
    """The start of the key that puts one of `arrays` in its place along `axis`."""
    require(isinstance(arrays, list | tuple) and isinstance(axis, int | np.integer))
    return (slice(None),) * (axis % len(out.shape))  # type: ignore[no-any-return]


@lowers(p.CONCATENATE)
def _concatenate(graph: Lowered, call: Call, arrays: Any, /, axis: Any = 0) -> View:
    parts, start, before = [], 0, _axes_before(call.out, arrays, axis)
    for view in map(graph.operand, arrays):
        parts.append(((*before, slice(start, start := start + view.shape[axis])), view))
    return assemble(graph, call.out.shape, call.out.dtype, parts)


@lowers(p.STACK)
def _stack(graph: Lowered, call: Call, arrays: Any, /, axis: Any = 0) -> View:
    before = _axes_before(call.out, arrays, axis)
    return assemble(
        graph,
        call.out.shape,
        call.out.dtype,
        [((*before, i), graph.operand(x)) for i, x in enumerate(arrays)],
    )
