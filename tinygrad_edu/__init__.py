"""A reverse-mode autograd engine on NumPy, to read, to watch, to check and to train with."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _streams, nn, optim
from .engine import CustomOp as Op
from .engine import Tensor, Value, detect_anomaly, no_grad
from .engine.tensor import tensor
from .ops.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from .ops.mish import mish
from .transforms import grad, hessian, jacobian, jvp, scan, value_and_grad, vjp, vmap

if TYPE_CHECKING:
    from . import delta, verify, viz
    from .checkpoint import load, save
    from .compiler import TraceError, jit
    from .train import History, fit

_streams.spell_out_missing_characters()

__version__ = "0.2.0"
__all__ = [
    "History",
    "Op",
    "Tensor",
    "TraceError",
    "Value",
    "delta",
    "detect_anomaly",
    "elu",
    "fit",
    "gelu",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "leaky_relu",
    "load",
    "log_softmax",
    "logsumexp",
    "mish",
    "nn",
    "no_grad",
    "optim",
    "relu",
    "save",
    "scan",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
    "tensor",
    "value_and_grad",
    "verify",
    "viz",
    "vjp",
    "vmap",
]

# These load on first use, so that importing the package costs little more than importing NumPy.
_HOMES = {
    "jit": "compiler", "TraceError": "compiler", "fit": "train", "History": "train", "save": "checkpoint",
    "load": "checkpoint",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    value = globals()[name] = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return __all__
