"""`fit`: mini-batch training of any module."""

from .history import History
from .loop import fit

__all__ = ["History", "fit"]
