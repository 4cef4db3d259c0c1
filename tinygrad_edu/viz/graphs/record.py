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
from ...engine.lifetime import Gone
from ...engine.node import TensorNode
from ...engine.overwriting import recall
from ...engine.passes import gradients, watched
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
    origin: Any = None  # its node in the engine's graph; None unless it wants a gradient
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
    leaves = [(card.value, card.origin.tensor()) for card in result.nodes if card.origin and not card.op]
    if not all(tensor is None or same_bits(value, on_host(tensor.value)) for value, tensor in leaves):
        result.notes.append("Values are those of the forward pass. Some inputs have been updated since.")
    return result


def _ops(root: TensorNode) -> list[TensorNode]:
    """The nodes of the ops on the way to `root`, oldest first. A loop: graphs outgrow Python's stack."""
    seen, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if isinstance(node.parents, Gone):
            raise ValueError(
                f"there is no graph to draw behind {node.name or 'this tensor'}: only the latest training step keeps "
                "its graph, and none leaves a compiled function. Compute it afresh, as in model.loss(x, y)"
            )
        fresh = {parent for parent in node.parents if parent is not None and parent not in seen}
        seen |= fresh
        pending += fresh
    return sorted((node for node in seen if node.parents), key=lambda node: node.order)


def _card(node: TensorNode | None, value: Array, wanted: bool) -> Card:
    name = "" if node is None or node.name is None else printable(node.name)
    return Card(name, on_host(value), origin=node if wanted else None, named=bool(name))


def _read(root: Tensor) -> Record:
    """The nodes and edges. Each leaf comes just before the first op that uses it, with the value that op saw."""
    cards: dict[int, Card] = {}
    edges = []
    for node in _ops(root.node):
        card = _card(node, recall(node), wanted=True)
        card.op = printable(node.op.name)
        for i, (parent, value) in enumerate(zip(node.parents, node.args)):
            source = parent or node.constants.get(i)
            if source is None and isinstance(value, int | float):
                card.arguments.append(value)
                continue
            key = id(source or value)
            if key not in cards:
                cards[key] = _card(source, value, parent is not None)
            card.arguments.append(cards[key])
            edges.append(Edge(cards[key], card, i, backward=parent is not None))
        cards[id(node)] = card
    order = list(cards.values()) or [_card(root.node, root.frozen_value(), root.requires_grad)]
    rank = {card: i for i, card in enumerate(order)}
    return Record(order, sorted(edges, key=lambda edge: -rank[edge.target]), [])


def _name_the_rest(nodes: list[Card]) -> None:
    """Formulas need names. The root is `out`, a loss's target `y`, constants c1, c2… and the rest v1, v2…"""
    taken = {node.name for node in nodes}
    targets = [x for node in nodes if node.op in ("logistic_loss", "log_loss") for x in node.parents[1:]]
    if nodes[-1].name == "L":  # mse_loss is composed of simpler ops
        errors = [x for node in nodes if node.op == "square" for x in node.parents if x.op == "subtract"]
        targets += [x for error in errors for x in error.parents[1:]]
    for name, candidates in (("out", nodes[-1:]), ("y", [x for x in targets if x.origin is None])):
        if len(candidates) == 1 and name not in taken:
            candidates[0].name = candidates[0].name or name
    fresh = {
        letter: (name for name in map(f"{letter}{{}}".format, itertools.count(1)) if name not in taken)
        for letter in "cv"
    }
    for node in nodes:
        node.name = node.name or next(fresh["c" if node.origin is None else "v"])


def _sweep(root: Tensor, result: Record) -> None:
    """Fill in each node's gradient and, unless the graph is too large to show them, each edge's share."""
    edges = {} if result.too_large else {(edge.target.origin, edge.position): edge for edge in result.edges}

    def watch(t: TensorNode, i: int, g: Array, contribution: Array, total: Array) -> None:
        edges[t, i].contribution, edges[t, i].total = on_host(contribution), on_host(total)

    pull = watched(TensorNode.pull, watch) if edges else TensorNode.pull
    with np.errstate(all="ignore"):  # a NaN is something to show, not to warn of
        grads = dict(gradients(root.node, root.seed(np.ones(root.shape)), pull))
    for node in result.nodes:
        node.grad = on_host(grads[node.origin]) if node.origin in grads else None
    for edge in result.edges:  # an op may have no rule for an input
        edge.backward &= edge.contribution is not None if edges else edge.source.grad is not None
