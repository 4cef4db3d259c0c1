"""The backward pass: one sweep over the graph, from the newest node to the oldest."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from .op import Array, Function


def sweep(node: Any, seed: Array, pull: Function) -> Iterator[tuple[Any, Array]]:
    """Starting from `node`, whose gradient is `seed`, yield each node that it depends on, with its gradient.

    `pull(node, g)` does one step of the chain rule, as `Node.pull` does. It is an argument so that a caller can
    do more at each step, such as draw it.

    A value that was used several times gets a part of its gradient from each use, and the parts add up. So a node
    must wait until all its uses are done. Every use is newer than the node, so it is enough to go newest first.
    """
    grads = {node: seed}  # for each node in the queue, the sum of its parts so far
    queue = [(-node.order, node)]  # heappop takes the smallest item: with the minus sign, the newest
    while queue:
        _, node = heappop(queue)
        g = grads.pop(node)
        yield node, g
        for parent, part in pull(node, g):
            if parent in grads:
                grads[parent] = grads[parent] + part
            else:
                grads[parent] = part
                heappush(queue, (-parent.order, parent))


def store(grads: dict[Any, Array]) -> None:
    """Put the gradients that a sweep found into their nodes' `grad`.

    A leaf adds to what earlier backward passes left there, so that a weight can collect the gradients of several
    batches before it is updated; `node.grad = None` starts afresh. Any other node keeps only the latest.
    """
    for node, g in grads.items():
        if node.op is None and node.grad is not None:
            node.grad = node.grad + g
        else:
            node.grad = g
