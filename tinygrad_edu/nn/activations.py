"""Activation functions as layers."""

from typing import Any

from ..engine import Tensor
from ..engine.tensor import as_tensor
from ..ops import Array, Function, Op, registry
from ..ops import activations as ops
from .module import Module
from .shortcuts import on_arrays


class Activation(Module):
    """Any function of one tensor, as a layer. Keywords are passed on to it."""

    name: str | None = None  # what `MLP(activation=...)` calls it, if it is built in

    def __init__(self, function: Function, **options: Any) -> None:
        self.function, self.options = function, options

    def forward(self, x: Any) -> Any:
        return self.function(as_tensor(x), **self.options)

    @on_arrays(forward)
    def _forward_on_array(self, x: Array) -> Array:
        function = self.function
        return function.forward(x) if isinstance(function, Op) and self.name and not self.options else None


def _identity(x: Tensor) -> Tensor:
    return x


class Identity(Activation):
    """Returns its input."""

    name = "identity"

    def __init__(self) -> None:
        super().__init__(_identity)


class _WithoutOptions(Activation):
    def __init__(self) -> None:
        super().__init__(getattr(ops, str(self.name)))


class ReLU(_WithoutOptions):
    """max(x, 0)."""

    name = "relu"


class Sigmoid(_WithoutOptions):
    """1 / (1 + exp(-x))."""

    name = "sigmoid"


class Tanh(_WithoutOptions):
    """The hyperbolic tangent."""

    name = "tanh"


class Softplus(_WithoutOptions):
    """log(1 + exp(x))."""

    name = "softplus"


class GELU(_WithoutOptions):
    """The Gaussian error linear unit, in its tanh form."""

    name = "gelu"


class SiLU(_WithoutOptions):
    """x * sigmoid(x)."""

    name = "silu"


class LeakyReLU(Activation):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__(ops.leaky_relu, negative_slope=negative_slope)
        self.name = "leaky_relu" if negative_slope == 0.01 else None


class ELU(Activation):
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(ops.elu, alpha=alpha)
        self.name = "elu" if alpha == 1 else None


class Softmax(Activation):
    """Probabilities along `axis`. Leave it off a model that is trained with `cross_entropy`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__(ops.softmax, axis=axis)
        self.mixes_rows = axis == 0


class LogSoftmax(Activation):
    """Log-probabilities along `axis`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__(ops.log_softmax, axis=axis)
        self.mixes_rows = axis == 0


# The activations that have a class of their own.
ACTIVATIONS: dict[str, Any] = {
    "identity": Identity, "relu": ReLU, "sigmoid": Sigmoid, "tanh": Tanh, "softplus": Softplus,
    "leaky_relu": LeakyReLU, "elu": ELU, "gelu": GELU, "silu": SiLU,
}  # fmt: skip


def activation_layer(activation: Any) -> Module:
    """The layer for a name, a function, or something that is a layer already."""
    if isinstance(activation, Module):
        return activation
    if isinstance(activation, type) and issubclass(activation, Module):
        return activation()
    functions = {"identity": _identity} | registry.ACTIVATIONS
    for name, function in functions.items():
        if activation is function or activation == name:
            layer: Activation = ACTIVATIONS[name]() if name in ACTIVATIONS else Activation(function)
            layer.name = name
            return layer
    if not callable(activation):
        raise ValueError(
            f"unknown activation {activation!r}; use a function, or one of {', '.join(functions)}"
        )
    return Activation(activation)
