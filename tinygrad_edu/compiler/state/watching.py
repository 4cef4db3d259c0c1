"""Notices what a traced function does with a tensor's `.data` and `.grad`.

A step that starts with `zero_grad` never reads the gradients that it finds, so one trace serves whether or not
there are any. To see that, a tensor belongs for the length of the trace to a subclass that reports each use.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...engine import Tensor
from ...engine.lifetime import DROPPED
from ...engine.storage import Storage
from ...ops import Op
from .walk import REMEMBERED_OPS

EDGE = Op("jit", operator.pos)  # the op of a tensor whose graph is on the other side of a compiled call
_SAVED = ("grad_value", "_lent", "_grad_lent", "tracked", "_wanted", "_out", "_args", "op", "name")


@dataclass
class Uses:
    """What has been done to one tensor."""

    first_read: Callable[[], Any]  # gives what the function finds, if it reads the gradient before writing it
    earlier_values: Any = ()  # stands for those in its graph
    has_gradient: bool = False  # it has read or written the gradient
    lent_data: bool = False
    lent_grad: bool = False


_watches: dict[Tensor, Uses] = {}  # only one function is traced at a time


@functools.cache
def _reporting(kind: type) -> type:
    slot, unwatched = vars(Storage)["grad_value"], Uses(lambda: None, has_gradient=True)

    def read(tensor: Tensor) -> Any:
        if not (watch := _watches.get(tensor, unwatched)).has_gradient:
            write(tensor, watch.first_read())
        return slot.__get__(tensor)

    def write(tensor: Tensor, gradient: Any) -> None:
        _watches.get(tensor, unwatched).has_gradient = True
        slot.__set__(tensor, gradient)

    def lending(name: str) -> property:
        def get(tensor: Tensor) -> Any:
            setattr(_watches.get(tensor, unwatched), f"lent_{name}", True)
            return getattr(kind, name).fget(tensor)

        return property(get, getattr(kind, name).fset)

    members = {"grad_value": property(read, write), "data": lending("data"), "grad": lending("grad")}
    return type(kind)(kind.__name__, (kind,), {"__slots__": (), "_reports_for": kind, **members})


def own_class(kind: type) -> type:
    """`kind`, unless it is a reporting subclass: then the class that the tensor had before."""
    original: type = vars(kind).get("_reports_for", kind)
    return original


@contextmanager
def watching(tensor: Tensor, watch: Uses) -> Iterator[None]:
    """Fill in `watch`, and afterwards put the tensor back as it was."""
    kind, saved = type(tensor), {key: getattr(tensor, key) for key in _SAVED}
    _watches[tensor], tensor.__class__ = watch, _reporting(own_class(kind))
    tensor._lent = tensor._grad_lent = (
        False  # so `.data` and `.grad` lend copies, which replace the originals
    )
    if tensor.op is not None:  # its graph lies outside the trace
        tensor.op = tensor.op if tensor.op in REMEMBERED_OPS else EDGE
        tensor._wanted, tensor._args = DROPPED if tensor.tracked else (), watch.earlier_values
    try:
        yield
    finally:
        tensor.__class__ = kind
        del _watches[tensor]
        for key, value in saved.items():
            setattr(tensor, key, value)
