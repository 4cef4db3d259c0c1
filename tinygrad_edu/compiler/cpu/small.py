"""The kernel for a run of small arrays. Each is one vector, so indexing, stacking and transposing only move lanes."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..ir.layouts import without_repeats
from ..ir.loops import Scan
from ..ir.nodes import IRNode, View
from .elementwise import OPS, cast
from .ir import Register
from .kernel import Kernel


def _positions(view: View) -> np.ndarray:
    """For each entry of the view, its number in the node."""
    return sum((i * stride for i, stride in zip(np.indices(view.shape), view.strides)), np.array(view.offset))


def _pick(vector: Register, lanes: np.ndarray) -> Register:
    return vector.shuffle(lanes.ravel().tolist())


class _InRegisters(Kernel):
    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[IRNode, Register] = {}
        self._views: dict[View, Register] = {}

    def _compute(self, nodes: list[IRNode]) -> None:
        for node in nodes:
            if node.op == "check":
                self.leave_if((~self._get(node.args[0])).any(), node.info)
            else:
                self._nodes[node] = getattr(self, f"_{node.kind}")(node)

    def _get(self, view: View) -> Register:
        """The view's entries, in C order."""
        if view not in self._views:
            self._views[view] = self._fetch(view)
        return self._views[view]

    def _fetch(self, view: View) -> Register:
        node = view.node
        if view.literal is not None:
            return self.constant(view.literal, view.dtype, view.size)
        if node in self._nodes:
            return _pick(self._nodes[node], _positions(view))
        pointer, positions = self.pointer(view), (_positions(view) - view.offset).ravel().tolist()
        if 0 == min(positions) <= max(positions) < view.size:
            return self.load(pointer, view.dtype, 0, max(positions) + 1).shuffle(positions)
        return self.vector([self.load(pointer, view.dtype, i) for i in positions], view.size)

    def _map(self, node: IRNode) -> Register:
        args = [self._get(view) for view in node.args]
        return cast(args[0], node.dtype) if node.op == "cast" else OPS[node.op](*args)

    _transpose = _map

    def _reduce(self, node: IRNode) -> Register:
        """Put the reduced axes first, and combine the two halves until one row is left."""
        (view,), combine, width = node.args, OPS[node.op], node.size
        lanes = np.moveaxis(np.arange(view.size).reshape(view.shape), node.info, range(len(node.info)))
        vector, odd = _pick(self._get(view), lanes), []
        while half := vector.lanes // width // 2 * width:
            if vector.lanes > 2 * half:
                odd.append(vector.shuffle(range(2 * half, vector.lanes)))
            vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
        return functools.reduce(combine, odd, vector)

    def _product(self, node: IRNode) -> Register:
        """Each round adds one more term to every entry. An entry that has no terms left takes a lane of zeros."""
        shape, total = node.args[0].shape, self.constant(0, node.dtype, node.size)
        targets = _positions(View(node, shape, node.info.strides, 0)).ravel()
        terms = [np.flatnonzero(targets == entry) for entry in range(node.size)]
        factors = [without_repeats(view) for view in node.args]
        # For each term, the lane that it takes from each factor, and last, the lane of zeros.
        lanes = [
            np.append(np.broadcast_to(np.arange(x.size).reshape(x.shape), shape), x.size) for x in factors
        ]
        for numbers in itertools.zip_longest(*terms, fillvalue=-1):
            a, b = (_pick(self._get(x), lane[np.array(numbers)]) for x, lane in zip(factors, lanes))
            total = a.call("fmuladd", b, total)
        return total

    def _assemble(self, node: IRNode) -> Register:
        total = self.constant(0, node.dtype, node.size)
        for number, (view, place) in enumerate(zip(node.args, node.info)):
            targets = _positions(View(node, view.shape, *place)).ravel().tolist()
            sources = {target: lane for lane, target in enumerate(targets)}
            part = self._get(view).shuffle([sources.get(i, 0) for i in range(math.prod(node.shape))])
            if number and node.op == "add_parts":
                part = OPS["add"](total, part)
            total = part.shuffle([i if i in sources else node.size + i for i in range(node.size)], total)
        return total


class SmallArrays(_InRegisters):
    """Computes `nodes` with no loop. It writes `stores` after all its reads, so any input may be overwritten."""

    def __init__(self, nodes: list[IRNode], stores: Sequence[IRNode]) -> None:
        super().__init__()
        self.cycles = 2.0 * len(nodes)
        self._compute(nodes)
        for node in stores:
            self.store(self._nodes[node], self.pointer(node.view))


class SmallScan(_InRegisters):
    """A scan in which everything is small. Its carry stays in registers from the first step to the last."""

    def __init__(self, scan: Scan) -> None:
        super().__init__()
        self.cycles = 2.0 * len(scan.nodes) * scan.length
        inside = scan.inside
        for view in scan.views:
            if view.node not in inside:
                self._get(view)  # once, before the loop
        sources = [self.pointer(row.stack) for row in scan.rows]
        targets = [self.pointer(stacked.result.view) for stacked in scan.stacked]
        carried = [self._get(carry.init) for carry in scan.carries]
        with self.loop(0, scan.length, carried) as i:
            number = scan.length - 1 - i if scan.reverse else i
            self._nodes |= zip((carry.step for carry in scan.carries), carried)
            for (step, stack), source in zip(scan.rows, sources):
                self._nodes[step] = self.load(source, step.dtype, number * stack.strides[0], step.size)
            self._compute(scan.nodes)
            for stacked, target in zip(scan.stacked, targets):
                self.store(self._get(stacked.new), target, number * stacked.new.size)
            carried[:] = [self._get(carry.new) for carry in scan.carries]
        for carry, last in zip(scan.carries, carried):
            self.store(last, self.pointer(carry.result.view))
