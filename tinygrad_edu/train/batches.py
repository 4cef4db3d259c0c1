"""Cuts epochs into batches, and gathers many batches at a time, so that a compiled step can loop over them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..ops import Array
from ..ops.devices import move
from .data import Examples

_CHUNK = 1 << 21  # bytes gathered at a time: enough to pay for the call, yet within the processor's cache


class Batches:
    """An epoch is `whole` batches of `size` rows, and then one of `last` rows if any are left over."""

    def __init__(self, examples: Examples, size: int, rng: np.random.Generator | None, fewest: int) -> None:
        self.examples, self.rng, self.size = examples, rng, min(size, len(examples))
        self.whole, self.last = divmod(len(examples), self.size)
        if 0 < self.last < fewest:  # too few rows to stand alone, so they join the batch before
            self.whole, self.last = self.whole - 1, self.last + self.size
        self.per_epoch = self.whole + bool(self.last)
        self.shares = np.array([self.size] * self.whole + [self.last] * bool(self.last)) / len(examples)
        # A full batch is the same in any order, so it is gathered once and never shuffled.
        self.full: list[Array] = []
        self.per_chunk = max(1, _CHUNK // (self.size * (examples.row_bytes + 8)))
        if self.per_epoch == 1:
            self.per_chunk = 1 << 16
            self.full = [np.broadcast_to(a, (self.per_chunk, *a.shape)) for a in examples.take(slice(None))]

    def _order(self, epochs: int) -> Array:
        """Row numbers, for one epoch after another. It draws what `rng.permutation` would, once per epoch."""
        order = np.arange(len(self.examples))[None]
        order = np.tile(order, (epochs, 1)) if epochs > 1 else order
        if self.rng is not None:
            self.rng.permuted(order, axis=1, out=order)
        return move(order.ravel(), self.examples.device)

    def chunks(self, epochs: int, most: Callable[[], int]) -> Iterator[tuple[list[Array], bool]]:
        """Yield [xs, ys], of up to `most()` batches each, and whether they are an epoch's leftover rows.

        `epochs` can be above 1 only if there are no leftover rows.
        """
        order = None if self.full else self._order(epochs)
        done, total = 0, epochs if self.full else epochs * self.whole
        while done < total:
            steps = min(total - done, self.per_chunk, most())
            if self.full:
                yield [a[:steps] for a in self.full], False
            else:
                rows = order[done * self.size : (done + steps) * self.size]  # type: ignore[index]
                yield self.examples.take(rows.reshape(steps, self.size)), False
            done += steps
        if order is not None and self.last:
            yield self.examples.take(order[None, -self.last :]), True
