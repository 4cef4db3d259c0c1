"""Moving arrays between the host, where they are NumPy's, and a GPU, where they are CuPy's."""

from typing import Any

import numpy as np

from .._extras import require
from ..core.op import Array, Op, Wrapper
from .batching import unchanged
from .registry import has_gradients, primitive


def device_of(x: Any) -> str:
    """Where `x` is: "cuda" for a CuPy array, and "cpu" for NumPy's arrays and for plain numbers."""
    if isinstance(x, np.ndarray | np.generic):
        return "cpu"
    if isinstance(x, Wrapper):
        return str(x.device)  # type: ignore[attr-defined]
    return "cuda" if hasattr(type(x), "__array_function__") else "cpu"


def load_cupy() -> Any:
    """The CuPy module, or an error that says how to install it."""
    try:
        return require("cupy", extra="cuda13")
    except ImportError as error:
        raise ImportError(
            f'{error}, or ".[cuda12]" if nvidia-smi shows CUDA 12. Those bring the CUDA libraries too. To use a '
            "CUDA Toolkit that you have, install cupy-cuda13x or cupy-cuda12x instead, to match nvcc --version. "
            "CuPy's packages conflict, so uninstall any other first"
        ) from error.__cause__


def move(x: Array, device: str) -> Array:
    """The array `x` on `device`. It is not copied if it is there already."""
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; use 'cpu' or 'cuda'")
    if device_of(x) == device:
        return x
    if device == "cpu":
        return x.get()
    try:
        return load_cupy().asarray(x)
    except RuntimeError as error:
        raise RuntimeError(
            f"CuPy cannot use a GPU here ({error}). Check that nvidia-smi lists one, and that its CUDA version is "
            "no older than that of your CuPy package, cupy-cuda12x or cupy-cuda13x; or stay on 'cpu'"
        ) from error


def nan_where_invalid(x: Array, valid: Array) -> Array:
    """`x`, with NaN where it is not `valid`, and in the gradient too. Unlike an error, this does not wait for a GPU."""
    return x * np.where(valid, 1.0, np.nan).astype(x.dtype if has_gradients(x.dtype) else np.float32)


transfer: Op = primitive(
    "to",
    move,
    lambda g, out, x, device: transfer(g, device=device_of(x)),
    kind="rearrangement",
    copies=True,
    batch=unchanged,
)
