"""Checkpoints, as safetensors files. Nothing is pickled, so loading one runs no code."""

from .contents import VERSION
from .saving import load, save

__all__ = ["VERSION", "load", "save"]
