"""Gives every array a place: one of the caller's arrays, or a stretch of one buffer that is allocated once."""

from dataclasses import dataclass

import numpy as np

from .fuse import Task, fuse, order
from .graph import Graph
from .loops import trim
from .nodes import IRNode, View

ALIGNMENT = 64


@dataclass
class Output:
    """`view` must end up in the caller's array number `slot`."""

    slot: int
    view: View
    is_state: bool  # the array is in use, so it is written only once nothing can fail
    spare: int | None = None  # another array that will do, if that one cannot be overwritten in time


def aligned(n_bytes: int) -> np.ndarray:
    """New memory that starts on a line of the cache."""
    memory = np.empty(n_bytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :]


def _safe_in_place(
    steps: list[Task], writer: int, last_failing: int, readers: list[int], old: IRNode | None
) -> bool:
    """Whether step `writer` can overwrite the array that holds `old`, which the steps `readers` read."""
    if writer <= last_failing or (readers and readers[-1] > writer):
        return False
    step = steps[writer]
    return step.is_small or all(
        step.root.kind == "map" and view.is_whole for view in step.reads if view.node is old
    )


class Plan:
    """The steps of a program, and where each node lives: in `slots`, in `offsets`, or, if constant, in itself."""

    def __init__(self, graph: Graph, inputs: dict[int, IRNode], outputs: list[Output]) -> None:
        self.slots = {node: slot for slot, node in inputs.items()}
        results: dict[IRNode, Output] = {}
        for output in outputs:
            node = output.view.node
            if not output.view.is_whole or node.kind == "constant" or node in self.slots or node in results:
                node = graph.copy(output.view).node
            results[node] = output
        self.steps = fuse(order(trim(graph.nodes, results)[0], results), results)

        writers = {node: i for i, step in enumerate(self.steps) for node in step.stores}
        last_failing = max((i for i, step in enumerate(self.steps) if step.can_fail), default=-1)
        readers = self._readers()
        for node, output in results.items():
            slot, old = output.slot, inputs.get(output.slot)
            if output.is_state and not _safe_in_place(
                self.steps, writers[node], last_failing, readers.get(old, []), old
            ):
                if output.spare is None:
                    node = graph.copy(node.view).node
                    self.steps.append(Task([node], [node]))
                else:
                    slot = output.spare
            self.slots[node] = slot
        self.offsets, size = self._share_out()
        self.arena = aligned(size)

    def _readers(self) -> dict[IRNode | None, list[int]]:
        readers: dict[IRNode | None, list[int]] = {}
        for i, step in enumerate(self.steps):
            for view in step.reads:
                readers.setdefault(view.node, []).append(i)
        return readers

    def _share_out(self) -> tuple[dict[IRNode, int], int]:
        """Offsets into the arena. Once an array has had its last reader, the next of its size takes its place."""
        readers, offsets, size = self._readers(), {}, 0
        free: dict[int, list[int]] = {}
        finished: dict[int, list[tuple[int, int]]] = {}
        for i, step in enumerate(self.steps):
            for node in step.stores:
                if node not in self.slots:
                    length = node.nbytes + -node.nbytes % ALIGNMENT
                    if free.get(length):
                        offsets[node] = free[length].pop()
                    else:
                        offsets[node], size = size, size + length
                    finished.setdefault(readers.get(node, [i])[-1], []).append((length, offsets[node]))
            for length, offset in finished.pop(i, []):
                free.setdefault(length, []).append(offset)
        return offsets, size

    def buffer(self, node: IRNode) -> np.ndarray | None:
        """The node's memory, unless each call brings its own."""
        if node in self.slots:
            return None
        return node.info if node.kind == "constant" else self.arena[self.offsets[node] :][: node.nbytes]
