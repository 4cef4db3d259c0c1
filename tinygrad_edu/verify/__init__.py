"""Gradient checks that find the fault and name the mistake, for this engine or for any NumPy code."""

from . import strategies
from .against import against_delta
from .backprop import check_backprop
from .checks import check, check_vjp, gradcheck
from .handwritten import check_gradients, check_layer
from .report import GradientError, Inconclusive, Report

__all__ = [
    "GradientError",
    "Inconclusive",
    "Report",
    "against_delta",
    "check",
    "check_backprop",
    "check_gradients",
    "check_layer",
    "check_vjp",
    "gradcheck",
    "strategies",
]
