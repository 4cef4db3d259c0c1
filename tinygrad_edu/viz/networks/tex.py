"""Numbers, matrices and the symbols of a network, written in TeX."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...ops import Array
from .notation import Notation

_NOISE = 1e-14  # what is left when terms of ordinary size cancel


def added(terms: Iterable[str], before: str = "", after: str = "") -> list[str]:
    """A sum, as items that a line may break between."""
    items = [f"+ {term}" if i else f"{before}{term}" for i, term in enumerate(terms)]
    return [*items[:-1], items[-1] + after]


def in_full(x: float) -> str:
    """A setting, such as the learning rate, which is not rounded to a number of decimals."""
    mantissa, _, exponent = f"{x:g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def partial(symbol: str) -> str:
    """The derivative of the loss with respect to `symbol`."""
    return rf"\frac{{\partial L}}{{\partial {symbol}}}"


def transposed(symbol: str) -> str:
    return (f"({symbol})" if "^" in symbol else symbol) + r"^{\top}"


@dataclass(frozen=True)
class Writer:
    """Writes in one notation, to a fixed number of decimals. Units count from 1; a bias unit is 0."""

    notation: Notation
    digits: int
    depth: int  # the number of the output layer

    def number(self, x: float) -> str:
        """Whole numbers stay whole, and one that would round to 0 keeps its first digit."""
        if not math.isfinite(x):
            return r"\mathrm{NaN}" if math.isnan(x) else r"\infty" if x > 0 else r"-\infty"
        if abs(x) < 1e6 and x == round(x):
            return str(round(x))
        if abs(x) < _NOISE:
            return f"{0:.{self.digits}f}"
        if round(x, self.digits) and abs(x) < 1e6:
            return f"{x:.{self.digits}f}"
        mantissa, exponent = f"{x:.{self.digits * (abs(x) > 1)}e}".split("e")
        if -self.digits - 3 <= int(exponent) < 0:
            return f"{x:.{-int(exponent)}f}"
        return rf"{mantissa} \times 10^{{{int(exponent)}}}"

    def factor(self, x: float) -> str:
        """A number that can follow an operator."""
        text = self.number(x)
        return f"({text})" if text.startswith("-") or "times" in text else text

    def times(self, *factors: float) -> str:
        return r" \cdot ".join(map(self.factor, factors))

    def matrix(self, values: Array) -> str:
        rows = (" & ".join(map(self.number, row)) for row in np.atleast_2d(values).tolist())
        return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"

    def unit(self, letter: str, layer: int, i: int | str = "") -> str:
        """z, a or δ: of unit `i`, or of the whole layer."""
        return f"{letter}{_subscript(i)}^{{{self.notation.units(layer)}}}"

    def a(self, layer: int, i: int | str = "") -> str:
        """An activation, which is x at the input and ŷ at the output."""
        if layer in (0, self.depth):
            return (r"\hat{y}" if layer else "x") + _subscript(i)
        return self.unit("a", layer, i)

    def read(self, layer: int) -> str:
        """What the next layer's W multiplies: the activations, under a 1 if the bias is folded in."""
        if not self.notation.folded:
            return self.a(layer)
        return self.unit(r"\bar{a}", layer) if layer else r"\bar{x}"

    def parameter(self, letter: str, layer: int, index: int | str = "") -> str:
        return f"{letter}{_subscript(index)}^{{{self.notation.weights(layer)}}}"

    def weight(self, layer: int, i: int, j: int) -> str:
        """The weight into unit `i` from unit `j` of the layer before."""
        if j == 0 and not self.notation.folded:
            return self.parameter("b", layer, i)
        return self.parameter("w", layer, f"{i}{j}" if max(i, j) < 10 else f"{i},{j}")

    def parameters(self, layer: int) -> dict[str, slice]:
        """The symbols of a layer's parameters, each with its columns of the folded matrix."""
        W, b = self.parameter("W", layer), self.parameter("b", layer)
        return {W: slice(None)} if self.notation.folded else {W: slice(1, None), b: slice(1)}


def _subscript(index: int | str) -> str:
    return "" if index == "" else f"_{{{index}}}"
