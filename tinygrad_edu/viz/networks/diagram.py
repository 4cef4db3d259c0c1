"""The textbook diagram of an MLP: units in columns, weights on the edges, z and a inside, δ flowing back."""

import itertools
import math
import re
from typing import Any

import graphviz
import numpy as np

from ...nn import MLP
from .. import style
from ..picture import Drawing
from ..style import ALERT, BACKWARD, FORWARD, INK, MUTED, RULE, WEIGHT
from .notation import Notation, notation_named
from .passes import Passes, activation_names, check_mlp, run

MAX_LAYERS = 50
_ALL_UNITS, _SOME_UNITS = 6, 4  # a layer wider than the first shows as many units as the second
_BIAS = 0  # the number of a bias unit; the others count from 1
_LINE, _LABEL = 29, 32  # the height of a line, and of a weight's label; lengths are in points, and y runs up

_WEIGHT_LOOK: dict[str, Any] = {
    "shape": "box", "width": "0", "height": "0", "margin": "0.05,0.01",
    "style": "filled,rounded", "fillcolor": "white", "color": RULE, "penwidth": "0.6",
}  # fmt: skip
_DELTA_LOOK: dict[str, Any] = {  # a tag that points left
    "shape": "cds", "orientation": "180", "height": "0.62", "margin": "0.11,0",
    "style": "filled", "fillcolor": style.BACKWARD_TINT, "color": BACKWARD,
}  # fmt: skip


def network(model: MLP, x: Any = None, y: Any = None, notation: str = "folded") -> Drawing:
    """Draw an MLP's units and weights: with `x` also each z and a, and with `y` also each δ and the loss.

    `notation` is "folded" or "separate". Of a batch, the first example is shown; of a wide layer, a few units.
    The result saves as SVG, PNG, PDF or DOT. The model keeps its weights and gradients.
    """
    numbering, depth = notation_named(notation), len(check_mlp(model).linears)
    if depth > MAX_LAYERS:
        raise ValueError(f"this network has {depth} layers, and a diagram holds {MAX_LAYERS}; use viz.graph")
    if x is None and y is not None:
        raise ValueError("y was given without x; δ needs both an example and its target")
    return Drawing(_Diagram(model, None if x is None else run(model, x, y), numbering).draw())


def _number(x: Any) -> str:
    """Two decimals, as in a worked example, unless the number is whole or too small or large for them."""
    if 0.001 <= abs(x) < 1000 and x != round(x):
        return f"{x:.{2 if abs(x) >= 0.01 else 3}f}".replace("-", "−")
    return style.number(x, 0)


def _transposed(symbol: str) -> str:
    return symbol[:-1] + "T}" if symbol.endswith("}") else symbol + "{|T}"


def _label(text: str, size: int) -> str:
    """A line of text as a Graphviz label. `z{1|[2]}` is a z with the subscript 1 under the superscript [2]."""
    if "{" not in text:
        return f"<{style.literal(text)}>"
    script = f'<td align="left"><font point-size="{0.68 * size:.0f}">{{}}</font></td>'.format
    upper = lower = ""
    for base, below, above in re.findall(r"([^{]+)(?:\{(.*?)\|(.*?)\})?", text):
        upper += f'<td rowspan="2">{style.literal(base)}</td>'
        if below or above:
            upper, lower = upper + script(above or " "), lower + script(below or " ")
    return f'<<table border="0" cellspacing="0" cellpadding="0"><tr>{upper}</tr><tr>{lower}</tr></table>>'


