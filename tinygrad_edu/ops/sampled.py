"""Functions that are known at samples: making grids, interpolating, integrating, differencing and filtering."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Op
from .batching import Flags, all_batched, looped
from .complex_numbers import conj, real_only
from .flat import as_arrays, on_device_of
from .indexing import along, take
from .joining import cast_all
from .reductions import in_dtype
from .registry import as_array, as_floats, implements, is_complex, primitive
from .selection import keep
from .windows import windows


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if operator.index(num) < 0:
        raise ValueError(f"np.linspace needs 0 samples or more, not {num}")
    start, stop = np.broadcast_arrays(*map(as_floats, as_arrays(start, stop)))
    gaps = num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    counts = np.arange(num, dtype=np.real(step).dtype).reshape(-1, *[1] * step.ndim)
    y = start + on_device_of(step, constant=counts) * step
    y = np.concatenate([y[:-1], stop[None]]) if endpoint and num > 1 else y  # so that the last is exact
    y = np.floor(y) if dtype is not None and np.dtype(dtype).kind in "iu" else y
    y = in_dtype(np.moveaxis(y, 0, axis), dtype)
    return (y, step if gaps > 0 else np.nan) if retstep else y


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"np.meshgrid's indexing is 'xy' or 'ij', not {indexing!r}")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [np.reshape(x, [-1 if i == axis else 1 for i in range(len(xi))]) for x, axis in zip(xi, axes)]
    return tuple(grid.copy() if copy else grid for grid in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    p, x = cast_all([p, x], None, None)
    y = np.zeros_like(x)
    for coefficient in p:  # Horner's rule
        y = y * x + coefficient
    return y


def _search_each(op: Op, args: Sequence[Array], batched: Flags, /, side: str) -> Array:
    if not batched[0]:
        return op(*args, side=side)
    a, v = all_batched(args, batched)
    a, v = a.reshape(len(a), *[1] * (v.ndim - 1), a.shape[1]), v[..., None]
    # NaN sorts last.
    before = (a < v) | (np.isnan(v) & ~np.isnan(a)) if side == "left" else (a <= v) | np.isnan(v)
    return before.sum(-1)


search = primitive("searchsorted", np.searchsorted, batch=_search_each)


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    return search(as_array(a) if sorter is None else take(a, sorter), as_array(v), side=side)


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Array:
    x, xp, fp = map(as_floats, cast_all([x, xp, fp], None, None))
    if is_complex(x) or is_complex(xp):
        raise real_only("np.interp, for x and xp,")
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"np.interp needs xp and fp as vectors of one length, not shapes {xp.shape} and {fp.shape}"
        )
    if period is not None:
        period = abs(period)
        order = np.argsort(xp % period)
        x, xp, fp = x % period, take(xp % period, order), take(fp, order)
        xp, fp = np.hstack([xp[-1] - period, xp, xp[0] + period]), np.hstack([fp[-1], fp, fp[0]])
    below, above = x < xp[0], x > xp[-1]
    x = np.where(below | above, xp[0], x)  # an infinite x must not meet a slope
    end = np.minimum(np.maximum(np.searchsorted(xp, x, "right"), 1), len(xp) - 1)
    x0, x1, f0, f1 = (take(a, i) for a in (xp, fp) for i in (end - 1, end))
    has_slope = (x1 != x0) & np.isfinite(f0) & np.isfinite(f1)
    slope = (keep(f1, has_slope) - keep(f0, has_slope)) / (x1 - x0 + ~has_slope)
    # With no slope, x is at a sample, or else an infinity or a NaN is the result.
    inside = np.where(x == x1, f1, np.where(x == x0, f0, f0 + f1 + x))
    inside = np.where(has_slope, f0 + slope * (x - x0), inside)
    return np.where(
        below, fp[0] if left is None else left, np.where(above, fp[-1] if right is None else right, inside)
    )


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(slice(None), *[None] * (y.ndim - 1 - axis % y.ndim))]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return (dx * (y[along(y, axis, slice(1, None))] + y[along(y, axis, slice(-1))]) / 2).sum(axis)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """np.gradient along the last axis: the slope of the parabola through each sample and its neighbours."""
    n = f.shape[-1]
    if is_complex(spacing):
        raise real_only("np.gradient, for the spacing,")
    if edge_order not in (1, 2) or n <= edge_order or np.shape(spacing) not in ((), (n,)):
        raise ValueError(
            f"np.gradient needs an edge_order of 1 or 2, more samples than that, and one spacing or a position for "
            f"each sample. It got {edge_order}, {n} samples and spacing of shape {np.shape(spacing)}"
        )
    h = (
        np.diff(as_floats(spacing))
        if np.ndim(spacing)
        else np.ones_like(f, np.real(f).dtype, shape=n - 1) * spacing
    )
    chords = np.diff(f) / h
    bends = np.diff(chords) / (h[1:] + h[:-1])  # half the second derivative of each parabola
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - h[0] * bends[..., :1], last + h[-1] * bends[..., -1:]
    # With even spacing the sample itself drops out, and so must a NaN in it.
    inside = (
        chords[..., :-1] + h[:-1] * bends if np.ndim(spacing) else (f[..., 2:] - f[..., :-2]) / (2 * h[1:])
    )
    return np.concatenate([first, inside, last], -1)


@implements(np.gradient)
def gradient(f: Array, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = as_floats(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(varargs) < 2 and not any(map(np.ndim, varargs)):
        varargs = (varargs or (1,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(
            f"np.gradient needs one spacing, or one for each of {len(axes)} axes, not {len(varargs)}"
        )
    slopes = [
        np.swapaxes(_slopes(np.swapaxes(f, i, -1), h, edge_order), i, -1) for i, h in zip(axes, varargs)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Array:
    sizes = tuple(window_shape) if np.iterable(window_shape) else (window_shape,)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if len(sizes) != len(axes):
        raise ValueError(f"a window of shape {sizes} needs as many axes to slide along, not {tuple(axes)}")
    for size, i in zip(sizes, axes):
        if not 0 < size <= x.shape[i]:
            raise ValueError(f"a window of {size} entries does not fit in an axis of length {x.shape[i]}")
        x = np.moveaxis(windows(np.moveaxis(x, i, -1), size=(size,), stride=(1,), dilation=(1,)), -1, i)
    return x


def _convolve_rule(g: Array, x: Array, other: Array, mode: str) -> Array:
    """The gradient of `x`. Either input's is a correlation of `g` with the other."""
    return convolved(g, other[::-1], mode="full" if mode == "valid" and len(x) > len(other) else "valid")


