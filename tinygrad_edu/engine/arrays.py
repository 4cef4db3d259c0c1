"""Turning what users pass into arrays that nobody else can change."""

import sys
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.op import Wrapper
from ..ops import Array
from ..ops.methods import ArrayMethods
from ..ops.registry import has_gradients
from .advice import SPARSE

_ON_HOST = (np.ndarray, np.generic)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_LARGE = 1 << 16  # bytes
_snapshots: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def real_array(data: Any, dtype: Any = None) -> Array:
    """`data` as an array of real numbers, which may share its memory."""
    array = number_array(data, dtype)
    if array.dtype.kind == "c":
        raise TypeError("real numbers are needed here, not complex numbers; give z.real, z.imag or abs(z)")
    return array


def number_array(data: Any, dtype: Any = None) -> Array:
    """`data` as an array of real or complex numbers, which may share its memory."""
    if type(data) is np.ndarray and data.dtype.kind in "fiubc" and (dtype is None or data.dtype is dtype):
        return data
    if type(data) is not np.ndarray:
        foreign = hasattr(type(data), "__array_function__") and not issubclass(type(data), np.ndarray)
        if not foreign or getattr(data, "requires_grad", None) is not None:
            if hasattr(data, "filled") and np.ma.is_masked(data):
                raise TypeError(
                    "masked arrays are not supported; choose what the gaps hold with .filled(value)"
                )
            if type(data).__module__.startswith("scipy.sparse"):
                raise TypeError(SPARSE)
            data = np.asarray(data)
    if data.dtype.kind == "O" and all(isinstance(x, _NUMBERS) for x in data.flat):
        data = np.array(data.tolist())  # what a table with columns of several types turns into
    if data.dtype.kind not in "fiubc":
        raise TypeError(
            f"a tensor holds complex or real numbers, not values of type {data.dtype}, such as {data.flat[:1]}"
        )
    if dtype is None or data.dtype == dtype:
        return data
    if data.dtype.kind == "c" != np.dtype(dtype).kind:
        raise TypeError(f"{np.dtype(dtype)} cannot hold complex numbers; give z.real, z.imag or abs(z)")
    return number_array(data.astype(dtype))


def operand(x: Any, others: Sequence[Any]) -> Any:
    """A constant input to an op. Beside a float tensor, NumPy's scalars become Python's, and so take its dtype."""
    if type(x) is np.ndarray:
        return number_array(x)
    if isinstance(x, complex | np.complexfloating):  # it stays NumPy's, since 1j * np.float64(2) has no dtype
        floats = [t.dtype for t in others if isinstance(t, ArrayMethods) and has_gradients(t.dtype)]
        number: Any = np.complex128(x) if type(x) is complex else x
        return number.astype(np.result_type(*floats, 1j))
    if isinstance(x, np.generic):
        weak = x.dtype.kind in "fiu" and any(
            isinstance(t, ArrayMethods) and has_gradients(t.dtype) for t in others
        )
        return x.item() if weak else number_array(x)[()]
    return x if isinstance(x, int | float) else number_array(x)


def snapshot(x: Any) -> Any:
    """A copy of `x` for a graph to hold. A loop that reuses one large array shares one copy of it."""
    if type(x) is not np.ndarray:
        return x.copy() if isinstance(x, Wrapper) or hasattr(x, "__array_function__") else x
    if x.nbytes < _LARGE:
        return x.copy()
    earlier = _snapshots.get(id(x))
    if earlier is None or not same_bits(earlier, x):
        earlier = _snapshots[id(x)] = x.copy("K")
    return earlier


def same_bits(a: Array, b: Array) -> bool:
    """Whether two arrays are known to hold the same values. Arrays on a GPU are not fetched to find out."""
    if a is b:
        return True
    if not (issubclass(type(a), _ON_HOST) and issubclass(type(b), _ON_HOST)):
        return False
    if a.shape != b.shape or a.dtype != b.dtype or a.flat[:8].tobytes() != b.flat[:8].tobytes():
        return False
    if a.dtype.kind == "c":
        return same_bits(a.real, b.real) and same_bits(a.imag, b.imag)
    bits = f"u{min(a.itemsize, 8)}"  # as bits, NaN equals NaN, and -0.0 differs from 0.0
    return a.itemsize <= 8 and bool((a.view(bits) == b.view(bits)).all())


def _count_for_one_holder() -> int:
    holder = SimpleNamespace(array=np.empty(1))
    return sys.getrefcount(holder.array)


# What sys.getrefcount(holder.attribute) gives when nothing else, not even a view, refers to the array.
UNSHARED = _count_for_one_holder()
