"""Lowers the linear algebra of small matrices, as in a Kalman filter, to element-wise nodes on their rows."""

import functools
import operator
from typing import Any

import numpy as np

from . import primitives as p
from .lower_moves import assemble
from .lowering import Lowered, lowers, require
from .nodes import BAD_VALUE, View
from .trace import Call

_FLOAT = np.dtype(np.float64)  # NumPy too computes these in float64
_ROUNDING = 1e-12  # a pivot this small beside its column may be 0 to NumPy, which then has to decide


def _matrix(graph: Lowered, call: Call, a: Any) -> View:
    """A matrix, or a stack of them, that is small enough: the number of nodes grows as the square of its side."""
    view = graph.operand(a, _FLOAT)
    require(view.shape[-1] <= (8 if len(view.shape) == 2 else 4) and not call.out.random)
    return view


def _part(graph: Lowered, x: View, *key: Any) -> View:
    return graph.viewed(x, operator.itemgetter((..., *key)))


def _eliminate(graph: Lowered, matrix: View, n: int, upwards: bool) -> tuple[list[View], list[View]]:
    """Gaussian elimination on the first `n` columns. Returns the rows, and the pivots, whose product is the
    determinant. With `upwards`, each pivot clears its whole column, and not only the part below it."""

    def compute(op: str, *args: View) -> View:
        return graph.map(op, bool if op in ("greater", "equal") else _FLOAT, *args)

    rows, pivots, zero = [_part(graph, matrix, i, slice(None)) for i in range(n)], [], graph.constant(0.0)
    for k in range(n):
        column = slice(k, k + 1)
        for i in range(k + 1, n):  # bring up the row with the largest entry
            swaps = compute("greater", *(compute("absolute", _part(graph, rows[j], column)) for j in (i, k)))
            lower = compute("negative", rows[k])  # the minus sign undoes that of the swap, in the determinant
            rows[k], rows[i] = (
                compute("where", swaps, rows[i], rows[k]),
                compute("where", swaps, lower, rows[i]),
            )
        pivots.append(pivot := _part(graph, rows[k], column))
        divisor = compute("where", compute("equal", pivot, zero), graph.constant(1.0), pivot)
        for i in range(0 if upwards else k, n):
            if i != k:
                factor = compute("divide", _part(graph, rows[i], column), divisor)
                rows[i] = compute("subtract", rows[i], compute("multiply", factor, rows[k]))
    return rows, pivots


def _check_pivot(graph: Lowered, pivot: View, scale: View) -> None:
    """Leave it to NumPy to say whether a matrix is singular."""
    least = graph.map("multiply", _FLOAT, scale, graph.constant(_ROUNDING))
    graph.check(graph.map("greater", bool, pivot, least), BAD_VALUE)


def _check_not_singular(graph: Lowered, a: View, pivots: list[View]) -> None:
    n, sizes = len(pivots), graph.map("absolute", _FLOAT, a)
    largest = graph.add("reduce", "maximum", (*a.shape[:-2], n), _FLOAT, (sizes,), (len(a.shape) - 2,))
    parts = [(np.s_[..., k : k + 1], x) for k, x in enumerate(pivots)]
    diagonal = assemble(graph, (*pivots[0].shape[:-1], n), _FLOAT, parts)
    _check_pivot(graph, graph.map("absolute", _FLOAT, diagonal), largest)


def _solved(graph: Lowered, a: View, b: View) -> View:
    """The x for which a @ x = b."""
    (n, m), stack = b.shape[-2:], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    both = assemble(graph, (*stack, n, n + m), _FLOAT, [(np.s_[..., :n], a), (np.s_[..., n:], b)])
    rows, pivots = _eliminate(graph, both, n, upwards=True)
    _check_not_singular(graph, a, pivots)
    rows = [graph.map("divide", _FLOAT, _part(graph, row, slice(n, None)), x) for row, x in zip(rows, pivots)]
    return assemble(graph, (*stack, n, m), _FLOAT, [(np.s_[..., i, :], row) for i, row in enumerate(rows)])


@lowers(p.SOLVE)
def _solve(graph: Lowered, call: Call, a: Any, b: Any, /) -> View:
    right = graph.operand(b, _FLOAT)
    right = _part(graph, right, None) if len(right.shape) == 1 else right
    solution = _solved(graph, _matrix(graph, call, a), right)
    return graph.cast(graph.reshaped(solution, call.out.shape), call.out.dtype)


@lowers(p.INV)
def _inverse(graph: Lowered, call: Call, a: Any, /) -> View:
    matrix = _matrix(graph, call, a)
    return graph.cast(_solved(graph, matrix, graph.constant(np.eye(matrix.shape[-1]))), call.out.dtype)


def _over_pivots(graph: Lowered, call: Call, a: Any, combine: str, *ops: str) -> View:
    """Apply `ops` to each pivot of `a`, and combine the results."""
    matrix = _matrix(graph, call, a)
    terms = _eliminate(graph, matrix, matrix.shape[-1], upwards=False)[1]
    if "log" in ops:  # which would turn a rounding error into a large number
        _check_not_singular(graph, matrix, terms)
    for op in ops:
        terms = [graph.map(op, _FLOAT, term) for term in terms]
    total = functools.reduce(functools.partial(graph.map, combine, _FLOAT), terms)
    return graph.cast(graph.reshaped(total, call.out.shape), call.out.dtype)


@lowers(p.DET)
def _determinant(graph: Lowered, call: Call, a: Any, /) -> View:
    return _over_pivots(graph, call, a, "multiply")


@lowers(p.SLOGDET)
def _sign_and_log(graph: Lowered, call: Call, a: Any, /) -> list[View]:
    return [_over_pivots(graph, call, a, *ops) for ops in (("multiply", "sign"), ("add", "absolute", "log"))]


@lowers(p.CHOLESKY)
def _cholesky(graph: Lowered, call: Call, a: Any, /) -> View:
    """Each column of L is a column of what is left of the matrix, over the root of its pivot."""
    rest = matrix = _matrix(graph, call, a)
    parts: list[tuple[Any, View]] = [(..., graph.constant(0.0))]
    for k in range(matrix.shape[-1]):
        pivot = _part(graph, rest, slice(1), slice(1))
        _check_pivot(
            graph, pivot, graph.map("absolute", _FLOAT, _part(graph, matrix, *[slice(k, k + 1)] * 2))
        )
        column = graph.map("divide", _FLOAT, _part(graph, rest, slice(1)), graph.map("sqrt", _FLOAT, pivot))
        parts.append((np.s_[..., k:, k : k + 1], column))
        if rest.shape[-1] > 1:
            below = _part(graph, column, slice(1, None), slice(None))
            outer = graph.map("multiply", _FLOAT, below, graph.viewed(below, np.matrix_transpose))
            rest = graph.map("subtract", _FLOAT, _part(graph, rest, slice(1, None), slice(1, None)), outer)
    return assemble(graph, call.out.shape, call.out.dtype, parts)