def _convolve_each(op: Op, args: Sequence[Array], batched: Flags, /, mode: str) -> Array:
    short, long = sorted(all_batched(args, batched), key=lambda x: x.shape[1])
    n = short.shape[1]
    if n > 64:  # longer windows would take too much memory, and a loop costs little beside the products
        return looped(op, args, batched, mode=mode)
    long = np.pad(long, ((0, 0), (n - 1, n - 1))) if mode == "full" else long
    return (short[:, None, ::-1] @ windows(long, size=(n,), stride=(1,), dilation=(1,)))[:, 0]


convolved: Op = primitive(
    "convolve",
    np.convolve,
    lambda g, out, a, v, mode: _convolve_rule(g, a, v, mode),
    lambda g, out, a, v, mode: _convolve_rule(g, v, a, mode),
    batch=_convolve_each,
)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = (np.atleast_1d(x) for x in cast_all([a, v], None, None))
    if mode != "same":
        return convolved(a, v, mode=mode)
    short, long = sorted([len(a), len(v)])
    return convolved(a, v, mode="full")[(short - 1) // 2 :][:long].copy()


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = cast_all([a, v], None, None)
    if len(a) < len(v):  # NumPy swaps them, which moves the centre of mode="same"
        return conj(correlate(v, a, mode))[::-1]
    return convolve(a, conj(v)[::-1], mode)
