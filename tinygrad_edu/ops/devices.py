"""Moving arrays between the host, where they are NumPy's, and a GPU, where they are CuPy's."""

from typing import Any

import numpy as np

from .._extras import require
from .op import Array, Op, Wrapper, primitive


def device_of(x: Any) -> str:
    """Where `x` is: "cuda" for a CuPy array, and "cpu" for NumPy's arrays and for plain numbers."""
    if isinstance(x, np.ndarray | np.generic):
        return "cpu"
    if isinstance(x, Wrapper):
        return str(x.device)  # type: ignore[attr-defined]
    return "cuda" if hasattr(type(x), "__array_function__") else "cpu"


def load_cupy() -> Any:
    """The CuPy module, or an error that says how to install it."""
    return require("cupy", extra="cuda13")


def move(x: Array, device: str) -> Array:
    """The array `x` on `device`. It is not copied if it is there already."""
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; use 'cpu' or 'cuda'")
    if device_of(x) == device:
        return x
    return x.get() if device == "cpu" else load_cupy().asarray(x)


transfer: Op = primitive(
    "to", move, lambda g, out, x, device: transfer(g, device=device_of(x)), kind="rearrangement"
)
