"""A worked example of one training step: each formula, then its numbers, then its result."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...nn import MLP
from ...ops import Array
from .document import Block, Chain, Document, Heading, equations
from .notation import notation_named
from .passes import LayerValues, Passes, activation_names, check_mlp, examples, run
from .tex import Writer, added, in_full, partial, transposed

MAX_UNITS, MAX_LAYERS, MAX_EXAMPLES, MAX_DIGITS = 16, 10, 16, 12
_ONE_BY_ONE = 20  # a layer with more weights than this spells out only those of its first unit
DELTA = r"\delta"

_FUNCTIONS = {"sigmoid": r"\sigma", "tanh": r"\tanh", "relu": r"\mathrm{ReLU}", "g": "g"}
# Slopes that are simple enough to write out. Any other is written g′(z).
_SLOPES = {
    "sigmoid": r"{a} \cdot (1 - {a})",
    "tanh": "(1 - ({a})^2)",
    "softplus": r"\sigma({z})",
    "identity": "1",
}
_DEFINITIONS = {
    "sigmoid": r"The sigmoid is $\sigma(z) = 1 / (1 + e^{-z})$, and its slope is $\sigma(z) (1 - \sigma(z))$.",
    "tanh": r"The slope of $\tanh(z)$ is $1 - \tanh(z)^2$.",
    "relu": r"$\mathrm{ReLU}(z) = \max(z, 0)$ has slope 1 where $z > 0$, and 0 elsewhere.",
    "softmax": "The softmax turns the last layer into probabilities that sum to 1; unit 1 is class 0.",
    "g": "$g$ is an activation that the model was given.",
}
# For each task: the loss's name, its sign, one term of its sum, and ∂(that term)/∂z.
_LOSSES = {
    "regression": ("mean squared error", "", "({p} - {y})^2", "2 ({p} - {y})"),
    "binary": ("binary cross-entropy", "-", r"{y} \ln {p} + (1 - {y}) \ln (1 - {p})", "{p} - {y}"),
    "multiclass": ("cross-entropy", "-", r"{y} \ln {p}", "{p} - {y}"),
}


def explain(
    model: MLP, x: Any, y: Any, lr: float = 1.0, notation: str = "folded", digits: int = 2
) -> Document:
    """One step of gradient descent on a small MLP, worked through with its numbers.

    `x` is one example, or one example per row, and `y` is what `model.loss` takes. `notation` is "folded" or
    "separate". The result has `.markdown()`, `.latex()` and `.html()`, and saves as .md, .tex or .html. The
    step is taken on a copy, so the model keeps its weights and gradients.
    """
    sizes = check_mlp(model).sizes
    count = len(examples(x, sizes[0]))
    if max(sizes) > MAX_UNITS or len(sizes) - 1 > MAX_LAYERS or count > MAX_EXAMPLES:
        raise ValueError(
            f"a network of sizes {sizes} with a batch of {count} is too large to explain number by number: the "
            f"limits are {MAX_UNITS} units a layer, {MAX_LAYERS} layers and {MAX_EXAMPLES} examples. Use a smaller "
            "one, or draw this one with viz.network or viz.graph"
        )
    if not isinstance(digits, int | np.integer) or not 0 <= digits <= MAX_DIGITS:
        raise ValueError(f"digits must be a whole number from 0 to {MAX_DIGITS}, not {digits!r}")
    if not (math.isfinite(lr) and lr >= 0):
        raise ValueError(f"the learning rate must be finite and not negative, not {lr}")
    if y is None:
        raise ValueError("a training step needs targets, and y is None; viz.network(model, x) needs none")

    before = run(model, x, y)
    after = run(model, x, y, [layer.W - lr * layer.gradient for layer in before.layers])
    lesson = _Lesson(model, before, Writer(notation_named(notation), digits, len(sizes) - 1))
    title = f"One training step of a {'-'.join(map(str, sizes))} network"
    return Document(title, lesson.blocks(after, float(lr)))


def _applied(activation: str, argument: str, prime: str = "") -> str:
    if activation == "identity":
        return argument
    function = _FUNCTIONS.get(activation) or rf"\mathrm{{{activation.replace('_', '')}}}"
    return f"{function}{prime}({argument})"


def _slope(activation: str, z: str, a: str) -> str:
    return _SLOPES[activation].format(z=z, a=a) if activation in _SLOPES else _applied(activation, z, "'")


def _with_ones(a: Array) -> Array:
    return np.vstack([np.ones(a.shape[1]), a])


class _Lesson:
    """The parts of the worked example, in order. `n` is a layer's number, and `i` and `j` are units."""

    def __init__(self, model: MLP, passes: Passes, writer: Writer) -> None:
        self.task, self.passes, self.tex, self.notation = model.task, passes, writer, writer.notation
        self.layers = dict(enumerate(passes.layers, 1))
        self.activations = dict(enumerate(activation_names(model), 1))
        self.outputs, self.m = passes.y.shape
        self.divisor = self.m if self.task == "multiclass" else self.m * self.outputs
        self.by_unit = "Unit by unit, for the first example:" if self.m > 1 else "Unit by unit:"
        self.by_matrix = "As matrices, for every example at once:" if self.m > 1 else "As matrices:"

    def blocks(self, after: Passes, lr: float) -> Iterator[Block]:
        yield from self.setting()
        yield Heading("1. Forward pass")
        for n, layer in self.layers.items():
            yield from (self.heading(n), self.by_unit)
            yield equations(self.weighted_sums(n, layer), alike=True)
            yield equations(self.activated(n, layer), alike=True)
            yield from (self.by_matrix, equations(self.forward_matrices(n, layer)))
        yield Heading("2. Loss")
        mean = f", a mean over the {self.m} examples" if self.m > 1 else ""
        if self.divisor > self.m:
            mean = f"{mean} and" if mean else ", a mean over"
            mean += f" the {self.outputs} outputs"
        yield from (f"The loss is the {_LOSSES[self.task][0]}{mean}.", equations([self.loss(self.passes)]))
        yield Heading("3. Backward pass")
        yield r"Each unit has an error $\delta = \partial L / \partial z$, found from the output backwards."
        yield from self.output_delta()
        for n in reversed(range(1, self.tex.depth)):
            yield from self.hidden_delta(n)
        yield Heading("4. Gradients")
        summed = ", summed over the examples" if self.m > 1 else ""
        yield rf"The gradient of a weight is the $\delta$ of the unit it feeds times the value it reads{summed}."
        for n in reversed(self.layers):
            yield from self.gradients(n, self.layers[n])
        yield from self.update(after, lr)
        yield from self.verdict(after)

    def heading(self, n: int) -> Heading:
        role = "output" if n == self.tex.depth else "hidden"
        return Heading(
            f"Layer {self.notation.number(n)} ({role}, {self.activations[n].replace('_', ' ')})", 3
        )

    def setting(self) -> Iterator[Block]:
        tex, inputs = self.tex, self.layers[1].inputs
        bias = (
            "The bias is column 0 of each $W$. It reads a unit fixed at 1, "
            r"and a bar, as in $\bar{x}$, puts that 1 on top."
            if self.notation.folded
            else f"${tex.parameter('W', 1)}$ and the bias ${tex.parameter('b', 1)}$ lead from layer 1 to layer 2."
        )
        yield (
            f"The input is layer {self.notation.number(0)}. {bias} The weight $w_{{ij}}$ feeds unit $i$ and reads "
            "unit $j$." + f" Each of the {self.m} examples is a column." * (self.m > 1)
        )
        if used := [text for name, text in _DEFINITIONS.items() if name in self.activations.values()]:
            yield " ".join(used)
        chains: list[Chain] = [["x", tex.unit("a", 0), tex.matrix(inputs)], ["y", tex.matrix(self.passes.y)]]
        for n, layer in self.layers.items():
            chains += [[symbol, tex.matrix(layer.W[:, part])] for symbol, part in tex.parameters(n).items()]
        yield equations(chains)
        yield "Every figure is computed in full precision and rounded only for display, so a last digit may look off."

    def weighted_sums(self, n: int, layer: LayerValues) -> Iterator[Chain]:
        tex = self.tex
        for i, (bias, *weights) in enumerate(layer.W, 1):
            symbols = [f"{tex.weight(n, i, j)} {tex.a(n - 1, j)}" for j in range(1, len(weights) + 1)]
            values = [tex.times(w, a) for w, a in zip(weights, layer.inputs[:, 0])]
            if self.notation.folded:
                symbols, values = [tex.weight(n, i, 0), *symbols], [tex.number(bias), *values]
            else:
                symbols, values = [*symbols, tex.weight(n, i, 0)], [*values, tex.factor(bias)]
            yield [tex.unit("z", n, i), added(symbols), added(values), tex.number(layer.z[i - 1, 0])]

    def activated(self, n: int, layer: LayerValues) -> Iterator[Chain]:
        tex, activation = self.tex, self.activations[n]
        powers = [f"e^{{{tex.number(z)}}}" for z in layer.z[:, 0]]
        for i, (z, a) in enumerate(zip(layer.z[:, 0], layer.a[:, 0]), 1):
            steps: Chain = [_applied(activation, tex.unit("z", n, i)), _applied(activation, tex.number(z))]
            if activation == "softmax":
                formula = rf"\exp({tex.unit('z', n, i)}) / \sum_j \exp({tex.unit('z', n, 'j')})"
                steps = [formula, added(powers, f"{powers[i - 1]} / (", ")")]
            yield [tex.a(n, i), *steps[: 1 if activation == "identity" else 2], tex.number(a)]

    def forward_matrices(self, n: int, layer: LayerValues) -> Iterator[Chain]:
        tex = self.tex
        formula = f"{tex.parameter('W', n)} {tex.read(n - 1)}"
        values = [tex.matrix(layer.W), tex.matrix(_with_ones(layer.inputs))]
        if not self.notation.folded:
            formula += f" + {tex.parameter('b', n)}"
            values = [tex.matrix(layer.W[:, 1:]), tex.matrix(layer.inputs), f"+ {tex.matrix(layer.W[:, :1])}"]
        yield [tex.unit("z", n), formula, values, tex.matrix(layer.z)]
        yield [tex.a(n), _applied(self.activations[n], tex.unit("z", n)), tex.matrix(layer.a)]

    def loss(self, passes: Passes, symbol: str = "L") -> Chain:
        tex, (_, sign, term, _) = self.tex, _LOSSES[self.task]
        pairs = zip(passes.layers[-1].a.T.flat, passes.y.T.flat)
        # The other classes of a one-hot target are multiplied by 0.
        terms = [
            term.format(p=tex.factor(p), y=tex.factor(y)) for p, y in pairs if y or self.task != "multiclass"
        ]
        scale = sign + rf"\frac{{1}}{{{self.divisor}}} " * (self.divisor > 1)
        formula = term.format(p=r"\hat{y}", y="y")
        formula = f"[{formula}]" if self.task == "binary" else formula
        total = r"\sum " * (passes.y.size > 1)
        values = added(terms, f"{scale}[", "]") if scale else added(terms)
        return [symbol, f"{scale}{total}{formula}", values, tex.number(passes.loss or 0)]

    def output_delta(self) -> Iterator[Block]:
        tex, n, y = self.tex, self.tex.depth, self.passes.y
        layer, formula = self.layers[n], _LOSSES[self.task][3]
        if self.divisor > 1:
            formula = f"{formula if self.task == 'regression' else f'({formula})'} / {self.divisor}"
        yield self.heading(n)
        if self.task != "regression":
            yield f"The slopes of the {self.activations[n]} and of the loss cancel, and leave a difference."
        yield self.by_unit
        yield equations(
            [
                tex.unit(DELTA, n, i),
                formula.format(p=tex.a(n, i), y=f"y_{{{i}}}"),
                formula.format(p=tex.number(p), y=tex.factor(target)),
                tex.number(delta),
            ]
            for i, (p, target, delta) in enumerate(zip(layer.a[:, 0], y[:, 0], layer.delta[:, 0]), 1)
        )
        tall = formula.replace("(", r"\left(").replace(")", r"\right)")
        values = tall.format(p=tex.matrix(layer.a), y=tex.matrix(y))
        yield self.by_matrix
        yield equations(
            [[tex.unit(DELTA, n), formula.format(p=tex.a(n), y="y"), values, tex.matrix(layer.delta)]]
        )

    def hidden_delta(self, n: int) -> Iterator[Block]:
        tex, layer, above, activation = self.tex, self.layers[n], self.layers[n + 1], self.activations[n]
        if not np.allclose(layer.upstream * layer.slope, layer.delta, equal_nan=True):
            raise ValueError(
                f"the activation of layer {self.notation.number(n)} mixes its units, and the δ formulas need one "
                "that acts on each unit alone. viz.steps(model.loss(x, y)) can follow any computation"
            )
        chains: list[Chain] = []
        for j, (z, a) in enumerate(zip(layer.z[:, 0], layer.a[:, 0]), 1):
            symbols = [
                f"{tex.weight(n + 1, i, j)} {tex.unit(DELTA, n + 1, i)}" for i in range(1, len(above.W) + 1)
            ]
            values = [tex.times(w, delta) for w, delta in zip(above.W[:, j], above.delta[:, 0])]
            chains.append(
                [
                    tex.unit(DELTA, n, j),
                    added(symbols, "(", rf") \cdot {_slope(activation, tex.unit('z', n, j), tex.a(n, j))}"),
                    added(values, "(", rf") \cdot {_slope(activation, tex.number(z), tex.number(a))}"),
                    tex.times(layer.upstream[j - 1, 0], layer.slope[j - 1, 0]),
                    tex.number(layer.delta[j - 1, 0]),
                ]
            )
        yield self.heading(n)
        yield r"A unit weighs the $\delta$ of each unit that it feeds, and multiplies the sum by its own slope."
        yield from (self.by_unit, equations(chains, alike=True), self.by_matrix)

        W = tex.parameter(r"\tilde{W}" if self.notation.folded else "W", n + 1)
        slope = "1" if activation == "identity" else _applied(activation, tex.unit("z", n), "'")
        formula = rf"{transposed(W)} {tex.unit(DELTA, n + 1)} \odot {slope}"
        values = [tex.matrix(above.W[:, 1:].T), tex.matrix(above.delta), rf"\odot {tex.matrix(layer.slope)}"]
        yield equations([[tex.unit(DELTA, n), formula, values, tex.matrix(layer.delta)]])
        if n == tex.depth - 1:
            less = r" $\tilde{W}$ is $W$ without column 0, since a bias unit has no $\delta$."
            yield (
                r"The sign $\odot$ multiplies entry by entry, after the matrix product."
                + less * self.notation.folded
            )

    def spelled_out(self, layer: LayerValues) -> tuple[str, list[tuple[int, int]]]:
        """The (i, j) of the weights that get a line each, and the words that introduce them."""
        units, columns = layer.W.shape
        order = range(columns) if self.notation.folded else [*range(1, columns), 0]
        if layer.W.size > _ONE_BY_ONE:
            return "Weight by weight, for the first unit:", [(1, j) for j in order]
        return "Weight by weight:", [(i, j) for i in range(1, units + 1) for j in order]

    def gradients(self, n: int, layer: LayerValues) -> Iterator[Block]:
        tex, read, (words, weights) = self.tex, _with_ones(layer.inputs), self.spelled_out(layer)
        total = r"\sum " * (self.m > 1)
        chains: list[Chain] = [
            [
                rf"\partial L / \partial {tex.weight(n, i, j)}",
                rf"{total}{tex.unit(DELTA, n, i)} \cdot {tex.a(n - 1, j) if j else 1}",
                added(map(tex.times, layer.delta[i - 1], read[j])),
                tex.number(layer.gradient[i - 1, j]),
            ]
            for i, j in weights
        ]
        yield from (self.heading(n), words, equations(chains, alike=True))
        chains = []
        for symbol, part in tex.parameters(n).items():
            factor = transposed(tex.read(n - 1)) if symbol.startswith("W") else r"\mathbf{1}"
            values = [tex.matrix(layer.delta), tex.matrix(read[part].T)]
            steps: Chain = [f"{tex.unit(DELTA, n)} {factor}", values]
            if symbol.startswith("b") and self.m == 1:
                steps = [tex.unit(DELTA, n)]
            chains.append([partial(symbol), *steps, tex.matrix(layer.gradient[:, part])])
        yield from ("As matrices:", equations(chains))

    def update(self, after: Passes, lr: float) -> Iterator[Block]:
        tex, rate = self.tex, in_full(lr)
        yield Heading("5. Update")
        yield rf"Each weight moves against its gradient, with the learning rate $\alpha = {rate}$."
        for (n, old), new in zip(self.layers.items(), after.layers):
            words, weights = self.spelled_out(old)
            yield from (self.heading(n), words)
            yield equations(
                [
                    rf"\text{{new }} {tex.weight(n, i, j)}",
                    rf"{tex.weight(n, i, j)} - \alpha \cdot \partial L / \partial {tex.weight(n, i, j)}",
                    rf"{tex.number(old.W[i - 1, j])} - {rate} \cdot {tex.factor(old.gradient[i - 1, j])}",
                    tex.number(new.W[i - 1, j]),
                ]
                for i, j in weights
            )
            yield "As matrices:"
            yield equations(
                [
                    rf"\text{{new }} {symbol}",
                    rf"{symbol} - \alpha {partial(symbol)}",
                    [tex.matrix(old.W[:, part]), rf"- {rate} \cdot {tex.matrix(old.gradient[:, part])}"],
                    tex.matrix(new.W[:, part]),
                ]
                for symbol, part in tex.parameters(n).items()
            )

    def verdict(self, after: Passes) -> Iterator[Block]:
        yield from (Heading("6. Did it help?"), "The same forward pass, with the new weights:")
        chains = [
            chain for n, layer in enumerate(after.layers, 1) for chain in self.forward_matrices(n, layer)
        ]
        yield equations([*chains, self.loss(after)])
        old, new = self.passes.loss or 0, after.loss or 0
        shown = [self.tex.number(old), self.tex.number(new)]
        change = f"from ${shown[0]}$ to ${shown[1]}$"
        if shown[0] == shown[1]:
            change = f"by ${self.tex.number(abs(new - old))}$"
        if not math.isfinite(old + new):
            yield f"No: the loss went from ${shown[0]}$ to ${shown[1]}$. Look for huge or missing values above."
        elif new < old:
            yield f"Yes: the loss fell {change}."
        elif new > old:
            yield f"No: the loss rose {change}. The step went too far, and a smaller learning rate would help."
        else:
            yield f"No: the loss stayed at ${shown[0]}$."
