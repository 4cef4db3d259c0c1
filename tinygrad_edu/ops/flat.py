"""Functions whose results are flat in their inputs, so that no gradient flows through them."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function, Op, Wrapper
from .registry import NUMPY, as_array, implements, primitive, ufunc


def flat(forward: Function) -> Op:
    """An op with no rules: its result is a constant."""
    return primitive(forward.__name__, forward)


def real_dtype(dtype: Any) -> np.dtype[Any]:
    """`dtype`, if a tensor can hold it."""
    if np.dtype(dtype).kind not in "fiub":
        raise TypeError(f"a tensor holds real numbers, not {np.dtype(dtype)}")
    return np.dtype(dtype)  # type: ignore[no-any-return]


def _register(function: Function, arrays: int) -> None:
    """Support a function that takes `arrays` arrays, and then options. A tensor among those is an input too."""

    def forward(*inputs: Array, args: tuple[Any, ...], kwargs: dict[str, Any], named: Any = ()) -> Array:
        n = len(inputs) - len(named)
        result = function(*inputs[:n], *args, **kwargs, **dict(zip(named, inputs[n:])))
        result = np.asarray(result)[()] if type(result) in (bool, int) else result
        real_dtype(result.dtype)
        return result

    def call(*args: Any, **kwargs: Any) -> Array:
        named = {name: kwargs.pop(name) for name in list(kwargs) if isinstance(kwargs[name], Wrapper)}
        options = {"named": tuple(named)} if named else {}
        return op(*args[:arrays], *named.values(), args=args[arrays:], kwargs=kwargs, **options)

    forward.__name__ = function.__name__
    op = flat(forward)
    NUMPY[function] = call


for _name in (
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite",
    "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
    "sign", "signbit", "floor", "ceil", "rint", "trunc", "floor_divide",
):  # fmt: skip
    ufunc(getattr(np, _name))

for _name in ("argmax", "argmin", "argsort", "round", "around", "any", "all", "count_nonzero", "flatnonzero"):
    _register(getattr(np, _name), arrays=1)
for _name in ("zeros_like", "ones_like", "empty_like", "isposinf", "isneginf", "argwhere"):
    _register(getattr(np, _name), arrays=1)
for _name in ("isclose", "allclose", "array_equal"):
    _register(getattr(np, _name), arrays=2)

NUMPY[np.nonzero] = lambda a: tuple(np.argwhere(np.atleast_1d(a)).T)
NUMPY[np.shape] = lambda a: a.shape
NUMPY[np.ndim] = lambda a: a.ndim
NUMPY[np.size] = lambda a, axis=None: (
    a.size if axis is None else math.prod(a.shape[i] for i in normalize_axis_tuple(axis, a.ndim))
)
NUMPY[np.result_type] = lambda *xs: np.result_type(
    *(x if isinstance(x, type) else getattr(x, "dtype", x) for x in xs)
)


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    blank = np.zeros_like(a, dtype=dtype, shape=shape)
    return (blank + fill_value).astype(blank.dtype)  # a sum, since `fill_value` may want a gradient


@flat
def on_device_of(x: Array, *, constant: Array) -> Array:
    """A NumPy array, `constant`, placed on the same device as `x`."""
    return np.asarray(constant, like=as_array(x))


def as_arrays(*values: Any) -> list[Array]:
    """Each value as an array. As in arithmetic, a scalar takes the dtype, and the device, of the floats it meets."""
    arrays = [as_array(x) for x in values]
    scalar = [issubclass(type(x), int | float | np.number) for x in values]
    if not any(scalar):
        return arrays
    floats = [a for a, skip in zip(arrays, scalar) if not skip and a.dtype.kind == "f"]
    if not floats:
        return arrays
    dtype = np.result_type(*(a.dtype for a in floats))
    return [
        on_device_of(floats[0], constant=np.asarray(a, dtype)) if cast else a
        for a, cast in zip(arrays, scalar)
    ]
