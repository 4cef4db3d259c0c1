"""The three ways in which courses arrange weights and examples. Everywhere else we use columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..point import Array


@dataclass(frozen=True)
class Layout:
    """How to call a backprop function, and how its formulas are written."""

    arrange: Callable[[Array, Array], list[Array]]
    """Puts one layer's (W, b), or (dW, db), from columns into this layout."""
    names: tuple[str, ...]
    """What the function calls those arrays."""
    transposed: bool
    shapes: str
    """What the function is given, in words."""
    delta: str
    """The formula for a hidden layer's δ."""
    grads: tuple[str, ...]
    """The formulas for the gradients. A penalty's term goes at {penalty}."""
    penalty: str = " + {factor} * W[{l}]"
    with_biases: "Layout | None" = None
    """Set if the function returns None for dbs. It is still given biases, which are zero."""

    def without_biases(self) -> "Layout":
        """This layout, for a function that has no biases."""
        return replace(
            self, arrange=lambda W, b: self.arrange(W, b)[:1], grads=self.grads[:1], with_biases=self
        )

    def arguments(self, Ws: list[Array], X: Array, Y: Array) -> tuple[Any, ...]:
        """Fresh copies of a network with folded weights, as the function takes them."""
        layers = [(self.with_biases or self).arrange(W[:, 1:], W[:, :1]) for W in Ws]
        parameters = [[array.copy() for array in arrays] for arrays in zip(*layers)]
        return *parameters, *((data.T if self.transposed else data).copy() for data in (X, Y))

    def by_layer(self, result: Any, depth: int) -> list[list[Array]] | None:
        """The function's result as each layer's arrays, or None if it is not built as it should be."""
        lists = [result] if len(self.names) == 1 else result
        try:
            if len(lists) != len(self.names):
                return None
            lists = lists[:1] if self.with_biases else lists
            if all(len(grads) == depth for grads in lists):
                return [[np.array(grad, dtype=float) for grad in grads] for grads in zip(*lists)]
        except (TypeError, ValueError):
            pass
        return None


LAYOUTS = {
    "columns": Layout(
        lambda W, b: [W, b],
        ("W", "b"),
        False,
        'layout="columns" calls fn(Ws, bs, X, Y), with W (out, in), b (out, 1), X (in, m) and Y (out, m).',
        "δ[{l}] = (W[{above}].T @ δ[{above}]) * g′(z[{l}])",
        ("dW[{l}] = δ[{l}] @ a[{below}].T{penalty}", "db[{l}] = δ[{l}].sum(axis=1, keepdims=True)"),
    ),
    "rows": Layout(
        lambda W, b: [W.T, b[:, 0] if b.shape[1:] == (1,) else b.T],
        ("W", "b"),
        True,
        'layout="rows" calls fn(Ws, bs, X, Y), with W (in, out), b (out,), X (m, in) and Y (m, out).',
        "δ[{l}] = (δ[{above}] @ W[{above}].T) * g′(z[{l}])",
        ("dW[{l}] = a[{below}].T @ δ[{l}]{penalty}", "db[{l}] = δ[{l}].sum(axis=0)"),
    ),
    "folded": Layout(
        lambda W, b: [np.hstack([b, W])],
        ("W",),
        False,
        'layout="folded" calls fn(Ws, X, Y), with W (out, 1 + in), X (in, m) and Y (out, m).',
        "δ[{l}] = (W[{above}].T @ δ[{above}])[1:] * g′(z[{l}])",
        ("dW[{l}] = δ[{l}] @ np.vstack([np.ones(m), a[{below}]]).T{penalty}",),
        "\ndW[{l}][:, 1:] += {factor} * W[{l}][:, 1:]",
    ),
}
