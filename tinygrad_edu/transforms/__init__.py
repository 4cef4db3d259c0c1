"""Functions that take a function and return another: `grad` and its relatives."""

from .derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .looping import scan
from .mapping import vmap

__all__ = ["grad", "hessian", "jacobian", "jvp", "scan", "value_and_grad", "vjp", "vmap"]
