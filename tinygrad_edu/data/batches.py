"""Cuts epochs into batches, and gathers many batches at a time, so that a compiled step can loop over them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..ops import Array
from ..ops.devices import move
from .examples import Examples

_CHUNK = 1 << 21  # bytes gathered at a time: enough to pay for the call, yet within the processor's cache
_ORDER = 1 << 16  # row numbers drawn at a time, unless one epoch has more


class Batches:
    """An epoch is `whole` batches of `size` rows, and then one of `last` rows if any are left over.

    If fewer than `fewest` rows are left over, they join the batch before, and together they are the last.
    """

    def __init__(self, examples: Examples, size: int, rng: np.random.Generator | None, fewest: int) -> None:
        self.examples, self.rng, self.size = examples, rng, min(size, len(examples))
        self.whole, self.last = divmod(len(examples), self.size)
        if 0 < self.last < fewest:
            self.whole, self.last = self.whole - 1, self.last + self.size
        if not self.whole:  # they joined the only batch
            self.whole, self.size, self.last = 1, self.last, 0
        self.per_epoch = self.whole + bool(self.last)
        self.shares = np.array([self.size] * self.whole + [self.last] * bool(self.last)) / len(examples)
        # A full batch is the same in any order, so it is gathered once and never shuffled.
        self.full: list[Array] = []
        self.per_chunk = max(1, _CHUNK // (self.size * (examples.row_bytes + 8)))
        self.per_round = _ORDER // self.size  # steps whose order is drawn at once
        if size >= len(examples):
            self.per_chunk = self.per_round = 1 << 16
            self.full = [np.broadcast_to(a, (self.per_chunk, *a.shape)) for a in examples.take(slice(None))]

    def _order(self, epochs: int) -> Array:
        """Row numbers, with a line for each epoch. It draws what `rng.permutation` would, once per epoch."""
        order = np.arange(len(self.examples))[None]
        order = np.tile(order, (epochs, 1)) if epochs > 1 else order
        if self.rng is not None:
            self.rng.permuted(order, axis=1, out=order)
        return move(order, self.examples.device)

    def chunks(self, epochs: int, most: Callable[[], int]) -> Iterator[tuple[list[Array], bool]]:
        """Yield up to `most()` batches of each input and of the targets, and whether they are an epoch's `last`."""
        if self.full:
            for span in self._spans(epochs, most):
                yield [a[: span.stop - span.start] for a in self.full], False
            return
        # With no leftover rows, one chunk can run on from one epoch into the next.
        for order in self._order(epochs).reshape(epochs if self.last else 1, -1):
            whole = order[: len(order) - self.last].reshape(-1, self.size)
            for span in self._spans(len(whole), most):
                yield self.examples.take(whole[span]), False
            if self.last:
                yield self.examples.take(order[None, -self.last :]), True

    def _spans(self, steps: int, most: Callable[[], int]) -> Iterator[slice]:
        stop = 0
        while stop < steps:
            start, stop = stop, min(steps, stop + min(self.per_chunk, most()))
            yield slice(start, stop)
