"""Arrays, and stand-ins for `np`, `math` and `float`, that pass every call to the recorder that is running."""

import math
import operator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np

from ...engine.containers import map_leaves
from ...ops import Function

active: ContextVar[Any] = ContextVar("recorder", default=None)


def plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, Watched) else x


def call(function: Function, /, *args: Any, **options: Any) -> Any:
    """Call one of NumPy's functions, and record the call if a recorder is running."""
    recorder = active.get()
    if recorder is None:
        return function(*map_leaves(plain, args), **map_leaves(plain, options))
    with recorder.paused():
        return recorder.record(function, args, options)


def _method(name: str) -> Function:
    def function(x: Any, *args: Any, **options: Any) -> Any:
        return getattr(x, name)(*args, **options)

    function.__name__ = name
    return function


def _recorded(function: Function) -> Function:
    return lambda *args, **options: call(function, *args, **options)


def returning(function: Function) -> Function:
    """A function that writes to its first argument, as `np.add.at` does, turned into one that returns it."""

    def on_a_copy(x: Any, *args: Any, **options: Any) -> Any:
        function(x := x.copy(), *args, **options)
        return x

    return on_a_copy


def one_of(function: Function, i: int) -> Function:
    return lambda *args, **options: function(*args, **options)[i]


class Watched(np.ndarray[Any, Any]):
    """An array that reports what is done with it. With no axes, it stands in for a number."""

    __array_priority__ = 1.0  # the product of a plain array and this one is of this class

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, *args, **options)

    def __array_finalize__(self, parent: Any) -> None:
        if (recorder := active.get()) and recorder.product:
            recorder.product[1:] = parent, self

    def __getitem__(self, key: Any) -> Any:
        return call(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (recorder := active.get()) is None:
            super().__setitem__(key, value)
        else:
            with recorder.paused():
                recorder.tape.write(self, key, value)

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self), digits)

    def item(self, *args: Any) -> Any:
        return self.reshape(()).copy() if active.get() and not args else super().item(*args)

    def dot(self, other: Any, out: Any = None) -> Any:
        return call(np.dot, self, other, out=out)

    T = property(lambda self: call(np.transpose, self))
    mT = property(lambda self: call(np.matrix_transpose, self))


_METHODS = "astype clip copy cumsum diagonal fill flatten max mean min prod ravel repeat reshape squeeze"
for _name in f"{_METHODS} std sum swapaxes take trace transpose var argmax argmin".split():
    setattr(Watched, _name, _recorded(_method(_name)))


class _LikeFloat(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, float)

    def __call__(cls, x: Any = 0.0) -> Any:
        return x.item() if isinstance(x, Watched) and x.dtype.kind == "f" else float(x)


class WatchedFloat(metaclass=_LikeFloat):
    """Stands in for `float`, so that `float(loss)` stays on the tape."""

    dtype = np.dtype(float)  # for astype(float)


class _Module:
    """Stands in for `np` or `math`, so that `np.zeros(3)` and `math.log(p)` are recorded too."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return stand_in(getattr(self.__module, name))


def stand_in(x: Any) -> Any:
    if x is np or x is math:
        return _Module(x)
    if x is np.vectorize:
        return lambda *args, **options: _recorded(np.vectorize(*args, **options))
    if type(x) is type(np.sum) or type(x) is type(np.zeros) or type(x) is type(np.ones):
        return _recorded(x) if x.__module__ in ("numpy", "math") else x
    return _recorded(x) if isinstance(x, np.vectorize) else x
