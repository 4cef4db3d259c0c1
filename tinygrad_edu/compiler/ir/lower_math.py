"""Lowers NumPy's element-wise functions and Python's operators, with NumPy's own rules for the result's dtype."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .nodes import BAD_VALUE, NATIVE_TYPES, View
from .trace import Call, Var

if TYPE_CHECKING:
    from .lower import Lowering

_OPERATORS = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power", "neg": "negative", "pos": "positive",
    "abs": "absolute", "and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor", "lt": "less",
    "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
}  # fmt: skip
_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_FOR_ANY = _COMPARISONS | {"add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum"}
_FOR_FLOATS = _FOR_ANY | {
    "divide", "sqrt", "floor", "ceil", "trunc", "rint", "exp", "expm1", "log", "log1p", "tanh", "sign", "isnan",
    "isinf", "isfinite",
}  # fmt: skip
_FOR_OTHERS = _FOR_ANY | {"bitwise_and", "bitwise_or", "bitwise_xor", "invert"}
_LOGICAL = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}


def _type_of(arg: Any, view: View) -> Any:
    """A dtype, or for a Python number its type: NumPy lets that give way to the other argument's dtype."""
    is_python = arg.form == "python" if isinstance(arg, Var) else type(arg) in (int, float)
    return {"f": float, "i": int}.get(view.dtype.kind, view.dtype) if is_python else view.dtype


def lower_ufunc(graph: "Lowering", call: Call, views: list[View]) -> View | None:
    name, out = _OPERATORS.get(call.name, call.name), call.results[0]
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc) or ufunc.nin != len(views) or ufunc.nout != 1:
        return None
    if call.function is not ufunc and call.function is not getattr(operator, call.name, None):
        return None  # SciPy has a log1p of its own, and np.emath a sqrt
    if name in _LOGICAL:
        return graph.map(_LOGICAL[name], bool, *(graph.cast(x, bool) for x in views))

    types = [_type_of(arg, view) for arg, view in zip(call.args, views)]
    if all(isinstance(kind, type) for kind in types):
        types = [view.dtype for view in views]
    if out.form == "python" and out.dtype.kind == "i":  # Python's integers never overflow
        return None
    dtype, *others = ufunc.resolve_dtypes((*types, None))
    if dtype not in NATIVE_TYPES or any(other != dtype for other in others[:-1]) or others[-1] != out.dtype:
        return None
    for kind, view in zip(types, views):
        if kind is int and dtype.kind in "iu" and dtype != np.int64:
            if view.literal is None:
                return None
            np.array(int(view.literal), dtype)  # raises OverflowError, and so declines, if it does not fit

    result = _compute(graph, name, out.dtype, *(graph.cast(x, dtype) for x in views))
    if result and out.form == "python" and name in ("divide", "power"):
        if out.random:
            return None
        # Where NumPy gives inf or NaN, Python raises.
        graph.check(graph.map("isfinite", bool, result), BAD_VALUE)
    return result


def _compute(graph: "Lowering", name: str, dtype: Any, x: View, *others: View) -> View | None:
    is_float = x.dtype.kind == "f"
    if name == "positive":
        return x
    if name == "square":
        return graph.map("multiply", dtype, x, x)
    if is_float and name == "multiply":
        for a, b in ((x, others[0]), (others[0], x)):
            if b.literal == 1:
                return a.broadcast(np.broadcast_shapes(a.shape, b.shape))
    if is_float and name == "reciprocal":
        return graph.map("divide", dtype, graph.constant(1, dtype), x)
    if is_float and name == "logaddexp":
        return _logaddexp(graph, x, others[0])
    if is_float and name == "power":
        return _power(graph, x, others[0])
    return graph.map(name, dtype, x, *others) if name in (_FOR_FLOATS if is_float else _FOR_OTHERS) else None


def _logaddexp(graph: "Lowering", x: View, y: View) -> View:
    """max(x, y) + log(1 + exp(-|x - y|)), where two equal infinities count as 0 apart."""
    dtype, zero = x.dtype, graph.constant(0, x.dtype)
    term = graph.map("where", dtype, graph.map("equal", bool, x, y), zero, graph.map("subtract", dtype, x, y))
    for op in ("absolute", "negative", "exp", "log1p"):
        term = graph.map(op, dtype, term)
    return graph.map("add", dtype, graph.map("maximum", dtype, x, y), term)


def _power(graph: "Lowering", x: View, exponent: View) -> View | None:
    n = exponent.literal if exponent.shape == () else None
    if n == 0.5:
        return graph.map("sqrt", x.dtype, x)
    if n == -1:
        return graph.map("divide", x.dtype, graph.constant(1, x.dtype), x)
    if n in (1, 2, 3, 4):
        result = x
        for _ in range(int(n) - 1):
            result = graph.map("multiply", x.dtype, result, x)
        return result
    # The C library's pow takes one number at a time, so on long arrays NumPy is no slower.
    return graph.map("power", x.dtype, x, exponent) if max(x.size, exponent.size) <= 64 else None
