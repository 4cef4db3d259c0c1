"""An einsum of two arrays as one matrix product, which BLAS computes many times faster than einsum's own loops."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..core.op import Array

_PART = 1 << 18  # entries: a copy of this many stays in the processor's cache


def is_product(arrays: Sequence[Array], labels: Sequence[str], result: str) -> bool:
    """Whether an einsum only multiplies rows by columns: nothing is broadcast, or summed within one array."""
    if len(arrays) != 2:
        return False
    a, b = (dict(zip(term, x.shape)) for term, x in zip(labels, arrays))
    shared, own = a.keys() & b.keys(), a.keys() ^ b.keys()
    is_summed = not shared <= set(result)
    return is_summed and bool(own) and own <= set(result) and all(a[label] == b[label] for label in shared)


def as_product(arrays: Sequence[Array], labels: Sequence[str], result: str) -> Array:
    """The einsum for which `is_product` holds. A large view of overlapping windows is taken a part at a time."""
    lengths = {label: n for x, term in zip(arrays, labels) for label, n in zip(term, x.shape)}
    # Each part reads or writes the whole of the smallest array, such as the filters, and so has to be larger.
    most = max(_PART, 4 * min(math.prod(map(lengths.__getitem__, term)) for term in (*labels, result)))
    label, size = next(((term[0], x.size) for x, term in zip(arrays, labels) if _overlaps(x)), ("", 0))
    if size <= most:
        return _product(arrays, labels, result)

    def part(start: int) -> Array:
        rows = slice(start, start + step)
        keys = [tuple(rows if other == label else slice(None) for other in term) for term in labels]
        return _product([x[key] for x, key in zip(arrays, keys)], labels, result)

    step = max(lengths[label] * most // size, 1)
    parts = map(part, range(0, lengths[label], step))
    return np.concatenate([*parts], result.index(label)) if label in result else sum(parts)


def _overlaps(x: Array) -> bool:
    """Whether a copy of `x` would be larger than the memory that it views."""
    if type(x) is not np.ndarray:
        return False
    low, high = byte_bounds(x)
    return x.nbytes > high - low


def _product(arrays: Sequence[Array], labels: Sequence[str], result: str) -> Array:
    """Merging axes may copy an array. Its last axis stays last in memory, so that the copying is in long runs."""
    (a, of_a), (b, of_b) = sorted(zip(arrays, labels), key=lambda pair: result[-1] in pair[1])
    lengths = dict(zip(of_a + of_b, a.shape + b.shape))
    batch = [label for label in result if label in of_a and label in of_b]
    rows = [label for label in of_a if label not in of_b]
    columns = [label for label in of_b if label not in of_a]
    summed = [label for label in (of_a if a.size > b.size else of_b) if label not in result]

    def matrices(x: Array, term: str, down: list[str], across: list[str]) -> Array:
        if term[-1] in down:
            return matrices(x, term, across, down).swapaxes(-1, -2)
        x = x.transpose([term.index(label) for label in batch + down + across])
        shape = [math.prod(lengths[label] for label in group) for group in (batch, down, across)]
        return x.reshape(shape if shape[0] > 1 else shape[1:])

    product = matrices(a, of_a, rows, summed) @ matrices(b, of_b, summed, columns)
    order = batch + rows + columns
    return product.reshape([lengths[label] for label in order]).transpose([*map(order.index, result)])
