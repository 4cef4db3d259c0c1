"""Functions whose results are flat in their inputs, so that no gradient flows through them."""

from typing import Any

import numpy as np

from .op import NUMPY, Array, Function, Op, as_array, implements, ufunc


def flat(forward: Function) -> Op:
    """An op with no rules: its result is a constant."""
    op = Op(forward.__name__, forward)
    op.builtin = True
    return op


def _register(function: Function, arrays: int) -> None:
    """Support a function that takes `arrays` arrays, and then options."""

    def forward(*inputs: Array, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        return function(*inputs, *args, **kwargs)

    forward.__name__ = function.__name__
    op = flat(forward)
    NUMPY[function] = lambda *args, **kwargs: op(*args[:arrays], args=args[arrays:], kwargs=kwargs)


for _name in (
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite",
    "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
    "sign", "signbit", "floor", "ceil", "rint", "trunc", "floor_divide",
):  # fmt: skip
    ufunc(getattr(np, _name))

for _name in ("argmax", "argmin", "argsort", "round", "around", "any", "all", "count_nonzero", "flatnonzero"):
    _register(getattr(np, _name), arrays=1)
for _name in ("zeros_like", "ones_like", "empty_like", "isposinf", "isneginf"):
    _register(getattr(np, _name), arrays=1)
for _name in ("isclose", "allclose", "array_equal"):
    _register(getattr(np, _name), arrays=2)

NUMPY[np.shape] = lambda a: a.shape
NUMPY[np.ndim] = lambda a: a.ndim
NUMPY[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
NUMPY[np.result_type] = lambda *xs: np.result_type(
    *(x if isinstance(x, type) else getattr(x, "dtype", x) for x in xs)
)


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    blank = np.zeros_like(a, dtype=dtype, shape=shape)
    return (blank + fill_value).astype(blank.dtype)  # a sum, since `fill_value` may want a gradient


@flat
def beside(x: Array, *, constant: Array) -> Array:
    """A NumPy array, `constant`, placed on the same device as `x`."""
    return np.asarray(constant, like=as_array(x))
