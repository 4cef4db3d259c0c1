"""Hypothesis strategies for shapes, arrays and indices, aimed at the places where gradients go wrong.

Every draw is a whole number between −99 and 99. So failures shrink to numbers that are easy to read, and a
seed always gives the same examples: Hypothesis mixes constants from imported code into its other draws.
"""

import math
import re
from typing import TypeAlias

import numpy as np
from hypothesis import strategies as st

from .point import Array

__all__ = ["arguments", "arrays", "broadcastable_shapes", "indexed", "indices", "shapes", "signature_shapes"]

Shape: TypeAlias = tuple[int, ...]
Domain: TypeAlias = tuple[float, float]

MAX_DRAWN = 32  # entries; a larger array is filled from a seed, and shrinks only as a whole
_LONGEST = {0: 1, 1: 9, 2: 5, 3: 3}  # the longest side, by the number of dimensions
_NAME = r"[^\W\d]\w*"
_DIGITS = st.integers(-99, 99)
_EXPONENTS = st.sampled_from([0, 1, 2, -3, -4, -6, -9, 4])
_SEEDS = st.tuples(st.integers(0, 99), st.integers(0, 99))
_STYLES = st.sampled_from(
    ["ties", "small", "small", "tens", "tens", "positive", "scaled", "scaled", "mixed", "zeros"]
)


@st.composite
def shapes(draw: st.DrawFn, min_dims: int = 0, max_dims: int = 3) -> Shape:
    """Small shapes: 0-d, square, and with sides of 1 among them."""
    ranks = [rank for rank in range(min_dims, max_dims + 1) for _ in range(3 if rank in (1, 2) else 1)]
    rank = draw(st.sampled_from(ranks))
    return tuple(_sides(draw, rank, _LONGEST.get(rank, 2)))


def _sides(draw: st.DrawFn, count: int, longest: int) -> list[int]:
    side = st.sampled_from(sorted([*range(1, longest + 1), 2, min(3, longest)]))
    return [draw(side)] * count if draw(st.integers(0, 3)) == 3 else [draw(side) for _ in range(count)]


@st.composite
def broadcastable_shapes(draw: st.DrawFn, count: int, max_dims: int = 3) -> tuple[Shape, ...]:
    """`count` shapes that broadcast together: equal, short of leading axes, or with sides of 1."""
    full = draw(shapes(max_dims=max_dims))

    def part() -> Shape:
        kept = full[draw(st.integers(0, len(full))) :] if draw(st.booleans()) else full
        return tuple(1 if draw(st.booleans()) else side for side in kept)

    return tuple(part() if count > 1 and draw(st.booleans()) else full for _ in range(count))


