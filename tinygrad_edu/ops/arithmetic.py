"""The rest of the arithmetic operators. + - * / are in the core, and are only listed here."""

import operator

import numpy as np

from ..core import arithmetic
from ..core.op import Array
from .registry import NUMPY, register, ufunc

for _op in (arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.divide, arithmetic.negative):
    NUMPY[getattr(np, _op.name)] = register(_op)


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    # x**0 is flat even at x = 0, where the usual formula, y x^(y - 1), would give 0 * inf.
    if type(y) in (int, float):
        return g * y * (x if y == 2 else x ** (y - 1 if y else 0))
    return g * y * x ** (y - 1.0 + ((x == 0) & (y == 0)))


def _power_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    # The log is taken in the result's type: a uint8's would be a float16, and a negative number's may be complex.
    x = out.dtype.type(x) if type(x) in (int, float, complex) else x.astype(out.dtype)
    return g * out * np.log(x + (x == 0))  # 0**y is flat: log(1) stands in for log(0)


# Python's operators call the same NumPy code, and on scalars they are ten times quicker.
ufunc(
    np.power,
    _power_base,
    _power_exponent,
    forward=operator.pow,
    formula="{0} ^ {1}",
    slopes=("{1} × {0} ^ ({1} − 1)", "{out} × log({0})"),
)
ufunc(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y), forward=operator.mod)
ufunc(np.positive, lambda g, out, x: g, forward=operator.pos, copies=True)
