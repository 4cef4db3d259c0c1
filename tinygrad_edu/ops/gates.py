"""Cutting one wide array into the gates of a recurrent cell."""

import numpy as np

from ..core.op import Array
from .batching import unchanged
from .registry import primitive


def _split_gates(z: Array, count: int) -> tuple[Array, ...]:
    width = z.shape[-1] // count
    return tuple([z[..., i * width : (i + 1) * width].copy() for i in range(count)])


# np.split(z, count, axis=-1), as one op that gives copies. It runs at every step of a sequence, where an op for each
# part, and the tracking of each as a view, would take a fifth of the time.
split_gates = primitive(
    "split_gates", _split_gates, lambda g, out, z, count: np.concatenate(g, -1), batch=unchanged
)
