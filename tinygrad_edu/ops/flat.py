"""Functions whose results are flat in their inputs, so that no gradient flows through them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function, Op, Wrapper
from .batching import Flags, Same, elementwise, looped, moved_on, unchanged
from .registry import NUMPY, as_array, has_gradients, implements, primitive, ufunc


def flat(forward: Function, batch: Function | None = None) -> Op:
    """An op with no rules: its result is a constant."""
    return primitive(forward.__name__, forward, batch=batch)


def number_dtype(dtype: Any) -> np.dtype[Any]:
    """`dtype`, if a tensor can hold it."""
    if np.dtype(dtype).kind not in "fiubc":
        raise TypeError(f"a tensor holds numbers, not {np.dtype(dtype)}")
    return np.dtype(dtype)  # type: ignore[no-any-return]


def _along_each(
    op: Op, inputs: Sequence[Array], batched: Flags, /, args: Any, kwargs: Any, **named: Any
) -> Array:
    """The rule for `vmap` of a function whose first option is an axis, or None for the flattened array."""
    (x, *others), options = inputs, dict(kwargs)
    axis = args[0] if args else options.pop("axis", -1 if op.name == "argsort" else None)
    if others or args[1:] or x.ndim == 1 or (axis is None and options.get("keepdims")):
        return looped(op, inputs, batched, args=args, kwargs=kwargs, **named)
    if axis is None:
        x, axis = x.reshape(len(x), math.prod(x.shape[1:])), 0
    return op(x, args=(), kwargs=options | {"axis": moved_on(axis, x.ndim - 1)})


def _like_one(op: Op, inputs: Sequence[Array], batched: Flags, /, args: Any, kwargs: Any) -> Same:
    """The rule for `vmap` of `zeros_like` and its relatives."""
    shape = kwargs.get("shape")
    return Same(
        op(*inputs, args=args, kwargs=kwargs | {"shape": inputs[0].shape[1:] if shape is None else shape})
    )


def _register(function: Function, arrays: int = 1, batch: Function | None = None) -> None:
    """Support a function that takes `arrays` arrays, and then options. A tensor among those is an input too."""

    def forward(*inputs: Array, args: tuple[Any, ...], kwargs: dict[str, Any], named: Any = ()) -> Array:
        n = len(inputs) - len(named)
        result = function(*inputs[:n], *args, **kwargs, **dict(zip(named, inputs[n:])))
        result = np.asarray(result)[()] if type(result) in (bool, int) else result
        number_dtype(result.dtype)
        return result

    def call(*args: Any, **kwargs: Any) -> Array:
        named = {name: kwargs.pop(name) for name in list(kwargs) if isinstance(kwargs[name], Wrapper)}
        options = {"named": tuple(named)} if named else {}
        return op(*args[:arrays], *named.values(), args=args[arrays:], kwargs=kwargs, **options)

    forward.__name__ = function.__name__
    op = flat(forward, batch)
    NUMPY[function] = call


for _name in (
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite",
    "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
    "signbit", "floor", "ceil", "rint", "trunc", "floor_divide",
):  # fmt: skip
    ufunc(getattr(np, _name))

for _name in ("argmax", "argmin", "argsort", "any", "all", "count_nonzero"):
    _register(getattr(np, _name), batch=_along_each)
for _name in ("zeros_like", "ones_like", "empty_like"):
    _register(getattr(np, _name), batch=_like_one)
for _name in ("round", "around", "isposinf", "isneginf"):
    _register(getattr(np, _name), batch=elementwise)
_register(np.isclose, arrays=2, batch=elementwise)
_register(np.allclose, arrays=2)
_register(np.array_equal, arrays=2)
_register(np.flatnonzero)
_register(np.argwhere)
_register(np.linalg.matrix_rank, batch=unchanged)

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


@functools.partial(flat, batch=lambda op, args, batched, constant: Same(op(*args, constant=constant)))
def on_device_of(x: Array, *, constant: Array) -> Array:
    """A NumPy array, `constant`, placed on the same device as `x`."""
    return np.asarray(constant, like=as_array(x))


def as_arrays(*values: Any) -> list[Array]:
    """Each value as an array. As in arithmetic, a scalar takes the dtype, and the device, of the floats it meets."""
    arrays = [as_array(x) for x in values]
    scalar = [issubclass(type(x), int | float | complex | np.number) for x in values]
    if not any(scalar):
        return arrays
    floats = [a for a, skip in zip(arrays, scalar) if not skip and has_gradients(a.dtype)]
    if not floats:
        return arrays
    dtype = np.result_type(*(a.dtype for a in floats), *(1j for a in arrays if a.dtype.kind == "c"))
    return [
        on_device_of(floats[0], constant=np.asarray(a, dtype)) if cast else a
        for a, cast in zip(arrays, scalar)
    ]
