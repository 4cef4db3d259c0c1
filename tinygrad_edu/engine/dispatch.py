"""What happens when one of NumPy's functions is given a tensor: it finds an op, or raises an error."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Wrapper
from ..ops import NUMPY, Array, Function, Op, as_array, is_builtin
from ..ops.complex_numbers import real_only
from ..ops.devices import device_of
from ..ops.flat import on_device_of
from ..ops.joining import from_nested, holds_wrapper
from ..ops.registry import is_complex
from ..ops.special import special_version
from .advice import unsupported
from .arrays import number_array

_METHODS: dict[tuple[Function, str], Function] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}
_MAKERS = {np.zeros, np.ones, np.empty, np.full, np.eye, np.identity, np.tri, np.arange, np.array, np.asarray}


def _refuse_out(function: Function, kwargs: dict[str, Any]) -> None:
    if kwargs.pop("out", None) is not None:
        raise TypeError(
            f"np.{function.__name__} with out= is not supported on a Tensor, since an array cannot hold a gradient. "
            "Use the result instead: write `a = a + t`, not `a += t`, or make `a` with np.zeros(shape, like=t)"
        )


def _home(ufunc: np.ufunc) -> str:
    """The module that a ufunc comes from. Most do not say."""
    homes = (
        name
        for name in ("numpy", "scipy.special")
        if getattr(sys.modules.get(name), ufunc.__name__, 0) is ufunc
    )
    return next(homes, "ufunc")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and ufunc in NUMPY:
        return NUMPY[ufunc](*inputs)
    if method == "at" and ufunc in (np.add, np.subtract):
        target, key, value = inputs
        if not hasattr(target, "add_at"):
            raise TypeError(
                f"np.{ufunc.__name__}.at cannot write a tensor into an array, which cannot hold a gradient. "
                "Make the array with np.zeros(shape, like=t)"
            )
        return target.add_at(key, value if ufunc is np.add else np.negative(value))
    if hasattr(target := kwargs.get("out", [None])[0], "add_at"):  # a tensor
        del kwargs["out"]
        target[...] = call_ufunc(ufunc, method, inputs, kwargs)
        return target
    _refuse_out(ufunc, kwargs)
    if (ufunc, method) in _METHODS:
        return NUMPY[_METHODS[ufunc, method]](*inputs, **{"axis": 0, **kwargs})
    function, name = NUMPY.get(ufunc) or special_version(ufunc), ufunc.__name__
    if function is None or method not in ("__call__", "outer"):
        raise unsupported(_home(ufunc), name if method == "__call__" else f"{name}.{method}")
    if (dtype := kwargs.pop("dtype", None)) is not None:
        inputs = [as_array(x).astype(dtype) for x in inputs]
    if kwargs and ufunc is not np.vecdot:
        raise unsupported(_home(ufunc), f"{name} with {'=, '.join(kwargs)}=")
    if method == "outer":
        inputs = [np.reshape(inputs[0], np.shape(inputs[0]) + (1,) * np.ndim(inputs[1])), inputs[1]]
    return function(*inputs, **kwargs)


@functools.cache
def _from_out_on(function: Function) -> tuple[int, list[str]]:
    """The position of `out` among the arguments of one of NumPy's functions, and their names from there on."""
    source = inspect.unwrap(function)
    names = inspect.getfullargspec(source).args if inspect.isfunction(source) else []
    start = names.index("out") if "out" in names else len(names)
    return start, names[start:]


def _full(like: Array, shape: Any, fill_value: Any, dtype: Any = None, *_: Any, **layout: Any) -> Array:
    value: Array = from_nested(fill_value) if holds_wrapper(fill_value) else fill_value
    if not issubclass(type(value), Wrapper):
        value = on_device_of(like, constant=number_array(value).copy())
    return np.broadcast_to(value, shape).astype(value.dtype if dtype is None else dtype)


def _make(like: Array, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """np.zeros(shape, like=t) and its relatives make a tensor, which can then be filled."""
    if function is np.full:
        return _full(like, *args, **kwargs)
    if function in (np.array, np.asarray) and args:
        if holds_wrapper(args[0]) or isinstance(args[0], Wrapper):
            made = from_nested(args[0]) if holds_wrapper(args[0]) else args[0]
            dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
            return made.astype(made.dtype if dtype is None else dtype, copy=function is np.array)
        return on_device_of(like, constant=number_array(np.array(*args, **kwargs)))
    return on_device_of(
        like, constant=number_array((np.zeros if function is np.empty else function)(*args, **kwargs))
    )


def call_function(owner: Array, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function in _MAKERS:
        return _make(owner, function, args, kwargs)
    if function not in NUMPY:
        raise unsupported(function.__module__, function.__name__)
    if len(args) > 2:  # NumPy takes `out`, and what follows it, by position too
        start, names = _from_out_on(function)
        if names and len(args) > start:
            args, kwargs = args[:start], dict(zip(names, args[start:])) | kwargs
    target: Any = kwargs.get("out")
    if hasattr(target, "add_at"):  # a tensor
        target[...] = NUMPY[function](*args, **{key: x for key, x in kwargs.items() if key != "out"})
        return target
    _refuse_out(function, kwargs)
    return NUMPY[function](*args, **kwargs)


def explain_failure(error: Exception, op: Op, arrays: Sequence[Array]) -> None:
    """Raise a plainer error in place of NumPy's, if the op's inputs show the cause."""
    if type(error) not in (TypeError, ValueError, np.linalg.LinAlgError):
        return
    arrays = [x for x in arrays if hasattr(x, "shape")]
    if len({device_of(x) for x in arrays if x.ndim or not isinstance(x, np.generic)}) > 1:
        raise TypeError(
            f"{op.name} got inputs on different devices: {', '.join(map(device_of, arrays))}. "
            "Move them to one, with te.tensor(x).to('cuda') or model.to('cpu')"
        ) from error
    if "ufunc" in str(error) and type(error) is TypeError and any(map(is_complex, arrays)):
        raise real_only(op.name) from error
    if is_builtin(op) and op.rules and type(error) is ValueError and len(arrays) > 1:
        remedy = (
            "the first one's last axis must match the second one's rows" if op.name == "matmul" else error
        )
        shapes = " and ".join(str(x.shape) for x in arrays[:8])
        raise ValueError(
            f"{op.name} cannot combine shapes {shapes}: {remedy}. Reshape or transpose one"
        ) from error
