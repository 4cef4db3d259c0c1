"""Tensors, the graph that they record, and the backward sweep over it."""

from .anomaly import detect_anomaly
from .functional import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .mode import no_grad
from .tensor import Tensor, tensor
from .value import Value

__all__ = [
    "Tensor",
    "Value",
    "detect_anomaly",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "no_grad",
    "tensor",
    "value_and_grad",
    "vjp",
]
