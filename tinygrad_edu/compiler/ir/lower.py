"""Turns each call of a trace into nodes. A call that has no lowering, or whose lowering declines, is replayed
through NumPy, so lowering is only ever a speed-up. Any other error in a lowering is a bug, and is not caught."""

import numpy as np

from ...engine.containers import leaves, map_leaves
from . import lower_linalg, lower_math, lower_moves, lower_products, lower_windows  # noqa: F401  (importing them registers their lowerings)
from .graph import Operand, Replay
from .lower_loops import lower_loop
from .lowering import LOWERINGS, Decline, Lowered, Multiply, require
from .nodes import NATIVE_TYPES, View
from .primitives import LOOP
from .trace import Call, Var


def lower(inputs: list[Var], calls: list[Call], multiply: Multiply) -> Lowered:
    """The graph that computes what `calls` do."""
    graph = Lowered(inputs, multiply)
    with np.errstate(all="ignore"):
        _lower_each(graph, calls)
    return graph


def _lower_each(graph: Lowered, calls: list[Call]) -> None:
    for call in calls:
        graph.views.update(zip(call.results, _lower(graph, call), strict=True))


def _lower(graph: Lowered, call: Call) -> list[View]:
    if call.primitive is LOOP:
        return lower_loop(graph, call, _lower_each)
    reads = call.reads
    if not reads:
        return [graph.constant(x) for x in leaves(call.function(*call.args, **call.kwargs))]
    try:
        return _native(graph, call, reads)
    except Decline:
        args, kwargs = map_leaves(
            lambda x: Operand(graph.views[x], x.form) if isinstance(x, Var) else x, (call.args, call.kwargs)
        )
    replay = Replay(call.primitive, call.function, args, kwargs, call.can_fail)
    return graph.replay(call.label, replay, [graph.views[x] for x in reads], call.results)


def _native(graph: Lowered, call: Call, reads: list[Var]) -> list[View]:
    require(call.primitive in LOWERINGS)
    require(all(x.dtype in NATIVE_TYPES and 0 not in x.shape for x in (*reads, call.out)))
    lowering, signature = LOWERINGS[call.primitive]
    try:
        signature.bind(graph, call, *call.args, **call.kwargs)  # this only matches arguments to parameters
    except TypeError:
        raise Decline from None
    result = lowering(graph, call, *call.args, **call.kwargs)
    views = [result] if isinstance(result, View) else result
    require([(x.shape, x.dtype) for x in views] == [(x.shape, x.dtype) for x in call.results])
    return views
