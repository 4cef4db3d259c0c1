"""Sums, products, extremes and spreads along axes."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function, Op
from .complex_numbers import squared_magnitude
from .registry import implements, primitive
from .selection import keep
from .shape import broadcast

Axes: TypeAlias = int | tuple[int, ...] | None


def normalize_axes(axis: Axes, x: Array) -> tuple[int, ...] | None:
    """`axis` as a tuple of non-negative axes, or None for all of them."""
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return None
    return normalize_axis_tuple(axis, x.ndim)


def unreduce(reduced: Array, x: Array, axis: Any) -> Array:
    """Put back, with length 1, the axes that a reduction of `x` took away."""
    if axis is None:
        return reduced
    return reduced.reshape([1 if i in axis else n for i, n in enumerate(x.shape)])


def in_dtype(a: Array, dtype: Any) -> Array:
    """NumPy's `dtype=` argument: None leaves the array as it is."""
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


def widened(x: Array) -> Array:
    """`x`, in float32 if it is float16, whose largest number is 65,504: too small for a count, a sum or a square."""
    return x.astype(np.float32) if x.dtype.char == "e" else x


def _count(x: Array, axis: Any) -> int:
    return int(x.size if axis is None else math.prod(x.shape[i] for i in axis))


def _mean(x: Array, axis: Any, keepdims: bool) -> Array:
    if x.dtype.char not in "fd":  # NumPy sums these in a wider type
        return x.mean(axis=axis, keepdims=keepdims)
    if axis is None and not keepdims and type(x) is np.ndarray:  # a loss: skip the Python inside `sum`
        return np.add.reduce(x, None) / x.size
    count = _count(x, axis)
    # Down a column NumPy adds one by one, and float32 drifts.
    if count > 1000 and axis and x.ndim - 1 not in axis:
        return (x.astype(float).sum(axis=axis, keepdims=keepdims) / count).astype(x.dtype)
    return x.sum(axis=axis, keepdims=keepdims) / count


def _mean_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    if type(g) is np.float32 or type(g) is np.float64:  # every backward pass of a mean loss comes here
        return broadcast.forward(g / (x.size or 1), x.shape)
    return broadcast(unreduce(widened(g), x, axis) / (_count(x, axis) or 1), shape=x.shape)


def _winners(x: Array, extreme: Array) -> Array:
    return (x == extreme) | np.isnan(x)


def _extreme_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    g, winners = widened(g), _winners(x, unreduce(out, x, axis))
    ties = winners.astype(g.dtype).sum(axis=axis, keepdims=True)
    return keep(unreduce(g, x, axis) / ties, winners)


def products_before(x: Array) -> Array:
    """For each place along the last axis, the product of the entries before it."""
    return np.cumprod(np.concatenate([np.ones_like(x[..., :1]), x[..., :-1]], axis=-1), axis=-1)


def products_of_others(x: Array) -> Array:
    """For each place along the last axis, the product of all the other entries."""
    return products_before(x) * products_before(x[..., ::-1])[..., ::-1]


def _prod_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    # Each entry's slope is the product of all the others. out / x would fail at zeros.
    axes = range(x.ndim) if axis is None else axis
    last = range(-len(axes), 0)
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape((*moved.shape[: x.ndim - len(axes)], _count(x, axis)))
    others = products_of_others(rows)
    return unreduce(g, x, axis) * np.moveaxis(others.reshape(moved.shape), last, axes)


total = primitive(
    "sum",
    lambda x, axis, keepdims: x.sum(axis=axis, keepdims=keepdims),
    lambda g, out, x, axis, keepdims: broadcast(unreduce(g, x, axis), shape=x.shape),
    kind="reduction",
)
average = primitive(
    "mean",
    _mean,
    _mean_rule,
    kind="reduction",
)
product = primitive(
    "prod", lambda x, axis, keepdims: x.prod(axis=axis, keepdims=keepdims), _prod_rule, kind="reduction"
)


def _extreme(name: str, forward: Function) -> Op:
    """The largest or the smallest entry. The others are discarded."""
    kept = [lambda x, axis, keepdims: _winners(x, forward(x, axis, keepdims=True))]
    return primitive(name, forward, _extreme_rule, kind="reduction", selects=kept)


largest = _extreme("max", lambda x, axis, keepdims: x.max(axis=axis, keepdims=keepdims))
smallest = _extreme("min", lambda x, axis, keepdims: x.min(axis=axis, keepdims=keepdims))

# The root that finishes a norm or a standard deviation. At 0 those have a kink, like abs, and take slope 0.
root = primitive(
    "root",
    lambda x, degree: x ** (1 / degree),
    lambda g, out, x, degree: keep(g * out / (degree * x + (x == 0)), x != 0),
    kind="elementwise",
)


def _reduction(op: Op, combine: Function, neutral: float | None) -> Function:
    """`op` with NumPy's arguments. `neutral` stands in for the entries that `where` leaves out."""

    def reduce(
        a: Array,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        a = in_dtype(a, dtype)
        axes = normalize_axes(axis, a)
        if where is not True:
            if neutral is None and initial is None:
                raise ValueError(f"np.{op.name} with where= needs initial= too")
            a = np.where(where, a, initial if neutral is None else neutral)
        if initial is not None and a.size == 0:
            return total(a, axis=axes, keepdims=keepdims) + initial  # the sum of nothing is 0
        result = op(a, axis=axes, keepdims=keepdims)
        return in_dtype(result if initial is None else combine(result, initial), dtype)

    return reduce


implements(np.sum)(_reduction(total, np.add, 0))
implements(np.prod)(_reduction(product, np.multiply, 1))
implements(np.max, np.amax)(_reduction(largest, np.maximum, None))
implements(np.min, np.amin)(_reduction(smallest, np.minimum, None))


def _masked_mean(a: Array, axis: Axes, keepdims: bool, where: Any, ddof: float = 0) -> Array:
    """The sum of the entries that `where` picks, over their number less `ddof`."""
    if a.dtype.char == "e":
        return _masked_mean(widened(a), axis, keepdims, where, ddof).astype(a.dtype)
    summed = np.sum(a, axis, keepdims=keepdims, where=where)
    if where is True:
        return summed / max(_count(a, normalize_axes(axis, a)) - ddof, 0)
    return summed / np.maximum(
        np.sum(np.ones_like(np.real(a)), axis, keepdims=keepdims, where=where) - ddof, 0
    )


@implements(np.mean)
def mean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    a = in_dtype(a, dtype)
    if where is not True:
        return in_dtype(_masked_mean(a, axis, keepdims, where), dtype)
    return in_dtype(average(a, axis=normalize_axes(axis, a), keepdims=keepdims), dtype)


@implements(np.var)
def var(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Array = None,
    correction: float | None = None,
) -> Array:
    centred = a - (np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
    squares, ddof = in_dtype(squared_magnitude(centred), dtype), ddof if correction is None else correction
    return in_dtype(_masked_mean(squares, axis, keepdims, where, ddof), dtype)


@implements(np.std)
def std(a: Array, *args: Any, **kwargs: Any) -> Array:
    variance = var(a, *args, **kwargs)
    return in_dtype(root(variance, degree=2), variance.dtype)
