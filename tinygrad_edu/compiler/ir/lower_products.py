"""Lowers products of arrays: `matmul`, `einsum`, and so convolution, which is an einsum of a view of windows.

Each becomes one contraction. Both factors are viewed over the same axes, those of the result and then those that
are summed, with a stride of 0 along an axis that a factor lacks.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from . import primitives as p
from .layouts import SHORTEST_VECTOR, blank
from .lowering import Lowered, lowers, require
from .nodes import Shape, View
from .trace import Call


def _lengths(views: Sequence[View], terms: Sequence[Any]) -> dict[Any, int]:
    """The length that each label stands for. An axis of length 1 is broadcast."""
    lengths: dict[Any, int] = {}
    for view, term in zip(views, terms):
        lengths |= {label: max(n, lengths.get(label, 1)) for label, n in zip(term, view.shape)}
    return lengths


def _over(x: View, term: Sequence[Any], lengths: dict[Any, int]) -> View:
    """`x`, whose axes have the labels `term`, viewed over all the labels in `lengths`."""
    strides = dict(zip(term, x.strides))
    return View(x.node, tuple(lengths.values()), tuple(strides.get(label, 0) for label in lengths), x.offset)


def contract(
    graph: Lowered, a: View, b: View, shape: Shape, place: Callable[[View], View], packs: bool = False
) -> View:
    """An array of `shape`, which is zeros with `a * b` added into its view `place(array)`.

    That view has the first axes of `a` and `b`, and the others are summed. The back end chooses which of the array's
    axes lies last in memory. If the caller `packs` it in C order, the back end counts that copy too.
    """
    arrays = {}
    for axis in (None, *(axis for axis, n in enumerate(shape) if n >= SHORTEST_VECTOR)):
        array = blank(shape, a.dtype, axis)
        if axis is None or not array.is_whole:
            arrays[_over(place(array), range(len(a.shape)), dict(enumerate(a.shape)))] = array
    chosen, node = graph.multiply(graph, a, b, list(arrays), packs)
    return arrays[chosen]._replace(node=node)


def _product(
    graph: Lowered, views: Sequence[View], terms: Sequence[Any], result: Sequence[Any], packs: bool = False
) -> View:
    """The einsum of two views."""
    lengths = dict.fromkeys(result, 1) | _lengths(views, terms)
    a, b = (_over(view, term, lengths) for view, term in zip(views, terms))
    shape = a.shape[: len(result)]
    if a.size == math.prod(shape):  # nothing is summed
        product = graph.map("multiply", a.dtype, *(x.transposed(range(len(shape))) for x in (a, b)))
    else:
        product = contract(graph, a, b, shape, lambda array: array, packs)
        product = graph.packed(product) if packs else product
    graph.factors[product.node] = (product, a, b)
    return product


@lowers(p.MATMUL, p.DOT)
def _matmul(graph: Lowered, call: Call, a: Any, b: Any, /) -> View:
    left, right = views = graph.operand(a, call.out.dtype), graph.operand(b, call.out.dtype)
    require(call.out.dtype.kind == "f" and left.shape and right.shape)
    require(call.primitive is p.MATMUL or len(right.shape) <= 2)
    rows, columns = ["row"] * (len(left.shape) > 1), ["column"] * (len(right.shape) > 1)
    # The axes of a stack are numbered from its end, which lines them up as broadcasting does.
    stacks = [range(2 - len(x.shape), 0) for x in views]
    terms = [*stacks[0], *rows, "k"], [*stacks[1], "k", *columns]
    return _product(graph, views, terms, [*max(stacks, key=len), *rows, *columns], packs=True)


def _summed(graph: Lowered, x: View, term: str, wanted: str) -> tuple[View, str]:
    """`x`, summed over each label that is not `wanted`, and the labels that remain."""
    axes = tuple(axis for axis, label in enumerate(term) if label not in wanted)
    return graph.reduce("add", x, axes), "".join(label for label in term if label in wanted)


def _outcome(factors: list[tuple[View, str]], i: int, j: int, result: str) -> tuple[int, str]:
    """The size and the labels of the product of two of an einsum's factors."""
    (a, of_a), (b, of_b) = factors[i], factors[j]
    lengths = _lengths((a, b), (of_a, of_b))
    wanted = result + "".join(term for number, (_, term) in enumerate(factors) if number not in (i, j))
    kept = "".join(label for label in dict.fromkeys(wanted) if label in lengths)
    return math.prod(lengths[label] for label in kept), kept


@lowers(p.EINSUM)
def _einsum(graph: Lowered, call: Call, /, *arrays: Any, labels: Sequence[str], result: str) -> View:
    require(call.out.dtype.kind == "f")
    factors = [(graph.operand(x, call.out.dtype), term) for x, term in zip(arrays, labels)]
    largest = max(math.prod(call.out.shape), *(x.size for x, _ in factors))
    while len(factors) > 1:
        # Multiply the two whose product is smallest. If even that is large, NumPy's loops need less memory.
        pairs = itertools.combinations(range(len(factors)), 2)
        (size, kept), i, j = min((_outcome(factors, i, j, result), i, j) for i, j in pairs)
        require(size <= largest)
        (b, of_b), (a, of_a) = factors.pop(j), factors.pop(i)
        (a, of_a), (b, of_b) = _summed(graph, a, of_a, kept + of_b), _summed(graph, b, of_b, kept + of_a)
        # A matrix, or a stack of them, is left in C order as `matmul` leaves it.
        factors.append((_product(graph, (a, b), (of_a, of_b), kept, packs=len(kept) <= 3), kept))
    view, term = _summed(graph, *factors[0], result)
    return view.transposed([term.index(label) for label in result])
