"""Roots, exponentials, logarithms and trigonometry."""

import math
from typing import Any

import numpy as np

from ..core.op import Array
from .activations import sigmoid
from .flat import number_dtype
from .registry import NUMPY, implements, innermost, is_complex, primitive, ufunc
from .selection import keep

LN2, LN10 = math.log(2), math.log(10)

ufunc(np.reciprocal, lambda g, out, x: -g * out**2)
ufunc(np.square, lambda g, out, x: g * 2 * x, formula="{0}²", slopes=["2 × {0}"])
ufunc(np.sqrt, lambda g, out, x: g / (2 * out), slopes=["1 / (2 × {out})"])
ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))
ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
ufunc(np.fabs, lambda g, out, x: g * np.sign(x))

ufunc(np.exp, lambda g, out, x: g * out, slopes=["{out}"])
ufunc(np.exp2, lambda g, out, x: g * out * LN2)
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
ufunc(np.log, lambda g, out, x: g / x, slopes=["1 / {0}"])
ufunc(np.log2, lambda g, out, x: g / (x * LN2))
ufunc(np.log10, lambda g, out, x: g / (x * LN10))
ufunc(np.log1p, lambda g, out, x: g / (1 + x))

ufunc(np.sin, lambda g, out, x: g * np.cos(x), slopes=["cos({0})"])
ufunc(np.cos, lambda g, out, x: -g * np.sin(x), slopes=["−sin({0})"])
ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
# Of the two complex square roots, only `out` can say which is meant.
ufunc(np.arcsin, lambda g, out, x: g / (np.cos(out) if is_complex(x) else np.sqrt((1 - x) * (1 + x))))
ufunc(np.arccos, lambda g, out, x: -g / (np.sin(out) if is_complex(x) else np.sqrt((1 - x) * (1 + x))))
ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
ufunc(np.arcsinh, lambda g, out, x: g / (np.cosh(out) if is_complex(x) else np.hypot(x, 1)))
ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))
NUMPY[np.radians] = ufunc(np.deg2rad, lambda g, out, x: g * (math.pi / 180))
NUMPY[np.degrees] = ufunc(np.rad2deg, lambda g, out, x: g * (180 / math.pi))

ufunc(
    np.arctan2,
    lambda g, out, y, x: g * (x / np.hypot(x, y)) / np.hypot(x, y),
    lambda g, out, y, x: -g * (y / np.hypot(x, y)) / np.hypot(x, y),
)
# Like abs, hypot has slope 0 at the origin: there it divides 0 by 1.
ufunc(
    np.hypot,
    lambda g, out, x, y: g * (x / (out + (out == 0))),
    lambda g, out, x, y: g * (y / (out + (out == 0))),
)


def _log_share(g: Array, out: Array, x: Array, y: Array, ln_base: float = 1.0) -> Array:
    """g times exp(x) / (exp(x) + exp(y)), which is 0 where both are -inf."""
    possible = out != -np.inf
    return keep(g * sigmoid((keep(x, possible) - keep(y, possible)) * ln_base), possible)


ufunc(np.logaddexp, _log_share, lambda g, out, x, y: _log_share(g, out, y, x))
ufunc(
    np.logaddexp2,
    lambda g, out, x, y: _log_share(g, out, x, y, LN2),
    lambda g, out, x, y: _log_share(g, out, y, x, LN2),
)

cast = primitive(
    "astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, kind="elementwise", copies=True
)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    if is_complex(x) and np.dtype(dtype).kind in "fiu":
        raise TypeError(f"{np.dtype(dtype)} cannot hold complex numbers; give z.real, z.imag or abs(z)")
    return cast(x, dtype=number_dtype(dtype)) if copy or x.dtype != dtype else x


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    """The layout in memory decides whether a later reshape of the copy is a view, so `order` is kept to."""
    if order == "F":
        return copy(a.T, "C").T
    if order == "C" and a.ndim > 1 and not innermost(a).flags.c_contiguous:
        a = a.ravel().reshape(a.shape)
    return cast(a, dtype=a.dtype)


@implements(np.sinc)
def sinc(x: Array) -> Array:
    # Near 0 the derivatives of sin(y) / y cancel to noise, so its Taylor series takes over.
    y = math.pi * x
    near = abs(y) < 0.5
    squared, safe = keep(y, near) ** 2, np.where(near, 1, y)
    series: Array = 1
    for k in range(18, 0, -2):
        series = 1 - series * squared / (k * (k + 1))
    return np.where(near, series, np.sin(safe) / safe)
