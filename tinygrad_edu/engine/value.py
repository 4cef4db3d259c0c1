"""Scalars, for code in the style of micrograd. They are tensors with no axes: there is no second engine."""

from typing import Any

import numpy as np

from .tensor import Tensor


class _AnyScalarTensor(type):
    def __instancecheck__(cls, x: Any) -> bool:
        # Scalar code expects isinstance(x, Value) of whatever it computes, as from an array's sum.
        return super().__instancecheck__(x) or (cls is Value and isinstance(x, Tensor) and x.shape == ())


class Value(Tensor, metaclass=_AnyScalarTensor):
    """A scalar leaf that wants a gradient. What is computed from Values is a Value too."""

    def __init__(self, data: Any, name: str | None = None, label: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a Value's second argument is its name, not {name!r}; for a new op, use te.Op")
        name = label or name
        if type(data) in (float, int, np.float64):
            self.start(np.float64(data), tracked=True).name = name
            return
        super().__init__(data, requires_grad=True, name=name)
        if self.shape:
            raise ValueError(
                f"a Value is one number, not shape {self.shape}; use tensor(data, requires_grad=True)"
            )

    @property
    def label(self) -> str:
        """micrograd's word for `name`. As there, it is empty until it is set."""
        return self.name or ""

    @label.setter
    def label(self, label: str) -> None:
        self.name = label or None

    def _no_closure(self, *_: Any) -> None:
        raise AttributeError(
            "a Value has no _backward closure, and the backward pass would not call one. Define a new op with "
            "te.Op(name, forward, rule), and start the backward pass with .backward()"
        )

    _backward = property(_no_closure, _no_closure)


Value.scalar_type = Value
