"""Imports of optional packages."""

import importlib
from typing import Any


def require(module: str, *, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which did not import ({error}). In a clone of tinygrad_edu, run: "
            f'pip install ".[{extra}]"'
        ) from error
