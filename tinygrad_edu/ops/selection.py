"""Ops that choose between values. What they discard, NaN included, stays out of the gradient."""

from typing import Any

import numpy as np

from ..core.op import Array, Op
from .registry import as_array, has_gradients, implements, is_complex, primitive, ufunc

_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _keep(x: Array, mask: Array) -> Array:
    if type(x) is type(mask) is np.ndarray and x.itemsize <= 8 and x.ndim:
        # Multiplying the bits by 0 or 1 gives np.where's result several times sooner: it has no branches.
        return (x.view(_INTEGERS[x.itemsize]) * mask).view(x.dtype)
    if type(mask) is np.bool_ and isinstance(x, np.floating):
        return x if mask else x.dtype.type(0)
    return np.where(mask, x, False)  # unlike 0, False promotes no dtype


# `x` where `mask` is true, and otherwise 0. Unlike x * mask, this turns NaN and inf into 0 too.
keep: Op = primitive(
    "keep",
    _keep,
    lambda g, out, x, mask: keep(g, mask),
    None,
    kind="elementwise",
    selects=(lambda x, mask: mask, None),
)

choose = primitive(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: keep(g, condition),
    lambda g, out, condition, x, y: keep(g, ~condition),
    kind="elementwise",
    selects=(None, lambda condition, x, y: condition, lambda condition, x, y: ~condition),
)


def _share(g: Array, tied: Array, beaten: Array) -> Array:
    """The winner takes the gradient, and a tie splits it."""
    return keep(np.where(tied, g / 2, g), ~beaten)


maximum = ufunc(
    np.maximum,
    lambda g, out, x, y: _share(g, x == y, x < y),
    lambda g, out, x, y: _share(g, x == y, y < x),
    selects=(lambda x, y: ~(x < y), lambda x, y: ~(y < x)),
)
minimum = ufunc(
    np.minimum,
    lambda g, out, x, y: _share(g, x == y, x > y),
    lambda g, out, x, y: _share(g, x == y, y > x),
    selects=(lambda x, y: ~(x > y), lambda x, y: ~(y > x)),
)


@implements(np.where)
def where(condition: Array, x: Array = None, y: Array = None) -> Array:
    if x is None and y is None:
        return np.nonzero(condition)
    if x is None or y is None:
        raise ValueError("np.where needs both of its choices, or neither")
    condition = as_array(condition)
    return choose(condition if condition.dtype == bool else condition != 0, x, y)


def _ignoring_nan(best: Array, x: Array, y: Array) -> Array:
    for candidate, other in ((x, y), (y, x)):
        missing = np.isnan(other)
        if type(missing) is not np.bool_ or missing:  # a constant that is no NaN needs no op
            best = np.where(missing, candidate, best)
    return best


@implements(np.fmax)
def fmax(x: Array, y: Array) -> Array:
    return _ignoring_nan(np.maximum(x, y), x, y)


@implements(np.fmin)
def fmin(x: Array, y: Array) -> Array:
    return _ignoring_nan(np.minimum(x, y), x, y)


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is None and high is None:
        return +a
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if not copy:
        raise TypeError("np.nan_to_num(copy=False) would write into a Tensor; use the result instead")
    if is_complex(x):
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        return real + imag * 1j
    if not has_gradients(x.dtype):
        return x.copy()
    largest = float(np.finfo(x.dtype).max)
    result = np.where(np.isnan(x), nan, x)
    result = np.where(x == np.inf, largest if posinf is None else posinf, result)
    return np.where(x == -np.inf, -largest if neginf is None else neginf, result)
