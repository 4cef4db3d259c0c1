"""What happens when one of NumPy's functions is given a tensor: it finds an op, or raises an error."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops import NUMPY, Array, Function, Op, as_array
from ..ops.devices import device_of

_METHODS: dict[tuple[Function, str], Function] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


def _unsupported(name: str) -> TypeError:
    return TypeError(
        f"{name} is not supported on a Tensor. Compose it from supported functions, define it with te.Op, "
        "or pass t.data if no gradient should flow"
    )


def _refuse_out(function: Function, kwargs: dict[str, Any]) -> None:
    if kwargs.pop("out", None) is not None:
        raise TypeError(
            f"np.{function.__name__} with out= is not supported on a Tensor, since an array cannot hold a gradient. "
            "Use the result instead: write `a = a + t`, not `a += t`"
        )


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and ufunc in NUMPY:
        return NUMPY[ufunc](*inputs)
    _refuse_out(ufunc, kwargs)
    if (ufunc, method) in _METHODS:
        return _METHODS[ufunc, method](*inputs, **{"axis": 0, **kwargs})
    if ufunc not in NUMPY or method not in ("__call__", "outer"):
        raise _unsupported(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")
    if (dtype := kwargs.pop("dtype", None)) is not None:
        inputs = [as_array(x).astype(dtype) for x in inputs]
    if kwargs:
        raise _unsupported(f"np.{ufunc.__name__} with {'=, '.join(kwargs)}=")
    if method == "outer":
        inputs = [np.reshape(inputs[0], np.shape(inputs[0]) + (1,) * np.ndim(inputs[1])), inputs[1]]
    return NUMPY[ufunc](*inputs)


@functools.cache
def _from_out_on(function: Function) -> tuple[int, list[str]]:
    """The position of `out` among the arguments of one of NumPy's functions, and their names from there on."""
    source = inspect.unwrap(function)
    names = inspect.getfullargspec(source).args if inspect.isfunction(source) else []
    start = names.index("out") if "out" in names else len(names)
    return start, names[start:]


def call_function(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function not in NUMPY:
        raise _unsupported(f"{function.__module__}.{function.__name__}")
    if len(args) > 2:  # NumPy takes `out`, and what follows it, by position too
        start, names = _from_out_on(function)
        if names and len(args) > start:
            args, kwargs = args[:start], dict(zip(names, args[start:])) | kwargs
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
    if op.builtin and op.rules and type(error) is ValueError and len(arrays) > 1:
        remedy = (
            "the first one's last axis must match the second one's rows" if op.name == "matmul" else error
        )
        shapes = " and ".join(str(x.shape) for x in arrays[:8])
        raise ValueError(
            f"{op.name} cannot combine shapes {shapes}: {remedy}. Reshape or transpose one"
        ) from error
