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
from .selection import keep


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


class Dependence:
    """How a loss depends on some values and on their vectors, which are the columns of each matrix in `bases`."""

    def __init__(self, g_values: Array, bases: list[Array], g_bases: list[Array]) -> None:
        sizes: Array = sum(abs(g).sum(-2) for g in g_bases)
        limits = np.finfo(g_values.dtype)
        floor, self.precision = (
            float(limits.tiny / limits.eps),
            float(limits.eps) ** 0.5,
        )  # a mark is below the floor
        self.slack = self.precision * np.add(*pairs(sizes)) + floor
        self.g_values = keep(g_values, abs(g_values) > floor)
        self.turns = [adjoint(v) @ g for v, g in zip(bases, g_bases)]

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
        unmoved = self.negligible(
            turns - adjoint(turns)
        )  # turning the two in their plane leaves the loss as it is
        # So does it for V f(w) Vᵀ, whose gradient at a tie needs f', which no rule is told. That loss shows itself by
        # pulling on the two values unequally, unless it happens to pull on the two vectors alike, or not at all.
        equally = abs(g_i - g_j) <= self.precision * abs(g_i)
        would_show = (g_i == 0) | self.negligible(turns) | ~self.negligible(along_i - along_j)
        only_plane = equally & would_show & ~self.negligible(along_i) & ~self.negligible(along_j)
        return both(self.ignored) | (unmoved & (only_plane | (identity_like(turns) != 0)))


def through_complement(basis: Array, g: Array, n: int) -> Array:
    """The gradient of the first `n` columns of a square orthogonal `basis`, with that of the rest passed on to them.

    The rest are any basis of what the first leave out, so they are all tied with each other.
    """
    first, rest, g_rest = basis[..., :n], basis[..., n:], g[..., n:]
    no_values = np.zeros_like(np.real(rest[..., 0, :]))
    harmless = Dependence(no_values, [rest], [g_rest]).harmless()
    total = g[..., :n] - rest @ (adjoint(g_rest) @ first)
    return total * np.where(harmless.all(axis=(-1, -2), keepdims=True), 1.0, np.nan).astype(no_values.dtype)
