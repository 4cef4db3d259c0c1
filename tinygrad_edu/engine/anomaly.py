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
from .overwriting import recall

if TYPE_CHECKING:
    from .node import TensorNode

_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside this block, a backward pass raises FloatingPointError if a NaN or inf reaches the loss or a gradient.

    The error names the op, and the line of your code, where it began. One that `where` discards is no anomaly.
    """
    with switched(watching=True), np.errstate(all="ignore"):
        yield


def note_line(node: "TensorNode") -> None:
    """Remember which line of the user's code made `node`."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is not None:
        node.line = (frame.f_code.co_filename, frame.f_lineno)


def _bad(value: Any) -> Array:
    return ~np.isfinite(value.detach().value if hasattr(value, "detach") else value)


def _describe(node: "TensorNode", value: Array) -> str:
    if node.op is None:
        return f"the input {node.name!r}" if node.name else f"an input of shape {value.shape}"
    if node.line is None:
        return f"{node.op.name}, which ran before detect_anomaly() began"
    file, line = node.line
    return f"{node.op.name}, at {file}:{line}: {linecache.getline(file, line).strip()}"


def _origin(node: "TensorNode", value: Array) -> str:
    """Follow a NaN or inf in `value`, the output of `node`, back to the op that first produced it."""
    bad = _bad(value)
    while True:
        recall(node)
        for i, parent in enumerate(node.parents or ()):
            feeding = None if parent is None or node.group else masks.feeding(node, i, bad)
            culprits = _bad(node.args[i]) & (True if feeding is None else feeding)
            if parent is not None and culprits.any():
                node, value, bad = parent, node.args[i], culprits
                break
        else:
            break
    given = any(_bad(arg).any() for arg in node.args)
    return f"a constant given to {_describe(node, value)}" if given else _describe(node, value)


def watcher(root: "TensorNode", loss: Array, since: int) -> Function:
    """Check `loss`, the value of `root`, and return a watcher that checks each step of the sweep."""
    if _bad(loss).any():
        raise FloatingPointError(f"a NaN or inf reached the loss. It began in {_origin(root, loss)}")
    began: dict[TensorNode, str] = {}

    def watch(node: "TensorNode", i: int, g: Array, part: Array, total: Array) -> None:
        x = node.parents[i]
        if x not in began and _bad(total).any():
            values = [(node, recall(node)), *(pair for pair in zip(node.parents, node.args) if pair[0])]
            first = next((pair for pair in values if _bad(pair[1]).any()), None)
            began[x] = began.get(node) or (
                _origin(*first) if first else f"the gradient of {_describe(node, g)}"
            )
        if x in began and all(parent is None or parent.order < since for parent in x.parents):
            name = repr(x.name) if x.name else f"an input of shape {total.shape}"
            raise FloatingPointError(f"a NaN or inf reached the gradient of {name}. It began in {began[x]}")

    return watch
