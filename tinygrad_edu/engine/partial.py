"""Gradients that are more than an array. The sweep only ever adds gradients, so each kind knows how to add itself.

- A mask of live entries travels with a gradient, to keep out what `where` discarded (see `masks`).
- The rule for one read, `x[i]`, gives a gradient as large as x, so a loop of n reads would cost n². Reads wait
  instead, and are added into one array when the sweep comes to x.
- A loop of writes, `x[i] = v`, passes one buffer back from write to write, and edits it in place.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.node import Node
from ..core.op import Array, Op, Options, Wrapper
from ..ops.indexing import add_parts, index, reads_all_in_order
from ..ops.registry import SpecialOp
from ..ops.writing import assign
from . import masks
from .overwriting import Forgotten


class Read(NamedTuple):
    """The node of one `x[key]`, with its gradient and its mask of live entries."""

    node: Any
    g: Array
    live: Array | None


class Partial(Wrapper):
    """The gradient `total`, plus that of each of `reads`. `live` is the mask of `total`: an array, True or False."""

    __slots__ = ("live", "owned", "reads", "total")
    __array_ufunc__ = None  # makes `array + partial` come here
    level = 1 << 30  # and `tensor + partial` too

    def __init__(self, total: Array, live: Any, reads: list[Read], owned: bool = False) -> None:
        self.total, self.live, self.reads = total, live, reads
        self.owned = owned  # nothing else holds `total` or `live`, so they may be edited in place

    def __add__(self, other: Any) -> "Partial":
        """The sweep uses each gradient once, so the sum can take the place of one of the two."""
        if type(other) is not Partial:
            other = Partial(other, True, [])
        if other.total is not None:
            if self.total is None:
                self.total, self.owned = other.total, other.owned
            else:
                self.total, self.owned = self.total + other.total, False
        if self.live is not True and other.live is not False:
            self.live = other.live if self.live is False or other.live is True else self.live | other.live
        self.reads += other.reads
        return self

    __radd__ = __add__

    def handle(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        return self + inputs[0]

    def settle(self) -> None:
        """Add the reads into `total` and `live`."""
        reads, self.reads = self.reads, []
        if not reads:
            return
        self.owned = self.owned and all(_on_host(read.g) for read in reads)
        if self.live is not True:
            self.live = _with_entries_read(self.live, reads, self.owned)
        if self.total is None:
            node, g, _ = reads.pop()
            self.total = index.backward(0, g, node.out, node.args, node.options)
        if reads:
            self.total = _added(self.total, [read.g for read in reads], reads, self.owned)

    def array(self) -> Array:
        """The gradient as an ordinary array, which will not change."""
        self.settle()
        self.owned = False
        return self.total


def _on_host(x: Array) -> bool:
    """Whether `x` is NumPy's own. `isinstance` would say so of a tracer too."""
    return issubclass(type(x), (np.ndarray, np.generic))


def _added(total: Array, parts: list[Array], reads: list[Read], in_place: bool) -> Array:
    """`total`, with each part added at the place of its read."""
    starts = itertools.accumulate((len(read.node.args) for read in reads), initial=1)
    options: Options = {"keys": {start: read.node.options["key"] for start, read in zip(starts, reads)}}
    inputs = [x for part, read in zip(parts, reads) for x in (part, *read.node.args[1:])]
    return add_parts.apply([total, *inputs], options | {"in_place": True} if in_place else options)


def _with_entries_read(live: Any, reads: list[Read], in_place: bool) -> Any:
    """The mask `live`, with the live entries of each read added. An entry that nothing reads stays out."""
    arrays = [x for read in reads for x in (read.live, *read.node.args[1:]) if x is not None]
    if live is False:
        node = reads[0].node
        live, in_place = masks.nothing((node.original or node).args[0]), True
    if all(map(_on_host, (live, *arrays))):
        marks = [True if read.live is None else read.live for read in reads]
        live = _added(live, marks, reads, in_place)
        return True if not isinstance(reads[0].node.args[0], Forgotten) and live.all() else live
    # The compiler and a GPU add only numbers at positions, not booleans.
    marks = [np.float32(1) if read.live is None else read.live.astype(np.float32) for read in reads]
    return _added(live.astype(np.float32), marks, reads, False) != 0


