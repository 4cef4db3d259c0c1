"""Check a person's own backpropagation against the δ formulas, and name the mistake."""

from .check import check_backprop

__all__ = ["check_backprop"]
