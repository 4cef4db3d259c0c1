"""An einsum of two arrays as one matrix product, which BLAS computes many times faster than einsum's own loops."""

import math
from collections.abc import Sequence

from ..core.op import Array


def is_product(arrays: Sequence[Array], labels: Sequence[str], result: str) -> bool:
    """Whether an einsum only multiplies rows by columns: nothing is broadcast, or summed within one array."""
    if len(arrays) != 2:
        return False
    a, b = (dict(zip(term, x.shape)) for term, x in zip(labels, arrays))
    shared, own = a.keys() & b.keys(), a.keys() ^ b.keys()
    is_summed = not shared <= set(result)
    return is_summed and bool(own) and own <= set(result) and all(a[label] == b[label] for label in shared)


def as_product(arrays: Sequence[Array], labels: Sequence[str], result: str) -> Array:
    """The einsum for which `is_product` holds.

    Merging axes may copy an array. The last axis of each input, and of the result, stays last in memory, so that
    the copying is done in long runs.
    """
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

    product, order = (
        matrices(a, of_a, rows, summed) @ matrices(b, of_b, summed, columns),
        batch + rows + columns,
    )
    return product.reshape([lengths[label] for label in order]).transpose([*map(order.index, result)])
