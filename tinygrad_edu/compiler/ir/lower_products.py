"""Lowers products of arrays."""

from typing import Any

from . import primitives as p
from .lowering import Lowered, lowers, require
from .nodes import View
from .trace import Call


@lowers(p.MATMUL, p.DOT)
def _product(graph: Lowered, call: Call, a: Any, b: Any, /) -> View:
    left, right = graph.operand(a, call.out.dtype), graph.operand(b, call.out.dtype)
    require(call.out.dtype.kind == "f" and left.shape and len(right.shape) in (1, 2))
    k = left.shape[-1]
    result = graph.multiply(graph, graph.reshaped(left, (-1, k)), graph.reshaped(right, (k, -1)))
    return graph.reshaped(result, call.out.shape)
