"""Orders the nodes, and groups them into steps. A chain of element-wise nodes becomes one loop, and the values
inside it never leave the processor's registers. So does a run of nodes of any kind that have only a few entries."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from .layouts import without_repeats
from .loops import Scan, can_fail
from .nodes import NATIVE_TYPES, WRONG_ASSUMPTION, IRNode, Shape, View, ancestors, squeezed
from .primitives import ASSUME

_MOST_FUSED = 100  # nodes in one loop; compiling takes more than linear time in this
_SMALL = 16  # entries


@dataclass(eq=False)
class Task:
    """One loop of machine code, or one call to NumPy. Its last node is the one that it was made for."""

    nodes: list[IRNode]
    stores: list[IRNode] = field(default_factory=list)  # the nodes that it leaves in memory
    is_small: bool = False  # all its nodes are small, and they may be of any shapes

    @property
    def root(self) -> IRNode:
        return self.nodes[-1]

    @property
    def reads(self) -> list[View]:
        inside = set(self.nodes)
        return [view for node in self.nodes for view in node.args if view.node not in inside]

    @property
    def can_fail(self) -> bool:
        return any(map(can_fail, self.nodes))


def is_small(node: IRNode) -> bool:
    """Whether the node, and all that it reads, would fit in a few vector registers."""
    is_simple = node.kind in ("map", "reduce", "product", "transpose", "assemble")
    args = map(without_repeats, node.args) if node.kind == "product" else node.args
    return is_simple and all(x.size <= _SMALL for x in (node.view, *args))


def is_small_scan(scan: Scan) -> bool:
    """Whether all the work of a step is on small arrays, and there is little enough of it for one kernel."""
    ends = [*(x.new for x in scan.outputs), *(x.step.view for x in scan.rows)]
    ends_fit = all(0 < x.size <= _SMALL and x.dtype in NATIVE_TYPES for x in ends)
    return ends_fit and len(scan.nodes) <= 5 * _MOST_FUSED and all(map(is_small, scan.nodes))


def _is_assumption(node: IRNode) -> bool:
    return bool(node.info.primitive is ASSUME if node.kind == "replay" else node.info == WRONG_ASSUMPTION)


def order(nodes: list[IRNode], results: Iterable[IRNode]) -> list[IRNode]:
    """The nodes that matter, with whatever can fail first: then a failure comes before any state is written."""
    failing = [node for node in nodes if can_fail(node)]
    assumptions = [node for node in failing if _is_assumption(node)]
    checks = [node for node in failing if node.kind == "map"]
    ordered: dict[IRNode, None] = {}
    for phase in map(ancestors, (assumptions, checks, failing, results)):
        ordered |= dict.fromkeys(node for node in nodes if node in phase)
    return list(ordered)


def _loop_shape(node: IRNode) -> Shape | None:
    """The shape that the node's loop runs over, if other nodes can share that loop."""
    return squeezed(node.args[0].shape) if node.kind in ("map", "reduce") else None


def _has_room(step: Task, node: IRNode) -> bool:
    """Whether the small `node` may join `step`. A check stays out of a step that could otherwise write state."""
    return step.is_small and len(step.nodes) < _MOST_FUSED and (step.can_fail or not can_fail(node))


def fuse(nodes: list[IRNode], results: Iterable[IRNode]) -> list[Task]:
    """Going backwards, each element-wise node joins the first loop that needs it, if that has the same shape.

    A small node joins the first step that needs it, or else the next step to run, if that is made of small nodes.
    """
    steps: list[Task] = []
    uses: dict[IRNode, list[tuple[int, View]]] = defaultdict(list)
    kept = set(results)
    for node in reversed(nodes):
        if node.kind in ("input", "constant", "sibling"):
            continue
        first = max((number for number, _ in uses[node]), default=None)
        if is_small(node):
            homes = [
                i for i in (first, len(steps) - 1) if i is not None and i >= 0 and _has_room(steps[i], node)
            ]
            first = homes[0] if homes else len(steps)
            steps += [] if homes else [Task([], is_small=True)]
            steps[first].nodes.insert(0, node)
        elif (
            first is not None
            and node.kind == "map"
            and _loop_shape(steps[first].root) == squeezed(node.shape)
            and all(view.is_whole for number, view in uses[node] if number == first)
            and len(steps[first].nodes) < _MOST_FUSED
        ):
            steps[first].nodes.insert(0, node)
        else:
            first = len(steps)
            steps.append(Task([node]))
        if node.kind in ("replay", "loop"):
            steps[first].stores = node.info.results
        elif node in kept or any(number != first for number, _ in uses[node]):
            steps[first].stores.append(node)
        for view in node.args:
            uses[view.node].append((first, view))
    return steps[::-1]