def signature_shapes(signature: str) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Shapes that fit a signature such as "(m,k),(k,n)".

    Equal names get equal sides, a number is a fixed side, "4h" and "d+h" are multiples and sums,
    "()" is a scalar, and a leading "..." stands for
    axes that broadcast. Anything after "->" is ignored.
    """
    specs = _parse(signature)
    names = list(dict.fromkeys(name for spec in specs for side in spec for name in re.findall(_NAME, side)))
    rank = max(len(spec) + spec.count("...") for spec in specs)
    batched = sum("..." in spec for spec in specs)

    @st.composite
    def draw_shapes(draw: st.DrawFn) -> tuple[Shape, ...]:
        sides = dict(zip(names, _sides(draw, len(names), max(3, _LONGEST.get(rank, 3)))))
        batches = iter(draw(broadcastable_shapes(batched, max_dims=2)) if batched else ())
        return tuple(
            (next(batches) if "..." in spec else ())
            + tuple(_length(side, sides) for side in spec if side != "...")
            for spec in specs
        )

    return draw_shapes()


def _length(side: str, lengths: dict[str, int]) -> int:
    terms = re.findall(rf"([0-9]*)\*?({_NAME})?", side)
    return sum(int(count or 1) * lengths.get(name, 1) for count, name in terms if count or name)


def _parse(signature: str) -> list[list[str]]:
    term = rf"(?:(?:[1-9][0-9]*\*?)?{_NAME}|[1-9][0-9]*)"
    side = rf"{term}(?:\+{term})*"
    shape = rf"\((?:(?:\.\.\.|{side})(?:,{side})*,?)?\)"
    text = "".join(signature.split()).split("->")[0] if isinstance(signature, str) else ""
    if not re.fullmatch(rf"{shape}(?:,{shape})*,?", text):
        raise ValueError(
            f"cannot read the signature {signature!r}; write one shape per input, as in '(m,k),(k,n)', "
            "'(n,3),()' or '(...,n)'"
        )
    return [[side for side in spec.split(",") if side] for spec in re.findall(r"\((.*?)\)", text)]


def arrays(
    shape: Shape | st.SearchStrategy[Shape] | None = None, domain: Domain | None = None
) -> st.SearchStrategy[Array]:
    """Float64 arrays with both signs, zeros, ties, and magnitudes from 1e-9 to 1e6, or within `domain`."""
    bounds = _bounds(domain)
    shape = shapes() if shape is None else shape

    @st.composite
    def draw_array(draw: st.DrawFn) -> Array:
        drawn = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
        return _array(draw, drawn, _style(draw), bounds)

    return draw_array()


def arguments(signature: str | int = 1, domain: Domain | None = None) -> st.SearchStrategy[tuple[Array, ...]]:
    """Tuples of arrays, for `inputs=`: to fit a signature, or that many arrays that broadcast together."""
    bounds = _bounds(domain)
    all_shapes = (
        broadcastable_shapes(signature) if isinstance(signature, int) else signature_shapes(signature)
    )

    @st.composite
    def draw_arguments(draw: st.DrawFn) -> tuple[Array, ...]:
        drawn, style = draw(all_shapes), _style(draw)
        alike = len(drawn) == 1 or draw(st.integers(0, 3)) < 3  # which makes ties between the arrays likely
        return tuple(_array(draw, shape, style if alike else _style(draw), bounds) for shape in drawn)

    return draw_arguments()


def indices(size: int, max_count: int = 6) -> st.SearchStrategy[Array]:
    """Integer arrays that index an axis of length `size`, with repeats and negative indices."""
    chosen = st.lists(st.integers(-size, size - 1), min_size=1, max_size=max_count)
    return chosen.map(np.array)


@st.composite
def indexed(draw: st.DrawFn, domain: Domain | None = None) -> tuple[Array, Array]:
    """Pairs `(x, index)` for which `x[index]` is valid, for `inputs=`."""
    x = draw(arrays(shapes(1, 2), domain))
    return x, draw(indices(len(x)))


def upstream(choice: int, size: int) -> Array:
    """The upstream gradient numbered `choice`: ones, then twos, then 1, 2, 3 …, then random ones."""
    if choice < 3:
        return [np.ones(size), np.full(size, 2.0), np.arange(1.0, size + 1)][choice]
    rng = np.random.default_rng(choice)
    digits = rng.integers(5, 30, size) * rng.choice([-1, 1], size)
    return _decimals(digits, {8: -7, 9: 2}.get(choice % 10, -1))


def _bounds(domain: Domain | None) -> Domain:
    if domain is None:
        return -math.inf, math.inf
    if np.shape(domain) == (2,):
        low, high = (
            -math.inf if domain[0] is None else domain[0],
            math.inf if domain[1] is None else domain[1],
        )
        if low < high:
            return float(low), float(high)
    raise ValueError(f"domain must be (low, high) with low < high, such as (0, np.inf); got {domain!r}")


def _style(draw: st.DrawFn) -> tuple[str, int]:
    """How an array's entries are spread, and the power of ten that their two digits are multiplied by."""
    style = draw(_STYLES)
    return style, draw(_EXPONENTS) if style == "scaled" else {"ties": 0, "tens": -1}.get(style, -2)


def _array(draw: st.DrawFn, shape: Shape, style: tuple[str, int], bounds: Domain) -> Array:
    (name, exponent), size = style, math.prod(shape)
    if name == "zeros":  # every entry tied, and a matrix's eigenvalues too
        return _within(np.zeros(size), np.full(size, 0.5), bounds).reshape(shape)
    if size > MAX_DRAWN:
        rng = np.random.default_rng(draw(_SEEDS))
        digits, powers = rng.integers(-99, 100, size), rng.integers(-9, 3, size)
    else:
        digits = np.array([draw(_DIGITS) for _ in range(size)], dtype=int)
        powers = np.array([draw(_EXPONENTS) for _ in range(size if name == "mixed" else 0)], dtype=int)
    scaled = {"ties": np.fmod(digits, 3), "small": 3 * digits, "positive": 3 * (np.abs(digits) + 1)}
    x = _decimals(scaled.get(name, digits), powers if name == "mixed" else exponent)
    return _within(x, digits % 100 / 100, bounds).reshape(shape)


def _decimals(digits: Array, exponent: Array | int) -> Array:
    """digits · 10^exponent, as the floats that print that way."""
    return np.where(np.less(exponent, 0), digits / 10.0 ** np.abs(exponent), digits * 10.0**exponent)


def _within(x: Array, fractions: Array, bounds: Domain) -> Array:
    """Move the entries that are not strictly between the bounds to somewhere that is."""
    low, high = bounds
    if math.isfinite(high - low):
        moved = low + (high - low) * (fractions + 0.005)
        if low * high > 0 and max(low / high, high / low) > 100:  # spread over the orders of magnitude
            moved = low * (high / low) ** (fractions + 0.005)
        moved = np.round(
            moved, 3 - math.floor(math.log10(min(high - low, np.abs(moved).min(initial=1) or 1)))
        )
    else:
        edge, inwards = (low, 1) if math.isfinite(low) else (high, -1)
        moved = edge + inwards * np.where(x == 0, 1, np.abs(x)) * max(1, abs(edge) * 1e-3)
    return np.where((low < x) & (x < high), x, moved)
