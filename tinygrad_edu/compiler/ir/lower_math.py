"""Lowers the calls that compute: element-wise functions, reductions and checks."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ops import Function
from . import primitives as p
from .lowering import Lowered, lowers, require
from .nodes import BAD_VALUE, LIBRARY_OPS, NATIVE_TYPES, WRONG_ASSUMPTION, View
from .trace import Call, Var

_FLOATS, _WHOLE, _ANY = "f", "biu", "fbiu"  # kinds of dtype
_HALF_RANGE = 2**62  # of int64


def _type_of(arg: Any, view: View) -> Any:
    """A dtype, or for a Python number its type: NumPy lets that give way to the other argument's dtype."""
    is_python = arg.form == "python" if isinstance(arg, Var) else type(arg) in (int, float)
    return {"f": float, "i": int}.get(view.dtype.kind, view.dtype) if is_python else view.dtype


def _promoted(graph: Lowered, call: Call, ufunc: np.ufunc) -> list[View]:
    """The call's arguments, cast to the one dtype that NumPy would compute in."""
    out, views = call.out, [graph.operand(x) for x in call.args]
    if out.form == "python" and out.dtype.kind == "i":  # Python's integers never overflow, so these must not
        require(ufunc in (np.add, np.subtract) and not out.random and all(x.dtype == np.int64 for x in views))
        for x in views:
            require(x.literal is None or -_HALF_RANGE < x.literal < _HALF_RANGE)
            if x.literal is None:
                for test, limit in (("less", _HALF_RANGE), ("greater", -_HALF_RANGE)):
                    graph.check(graph.map(test, bool, x, graph.constant(limit)), BAD_VALUE)
    types = [_type_of(arg, view) for arg, view in zip(call.args, views)]
    if all(isinstance(kind, type) for kind in types):
        types = [view.dtype for view in views]
    dtype, *others, result = ufunc.resolve_dtypes((*types, None))
    require(dtype in NATIVE_TYPES and all(other == dtype for other in others) and result == out.dtype)
    for kind, view in zip(types, views):
        if kind is int and dtype.kind in "iu" and dtype != np.int64:  # it has to be known to fit
            require(view.literal is not None and np.iinfo(dtype).min <= view.literal <= np.iinfo(dtype).max)
    return [graph.cast(x, dtype) for x in views]


def _elementwise(ufunc: np.ufunc, kinds: str) -> Function:
    """Register `compute(graph, call, *views)` as the lowering of `ufunc`, for dtypes of these kinds."""

    def register(compute: Function) -> Function:
        @lowers(p.UFUNCS[ufunc])
        def lowering(graph: Lowered, call: Call, /, *args: Any) -> View:
            views = _promoted(graph, call, ufunc)
            require(views[0].dtype.kind in kinds)
            return compute(graph, call, *views)  # type: ignore[no-any-return]

        return compute

    return register


def _map(graph: Lowered, call: Call, *views: View) -> View:
    """For a ufunc that every back end has as a `map` op of the same name."""
    return graph.map(call.primitive.name, call.out.dtype, *views)


for _kinds, _ufuncs in (
    (_ANY, (np.add, np.subtract, np.negative, np.absolute, np.maximum, np.minimum)),
    (_ANY, (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)),
    (_FLOATS, (np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.tanh)),
    (_FLOATS, (np.floor, np.ceil, np.trunc, np.rint, np.sign, np.isnan, np.isinf, np.isfinite)),
    (_WHOLE, (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)),
):
    for _ufunc in _ufuncs:
        _elementwise(_ufunc, _kinds)(_map)


def _by_the_c_library(graph: Lowered, call: Call, *views: View) -> View:
    """NumPy calls it too for float64. For long float32 arrays it has vector code, which does better."""
    require(call.out.dtype == np.float64 or math.prod(call.out.shape) <= 256)
    return _map(graph, call, *views)


for _name in LIBRARY_OPS:
    _elementwise(getattr(np, _name), _FLOATS)(_by_the_c_library)

_elementwise(np.positive, _ANY)(lambda graph, call, x: x)
_elementwise(np.square, _ANY)(lambda graph, call, x: graph.map("multiply", x.dtype, x, x))


@_elementwise(np.multiply, _ANY)
def _multiply(graph: Lowered, call: Call, x: View, y: View) -> View:
    for a, b in ((x, y), (y, x)):
        if a.dtype.kind == "f" and b.literal == 1:
            return a.broadcast(call.out.shape)
    return _map(graph, call, x, y)


@_elementwise(np.reciprocal, _FLOATS)
def _reciprocal(graph: Lowered, call: Call, x: View) -> View:
    return graph.map("divide", x.dtype, graph.constant(1, x.dtype), x)


def _as_in_python(graph: Lowered, call: Call, result: View) -> View:
    """Where NumPy's division and powers give inf or NaN, Python's raise an error."""
    if call.out.form == "python":
        require(not call.out.random)
        graph.check(graph.map("isfinite", bool, result), BAD_VALUE)
    return result


@_elementwise(np.divide, _FLOATS)
def _divide(graph: Lowered, call: Call, x: View, y: View) -> View:
    return _as_in_python(graph, call, _map(graph, call, x, y))


def _by_multiplying(graph: Lowered, x: View, n: float) -> View:
    """x to the power of n, which is 1 or more, and is a whole number or a half."""
    times = functools.partial(graph.map, "multiply", x.dtype)
    if n % 1:  # such a power of -0 or of -inf is that of 0 or of inf
        size = graph.map("absolute", x.dtype, x)
        x = graph.map(
            "where", x.dtype, graph.map("equal", bool, times(x, graph.constant(2, x.dtype)), x), size, x
        )
        return times(_by_multiplying(graph, x, n - 0.5), graph.map("sqrt", x.dtype, x))
    if n % 2:
        return x if n == 1 else times(_by_multiplying(graph, x, n - 1), x)
    return times(*[_by_multiplying(graph, x, n / 2)] * 2)


