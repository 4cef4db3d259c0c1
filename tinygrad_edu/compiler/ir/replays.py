"""Small functions that a trace calls in place of NumPy's own. None of them changes its arguments."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...engine.arrays import same_bits
from ...engine.containers import map_leaves
from ...ops import Array, Function
from .trace import is_array


def assume(value: Any, expected: Any) -> bool:
    """The call that a trace makes to check that a value which it built in still holds."""
    return bool(same_bits(np.asarray(value), np.asarray(expected)))


def no_nan(x: Array) -> bool:
    """The call that stops a compiled function if `x` holds a NaN, so that the plain function runs instead."""
    if np.isnan(x).any():
        raise FloatingPointError
    return True


def assigned(array: Array, key: Any, value: Any) -> Array:
    """`array` as it would be after `array[key] = value`."""
    array = array.copy()
    array[key] = value
    return array


def written(function: Function, where: int | str) -> Function:
    """A function that returns what `function` would leave in its argument `where`, a position or a keyword."""

    def write(*args: Any, **kwargs: Any) -> Array:
        values = list(args)
        arguments: Any = kwargs if isinstance(where, str) else values
        array = arguments[where] = arguments[where].copy()
        function(*values, **kwargs)
        return array

    return write


@functools.cache
def method(name: str) -> Function:
    """The method `name`, as a function. There is one such function for each name."""
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def as_array_of(x: Any, dtype: Any) -> Array:
    """An array or a number, as an array of `dtype`."""
    return x.astype(dtype) if is_array(x) else np.array(x, dtype)


class Window(NamedTuple):
    """A slice whose ends may differ from call to call."""

    start: Any
    stop: Any
    step: Any


def windowed(array: Array, key: tuple[Any, ...]) -> Array:
    """`array[key]`, where `key` has Windows for slices."""
    return array[tuple(slice(*map_leaves(int, part)) if type(part) is Window else part for part in key)]
