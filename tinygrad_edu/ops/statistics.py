"""Averages, medians, covariances and counts, composed from sums and sorting."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function
from .batching import unchanged
from .complex_numbers import conj, real_only
from .flat import on_device_of
from .indexing import ARRAY, scatter_add
from .joining import cast_all
from .reductions import Axes, in_dtype
from .registry import NUMPY, as_array, as_floats, has_gradients, implements, is_complex, primitive
from .selection import keep


@implements(np.average)
def average(
    a: Array, axis: Axes = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_array(a)
    weights = np.ones_like(a, dtype=np.real(a).dtype) if weights is None else as_array(weights)
    if weights.shape != a.shape:
        axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[i] for i in axes) or axis is None:
            raise ValueError(
                f"weights of shape {weights.shape} fit neither shape {a.shape} nor its axis={axis}"
            )
        weights = weights.transpose(tuple(np.argsort(axes)))
        weights = np.broadcast_to(
            weights.reshape([n if i in axes else 1 for i, n in enumerate(a.shape)]), a.shape
        )
    if not (
        has_gradients(a.dtype) or has_gradients(weights.dtype)
    ):  # products of small integers would overflow
        weights = as_floats(weights)
    total = as_floats(weights).sum(axis, keepdims=keepdims)
    mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def _skipping_nan(function: Function) -> Function:
    def reduce(a: Array, *args: Any, where: Any = True, **kwargs: Any) -> Array:
        present = ~np.isnan(a)
        return function(
            keep(a, present), *args, where=present if where is True else present & where, **kwargs
        )

    return reduce


def _extreme_skipping_nan(function: Function, worst: float) -> Function:
    def extreme(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
        if a.dtype.kind != "f":
            return function(a, axis, keepdims=keepdims)
        best = function(np.where(np.isnan(a), worst, a), axis, keepdims=keepdims)
        return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, best)

    return extreme


for _name in ("sum", "prod", "mean", "var", "std"):
    NUMPY[getattr(np, f"nan{_name}")] = _skipping_nan(getattr(np, _name))
NUMPY[np.nanmax], NUMPY[np.nanmin] = (
    _extreme_skipping_nan(np.max, -np.inf),
    _extreme_skipping_nan(np.min, np.inf),
)
NUMPY[np.ptp] = lambda a, axis=None, keepdims=False: (
    a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
)


def _of_sorted(pick: Function, a: Array, axis: Axes, keepdims: bool) -> Array:
    """`pick(rows)`, where each row holds the sorted entries along `axis`. A row that has a NaN gives NaN."""
    axes = tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)
    rest = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
    rows = np.moveaxis(as_floats(a), axes, range(-len(axes), 0))
    rows = np.sort(rows.reshape(*rest, math.prod(a.shape[i] for i in axes)))
    return np.where(np.isnan(rows).any(-1), np.nan, pick(rows))


@implements(np.median)
def median(a: Array, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    def middle(rows: Array) -> Array:
        return rows[..., (rows.shape[-1] - 1) // 2 : rows.shape[-1] // 2 + 1].mean(-1)

    return _of_sorted(middle, a, axis, keepdims)


@implements(np.quantile)
def quantile(a: Array, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
    if is_complex(a):
        raise real_only("np.quantile")
    q = np.asarray(q, float)
    if method != "linear" or not ((q >= 0) & (q <= 1)).all():
        raise ValueError(f"a Tensor has quantiles from 0 to 1, by method='linear'; got {q} and {method!r}")

    def between(rows: Array) -> Array:
        places = q * (rows.shape[-1] - 1)
        low, high = (np.moveaxis(rows, -1, 0)[np.asarray(f(places), int)] for f in (np.floor, np.ceil))
        share = np.reshape(places % 1, q.shape + (1,) * (rows.ndim - 1)).astype(rows.dtype)
        return low + (high - low) * on_device_of(rows, constant=np.asarray(share))

    return _of_sorted(between, as_array(a), axis, keepdims)


NUMPY[np.percentile] = lambda a, q, *args, **kwargs: quantile(a, np.asarray(q) / 100, *args, **kwargs)

# For each place in NumPy's partition of the last axis, the rank of the entry that it puts there.
partition_ranks = primitive(
    "partition_ranks", lambda a, kth: np.argsort(np.argsort(np.partition(a, kth))), batch=unchanged
)


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    a, axis = (a.ravel(), -1) if axis is None else (np.swapaxes(a, axis, -1), axis)
    return np.swapaxes(np.take_along_axis(np.sort(a), partition_ranks(a, kth=kth), -1), axis, -1)


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    given = cast_all([m] if y is None else [m, y], dtype, "unsafe")
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"np.cov takes vectors or matrices, not shapes {[x.shape for x in given]}")
    x = as_floats(np.vstack([x if rowvar else x.T for x in given]))
    weights = np.ones_like(x, np.real(x).dtype, shape=x.shape[1])
    for more in (fweights, aweights):
        if more is not None and np.shape(more) != weights.shape:
            raise ValueError(f"{len(weights)} observations need as many weights, not shape {np.shape(more)}")
        weights = weights if more is None else weights * more
    total, ddof = weights.sum(), int(not bias) if ddof is None else ddof
    count = total - (ddof if aweights is None else ddof * (weights * aweights).sum() / total)
    centred = x - (x * weights).sum(1, keepdims=True) / total
    return in_dtype(np.squeeze(centred @ conj(centred * weights).T / np.maximum(count, 0)), dtype)


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.real(np.diagonal(c)))
    c = c / deviations[:, None] / deviations
    return np.where(abs(c) > 1, np.sign(c), c)  # only rounding can put it beyond ±1


counts = primitive("bincount", np.bincount)


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    plain = counts(as_array(x), minlength=minlength)
    if weights is None:
        return plain
    if is_complex(weights):
        raise real_only("np.bincount")
    if np.shape(weights) != np.shape(x):
        raise ValueError(
            f"np.bincount needs a weight for each of {len(x)} entries, not shape {np.shape(weights)}"
        )
    return scatter_add(as_floats(weights), as_array(x).astype(int), key=(ARRAY,), shape=plain.shape)
