"""The ops behind the losses: those that need care to stay finite, and the check on class labels."""

import numpy as np

from ..core.op import Array
from .activations import sigmoid
from .batching import all_batched, on_last_axes
from .registry import primitive
from .selection import keep


def _logistic_loss(z: Array, y: Array) -> Array:
    # -y log σ(z) - (1 - y) log(1 - σ(z)), rearranged so that nothing overflows
    return np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z)))


logistic_loss = primitive(
    "logistic_loss",
    _logistic_loss,
    lambda g, out, z, y: g * (sigmoid(z) - y),
    lambda g, out, z, y: -g * z,
    kind="elementwise",
    slopes=("sigmoid({0}) − {1}", "−{0}"),
)

# -Σ y log p over the last axis. A class with y = 0 adds nothing, even where its log p is -inf.
log_loss = primitive(
    "log_loss",
    lambda log_p, y: -(keep(log_p, y != 0) * y).sum(axis=-1),
    lambda g, out, log_p, y: -g[..., None] * y,
    lambda g, out, log_p, y: -g[..., None] * log_p,
    kind="reduction",
    batch=on_last_axes(1, 1),
    slopes=("−{1}", "−{0}"),
)


def _checked(values: Array, valid: Array, *, message: str) -> Array:
    """`values`, if `valid` is true everywhere. If not, a ValueError: `message` with the first bad value in it."""
    if np.count_nonzero(valid) < valid.size:
        raise ValueError(message.format(np.ravel(values)[np.argmin(valid)]))
    return values


checked = primitive(
    "checked", _checked, batch=lambda op, args, batched, **options: op(*all_batched(args, batched), **options)
)
