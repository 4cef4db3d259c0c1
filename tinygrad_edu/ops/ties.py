"""What becomes of the gradient of eigenvectors, and of singular vectors, where two of their values are equal.

A change in the matrix turns vectors i and j towards each other, by an angle that is divided by the gap between their
values. At a tie any two perpendicular vectors in their plane would do, so neither has a derivative. A loss still has
one if it ignores both vectors, or uses only their plane, and the turn then counts for 0. Otherwise it counts for NaN.
"""

import numpy as np

from ..core.op import Array, Op
from .complex_numbers import conj
from .flat import on_device_of
from .registry import primitive


def adjoint(a: Array) -> Array:
    """The conjugate transpose, which for real matrices is the transpose."""
    return conj(a.swapaxes(-1, -2))


def identity_like(a: Array) -> Array:
    """The identity matrix with as many columns as `a` has."""
    return on_device_of(a, constant=np.eye(a.shape[-1], dtype=a.dtype))


def pairs(x: Array) -> tuple[Array, Array]:
    """x[i] and x[j], shaped to broadcast to a matrix with an entry for each pair (i, j)."""
    return x[..., :, None], x[..., None, :]


def both(mask: Array) -> Array:
    """For each pair (i, j), whether mask[i] and mask[j] are true."""
    return np.logical_and(*pairs(mask))


def rounding(values: Array) -> Array:
    """How far apart rounding may put equal values: that of the matrix's entries, and that of LAPACK's float64."""
    share = 4 * float(np.finfo(values.dtype).eps) + 8 * values.shape[-1] * float(np.finfo(float).eps)
    return share * np.max(abs(values), axis=-1, keepdims=True, initial=0)


def over(gap: Array, is_zero: Array, harmless: Array) -> Array:
    """1 / gap. Where the gap `is_zero` it is 0 if that is `harmless`, and otherwise NaN."""
    return np.where(is_zero & ~harmless, np.nan, np.where(is_zero, 0, 1 / np.where(is_zero, 1, gap)))


# A vector may have a gradient of 0 because the loss does not use it, or by chance: V log(w) Vᵀ multiplies it by 0
# where w is 1. To tell which, this op adds the smallest float to the gradient. The engine clears that from every entry
# that the loss does not reach.
mark: Op = primitive(
    "mark", lambda v: v, lambda g, out, v: g + float(np.finfo(g.dtype).tiny), kind="elementwise"
)


def unmarked(g: Array) -> Array:
    """`g` without the mark. Only a constant is taken away, so that `g` can still be differentiated where it is 0."""
    tiny = float(np.finfo(g.dtype).tiny)
    return g - (g == tiny).astype(g.dtype) * tiny


def _limits(x: Array) -> tuple[float, float]:
    """A size that no sum of marks reaches, and the share of a result that may be only rounding error."""
    limits = np.finfo(x.dtype)
    return float(limits.tiny / limits.eps), float(limits.eps) ** 0.5


class Dependence:
    """How a loss depends on some values and on their vectors, which are the columns of each matrix in `bases`."""

    def __init__(self, g_values: Array, bases: list[Array], g_bases: list[Array]) -> None:
        sizes: Array = sum(abs(g).sum(-2) for g in g_bases)
        floor, self.precision = _limits(g_values)
        self.slack = self.precision * np.add(*pairs(sizes)) + floor
        self.g_values = unmarked(g_values)
        self.turns = [adjoint(v) @ unmarked(g) for v, g in zip(bases, g_bases)]

        # A vector that the loss reaches is still ignored if it and its value count for 0, unless that may be chance:
        # if everything counts for 0, or if the value is reached too and the vector has zeros that could hide its pull.
        idle = (sizes < floor) & (self.g_values == 0)
        by_chance = idle.all(axis=-1, keepdims=True) | ((g_values != 0) & (bases[0] == 0).any(axis=-2))
        self.ignored = (sizes == 0) | (idle & ~by_chance)

    def negligible(self, x: Array) -> Array:
        """Where `x`, which like a matrix of `turns` has an entry for each pair, is only rounding error."""
        return abs(x) <= self.slack

    def harmless(self) -> Array:
        """For each pair, whether a tie would add nothing to the gradient. For i = j, whether the phase is unused."""
        turns, (g_i, g_j) = sum(self.turns[1:], self.turns[0]), pairs(self.g_values)
        along_i, along_j = pairs(np.diagonal(turns, 0, -2, -1))
        # Whether turning the two vectors in their plane leaves the loss as it is.
        unmoved = self.negligible(turns - adjoint(turns))
        # A loss on V f(w) Vᵀ is unmoved too, but its gradient at a tie needs f', which no rule is told. Such a loss
        # gives the two values unequal gradients, unless it happens to pull on both vectors alike, or not at all.
        equally = abs(g_i - g_j) <= self.precision * abs(g_i)
        would_show = (g_i == 0) | self.negligible(turns) | ~self.negligible(along_i - along_j)
        only_plane = equally & would_show & ~self.negligible(along_i) & ~self.negligible(along_j)
        return both(self.ignored) | (unmoved & (only_plane | (identity_like(turns) != 0)))


def from_complement(basis: Array, g: Array, n: int) -> Array:
    """What the first `n` columns of a square orthogonal `basis` get from the gradient of the rest.

    The rest are any basis of what the first leave out, so they are all tied with each other.
    """
    first, rest, g_first, g_rest = basis[..., :n], basis[..., n:], unmarked(g[..., :n]), g[..., n:]
    sizes = abs(g_rest).sum(-2, keepdims=True)
    floor, precision = _limits(sizes)
    size = sizes.sum(-1, keepdims=True)
    ignored = (size == 0) | ((size < floor) & (g_first != 0).any(axis=(-1, -2), keepdims=True))
    # As in `Dependence`, the turns must be symmetric. They may be many, so that is tried on one uneven vector.
    probe = on_device_of(g, constant=np.cos(np.arange(rest.shape[-1], dtype=sizes.dtype))[:, None])
    asymmetry = adjoint(adjoint(g_rest @ probe) @ rest - adjoint(rest @ probe) @ g_rest)
    unmoved = (abs(asymmetry) <= precision * size + floor).all(axis=-2, keepdims=True)
    pulled = abs((conj(rest) * g_rest).sum(-2, keepdims=True)) > precision * sizes + floor
    harmless = ignored | (unmoved & (pulled.all(axis=-1, keepdims=True) | (rest.shape[-1] == 1)))
    total = rest @ (adjoint(unmarked(g_rest)) @ -first)
    return total * np.where(harmless, 1.0, np.nan).astype(sizes.dtype)