class _Diagram:
    """Every position is worked out here; Graphviz only sets the text and draws. Layer 0 is the input."""

    def __init__(self, model: MLP, passes: Passes | None, notation: Notation) -> None:
        self.passes, self.notation, self.task, self.sizes = passes, notation, model.task, model.sizes
        self.depth, self.elided = len(self.sizes) - 1, max(self.sizes) > _ALL_UNITS
        self.backward = passes is not None and passes.y is not None
        self.weights = dict(enumerate(model.matrices(), 1))
        self.activations = dict(enumerate(activation_names(model), 1))

        self.width, self.height = (144, 86) if passes else (68, 68)  # of a unit
        self.tag = 36 * self.backward  # the room under a unit for its δ
        self.columns = [self.column(n) for n in range(self.depth + 1)]
        crowd = max(1 / min(t, 1 - t) for t in map(self.along, self.weights))  # edge labels beside each unit
        self.pitch = max(132, self.height + self.tag + (44 if self.elided else 12), min(_LABEL * crowd, 200))
        self.xs = [0.0, *itertools.accumulate(map(self.distance, self.weights))]
        self.top = (max(map(len, self.columns)) - 1) / 2 * self.pitch + self.height / 2
        self.dot = graphviz.Digraph(
            engine="neato",
            graph_attr={"inputscale": "72", "splines": "line", "outputorder": "edgesfirst", "pad": "0.25"},
            node_attr={"fontname": style.FONT, "shape": "plain"},
            edge_attr={"arrowsize": "0.8"},
        )

    def column(self, n: int) -> list[int]:
        """The units of layer `n` that are drawn, from top to bottom."""
        size = self.sizes[n]
        wanted = [1, size]
        if n == self.depth and self.passes:  # keep the likeliest class in sight, and the right one
            last = [self.passes.layers[-1].a, *[self.passes.y] * self.backward]
            wanted += [int(np.argmax(values[:, 0])) + 1 for values in last]
        first = list(dict.fromkeys([*wanted, *range(1, min(size, _ALL_UNITS) + 1)]))
        units = sorted(first[: _SOME_UNITS if size > _ALL_UNITS else size])
        if n == self.depth:
            return units
        return [_BIAS, *units] if self.notation.folded else [*units, _BIAS]

    def along(self, n: int) -> float:
        """How far along each edge into layer `n` its label goes.

        With k units at the far end, the edges are evenly spaced, and none cross, at 1/(k + 1) of the way from the
        near end. The end that gives them more room is taken.
        """
        sources, targets = len(self.columns[n - 1]), len(self.columns[n]) - (n < self.depth)
        return sources / (sources + 1) if sources <= targets else 1 / (targets + 1)

    def distance(self, n: int) -> float:
        """A distance from the layer before that keeps the labels clear of the units."""
        return max(420, (self.width / 2 + 52) / min(self.along(n), 1 - self.along(n)))

    def heights(self, n: int) -> dict[int, float]:
        middle = (len(self.columns[n]) - 1) / 2
        return {unit: (middle - row) * self.pitch for row, unit in enumerate(self.columns[n])}

    def put(
        self, name: str, x: float, y: float, text: str = "", size: int = 18, ink: str = INK, **look: Any
    ) -> None:
        ink = ALERT if "NaN" in text or "inf" in text else ink
        self.dot.node(
            name, _label(text, size), pos=f"{x:.1f},{y:.1f}!", fontsize=str(size), fontcolor=ink, **look
        )

    def write(self, name: str, x: float, y: float, lines: list[str], size: int = 18, ink: str = INK) -> None:
        """Lines of text, the first of them at `y`."""
        for i, line in enumerate(lines):
            self.put(f"{name}_{i}", x, y - i * _LINE, line, size, ink)

    def symbol(self, letter: str, n: int, unit: int | str = "") -> str:
        if letter == "a" and n in (0, self.depth):
            return ("ŷ" if n else "x") + f"{{{unit}|}}" * (unit != "")
        return f"{letter}{{{unit}|{self.notation.units(n)}}}"

    def parameter(self, letter: str, n: int) -> str:
        return f"{letter}{{|{self.notation.weights(n)}}}"

    def draw(self) -> graphviz.Digraph:
        for n in range(self.depth + 1):
            self.heading(n)
            for unit, y in self.heights(n).items():
                (self.bias if unit == _BIAS else self.unit)(n, unit, y)
        for n in self.weights:
            self.edges(n)
        self.footer()
        return self.dot

    def heading(self, n: int) -> None:
        role = "Input" if n == 0 else "Output" if n == self.depth else "Hidden"
        details = [
            f"{self.sizes[n]:,} unit{'s' * (self.sizes[n] > 1)}",
            *[self.activations.get(n, "")] * (n > 0),
        ]
        self.put(f"role{n}", self.xs[n], self.top + 54, f"{role}: layer {self.notation.number(n)}", 22)
        self.put(f"details{n}", self.xs[n], self.top + 26, ", ".join(details), ink=MUTED)
        if n:
            names = ", ".join(self.parameter(letter, n) for letter in ("W" if self.notation.folded else "Wb"))
            self.put(f"W{n}", (self.xs[n - 1] + self.xs[n]) / 2, self.top + 44, names, 24, WEIGHT)

    def oval(self, n: int, unit: int, y: float, width: float, height: float, **look: Any) -> None:
        look |= {"fixedsize": "true", "width": f"{width / 72:.3f}", "height": f"{height / 72:.3f}"}
        self.put(f"u{n}_{unit}", self.xs[n], y, shape="ellipse", penwidth="1.8", **look)

    def bias(self, n: int, unit: int, y: float) -> None:
        self.oval(n, unit, y, 68, 68, style="dashed", color=MUTED)
        text = f"{'a' if n else 'x'}{{0|}} = 1" if self.notation.folded else "+1"
        self.put(f"bias{n}", self.xs[n], y, text, ink=MUTED)

    def unit(self, n: int, unit: int, y: float) -> None:
        x, lines = self.xs[n], [self.symbol("a", n, unit)]
        if self.passes:
            layer = self.passes.layers[max(n - 1, 0)]
            values = {"z": layer.z, "a": layer.a} if n else {"a": layer.inputs}
            lines = [f"{self.symbol(k, n, unit)} = {_number(v[unit - 1, 0])}" for k, v in values.items()]
        fill, rim = (style.FORWARD_TINT, FORWARD) if n else (style.PANEL, MUTED)
        self.oval(n, unit, y, self.width, self.height, style="filled", fillcolor=fill, color=rim)
        self.write(f"value{n}_{unit}", x, y + _LINE * (len(lines) - 1) / 2, lines)
        if unit < self.sizes[n] and unit + 1 not in self.columns[n]:
            self.put(f"gap{n}_{unit}", x, y - (self.pitch + self.tag * (n > 0)) / 2, "⋮", 30, MUTED)
        if n and self.passes and self.backward:
            delta = f" {self.symbol('δ', n, unit)} = {_number(layer.delta[unit - 1, 0])}"
            self.put(f"delta{n}_{unit}", x - 3, y - self.height / 2 - 16, delta, ink=BACKWARD, **_DELTA_LOOK)
            if n == self.depth:
                self.put(f"y{unit}", x + 135, y, f"y{{{unit}|}} = {_number(self.passes.y[unit - 1, 0])}")

    def edges(self, n: int) -> None:
        W, t = self.weights[n], self.along(n)
        x = self.xs[n - 1] + t * (self.xs[n] - self.xs[n - 1])
        size = int(min(18, self.pitch * min(t, 1 - t) / 1.6))
        largest = np.abs(W[np.isfinite(W)]).max(initial=0) or 1
        for (j, start), (i, end) in itertools.product(self.heights(n - 1).items(), self.heights(n).items()):
            if i == _BIAS:
                continue
            w = float(W[i - 1, j])
            thickness = 0.8 + 2 * abs(w) / largest if math.isfinite(w) else 1
            ink, line = (MUTED, "dashed") if j == _BIAS else (WEIGHT, "solid")
            self.dot.edge(
                f"u{n - 1}_{j}", f"u{n}_{i}", color=f"{ink}B0", penwidth=f"{thickness:.2f}", style=line
            )
            self.put(f"w{n}_{i}_{j}", x, start + t * (end - start), _number(w), size, ink, **_WEIGHT_LOOK)

    def footer(self) -> None:
        """An arrow across the picture for each pass, with each layer's formulas under it; then the notes."""
        bottom = min(
            y - self.tag * (unit != _BIAS) for n in self.weights for unit, y in self.heights(n).items()
        )
        y, right = min(bottom - self.height / 2, -self.top) - 30, self.xs[-1] + 180
        self.put("forward", 0, y, "forward ", 20, FORWARD)
        loss = f" L = {_number(self.passes.loss)}" if self.passes and self.backward else ""
        self.put("loss", right, y, loss, 22, FORWARD)
        self.dot.edge("forward", "loss", color=FORWARD, penwidth="2", arrowsize="1")
        for n in self.weights:
            self.put(f"forward{n}", self.xs[n], y - _LINE, self.forward_formulas(n), ink=FORWARD)
        y -= 66
        if self.backward:
            self.put("backward", 0, y, "backward ", 20, BACKWARD)
            self.put("start", right + 40, y)
            self.dot.edge("start", "backward", color=BACKWARD, penwidth="2", arrowsize="1", style="dashed")
            for n in self.weights:
                self.write(f"backward{n}", self.xs[n], y - 24, self.backward_formulas(n), ink=BACKWARD)
            y -= 90
        self.write("note", right / 2, y, self.notes(), 16, MUTED)

    def read(self, n: int) -> str:
        """What the W of layer n + 1 multiplies."""
        if not self.notation.folded:
            return self.symbol("a", n)
        return self.symbol("ā", n) if n else "x̄"

    def applied(self, n: int, prime: str = "") -> str:
        return f"{self.activations[n]}{prime}({self.symbol('z', n)})"

    def forward_formulas(self, n: int) -> str:
        bias = "" if self.notation.folded else f" + {self.parameter('b', n)}"
        z = self.symbol("z", n)
        a = z if self.activations[n] == "identity" else self.applied(n)
        return f"{z} = {self.parameter('W', n)} {self.read(n - 1)}{bias},   {self.symbol('a', n)} = {a}"

    def backward_formulas(self, n: int) -> list[str]:
        if n < self.depth:
            delta = f"{_transposed(self.parameter('W', n + 1))} {self.symbol('δ', n + 1)}"
            delta += f" ⊙ {self.applied(n, '′')}" * (self.activations[n] != "identity")
        else:
            divisor = self.examples() * (1 if self.task == "multiclass" else self.sizes[-1])
            delta = "2 (ŷ − y)" if self.task == "regression" else "(ŷ − y)" if divisor > 1 else "ŷ − y"
            delta += f" / {divisor}" * (divisor > 1)
        gradient = f"∂L/∂{self.parameter('W', n)} = {self.symbol('δ', n)} {_transposed(self.read(n - 1))}"
        if not self.notation.folded:
            gradient += (
                f",   ∂L/∂{self.parameter('b', n)} = {'Σ ' * (self.examples() > 1)}{self.symbol('δ', n)}"
            )
        return [f"{self.symbol('δ', n)} = {delta}", gradient]

    def examples(self) -> int:
        return int(self.passes.layers[0].z.shape[1]) if self.passes else 0

    def notes(self) -> list[str]:
        notes = []
        if self.notation.folded:
            notes.append("A bar, as in x̄, puts the bias unit's 1 on top.")
            if self.backward and self.depth > 1:
                notes[0] += " A bias unit has no δ, so its row of Wᵀδ is dropped."
        if self.task == "multiclass":
            notes.append("Output unit 1 is class 0.")
        if self.examples() > 1:
            mean = " L is the mean over all of them." * self.backward
            notes.append(f"This is the first of {self.examples():,} examples.{mean}")
        if self.elided:
            notes.append("⋮ stands for units that are not drawn. They count in every sum.")
        return notes
