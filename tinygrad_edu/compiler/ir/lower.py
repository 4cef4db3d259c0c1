"""Turns each call of a trace into nodes. A call that has no lowering is replayed through NumPy, so lowering is
only ever a speed-up."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...engine.containers import leaves, map_leaves
from ...ops import Function
from ...ops.indexing import ARRAY
from ..cpu.tiles import product
from .graph import Graph, Operand
from .lower_math import lower_ufunc
from .nodes import BAD_VALUE, NATIVE_TYPES, WRONG_ASSUMPTION, View
from .trace import Call, Var

_VIEWS = {
    "reshape", "ravel", "flatten", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "broadcast_to",
    "flip", "getitem", "matrix_transpose",
}  # fmt: skip
_MOST_PARTS = 4  # each is padded to the full size here; NumPy adds any number in linear time


class Decline(Exception):
    """This call is one for NumPy."""


def _basic(key: Any) -> tuple[Any, ...] | None:
    """A key of integers and slices, with a `...` so that it gives a view even of one entry. None for other keys."""
    key = key if isinstance(key, tuple) else (key,)
    if any(type(part) not in (int, slice, type(None), type(...)) for part in key):
        return None
    return key if ... in key else (*key, ...)


class Lowering(Graph):
    def __init__(self, inputs: list[Var], calls: list[Call]) -> None:
        super().__init__()
        self.views = {var: self.new("input", var.form, var.shape, var.dtype or object).view for var in inputs}
        for call in calls:
            with np.errstate(all="ignore"):
                self.views.update(zip(call.results, self._lower(call), strict=True))

    def _lower(self, call: Call) -> list[View]:
        variables = [x for x in leaves((call.args, call.kwargs)) if isinstance(x, Var)]
        if not variables:
            return [self.constant(x) for x in leaves(call.function(*call.args, **call.kwargs))]
        out = call.results[0]
        if len(call.results) == 1 and all(
            x.dtype in NATIVE_TYPES and 0 not in x.shape for x in (*variables, out)
        ):
            try:
                view = self._native(call, out)
                if view is not None and view.shape == out.shape and view.dtype == out.dtype:
                    return [view]
            except (Decline, TypeError, OverflowError):
                # A TypeError: arguments that the lowering does not take.
                pass
        args, kwargs = map_leaves(
            lambda x: Operand(self.views[x], x.form) if isinstance(x, Var) else x, (call.args, call.kwargs)
        )
        return self.replay(
            call.name, call.function, args, kwargs, [self.views[x] for x in variables], call.results
        )

    def _native(self, call: Call, out: Var) -> View | None:
        if call.name in _VIEWS:
            return self._view(call, out)
        lowering: Function | None = getattr(self, f"_lower_{call.name}", None)
        if lowering:
            return lowering(out, *call.args, **call.kwargs)  # type: ignore[no-any-return]
        return None if call.kwargs else lower_ufunc(self, call, [self.operand(x) for x in call.args])

    def operand(self, x: Any, dtype: Any = None) -> View:
        if not isinstance(x, Var | np.ndarray | np.generic | int | float | list) or (
            isinstance(x, list) and any(isinstance(item, Var) for item in leaves(x))
        ):
            raise Decline
        view = self.views[x] if isinstance(x, Var) else self.constant(x)
        if view.dtype not in NATIVE_TYPES or view.size == 0:
            raise Decline
        return view if dtype is None else self.cast(view, dtype)

    def check(self, holds: View, status: int) -> None:
        if holds.literal is None or not holds.literal:
            self.map("check", bool, holds, info=status)

    def _view(self, call: Call, out: Var) -> View | None:
        x, *rest = call.args
        if call.name == "getitem":
            if (key := _basic(rest[0])) is None:
                return self._gather(x, *(rest[0] if isinstance(rest[0], tuple) else rest))
            rest = [key]
        arguments = leaves((rest, call.kwargs))
        if any(isinstance(arg, Var) or (isinstance(arg, str) and arg != "C") for arg in arguments):
            return None
        if call.name in ("ravel", "flatten"):
            return self.reshaped(self.operand(x), out.shape)
        return self.viewed(self.operand(x), lambda array: call.function(array, *rest, **call.kwargs))

    def viewed(self, x: View, function: Function) -> View:
        """The view that a NumPy function makes of `x`, or failing that, of a copy of `x` in C order."""
        view = x.through(function) or self.packed(x).through(function)
        if view is None:
            raise Decline
        return view

    def reshaped(self, x: View, shape: tuple[int, ...]) -> View:
        return self.viewed(x, lambda array: array.reshape(shape))

    def _rows(self, rows: Any, n: int, random: bool) -> View:
        """Row numbers, checked to be in range, and with negative ones counted from the end."""
        view = self.operand(rows)
        if view.dtype.kind not in "iu" or random:
            raise Decline
        view, zero, limit = self.cast(view, np.int64), self.constant(0), self.constant(n)
        view = self.map(
            "where",
            np.int64,
            self.map("less", bool, view, zero),
            self.map("add", np.int64, view, limit),
            view,
        )
        inside = self.map("greater_equal", bool, view, zero), self.map("less", bool, view, limit)
        self.check(self.map("bitwise_and", bool, *inside), BAD_VALUE)
        return self.packed(view)

    def _gather(self, table: Any, rows: Any, *others: Any) -> View | None:
        if any(not isinstance(part, slice) or part != slice(None) for part in others):
            return None
        view = self.operand(table)
        if not view.shape:
            return None
        numbers = self._rows(rows, view.shape[0], getattr(rows, "random", False))
        return self.add(
            "gather", "gather", numbers.shape + view.shape[1:], view.dtype, (self.packed(view), numbers)
        )

    def _lower_scatter_add(self, out: Var, g: Any, *arrays: Any, key: Any, shape: Any) -> View | None:
        values = self.operand(g)
        if not arrays:
            return self._assemble(out, [(..., self.constant(0, out.dtype)), (key, values)])
        if (
            not shape
            or key[0] != ARRAY
            or any(part != slice(None) for part in key[1:])
            or out.dtype.kind != "f"
        ):
            return None
        numbers = self._rows(arrays[0], shape[0], getattr(arrays[0], "random", False))
        values = self.packed(values.broadcast(numbers.shape + shape[1:]))
        return self.add("scatter", "scatter", out.shape, out.dtype, (values, numbers))

    def _lower_add_parts(self, out: Var, *inputs: Any, keys: dict[int, Any]) -> View | None:
        if len(keys) > _MOST_PARTS:
            return None
        total = self.operand(inputs[0])
        for i, key in keys.items():
            part = self._lower_scatter_add(
                out, *inputs[i : i + 1 + key.count(ARRAY)], key=key, shape=out.shape
            )
            if part is None:
                return None
            total = self.map("add", out.dtype, total, part)
        return total

    def _assemble(self, out: Var, parts: list[tuple[Any, View]]) -> View:
        """An array whose part `[key]` is `view`, for each pair in turn."""
        blank = self.new("assemble", "assemble", out.shape, out.dtype).view
        places, views = [], []
        for key, view in parts:
            key = _basic(key)
            place = blank.through(operator.itemgetter(key)) if key else None
            if place is None or len(view.shape) > len(place.shape):
                raise Decline
            places.append((place.strides, place.offset))
            views.append(self.cast(view, out.dtype).broadcast(place.shape))
        return self.add("assemble", "assemble", out.shape, out.dtype, tuple(views), tuple(places))

    def _lower_assigned(self, out: Var, array: Any, key: Any, value: Any) -> View | None:
        value = self.operand(value)
        if out.dtype.kind != "f" and value.dtype != out.dtype:
            return None
        return self._assemble(out, [(..., self.operand(array)), (key, value)])

    def _lower_concatenate(self, out: Var, arrays: Any, axis: int = 0) -> View:
        parts, start, before = [], 0, (slice(None),) * (operator.index(axis) % len(out.shape))
        for view in map(self.operand, arrays):
            parts.append(((*before, slice(start, start := start + view.shape[axis])), view))
        return self._assemble(out, parts)

    def _lower_stack(self, out: Var, arrays: Any, axis: int = 0) -> View:
        before = (slice(None),) * (operator.index(axis) % len(out.shape))
        return self._assemble(out, [((*before, i), self.operand(x)) for i, x in enumerate(arrays)])

    def _lower_astype(self, out: Var, x: Any, dtype: Any = None, copy: bool = True) -> View | None:
        view = self.operand(x)
        if out.dtype.kind in "iu" and view.dtype != out.dtype:
            unsure = out.dtype not in (np.int32, np.int64) if view.dtype.kind == "f" else x.form == "python"
            if unsure:  # what NumPy does with a value that does not fit is its own affair
                return None
        return self.cast(view, out.dtype)

    _lower_copy = _lower_array = _lower_asarray = _lower_astype

    def _lower_item(self, out: Var, x: Any) -> View:
        return self.cast(self.operand(x)._replace(shape=(), strides=()), out.dtype)

    def _lower_zeros_like(self, out: Var, *args: Any, **kwargs: Any) -> View:
        return self.constant(0, out.dtype).broadcast(out.shape)

    _lower_empty_like = _lower_zeros_like

    def _lower_ones_like(self, out: Var, *args: Any, **kwargs: Any) -> View:
        return self.constant(1, out.dtype).broadcast(out.shape)

    def _lower_where(self, out: Var, condition: Any, x: Any, y: Any) -> View:
        choices = self.operand(x, out.dtype), self.operand(y, out.dtype)
        return self.map("where", out.dtype, self.operand(condition, bool), *choices)

    def _lower_clip(self, out: Var, x: Any, low: Any, high: Any) -> View | None:
        view = self.operand(x, out.dtype)
        for op, bound in (("maximum", low), ("minimum", high)):
            view = view if bound is None else self.map(op, out.dtype, view, self.operand(bound, out.dtype))
        return view if out.dtype.kind == "f" else None

    def _reduce(self, op: str, out: Var, x: Any, axis: Any = None, *, keepdims: bool = False) -> View:
        view = self.operand(x, out.dtype)
        if not isinstance(axis, int | tuple | None) or not isinstance(keepdims, bool):
            raise Decline
        axes = (
            tuple(range(len(view.shape)))
            if axis is None or not view.shape
            else normalize_axis_tuple(axis, len(view.shape))
        )
        if math.prod(view.shape[i] for i in axes) == 1:
            return self.reshaped(view, out.shape)
        return self.add("reduce", op, out.shape, out.dtype, (view,), axes)

    def _lower_sum(self, *args: Any, **kwargs: Any) -> View:
        return self._reduce("add", *args, **kwargs)

    def _lower_max(self, *args: Any, **kwargs: Any) -> View:
        return self._reduce("maximum", *args, **kwargs)

    def _lower_min(self, *args: Any, **kwargs: Any) -> View:
        return self._reduce("minimum", *args, **kwargs)

    _lower_any, _lower_all = _lower_max, _lower_min  # over booleans

    def _lower_mean(self, out: Var, x: Any, *args: Any, **kwargs: Any) -> View:
        total = self._lower_sum(out, x, *args, **kwargs)
        return self.map(
            "divide", out.dtype, total, self.constant(self.operand(x).size // total.size, out.dtype)
        )

    def _lower_matmul(self, out: Var, a: Any, b: Any) -> View | None:
        left, right = self.operand(a, out.dtype), self.operand(b, out.dtype)
        if out.dtype.kind != "f" or len(right.shape) > 2 or not left.shape or not right.shape:
            return None
        k = left.shape[-1]
        result = product(self, self.reshaped(left, (-1, k)), self.reshaped(right, (k, -1)))
        return result and self.reshaped(result, out.shape)

    _lower_dot = _lower_matmul

    def _lower_checked(self, out: Var, values: Any, valid: Any, message: str) -> View | None:
        if out.random:  # checks run first, and that would change the order of the draws
            return None
        self.check(self.operand(valid), BAD_VALUE)
        return self.operand(values)

    def _lower_assume(self, out: Var, value: Any, expected: Any) -> View:
        self.check(self.map("same_bits", bool, self.operand(value), self.operand(expected)), WRONG_ASSUMPTION)
        return self.constant(True)
