"""The mish activation. This file is all that the library knows of it, so it is the model for adding an op."""

import numpy as np

from ..core.op import Array
from .activations import sigmoid, softplus
from .methods import activation
from .registry import primitive


def _rule(g: Array, out: Array, x: Array) -> Array:
    gate = np.tanh(softplus(x))
    return g * (gate + x * sigmoid(x) * (1 - gate**2))


mish = activation(
    primitive(
        "mish",
        lambda x: x * np.tanh(softplus(x)),
        _rule,
        kind="elementwise",
        slopes=("tanh(softplus({0})) + {0} × sigmoid({0}) × (1 − tanh(softplus({0}))²)",),
    ),
    "x * tanh(softplus(x)).",
    rectifier=True,
)
