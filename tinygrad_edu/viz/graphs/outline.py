"""Gives a graph its outline: ops are grouped into layers, and most of a large graph is folded away."""

import itertools
from collections import Counter, defaultdict

from ...engine import Tensor
from ...ops.registry import ACTIVATIONS
from .record import Card, Edge, Record, is_finite, record

_ACTIVATIONS = {*ACTIVATIONS, "softmax"}
_SMALLEST_FOLD = 4
_MOST_KEPT = 4  # of each sort of leaf, in a folded graph


def outline(root: Tensor) -> Record:
    """The graph that made `root`, grouped, and small enough to draw."""
    whole = record(root)
    _group(whole)
    return _fold(whole) if whole.too_large else whole


def _weights(node: Card, users: dict[Card, Counter[str]]) -> list[Card]:
    """The leaves that make `node` the start of a layer, if it is one. A matrix that is reused makes none."""
    if node.op == "linear":
        leaves = node.parents[1:]
    elif node.op == "matmul" and not {"add", *_ACTIVATIONS}.isdisjoint(users[node]):
        leaves = [x for x in node.parents if not x.op and x.origin is not None and x.value.ndim == 2][-1:]
    else:
        return []
    return leaves if all(not x.op and users[x].total() == 1 for x in leaves) else []


def _group(whole: Record) -> None:
    """A layer is a product with a matrix of weights, its bias, and its activation. The loss follows the last."""
    nodes, layers, start = whole.nodes, 0, 0
    users: dict[Card, Counter[str]] = defaultdict(Counter)
    for edge in whole.edges:
        if "matmul" in (edge.source.op, edge.target.op) or edge.target.op == "linear":
            users[edge.source][edge.target.op] += 1
    for i, node in enumerate(nodes):
        made = [x for x in node.parents if x.op]
        if weights := _weights(node, users):
            start, layers = i, layers + 1
            group, members = f"layer {layers}", [node, *weights]
        elif layers and node.name[0] == "a" and nodes[start].name == f"z{node.name[1:]}":
            group, members = nodes[start].group, nodes[start : i + 1]  # an MLP's activation, of any length
        elif len(made) == 1 and (node.op in _ACTIVATIONS or (node.op, made[0].op) == ("add", "matmul")):
            group, members = made[0].group, [node, *node.parents]
        else:
            continue
        for member in members:
            member.group = member.group or group
    if layers and nodes[-1].name == "L":
        _group_loss(list(itertools.takewhile(lambda node: not node.group, reversed(nodes)))[::-1])


def _group_loss(nodes: list[Card]) -> None:
    """What follows the last layer is the loss, except for what reads the weights alone: that is a penalty."""
    for node in nodes:
        of_weights = [
            x.group == "penalty" or (x.group.startswith("layer") and not x.op) for x in node.parents
        ]
        node.group = "penalty" if of_weights and all(of_weights) else "loss"


def _landmarks(whole: Record) -> set[Card]:
    """What a folded graph keeps: both ends, where a NaN or inf begins, and the leaves that matter most."""
    ops = [node for node in whole.nodes if node.op]
    named = [node for node in ops[:-1] if node.named]
    kept = {*(named or ops)[:2], *(named or ops[:-1])[-1:], ops[-1]}
    kept.update(itertools.islice((node for node in whole.nodes if not is_finite(node.value)), 1))
    broken = (edge for edge in whole.edges if not is_finite(edge.source.grad))
    kept.update(node for edge in itertools.islice(broken, 1) for node in (edge.source, edge.target))

    uses = Counter(edge.source for edge in reversed(whole.edges) if not edge.source.op)
    beside = {edge.source for edge in whole.edges if edge.target in kept and edge.source in uses}
    leaves = sorted(uses, key=lambda leaf: (leaf.origin is None, not leaf.named, -uses[leaf]))
    kept.update([leaf for leaf in leaves if leaf in beside][: 2 * _MOST_KEPT])
    elsewhere = [leaf for leaf in leaves if leaf not in beside and not leaf.group and leaf.origin is not None]
    return kept | set([leaf for leaf in elsewhere if leaf.named or uses[leaf] > 2][:_MOST_KEPT])


def _fold(whole: Record) -> Record:
    """Each stretch between landmarks becomes one node. Stretches of a topological order cannot form a cycle."""
    kept = _landmarks(whole)
    nodes = [node for node in whole.nodes if node in kept and not node.op]
    shown = {node: node for node in nodes}
    for keep, run in itertools.groupby(
        [node for node in whole.nodes if node not in shown], kept.__contains__
    ):
        members = tuple(run)
        if keep or len(members) < _SMALLEST_FOLD:
            nodes += members
            shown.update(zip(members, members))
        else:
            nodes.append(Card(f"{len(members):,} tensors", members=members))
            shown.update(dict.fromkeys(members, nodes[-1]))

    bundles = defaultdict(list)
    for edge in whole.edges:
        if shown[edge.source] is not shown[edge.target]:
            bundles[shown[edge.source], shown[edge.target]].append(edge)
    uses = Counter(edge.source for edge in whole.edges)
    edges = []
    for (source, target), bundle in bundles.items():
        # A tensor that is used once gets its whole gradient from that use.
        share = source.grad if uses[source] == 1 and not target.members else None
        edges.append(Edge(source, target, bundle[0].position, any(e.backward for e in bundle), share, share))
    rank = {node: i for i, node in enumerate(nodes)}
    edges.sort(key=lambda edge: -rank[edge.target])
    hidden = sum(len(node.members) for node in nodes)
    note = (
        f"Folded away: {hidden:,} of {len(whole.nodes):,} tensors, and {len(whole.edges) - len(edges):,} of "
        f"{len(whole.edges):,} edges. The numbers shown are those of the whole graph."
    )
    return Record(nodes, edges, [note, *whole.notes])
