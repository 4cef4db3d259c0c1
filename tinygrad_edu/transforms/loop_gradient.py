"""The gradient of a scan whose function was traced once. It is a second scan, in the other direction.

Tracing one step leaves one step's graph. The graphs of the other steps have the same ops, on other values. So the
forward loop stacks the values, and each step of the backward loop builds its own graph from them, and sweeps it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.op import Array, Function, Op, Wrapper
from ..core.sweep import sweep
from ..engine import passes
from ..engine.containers import leaves, map_leaves
from ..engine.node import TensorNode
from ..engine.partial import dense
from ..engine.tensor import Tensor
from .derivatives import recorded

ENTRY = Op("step input", lambda x: x, lambda g, out, x: g)


class End(NamedTuple):
    """A value that enters or leaves the step, with its node. The node is None if it wants no gradient."""

    node: Any
    value: Array


def entry(value: Array, parent: Any = None) -> TensorNode:
    """The node through which `value` enters a step."""
    node = TensorNode(ENTRY, (value,), {}, value, (parent,))
    node.tensor = lambda: None  # as if its tensor were gone, so `Tensor.inputs` makes a new one
    return node


def _sources(node: TensorNode) -> list[Any]:
    """The nodes that a gradient goes to from `node`."""
    return [node.group[0]] if node.group else [parent for parent in node.parents if parent is not None]


def _ancestors(nodes: Iterable[Any], goes_on: Callable[[Any], bool]) -> list[TensorNode]:
    """`nodes` and what they were made from, the oldest first. The search passes only through those that it may."""
    found, pending = set(), [node for node in nodes if node is not None]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += _sources(node) if goes_on(node) else []
    return sorted(found, key=lambda node: node.order)


def _is_view(op: Op | None) -> bool:
    """A view costs nothing to take again in the backward loop, so it is not stored."""
    return bool(getattr(op, "is_view", None))


class StepGraph:
    """The graph of one step, from its `carried` values and `rows` of xs to its `new` carry and `ys`.

    Its `nodes` are those that differ from step to step. They read the tensors `outside`, and untracked values, some
    of which change at every step and have to be `saved`, while others are `fixed`.
    """

    def __init__(
        self, carried: list[End], rows: list[End], new: list[End], ys: list[End], since: int, varies: Function
    ) -> None:
        self.carried, self.rows, self.new, self.ys = carried, rows, new, ys
        self._inside = {end.node for end in (*carried, *rows)}
        self.nodes = []
        for node in _ancestors((end.node for end in (*new, *ys)), lambda node: node.order > since):
            if node.order > since and node not in self._inside:
                inherits = not self._inside.isdisjoint(_sources(node))
                if node.op is None or inherits or any(map(varies, leaves(node.out))):
                    self.nodes.append(node)
                    self._inside.add(node)

        reads = [*new, *ys, *(End(*pair) for node in self.nodes for pair in zip(node.parents, node.args))]
        outside = {end.node: end for end in reads if end.node is not None and end.node not in self._inside}
        self.outside = list(outside.values())
        known, needed = {id(end.value) for end in (*carried, *rows, *self.outside)}, []
        for node in self.nodes:
            again = node.group or _is_view(node.op)
            for value in leaves((node.args, node.options, None if again else node.out)):
                if isinstance(value, Wrapper) and id(value) not in known:
                    known.add(id(value))
                    needed.append(value)
            known.add(id(node.out))
        self.saved = [value for value in needed if varies(value)]
        self.fixed = [value for value in needed if not varies(value)]

    def reached_from(self, roots: Iterable[Any]) -> set[Any]:
        """The nodes that a sweep from `roots` would come to."""
        return set(_ancestors(roots, self._inside.__contains__))

    def build(self, values: dict[int, Array], made: dict[Any, Any]) -> None:
        """Make the graph of another step. By id, `values` has what takes the place of each of the traced step's
        values, and `made` has the same for nodes. Both start with the step's inputs, and are filled in."""

        def replaced(tree: Any) -> Any:
            return map_leaves(lambda x: values.get(id(x), x), tree)

        for node in self.nodes:
            args, options, group = replaced(node.args), replaced(node.options), None
            if node.group:
                group = made[node.group[0]], node.group[1]
                values[id(node.out)] = group[0].out[group[1]]
            elif _is_view(node.op):
                values[id(node.out)] = node.op.apply(args, options)
            parents = tuple(made.get(parent) for parent in node.parents)
            made[node] = TensorNode(node.op, args, options, replaced(node.out), parents)
            vars(made[node]).update(vars(node), group=group)


def cut(items: Sequence[Any], *like: Sequence[Any]) -> list[list[Any]]:
    """`items`, in pieces that are as long as each of `like`."""
    remaining = iter(items)
    return [[next(remaining) for _ in piece] for piece in like]


