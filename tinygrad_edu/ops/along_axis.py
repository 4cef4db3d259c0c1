"""Running sums and products, differences and sorting: functions that work along one axis."""

from typing import Any

import numpy as np

from ..core.op import Array
from .batching import along_axis
from .flat import as_arrays
from .indexing import along
from .reductions import in_dtype, products_before
from .registry import as_array, implements, primitive


def _cumprod_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    # The gradient at i is x[0]···x[i-1] times s[i], where s[i] = g[i] + x[i+1] s[i+1]. Nothing is divided,
    # so zeros are safe. Each round doubles the number of terms that s holds.
    x, s = np.swapaxes(x, axis, -1), np.swapaxes(g, axis, -1)
    factor, reach = x[..., 1:], 1
    while reach < x.shape[-1]:
        s = np.concatenate([s[..., :-reach] + factor * s[..., reach:], s[..., -reach:]], axis=-1)
        factor, reach = factor[..., :-reach] * factor[..., reach:], 2 * reach
    return np.swapaxes(products_before(x) * s, axis, -1)


running_sum = primitive(
    "cumsum",
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
    kind="rearrangement",
    batch=along_axis,
)
running_product = primitive("cumprod", np.cumprod, _cumprod_rule, kind="rowwise")


def _line_up(a: Array, axis: int | None, dtype: Any = None) -> tuple[Array, int]:
    a = in_dtype(a, dtype)
    return (a.ravel(), axis or 0) if axis is None or a.ndim == 0 else (a, axis)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = _line_up(a, axis, dtype)
    return in_dtype(running_sum(a, axis=axis), dtype)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = _line_up(a, axis, dtype)
    return in_dtype(running_product(a, axis=axis), dtype)


@implements(np.sort)
def sort(
    a: Array, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: Any = None
) -> Array:
    if order is not None:
        raise ValueError(f"np.sort cannot use order={order!r}: a tensor has no named fields")
    a, axis = _line_up(a, axis)
    return np.take_along_axis(a, np.argsort(a, axis=axis, kind="stable"), axis)


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"np.diff needs an order of 0 or more, not {n}")
    a = as_array(a)
    if n and (prepend is not None or append is not None):
        slab = list(a.shape)
        slab[axis] = 1
        parts = as_arrays(*(part for part in (prepend, a, append) if part is not None))
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, slab) for part in parts], axis)
    for _ in range(n):
        later, earlier = a[along(a, axis, slice(1, None))], a[along(a, axis, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a
