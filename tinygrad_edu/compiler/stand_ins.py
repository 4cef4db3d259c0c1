"""What a function finds, during a trace, in place of things that are not arrays."""

import functools
from typing import Any

import numpy as np

from ..ops import Function
from .trace import Trace
from .tracer import Tracer, record


def _refusing(function: Function) -> Function:
    def use(self: "Untraceable", *args: Any, **kwargs: Any) -> Any:
        trace, value, name = object.__getattribute__(self, "_about")
        if trace.thread is not None and trace.recording:
            trace.refuse(
                f"uses `{name}` ({type(value).__name__}), which can change, or act, where no trace can see it",
                "Use it outside the function, and pass in arrays or numbers.",
            )
        return function(value, *args, **kwargs)

    return use


class Untraceable:
    """Stands for an iterator, a clock, a file and the like. The function may name it, but not use it."""

    def __init__(self, trace: Trace, value: Any, name: str) -> None:
        object.__setattr__(self, "_about", (trace, value, name))

    __getattribute__, __setattr__ = _refusing(getattr), _refusing(setattr)
    __iter__, __next__, __len__, __bool__, __repr__, __float__, __index__ = (
        _refusing(function) for function in (iter, next, len, bool, repr, float, int)
    )
    __call__ = _refusing(lambda value, *args, **kwargs: value(*args, **kwargs))
    __getitem__, __contains__ = (
        _refusing(lambda value, key: value[key]),
        _refusing(lambda value, x: x in value),
    )
    __enter__ = _refusing(lambda value: value.__enter__())
    __exit__ = _refusing(lambda value, *error: value.__exit__(*error))
    __eq__, __hash__ = _refusing(lambda value, other: value == other), _refusing(hash)


class TracedNumpy:
    """Stands for `np`, to catch the functions that NumPy does not hand to tracers: those that make arrays."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def __getattr__(self, name: str) -> Any:
        function = getattr(np, name)
        if name in ("array", "asarray", "asanyarray", "ascontiguousarray"):
            return functools.partial(self._convert, function)
        if name in ("zeros", "ones", "empty"):  # as tracers, so that the function can fill them
            return functools.partial(self._make, np.zeros if name == "empty" else function)
        if name in ("load", "loadtxt", "fromfile", "genfromtxt", "save", "savez", "savetxt"):
            return Untraceable(self._trace, function, f"np.{name}")
        return function

    def _convert(self, function: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
        if type(x) is not Tracer and not (
            type(x) in (list, tuple) and any(type(item) is Tracer for item in x)
        ):
            return function(x, *args, **kwargs)
        if (
            function is not np.array
            and isinstance(x, np.ndarray)
            and x.ndim
            and not kwargs.keys() - {"dtype"}
        ):
            dtype = args[0] if args else kwargs.get("dtype")
            return x if dtype is None or x.dtype == dtype else x.astype(dtype)
        return record(self._trace, function.__name__, function, x, *args, **kwargs)

    def _make(self, function: Function, shape: Any, *args: Any, **kwargs: Any) -> Any:
        array = function(shape, *args, **kwargs)
        return array if type(array) is not np.ndarray else record(self._trace, "copy", np.copy, array)
