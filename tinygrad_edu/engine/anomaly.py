"""Finds where a NaN or inf began."""

import inspect
import linecache
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops import Array, Function
from . import masks
from .mode import switched

if TYPE_CHECKING:
    from .tensor import Tensor

_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside this block, a backward pass raises FloatingPointError if a NaN or inf reaches the loss or a gradient.

    The error names the op, and the line of your code, where it began. One that `where` discards is no anomaly.
    """
    with switched(watching=True), np.errstate(all="ignore"):
        yield


def note_line(node: "Tensor") -> None:
    """Remember which line of the user's code made `node`."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is not None:
        vars(node)["_line"] = (frame.f_code.co_filename, frame.f_lineno)


def _bad(value: Any) -> Array:
    return ~np.isfinite(getattr(value, "value", value))


def _describe(node: "Tensor") -> str:
    if node.op is None:
        return f"the input {node.name!r}" if node.name else f"an input of shape {node.shape}"
    if "_line" not in vars(node):
        return f"{node.op.name}, which ran before detect_anomaly() began"
    file, line = vars(node)["_line"]
    return f"{node.op.name}, at {file}:{line}: {linecache.getline(file, line).strip()}"


def _origin(node: "Tensor") -> str:
    """Follow a NaN or inf in the value of `node` back to the op that first produced it."""
    bad = _bad(node._out if node._args else node)
    while True:
        for i in node._wanted:
            feeding = masks.feeding(node, i, bad)
            culprits = _bad(node._args[i]) & (True if feeding is None else feeding)
            if culprits.any():
                node, bad = node.inputs[i], culprits
                break
        else:
            break
    given = any(_bad(value).any() for value in node._args)
    return f"a constant given to {_describe(node)}" if given else _describe(node)


def watcher(root: "Tensor", since: int) -> Function:
    """Check the value of `root`, and return a watcher that checks each step of the sweep."""
    if _bad(root).any():
        raise FloatingPointError(f"a NaN or inf reached the loss. It began in {_origin(root)}")
    began: dict[Tensor, str] = {}

    def watch(node: "Tensor", i: int, g: Array, part: Array, total: Array) -> None:
        x = node.inputs[i]
        if x not in began and _bad(total).any():
            spoiled = [t for t in (node, *(node.inputs[k] for k in node._wanted)) if _bad(t).any()]
            began[x] = began.get(node) or (
                _origin(spoiled[0]) if spoiled else f"the gradient of {_describe(node)}"
            )
        if x in began and (x.op is None or all(x.inputs[k]._order < since for k in x._wanted)):
            name = repr(x.name) if x.name else f"an input of shape {x.shape}"
            raise FloatingPointError(f"a NaN or inf reached the gradient of {name}. It began in {began[x]}")

    return watch
