"""What `graph` and `steps` show: a graph's tensors, their forward values, and what one sweep finds."""

import itertools
import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Tensor
from ...engine.arrays import same_bits
from ...engine.lifetime import DROPPED
from ...engine.mode import switched
from ...engine.sweep import sweep
from ...ops import Array
from ...ops.devices import move
from ..style import printable

MAX_NODES, MAX_EDGES = 80, 200  # a larger graph is folded
MAX_LENGTH = 500  # of all the edges together, in columns


@dataclass(eq=False, slots=True)
class Card:
    """A tensor or a constant array, or a fold that stands for many of them."""

    name: str
    value: Array = None
    grad: Array = None
    tensor: Any = None  # None unless it wants a gradient
    op: str = ""  # empty for a leaf
    arguments: list[Any] = field(default_factory=list)  # the op's inputs: Nodes and plain numbers
    named: bool = False  # by the user or an MLP, not by us
    group: str = ""  # "layer 1", "loss"…
    members: tuple["Card", ...] = ()  # of a fold

    @property
    def parents(self) -> list["Card"]:
        return [x for x in self.arguments if isinstance(x, Card)]


@dataclass(eq=False, slots=True)
class Edge:
    """One use of `source` by `target`."""

    source: Card
    target: Card
    position: int
    backward: bool  # a gradient comes back along it
    contribution: Array = None  # to the gradient of `source`; in a folded graph, not always known
    total: Array = None  # the sum of that and the contributions before it


@dataclass
class Record:
    """Nodes in topological order with the root last, edges in the order of the sweep, and notes for the reader."""

    nodes: list[Card]
    edges: list[Edge]
    notes: list[str]

    def columns(self, upright: Container[Edge] = ()) -> dict[Card, int]:
        """How many columns before the root each node is drawn. An `upright` edge stays in one column."""
        column: dict[Card, int] = defaultdict(int)
        for edge in self.edges:
            column[edge.source] = max(column[edge.source], column[edge.target] + (edge not in upright))
        return column

    @property
    def too_large(self) -> bool:
        """Whether to fold. Long edges count too: Graphviz takes a minute over 80 of them, and draws a tangle."""
        if len(self.nodes) > MAX_NODES or len(self.edges) > MAX_EDGES:
            return True
        column = self.columns()
        return sum(column[edge.source] - column[edge.target] for edge in self.edges) > MAX_LENGTH


def on_host(x: Array) -> Array:
    """`x` as a NumPy array or scalar, even if it is on a GPU."""
    return move(x, "cpu")


def is_finite(x: Array) -> bool:
    """Whether `x` is free of NaN and inf. None is."""
    return x is None or (bool(np.isfinite(x).all()) if x.ndim else math.isfinite(x))


def record(root: Tensor) -> Record:
    """Read the graph that made `root`, and sweep it. No `.grad` changes."""
    if not isinstance(root, Tensor):
        raise TypeError(
            "a graph is drawn from the tensor at its end, such as model.loss(x, y), not from an object "
            f"of type {type(root).__name__}. Pass the tensor itself, not its .data or .item()"
        )
    result = _read(root)
    _name_the_rest(result.nodes)
    if not root.requires_grad:
        result.notes.append(
            "No graph was recorded. Make an input with requires_grad=True, and compute outside no_grad and jit."
        )
        return result
    _sweep(root, result)
    if root.size != 1:
        name = result.nodes[-1].name
        result.notes.append(f"{name} is not a scalar, so the gradients are those of the sum of its entries.")
    leaves = [node for node in result.nodes if node.tensor is not None and not node.op]
    if not all(same_bits(leaf.value, on_host(leaf.tensor.value)) for leaf in leaves):
        result.notes.append("Values are those of the forward pass. Some inputs have been updated since.")
    return result


def _ops(root: Tensor) -> list[Tensor]:
    """The tensors that ops made on the way to `root`, oldest first. A loop: graphs outgrow Python's stack."""
    seen, pending = {root}, [root]
    while pending:
        t = pending.pop()
        if t._wanted is DROPPED:
            raise ValueError(
                f"there is no graph to draw behind {t.name or 'this tensor'}: only the latest training step keeps "
                "its graph, and none leaves a compiled function. Compute it afresh, as in model.loss(x, y)"
            )
        for i in t._wanted:
            if t.inputs[i] not in seen:
                seen.add(t.inputs[i])
                pending.append(t.inputs[i])
    return sorted((t for t in seen if t._wanted), key=lambda t: t._order)


def _node(x: Any, value: Array, wanted: bool) -> Card:
    name = getattr(x, "name", None)
    name = "" if name is None else printable(name)
    return Card(name, on_host(value), tensor=x if wanted else None, named=bool(name))


def _read(root: Tensor) -> Record:
    """The nodes and edges. Each leaf comes just before the first op that uses it, with the value that op saw."""
    nodes: dict[int, Card] = {}
    edges = []
    for t in _ops(root):
        node = _node(t, t._out, wanted=True)
        node.op, wanted = printable(t.op.name if t.op else ""), set(t._wanted)
        for i, (x, value) in enumerate(zip(t.inputs, t._args)):
            if isinstance(x, int | float):
                node.arguments.append(x)
                continue
            if id(x) not in nodes:
                nodes[id(x)] = _node(x, value, i in wanted)
            node.arguments.append(nodes[id(x)])
            edges.append(Edge(nodes[id(x)], node, i, backward=i in wanted))
        nodes[id(t)] = node
    order = list(nodes.values()) or [_node(root, root.frozen_value(), root.requires_grad)]
    rank = {node: i for i, node in enumerate(order)}
    return Record(order, sorted(edges, key=lambda edge: -rank[edge.target]), [])


def _name_the_rest(nodes: list[Card]) -> None:
    """Formulas need names. The root is `out`, a loss's target `y`, constants c1, c2… and the rest v1, v2…"""
    taken = {node.name for node in nodes}
    targets = [x for node in nodes if node.op in ("logistic_loss", "log_loss") for x in node.parents[1:]]
    if nodes[-1].name == "L":  # mse_loss is composed of simpler ops
        errors = [x for node in nodes if node.op == "square" for x in node.parents if x.op == "subtract"]
        targets += [x for error in errors for x in error.parents[1:]]
    for name, candidates in (("out", nodes[-1:]), ("y", [x for x in targets if x.tensor is None])):
        if len(candidates) == 1 and name not in taken:
            candidates[0].name = candidates[0].name or name
    fresh = {
        letter: (name for name in map(f"{letter}{{}}".format, itertools.count(1)) if name not in taken)
        for letter in "cv"
    }
    for node in nodes:
        node.name = node.name or next(fresh["c" if node.tensor is None else "v"])


def _sweep(root: Tensor, result: Record) -> None:
    """Fill in each node's gradient and, unless the graph is too large to show them, each edge's share."""
    edges = {} if result.too_large else {(edge.target.tensor, edge.position): edge for edge in result.edges}

    def watch(t: Tensor, i: int, g: Array, contribution: Array, total: Array) -> None:
        edges[t, i].contribution, edges[t, i].total = on_host(contribution), on_host(total)

    with switched(watching=False), np.errstate(all="ignore"):  # a NaN is something to show, not to raise
        grads = dict(sweep(root, root._seed(np.ones(root.shape)), watch=watch if edges else None))
    for node in result.nodes:
        node.grad = on_host(grads[node.tensor]) if node.tensor in grads else None
    for edge in result.edges:  # an op may have no rule for an input
        edge.backward &= edge.contribution is not None if edges else edge.source.grad is not None
