"""Traces a function such as `np.roll` as the slices and joins that it is for a tensor, since those have lowerings."""

from typing import Any

import numpy as np

from ...engine.containers import leaves
from ...ops import Function
from ..ir.primitives import COPY
from ..ir.trace import Call
from .calls import as_argument, is_traced, var_of
from .recording import Recording

_MOST_COMPOSED = 1 << 16  # entries; on larger arrays the time of a call to NumPy does not matter


def composed(recording: Recording, whole: Any, parts: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """`whole` is the result of the call just recorded. Put the calls of `parts` in its place, if they give the same."""
    floats = all(x.dtype.kind == "f" and x.device == "cpu" for x in leaves((args, kwargs)) if is_traced(x))
    is_new = is_traced(whole) and not whole._view_of and not var_of(whole).constant and "out" not in kwargs
    if not (floats and is_new and whole.size <= _MOST_COMPOSED):
        return whole
    position = len(recording.calls) - 1
    result = recording.attempt(parts, *args, **kwargs)
    if not (is_traced(result) and (result.shape, result.dtype) == (whole.shape, whole.dtype)):
        return whole
    recording.calls[position:] = [
        *recording.calls[position + 1 :],
        Call(COPY, "copy", np.copy, (as_argument(result),), {}, [var_of(whole)]),
    ]
    return whole
