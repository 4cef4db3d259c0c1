"""Checks on class numbers and probabilities.

To raise an error about a value on a GPU, the host has to wait for it. A training step must not, so there a bad
value turns the loss and the gradients into NaN instead. Under `no_grad` or `detect_anomaly` it raises as usual.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..data.tables import plain
from ..engine.mode import current
from ..ops import Array, losses
from ..ops.devices import device_of, nan_where_invalid

_checking = ContextVar("checking", default=True)


@contextmanager
def already_checked() -> Iterator[None]:
    """In this block, checks do not wait for a GPU even under `no_grad`."""
    token = _checking.set(False)
    try:
        yield
    finally:
        _checking.reset(token)


def cannot_wait(x: Array) -> bool:
    """Whether a bad value in `x` has to show as NaN, rather than raise."""
    if type(x) is np.ndarray or device_of(x) == "cpu":
        return False
    return not current().watching and (current().recording or not _checking.get())


def checked(x: Array, values: Array, valid: Array, *, message: str) -> Array:
    """`x`, if its `values` are all `valid`. If not, a ValueError: `message` with the first bad value in it."""
    if cannot_wait(values):
        return nan_where_invalid(x, valid)
    losses.checked(values, valid, message=message)
    return x


def class_numbers(labels: Any, classes: int, what: str = "label") -> Array:
    """`labels` as integers, each checked to be one of 0, 1, …, classes - 1."""
    labels = plain(labels)
    valid = (labels >= 0) & (labels < classes)
    if labels.dtype.kind == "f":
        valid = valid & (labels == np.floor(labels))
    if cannot_wait(labels):  # a bad one becomes `classes`, which is out of range even as an index
        return np.where(valid, labels.astype(int), classes)
    message = (
        f"{what} {{}} is not a whole number from 0 to {classes - 1}; there are {classes}, numbered from 0"
    )
    labels = losses.checked(labels, valid, message=message)
    return labels if labels.dtype.kind == "i" else labels.astype(int)


def probabilities(x: Array, what: str, remedy: str) -> Array:
    """`x`, each entry checked to be from 0 to 1."""
    p = plain(x)
    return checked(x, p, (p >= 0) & (p <= 1), message=f"{what} {{}} is not between 0 and 1; {remedy}")
