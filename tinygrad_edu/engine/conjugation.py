"""Turns rules that were written for real numbers into rules for complex ones. See `ops/complex_numbers.py`."""

import functools
from collections.abc import Sequence
from typing import Any

from ..core.op import Array, Function, Op, Options
from ..ops import PRIMITIVES, is_builtin
from ..ops.complex_numbers import HOLOMORPHIC, NEED_NO_CONJUGATION, conj, real_only
from ..ops.registry import SpecialOp


def uphill(rule: Function, g: Any) -> Array:
    """Given the `rule` g ↦ g · f'(z), this is g · conj(f'(z)). For real numbers the two are the same."""
    return conj(rule(tuple(map(conj, g)) if type(g) is tuple else conj(g)))


class Conjugated(SpecialOp):
    """Stands in the graph for a holomorphic op whose result is complex. So real results pay nothing."""

    def __init__(self, op: Op) -> None:
        variadic = getattr(op, "variadic", False)
        super().__init__(op.name, op.forward, *op.rules, variadic=variadic, kind=op.kind, formula=op.formula)
        self.original = op

    def backward(self, i: int, g: Array, out: Array, args: Sequence[Array], options: Options) -> Array:
        return uphill(lambda g: self.original.backward(i, g, out, args, options), g)


@functools.cache
def _conjugated(name: str) -> Op:
    return Conjugated(PRIMITIVES[name])


def for_complex(op: Op) -> Op:
    """The op to record for a complex result of `op`. A user's op calls `uphill` for itself."""
    if not is_builtin(op) or op.kind == "rearrangement" or op.name in NEED_NO_CONJUGATION:
        return op
    if op.name not in HOLOMORPHIC:
        raise real_only(op.name)
    return _conjugated(op.name)
