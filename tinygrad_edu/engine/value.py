"""Scalars, for code in the style of micrograd. They are tensors with no axes: there is no second engine."""

from typing import Any

import numpy as np

from .tensor import Tensor


class _AnyScalarTensor(type):
    def __instancecheck__(cls, x: Any) -> bool:
        # Ops return plain Tensors, and scalar code expects isinstance(a * b, Value).
        return super().__instancecheck__(x) or (cls is Value and isinstance(x, Tensor) and x.shape == ())


class Value(Tensor, metaclass=_AnyScalarTensor):
    """A scalar leaf that wants a gradient."""

    __slots__ = ()

    def __init__(self, data: Any, name: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a Value's second argument is its name, not {name!r}; for a new op, use te.Op")
        if type(data) in (float, int, np.float64):
            self._begin(np.float64(data))
            self.tracked, self.name = True, name
            return
        super().__init__(data, requires_grad=True, name=name)
        if self.shape:
            raise ValueError(
                f"a Value is one number, not shape {self.shape}; use tensor(data, requires_grad=True)"
            )
