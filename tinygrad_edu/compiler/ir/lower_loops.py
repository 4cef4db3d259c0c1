"""Lowers a scan. Its body is lowered like any other calls; the nodes that vary are then moved into a `loop` node.

So whatever is the same in every step, such as the transposed copy of a weight, is made once, before the loop.
"""

from collections.abc import Callable
from typing import Any

from .loops import Carry, Row, Scan, Stacked
from .lowering import Lowered
from .nodes import IRNode, View, c_strides
from .trace import Body, Call, Var


def lower_loop(graph: Lowered, call: Call, lower_each: Callable[[Lowered, list[Call]], None]) -> list[View]:
    """The views of the last carry and the stacked ys."""
    body: Body = call.function

    def view(x: Any) -> View:
        return graph.views[x] if isinstance(x, Var) else graph.constant(x)

    def step_input(var: Var) -> IRNode:
        node = IRNode("input", "array", var.shape, var.dtype)
        graph.views[var] = node.view
        return node

    inits, carried, rows = [graph.packed(view(x)) for x in call.args[0]], [*map(step_input, body.carried)], []
    for var, xs in zip(body.rows, call.args[1]):
        stack, is_drawn = view(xs), isinstance(xs, Var) and xs.random
        if stack.strides[0] == 0 and not is_drawn:  # every row is the same; no check may move before a draw
            graph.views[var] = View(stack.node, var.shape, stack.strides[1:], stack.offset)
        else:
            in_order = stack.strides[1:] == c_strides(var.shape)
            rows.append(Row(step_input(var), stack if in_order else graph.packed(stack)))

    start, enclosing = len(graph.nodes), graph.step_inputs
    varying = graph.step_inputs = {*carried, *(row.step for row in rows)}
    lower_each(graph, body.calls)
    graph.step_inputs = enclosing
    made = graph.nodes[start:]
    for node in made:
        if any(x.node in varying or x.node.op == "generator" for x in node.args):
            varying.add(node)
    graph.nodes[start:] = [node for node in made if node not in varying]

    scan = Scan(body.length, body.reverse, [node for node in made if node in varying], [], rows, [])
    root = graph.new("loop", "scan", (), bool, info=scan)

    def result(shape: tuple[int, ...], dtype: Any) -> IRNode:
        return graph.new("sibling", "scan", shape, dtype, (root.view,))

    for step, init, new in zip(carried, inits, map(view, body.new)):
        scan.carries.append(Carry(step, init, new, result(step.shape, step.dtype)))
    stacks = {row.step.view: row.stack for row in rows}
    for y in map(view, body.ys):
        if y.node not in varying:
            stacks[y] = y.broadcast((body.length, *y.shape))
        elif y not in stacks:
            scan.stacked.append(Stacked(y, result((body.length, *y.shape), y.dtype)))
            stacks[y] = scan.stacked[-1].result.view
    root.args = scan.reads
    return [*(carry.result.view for carry in scan.carries), *(stacks[view(y)] for y in body.ys)]