@_elementwise(np.power, _FLOATS)
def _power(graph: Lowered, call: Call, x: View, exponent: View) -> View:
    n = exponent.literal if exponent.shape == () else None
    if n == 0.5:
        result = graph.map("sqrt", x.dtype, x)
    elif n is not None and 1 <= abs(n) <= 16 and n % 0.5 == 0:  # as in an inverse-square law
        result = _by_multiplying(graph, x, abs(n))
        result = result if n > 0 else _reciprocal(graph, call, result)
    else:  # the C library's pow takes one number at a time, so on long arrays NumPy is no slower
        require(max(x.size, exponent.size) <= 256)
        result = _map(graph, call, x, exponent)
    return _as_in_python(graph, call, result)


@_elementwise(np.remainder, _FLOATS)
def _remainder(graph: Lowered, call: Call, x: View, y: View) -> View:
    """C's remainder has the sign of x, and NumPy's has that of y."""
    require(call.out.form != "python")
    dtype, zero = x.dtype, graph.constant(0, x.dtype)
    rest, sign = graph.map("fmod", dtype, x, y), graph.map("sign", dtype, y)
    is_opposite = graph.map("less", bool, graph.map("multiply", dtype, rest, sign), zero)
    rest = graph.map("where", dtype, is_opposite, graph.map("add", dtype, rest, y), rest)
    return graph.map("multiply", dtype, graph.map("absolute", dtype, rest), sign)


@_elementwise(np.logaddexp, _FLOATS)
def _logaddexp(graph: Lowered, call: Call, x: View, y: View) -> View:
    """max(x, y) + log(1 + exp(-|x - y|)), where two equal infinities count as 0 apart."""
    dtype, zero = x.dtype, graph.constant(0, x.dtype)
    term = graph.map("where", dtype, graph.map("equal", bool, x, y), zero, graph.map("subtract", dtype, x, y))
    for op in ("absolute", "negative", "exp", "log1p"):
        term = graph.map(op, dtype, term)
    return graph.map("add", dtype, graph.map("maximum", dtype, x, y), term)


_LOGICAL = {
    p.UFUNCS[np.logical_and]: "bitwise_and",
    p.UFUNCS[np.logical_or]: "bitwise_or",
    p.UFUNCS[np.logical_xor]: "bitwise_xor",
    p.UFUNCS[np.logical_not]: "invert",
}


@lowers(*_LOGICAL)
def _logical(graph: Lowered, call: Call, /, *args: Any) -> View:
    return graph.map(_LOGICAL[call.primitive], bool, *(graph.operand(x, bool) for x in args))


@lowers(p.WHERE)
def _where(graph: Lowered, call: Call, condition: Any, x: Any, y: Any, /) -> View:
    choices = graph.operand(x, call.out.dtype), graph.operand(y, call.out.dtype)
    return graph.map("where", call.out.dtype, graph.operand(condition, bool), *choices)


@lowers(p.CLIP)
def _clip(graph: Lowered, call: Call, x: Any, low: Any, high: Any, /) -> View:
    dtype = call.out.dtype
    require(dtype.kind == "f")
    view = graph.operand(x, dtype)
    for op, bound in (("maximum", low), ("minimum", high)):
        view = view if bound is None else graph.map(op, dtype, view, graph.operand(bound, dtype))
    return view


_COMBINE = {
    p.SUM: "add",
    p.MEAN: "add",
    p.MAX: "maximum",
    p.MIN: "minimum",
    p.ANY: "maximum",
    p.ALL: "minimum",
}


@lowers(*_COMBINE)
def _reduce(
    graph: Lowered, call: Call, x: Any, /, axis: Any = None, *, dtype: Any = None, keepdims: Any = False
) -> View:
    require(dtype is None)
    out, view = call.out, graph.operand(x, call.out.dtype)
    given = () if axis is None else axis if isinstance(axis, tuple) else (axis,)
    require(all(isinstance(i, int | np.integer) for i in given) and isinstance(keepdims, bool))
    ndim = len(view.shape)
    axes = tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(given, ndim)
    total, count = graph.reduce(_COMBINE[call.primitive], view, axes), math.prod(view.shape[i] for i in axes)
    total = graph.reshaped(total, out.shape) if keepdims else total
    if call.primitive is p.MEAN and count > 1:
        return graph.map("divide", out.dtype, total, graph.constant(count, out.dtype))
    return total


@lowers(p.CHECKED)
def _checked(graph: Lowered, call: Call, values: Any, valid: Any, /, message: str) -> View:
    require(not call.out.random)  # checks run first, and that would change the order of the draws
    graph.check(graph.operand(valid), BAD_VALUE)
    return graph.operand(values)


@lowers(p.NO_NAN)
def _no_nan(graph: Lowered, call: Call, x: Any, /) -> View:
    require(not x.random)
    graph.check(graph.map("equal", bool, graph.operand(x), graph.operand(x)), BAD_VALUE)
    return graph.constant(True)


@lowers(p.ASSUME)
def _assume(graph: Lowered, call: Call, value: Any, expected: Any, /) -> View:
    graph.check(graph.map("same_bits", bool, graph.operand(value), graph.operand(expected)), WRONG_ASSUMPTION)
    return graph.constant(True)
