"""Stands in for the module `cupy` where there is no GPU. It computes with NumPy, and is as strict as CuPy 14.

Its array is no ndarray and will not mix with one. Index arrays wrap, reductions give 0-d arrays, floating-point
errors are silent, and whatever would make the host wait for the device calls `synchronize`.
"""

import functools
import operator
from types import SimpleNamespace

import numpy as np

from tinygrad_edu.engine.containers import leaves, map_leaves

_SCALARS = (bool, int, float, np.generic)
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_MISSING = {
    "vecdot", "matvec", "vecmat", "unstack", "insert", "block", "spacing", "multi_dot", "svdvals", "vector_norm",
    "matrix_norm", "ones", "full", "eye",  # the last three exist, but `like=` does not reach them
}  # fmt: skip
_NO_SUCH_KEYWORDS = {"where", "initial", "min", "max", "stable", "mean", "correction", "upper"}
_SHAPED_BY_DATA = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount"}
_METHODS = """
all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot fill flatten max mean min prod ravel
repeat reshape round squeeze std sum swapaxes trace transpose var view
"""


def synchronize():
    """Tests replace this, to count the trips to the host."""


def asarray(a, dtype=None):
    if type(a) is ndarray:
        return a if dtype in (None, a.dtype) else a.astype(dtype)
    return ndarray(np.array(a, dtype))


def _as_strided(x, shape, strides):
    return _compute(np.lib.stride_tricks.as_strided, x, shape, strides)


lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_as_strided))


def _raw(x):
    if type(x) is np.ndarray:
        raise TypeError(f"Unsupported type {type(x)}")
    return x._host if type(x) is ndarray else x


def _compute(function, /, *args, **kwargs):
    """Call NumPy's `function`, and put its results on the device."""
    if refused := kwargs.keys() & _NO_SUCH_KEYWORDS:
        raise TypeError(f"Wrong arguments {refused}")
    given = [x for x in leaves((args, kwargs)) if type(x) is ndarray]
    args, kwargs = map_leaves(_raw, (args, kwargs))
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)

    def placed(x):
        if not isinstance(x, np.ndarray | np.generic):
            return x
        viewed = next((a for a in given if np.may_share_memory(a._host, x)), None)
        return ndarray(np.asarray(x), viewed if viewed is None or viewed.base is None else viewed.base)

    return map_leaves(placed, result)


def _wrapped(key, shape):
    """`key` for NumPy. Index arrays may be on either side, and wrap around; a mask has to be counted first."""
    parts = list(key) if isinstance(key, tuple) else [key]
    parts = [p._host if type(p) is ndarray else np.array(p) if isinstance(p, list) else p for p in parts]
    masks = [isinstance(p, np.ndarray) and p.dtype == bool for p in parts]
    spans = [p.ndim if mask else p is not None and p is not ... for p, mask in zip(parts, masks)]
    axis = 0
    for i, part in enumerate(parts):
        if masks[i]:
            synchronize()
        elif isinstance(part, np.ndarray) and part.dtype.kind in "iu" and axis < len(shape):
            parts[i] = np.asarray(part.astype(int) % (shape[axis] or 1))
        axis += len(shape) - sum(spans) if part is ... else spans[i]
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _fetching(function):
    return lambda self, *args: function(self.get(), *args)


def _operators(ufunc):
    def forward(self, other):
        if isinstance(other, ndarray) and type(other) is not ndarray:  # CuPy would skip NumPy's dispatch
            raise TypeError(f"Unsupported type {type(other)}")
        return ufunc(self, other)

    return (
        forward,
        lambda self, other: ufunc(other, self),
        lambda self, other: (ufunc(self, other, out=self), self)[1],
    )


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host, base=None):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self._host, self.base = host, base

    shape, dtype, ndim, size, nbytes, itemsize, strides = (
        property(operator.attrgetter(f"_host.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides")
    )
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    flags = property(lambda self: _Flags(self._host.flags))

    def get(self):
        synchronize()
        return self._host.copy()

    item, tolist, tobytes = map(_fetching, (np.ndarray.item, np.ndarray.tolist, np.ndarray.tobytes))
    __bool__, __int__, __float__ = map(_fetching, (bool, int, float))
    __repr__, __str__, __format__ = map(_fetching, (repr, str, format))

    def take(self, indices, axis=None):
        return (
            self.ravel()[indices] if axis is None else self[(slice(None),) * (axis % self.ndim) + (indices,)]
        )

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return _compute(operator.itemgetter(_wrapped(key, self.shape)), self)

    def __setitem__(self, key, value):
        self._host[_wrapped(key, self.shape)] = (
            value[()] if np.ndim(value) == 0 and type(value) is np.ndarray else _raw(value)
        )

    def __reduce__(self):
        return asarray, (self.get(),)

    def __deepcopy__(self, memo):
        return self.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        name = ufunc.__name__
        if name in _MISSING or not all(issubclass(type(x), (ndarray, np.ndarray, *_SCALARS)) for x in inputs):
            return NotImplemented
        if method == "at":
            return ufunc.at(_raw(inputs[0]), _wrapped(inputs[1], self.shape), _raw(inputs[2]))
        if method != "__call__" and name not in ("add", "multiply"):
            raise NotImplementedError(f"`cupy_{name}.{method}` is not supported yet")
        if name in _COMPARISONS:
            inputs = [x.item() if type(x) is np.ndarray and not x.ndim else x for x in inputs]
        return _compute(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        name = function.__name__
        if name in _MISSING or not set(types) <= {ndarray, np.ndarray}:
            return NotImplemented
        if name in globals():
            return globals()[name](*args, **kwargs)
        if name in _SHAPED_BY_DATA:
            synchronize()
        return _compute(function, *args, **kwargs)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)[:2]
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __gt__ = _operators(np.less)[:2]
    __le__, __ge__ = _operators(np.less_equal)[:2]
    __eq__, __ne__ = _operators(np.equal)[0], _operators(np.not_equal)[0]
    __neg__, __pos__, __abs__, __invert__ = (
        functools.partialmethod(lambda self, ufunc: ufunc(self), ufunc)
        for ufunc in (np.negative, np.positive, np.absolute, np.invert)
    )


def _method(function):
    return lambda self, *args, **kwargs: _compute(function, self, *args, **kwargs)


for _name in _METHODS.split():
    setattr(ndarray, _name, _method(getattr(np.ndarray, _name)))


class _Flags:
    __slots__ = ("c_contiguous", "f_contiguous")  # there is no `writeable`

    def __init__(self, flags):
        self.c_contiguous, self.f_contiguous = flags.c_contiguous, flags.f_contiguous


# The functions that differ from NumPy's.


def take(a, indices, axis=None):
    return a.take(indices, axis)


def take_along_axis(a, indices, axis):
    return _compute(np.take_along_axis, a, indices % a.shape[axis], axis)


def split(a, places, axis=0):
    return _compute(np.split, a, np.asarray(places).tolist(), axis)


def where(condition, x, y):
    condition.astype(bool)  # a Python bool fails here
    return _compute(np.where, condition, x, y)


def solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return _unchecked(np.linalg.solve, lambda: b * np.inf, a, b)


def inv(a):
    return _unchecked(np.linalg.inv, lambda: a * np.inf, a)


def cholesky(a):
    return _unchecked(np.linalg.cholesky, lambda: -abs(np.tril(a)), a)


def _unchecked(function, rubbish, *arrays):
    """CuPy does not look at whether a factorisation failed."""
    try:
        return _compute(function, *arrays)
    except np.linalg.LinAlgError:
        return rubbish()