class Outputs(dict[int, Array]):
    """The gradients of some of an op's several outputs, by position."""

    def __add__(self, other: "Outputs") -> "Outputs":
        self.update({i: self[i] + g if i in self else g for i, g in other.items()})
        return self


def dense(g: Any) -> Array:
    """The array of any gradient."""
    return g.array() if type(g) is Partial else g


def positions(node: Any) -> list[int]:
    """The inputs that `pull` sends a gradient to, in order."""
    op, wanted = node.op, [i for i, parent in enumerate(node.parents) if parent is not None]
    return [i for i in wanted if op.has_rule(i)] if isinstance(op, SpecialOp) else wanted


def pull(node: Any, g: Any) -> Iterable[tuple[Node, Any]]:
    """`Node.pull`, for a gradient that is a `Partial`, or for an op that makes one."""
    op, live = node.op, None
    if group := node.group:
        return [(group[0], Outputs({group[1]: dense(g)}))]
    if type(g) is Outputs:
        if hasattr(op, "pull"):  # a compiled scan finds the gradients of all its inputs in one backward loop
            return op.pull(node, g)  # type: ignore[no-any-return]
        g = tuple(g[i] if i in g else np.zeros_like(out)[()] for i, out in enumerate(node.out))
    elif type(g) is Partial:
        g.settle()
        if _may_edit(node, g.total, g.live):
            return _pull_write(node, g)
        g, live = g.total, None if g.live is True else g.live
    if op is index and not reads_all_in_order(g, node.args[0], node.options["key"]):
        x, *_ = node.parents
        all_live = x is not None and not masks.matter_to(x)  # or else only the entries that are read
        return [(x, Partial(None, all_live, [Read(node, g, live)]))] if x else ()
    if _may_edit(node, g, True) and live is None:
        return _pull_write(node, Partial(g, True, []))
    if live is None:
        return [_part(node, i, g, None) for i in positions(node)]
    with np.errstate(all="ignore"):  # whatever a rule gives for a discarded entry, even NaN, will become 0
        return [_part(node, i, g, live) for i in positions(node)]


def _part(node: Any, i: int, g: Array, live: Array | None) -> tuple[Node, Any]:
    parent, part = node.parents[i], node.op.backward(i, g, node.out, node.args, node.options)
    if live is not None:
        part = masks.clear(part, node.original or node, i, live)
    part = node.unbroadcast(part, node.args[i])
    mask = masks.feeding(node.original or node, i, live) if masks.matter_to(parent) else None
    return parent, part if mask is None else Partial(part, mask, [])


def _may_edit(node: Any, g: Any, live: Any) -> bool:
    """Whether `node` is a write to a large array, with a gradient that NumPy can edit in place."""
    is_write = type(node.out) is Forgotten and node.op in (assign, add_parts)
    return is_write and type(g) is np.ndarray and (live is True or type(live) is np.ndarray)


def _pull_write(node: Any, g: Partial) -> list[tuple[Node, Any]]:
    """The rules of a write only move entries, so they serve for the mask too. The one for the array goes last."""
    total = g.total if g.owned else g.total.copy()
    live = np.ones(total.shape, bool) if g.live is True else g.live if g.owned else g.live.copy()
    options, parts = node.options | {"in_place": True}, []
    for i in reversed(positions(node)):
        part, mask = (node.op.backward(i, x, node.out, node.args, options) for x in (total, live))
        if i == 0:  # the array that was written to gets the two buffers
            gradient = Partial(part, mask, [], owned=True)
        else:  # the value that was written gets copies, since the buffers are about to change
            mask = masks.fit(mask.copy(), node.args[i])
            gradient = Partial(node.unbroadcast(part.copy(), node.args[i]), True if mask.all() else mask, [])
        parts.append((node.parents[i], gradient))
    return parts[::-1]
