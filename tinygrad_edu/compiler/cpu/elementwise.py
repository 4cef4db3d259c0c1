"""What each element-wise op does to a vector. NaN, inf and overflow come out as they do in NumPy."""

import math
import operator
from typing import Any

import numpy as np

from ...ops import Function
from ..ir.nodes import LIBRARY_OPS
from . import elementary
from .ir import BOOL, Register


def cast(x: Register, dtype: Any) -> Register:
    source, wider = x.dtype.kind, dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        return x.ne(0)
    if source == "f" and dtype.kind == "f":
        return x.convert("fpext" if wider else "fptrunc", dtype)
    if source == "f":
        return _to_integer(x, dtype)
    if dtype.kind == "f":
        return x.convert("sitofp" if source == "i" else "uitofp", dtype)
    if wider:
        return x.convert("sext" if source == "i" else "zext", dtype)
    return x.convert("bitcast" if dtype.itemsize == x.dtype.itemsize else "trunc", dtype)


def _to_integer(x: Register, dtype: Any) -> Register:
    """Round towards 0. What a number that does not fit becomes depends on the processor, so NumPy is asked."""
    with np.errstate(invalid="ignore"):
        too_high, too_low, for_nan = np.array([math.inf, -math.inf, math.nan], x.dtype).astype(dtype)
    rounded = x.convert("fptosi", dtype)
    otherwise = (x > 0).select(too_high, (x < 0).select(too_low, rounded.like(for_nan)))
    fits: Register = x.call("fabs") < 2.0 ** (8 * dtype.itemsize - 1)
    return fits.select(rounded, otherwise)


def _extreme(beats: Function) -> Function:
    def pick(a: Register, b: Register) -> Register:
        best: Register = beats(a, b).select(a, b)  # if b is NaN, that is b
        return a.ne(a).select(a, best) if a.dtype.kind == "f" else best

    return pick


def _same_bits(a: Register, b: Register) -> Register:
    if a.dtype.kind == "f":
        a, b = (x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}")) for x in (a, b))
    return a.eq(b)


def _from_library(function: str) -> Function:
    return lambda x, *others: x.call_library(function, *others)


OPS: dict[str, Function] = {
    "copy": lambda x: x,
    "add": lambda a, b: a | b if a.dtype == BOOL else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": lambda x: x.call("fabs") if x.dtype.kind == "f" else (x < 0).select(-x, x),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x.call("fabs"))),
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "power": lambda a, b: a.call("pow", b),
    "where": Register.select,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Register.eq,
    "not_equal": Register.ne,
    "same_bits": _same_bits,
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: x.call("fabs").eq(math.inf),
    "isfinite": lambda x: x.call("fabs") < math.inf,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    **{name: operator.methodcaller("call", name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: getattr(elementary, name) for name in ("exp", "expm1", "log", "log1p", "tanh")},
    **{name: _from_library(name.replace("arc", "a")) for name in LIBRARY_OPS},
}
