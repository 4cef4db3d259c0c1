"""Gradient checks that find the fault and name the mistake, for this engine or for any NumPy code."""

from . import strategies
from .checks import check, check_vjp, gradcheck
from .report import GradientError, Inconclusive, Report

__all__ = ["GradientError", "Inconclusive", "Report", "check", "check_vjp", "gradcheck", "strategies"]
