"""Feeds an update rule pieces of the size that NumPy is quickest on.

Small parameters are joined, so that they share the cost of each NumPy call. Large ones are cut up, so that the
rule's temporaries stay in the processor's cache.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Tensor
from ..ops import Array, Function
from ..ops.devices import device_of, move

PIECE = 30_000  # entries


class Block:
    """Some parameters of one dtype, with their optimizer state laid end to end."""

    def __init__(self, params: list[Tensor], n_states: int) -> None:
        self.params = tuple(params)  # tuples throughout, since `jit` need not look inside them on each call
        self.steps = np.zeros(len(params))  # how often each has been updated
        edges = [0, *itertools.accumulate(p.size for p in params)]
        self._spans = tuple((slice(*ends), p.shape) for ends, p in zip(itertools.pairwise(edges), params))
        self.narrow = params[0].dtype == np.float16  # eps and squared gradients would round to 0 in it
        dtype = np.float32 if self.narrow else params[0].dtype.type
        self._hold([move(np.zeros(edges[-1], dtype), params[0].device) for _ in range(n_states)])

    def _hold(self, flat: list[Array]) -> None:
        self._flat = tuple(flat)
        self.states = tuple(
            tuple(array[span].reshape(shape) for array in flat) for span, shape in self._spans
        )

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        # Copied, since joblib unpickles arrays as read-only maps, and into NumPy's own dtypes, which `jit` expects.
        self.steps = self.steps.astype(float)
        self._hold([array.astype(array.dtype.type) for array in self._flat])

    def follow_parameters(self) -> str:
        """Move the state to where the parameters now are, and return that device."""
        device = device_of(self.params[0].value)
        if self._flat and device_of(self._flat[0]) != device:
            self._hold([move(array, device) for array in self._flat])
        return device

    def storage(self) -> list[Array]:
        """The arrays that hold all the state."""
        self.follow_parameters()
        return [self.steps, *self._flat]

    def update(self, change: Function, separately: bool) -> None:
        """Subtract `change(w, g, t, *state)` from each parameter that has a gradient."""
        params, change = self.params, _in_float32(change) if self.narrow else change
        weights, grads = [], []
        for p in params:
            weights.append(p.value)
            if (g := p.grad_value) is not None:
                grads.append(g)
        on_host = type(weights[0]) is np.ndarray and (not self._flat or type(self._flat[0]) is np.ndarray)
        device = "cpu" if on_host else self.follow_parameters()
        complete = len(grads) == len(params)
        self.steps += 1.0 if complete else [p.grad_value is not None for p in params]
        steps = self.steps.tolist()
        if separately or not complete or steps.count(steps[0]) < len(steps):
            for p, t, state in zip(params, steps, self.states):
                if p.grad_value is not None:
                    p.set_value(p.value - change(p.value, p.grad_value, t, *state))
            return

        w, g = _join(weights), _join(grads)
        if w.size <= PIECE or device != "cpu":
            new = w - change(w, g, steps[0], *self._flat)
        else:
            new = np.empty_like(w)  # a graph may still hold the old weights
            for piece in (slice(start, start + PIECE) for start in range(0, w.size, PIECE)):
                state = tuple(array[piece] for array in self._flat)
                np.subtract(w[piece], change(w[piece], g[piece], steps[0], *state), out=new[piece])
        for p, (span, shape) in zip(self.params, self._spans):
            p.set_value(new[span].reshape(shape) if shape else new[span.start])


def _in_float32(change: Function) -> Function:
    return lambda w, g, *rest: change(w.astype(np.float32), g.astype(np.float32), *rest).astype(w.dtype)


def _join(arrays: Sequence[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)


def pack(params: Sequence[Tensor], n_states: int) -> tuple[Block, ...]:
    """Share the parameters out into blocks: a large one alone, small ones together."""
    groups: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for p in params:
        group, size = filling.get((p.dtype, p.device), ([], 0))
        if p.size > PIECE // 2 or size + p.size > PIECE:
            group, size = [], 0
        if not group:
            groups.append(group)
        group.append(p)
        if p.size <= PIECE // 2:
            filling[p.dtype, p.device] = group, size + p.size
    return tuple(Block(group, n_states) for group in groups)
