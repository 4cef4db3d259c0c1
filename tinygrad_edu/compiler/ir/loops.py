"""A scan in the lowered graph: one node that holds the nodes of a step, and a sibling for each of its results."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .nodes import IRNode, View


class Carry(NamedTuple):
    step: IRNode  # what a step reads
    init: View
    new: View  # what a step leaves for the next
    result: IRNode  # the last value; the loop keeps the carry in this node's memory


class Row(NamedTuple):
    step: IRNode
    stack: View  # each of its rows is in C order


class Stacked(NamedTuple):
    new: View
    result: IRNode


@dataclass(eq=False)
class Scan:
    """Runs `nodes` `length` times. Besides the `carries` and `rows`, they may read any node from outside the loop."""

    length: int
    reverse: bool
    nodes: list[IRNode]
    carries: list[Carry]
    rows: list[Row]
    stacked: list[Stacked]
    whole: "Scan | None" = None  # the loop that this is a trimmed copy of

    @property
    def outputs(self) -> list[Carry | Stacked]:
        return [*self.carries, *self.stacked]

    @property
    def results(self) -> list[IRNode]:
        return [x.result for x in self.outputs]

    @property
    def can_fail(self) -> bool:
        return any(map(can_fail, self.nodes))

    @property
    def inside(self) -> set[IRNode]:
        """The nodes that change from step to step."""
        return {*self.nodes, *(x.step for x in self.carries), *(x.step for x in self.rows)}

    @property
    def views(self) -> list[View]:
        """All that a step reads."""
        return [*(view for node in self.nodes for view in node.args), *(x.new for x in self.outputs)]

    @property
    def outside(self) -> list[IRNode]:
        """The nodes from outside the loop that a step reads, other than constants."""
        inside, read = self.inside, dict.fromkeys(view.node for view in self.views)
        return [node for node in read if node not in inside and node.kind != "constant"]

    @property
    def reads(self) -> tuple[View, ...]:
        return (
            *(x.init for x in self.carries),
            *(x.stack for x in self.rows),
            *(x.view for x in self.outside),
        )

    def trimmed(self, used: Container[IRNode]) -> "Scan":
        """The loop that computes only the results that are `used`. Most values that a gradient could need are not."""
        stacked = [x for x in self.stacked if x.result in used]
        carries, more = None, [x for x in self.carries if x.result in used]
        while carries is None or len(more) > len(carries):
            carries = more
            nodes, reached = trim(self.nodes, [x.new.node for x in carries] + [x.new.node for x in stacked])
            more = [x for x in self.carries if x.result in used or x.step in reached]
        rows = [x for x in self.rows if x.step in reached]
        return replace(self, nodes=nodes, carries=carries, rows=rows, stacked=stacked, whole=self)


def can_fail(node: IRNode) -> bool:
    return bool(node.info.can_fail if node.kind in ("replay", "loop") else node.op == "check")


def trim(nodes: list[IRNode], results: Iterable[IRNode]) -> tuple[list[IRNode], set[IRNode]]:
    """The nodes that lead to `results` or can fail, and all that they read. Each loop among them is trimmed too."""
    kept, reached = [], set(results)
    for node in reversed(nodes):
        if node in reached or can_fail(node):
            kept.append(node)
            if node.kind == "loop":
                node.info = (node.info.whole or node.info).trimmed(reached)
                node.args = node.info.reads
            reached.update(view.node for view in node.args)
    return kept[::-1], reached