class ScanOp(Op):
    """A whole scan, as one op in the graph.

    Its inputs are the init, the xs, and the step's outside, saved and fixed values. Its outputs are the last carry,
    the ys, and the history: the carry that each step began with. All but the saved and fixed values are tracked.
    """

    def __init__(
        self, step: StepGraph, like: Tensor, scan: Function, reverse: bool, on_nan: Function
    ) -> None:
        super().__init__("scan", scan)
        self.step, self.like, self.reverse, self.on_nan = step, like, reverse, on_nan

    def pull(self, node: TensorNode, g: dict[int, Array]) -> list[tuple[Any, Array]]:
        """The gradients of all the inputs at once, given those of some of the outputs, by position."""
        step = self.step
        inputs, outputs = (step.carried, step.rows, step.outside), (step.new, step.ys, step.carried)
        _, xs, outside, saved, fixed = cut(node.args, *inputs, step.saved, step.fixed)
        last, _, history = cut(node.out, *outputs)
        g_last, g_ys, g_history = cut([g.get(i) for i in range(len(node.out))], *outputs)
        y_nodes = [end.node for end in (*step.ys, *step.carried)]
        seeds = {i: g for i, g in enumerate(g_ys + g_history) if g is not None}

        # A carry has a gradient if the loss reads it, or reads something that it leads to in a later step.
        live, more = None, {i for i, g in enumerate(g_last) if g is not None}
        while more != live:
            live = more
            reached = step.reached_from([*(y_nodes[i] for i in seeds), *(step.new[i].node for i in live)])
            more = live | {i for i, end in enumerate(step.carried) if end.node in reached}
        parents = dict(zip((end.node for ends in inputs for end in ends), node.parents))
        wanted = {source for source, parent in parents.items() if parent is not None and source in reached}

        start = (
            {i: np.zeros_like(last[i]) if g_last[i] is None else g_last[i] for i in sorted(live)},
            {i: np.zeros_like(outside[i]) for i, end in enumerate(step.outside) if end.node in wanted},
        )
        back = _BackwardStep(self, wanted | {step.carried[i].node for i in live}, y_nodes, outside, fixed)
        (g_init, g_outside), g_xs = self.forward(
            back.run, start, (history, xs, saved, seeds), reverse=not self.reverse
        )
        return [
            (parents[ends[i].node], part)
            for ends, parts in zip(inputs, (g_init, g_xs, g_outside))
            for i, part in parts.items()
            if ends[i].node in wanted and ends[i].node in back.reached
        ]


class _BackwardStep:
    """`run` is the function of the backward scan. It finds the gradients of the step's `wanted` inputs."""

    def __init__(self, op: ScanOp, wanted: set[Any], y_nodes: list[Any], outside: Any, fixed: Any) -> None:
        self.step, self.like = op.step, op.like
        self.wanted, self.y_nodes, self.outside, self.fixed = wanted, y_nodes, outside, fixed
        self.reached: set[Any] = set()  # the inputs that a gradient came to

    def run(self, carry: Any, row: Any) -> tuple[Any, Any]:
        step, (g_new, totals), (carried, rows, saved, g_ys) = self.step, carry, row
        values = dict(zip(map(id, (*step.saved, *step.fixed)), (*saved, *self.fixed)))
        given = list(zip((*step.carried, *step.rows, *step.outside), (*carried, *rows, *self.outside)))
        seeds = [(step.new[i].node, g) for i, g in g_new.items()]
        seeds += [(self.y_nodes[i], g) for i, g in g_ys.items()]
        found = self._sweep(values, given, [(node, g) for node, g in seeds if node is not None])
        self.reached |= found.keys()

        for i, g in g_new.items():
            g_new[i] = found[step.carried[i].node] if step.carried[i].node in found else np.zeros_like(g)
        for i, end in enumerate(step.outside):  # every step uses these, so their gradients add up
            if end.node in found:
                totals[i] = totals[i] + found[end.node]
        return (g_new, totals), {i: found[end.node] for i, end in enumerate(step.rows) if end.node in found}

    def _sweep(self, values: dict[int, Array], given: Any, seeds: Any) -> dict[Any, Array]:
        """Build the step's graph on the inputs `given`, and sweep it. They are tensors if the sweep is recorded."""
        made, is_recorded = {}, False
        # The wanted inputs get the newest nodes, so that the sweep can leave out all that are older.
        for end, x in sorted(given, key=lambda pair: pair[0].node in self.wanted):
            is_tensor = isinstance(x, Tensor) and x.level == self.like.level
            value = values[id(end.value)] = x.value if is_tensor else x
            made[end.node] = entry(value, x.node if is_tensor and x.tracked else None)
            is_recorded |= is_tensor
        inputs = {made[node]: node for node in self.wanted}
        self.step.build(values, made)
        root = entry(None)  # a sweep starts from one node, and this one hands out the seeds
        pull = passes.no_older_than(min(node.order for node in (root, *inputs)), TensorNode.pull)
        pull = recorded(pull, self.like) if is_recorded else pull
        first = [(made[node], g) for node, g in seeds]
        gradients = sweep(root, None, lambda node, g: first if node is root else pull(node, g))
        return {inputs[node]: dense(g) for node, g in gradients if node in inputs}
