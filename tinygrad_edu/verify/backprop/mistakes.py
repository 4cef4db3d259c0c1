"""The known wrong formulas. A mistake is named only if its formula gives the person's numbers on every network."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ... import delta
from ...ops import Function
from ..point import Array
from .layers import Grads, Layer


class Mistake(NamedTuple):
    """A wrong formula, and what to tell someone who used it."""

    name: str | None
    """None for a slip that is explained, though it is none of the named kinds."""
    explanation: str
    formula: Callable[[Layer], Grads]


def recognise(layers: list[Layer], arrays: slice = slice(None)) -> Mistake | None:
    """The first mistake that explains these `arrays` of all the layers, which come from different networks."""
    return next((m for m in _MISTAKES if all(_explains(m, layer, arrays) for layer in layers)), None)


def _explains(mistake: Mistake, layer: Layer, arrays: slice) -> bool:
    layer.guessed = layer.delta
    try:
        guess = mistake.formula(layer)
        if (
            mistake.name != "shape" and arrays.stop != 1
        ):  # a bias may be a row, a column or flat, as a second slip
            guess[1:] = [db.reshape(layer.theirs[1].shape) for db in guess[1:]]
    except (ValueError, IndexError):  # the formula does not apply to this layer, or to these shapes
        return False
    return all(layer.matches(guess)[arrays])


def _shape() -> Iterator[Mistake]:
    yield Mistake(
        "shape",
        "The numbers are right, but a gradient must have the shape of its parameter, or the update broadcasts.",
        lambda t: [right.reshape(theirs.shape) for right, theirs in zip(t.right, t.theirs)],
    )


def _transpose() -> Iterator[Mistake]:
    def wrong_way(sent: Callable[[Layer], Array]) -> Callable[[Layer], Grads]:
        return lambda t: t.given(sent(t) * t.slope)

    def transposed(t: Layer) -> Grads:
        data = t.layout.arrange(t.dW, t.db)[0]
        return [t.right[0] - data + data.T, *t.right[1:]]

    text = "δ is sent back through the weights above without their transpose."
    yield Mistake("transpose", text, wrong_way(lambda t: t.upper.W @ t.upper.delta))
    yield Mistake(
        "transpose", text, wrong_way(lambda t: (np.hstack([t.upper.b, t.upper.W]) @ t.upper.delta)[1:])
    )
    text = "δ is sent back through reshaped weights. A reshape is not a transpose."
    yield Mistake(
        "transpose", text, wrong_way(lambda t: t.upper.W.reshape(t.upper.W.T.shape) @ t.upper.delta)
    )
    yield Mistake(
        "transpose", text, wrong_way(lambda t: t.upper.W.T.reshape(t.upper.W.shape).T @ t.upper.delta)
    )
    yield Mistake("transpose", text, wrong_way(lambda t: (_reshaped_folded(t.upper) @ t.upper.delta)[1:]))
    text = "The weight gradient comes out transposed: the two factors of its product are swapped."
    yield Mistake("transpose", text, lambda t: [t.right[0].T, *t.right[1:]])
    yield Mistake("transpose", text, lambda t: [t.right[0].T.reshape(t.right[0].shape), *t.right[1:]])
    yield Mistake("transpose", text, transposed)
    text = "The product for the weight gradient has its transpose missing, or on the wrong factor."
    yield Mistake("transpose", text, lambda t: t.grads(dW=t.delta @ t.a_below))
    yield Mistake("transpose", text, lambda t: t.grads(dW=t.delta.T @ t.a_below))
    yield Mistake("transpose", text, lambda t: t.grads(dW=t.delta.T @ t.a_below.T))
    yield Mistake("transpose", text, lambda t: _split(t, t.delta @ np.vstack([np.ones(t.m), t.a_below])))


def _reshaped_folded(t: Layer) -> Array:
    return np.hstack([t.b, t.W]).reshape(-1, len(t.W))


def _split(t: Layer, folded: Array) -> Grads:
    return t.grads(folded[:, 1:], folded[:, :1])


# The code's own error may be this many times the true gradient, if it applies the 1/m or the 2 later.
_SCALES: list[Function] = [
    lambda t: 1,
    lambda t: 1 / 2,
    lambda t: t.m,
    lambda t: t.m / 2,
    lambda t: t.m * t.k,
    lambda t: t.m * t.k / 2,
]


def _at_z(t: Layer, x: Array) -> Array:
    return t.g.slope(x)


def _from_output(t: Layer, x: Array) -> Array:
    """The shortcut that gives the slope from the activation's output, applied to x."""
    shortcuts: dict[str, Array] = {
        "sigmoid": x * (1 - x),
        "tanh": 1 - x**2,
        "softplus": -np.expm1(-x),
        "elu": np.minimum(x, 0) + 1,
    }
    return shortcuts.get(t.activation, t.g.slope(x))


def _slopes() -> Iterator[Mistake]:
    def using(slope: Callable[[Layer], Array]) -> Callable[[Layer], Grads]:
        return lambda t: t.given(t.incoming * slope(t))

    def at_incoming(sign: int, scale: Function, slope: Function, alone: bool, t: Layer) -> Grads:
        error = t.incoming * (factor := sign * scale(t))
        return t.given((1 if alone else error) * slope(t, error) / factor)

    text = "δ is not multiplied by the activation's slope, g′(z)."
    yield Mistake("missing_slope", text, lambda t: t.given(t.incoming))
    text = "The error is sent back before it is multiplied by the slope of the layer above. Send back that layer's δ."
    yield Mistake("missing_slope", text, lambda t: t.given(t.upper.W.T @ t.upper.incoming * t.slope))
    text = "The slope g′ is taken at the activation a. It belongs at z."
    yield Mistake("slope_argument", text, using(lambda t: t.g.slope(t.g.value(t.z))))
    text = "A formula for the slope that expects a, such as a(1 − a) or 1 − a², is given z."
    yield Mistake("slope_argument", text, using(lambda t: _from_output(t, t.z)))
    text = "The slope g′ is taken at the incoming gradient. It belongs at z."
    for sign, scale, slope, alone in product((1, -1), _SCALES, (_at_z, _from_output), (False, True)):
        yield Mistake("slope_argument", text, partial(at_incoming, sign, scale, slope, alone))
    text = "The slope g′ is taken at a neighbouring layer's values: an index is off by one."
    yield Mistake("slope_argument", text, using(lambda t: t.g.slope(t.upper.z)))
    yield Mistake(
        "slope_argument", text, using(lambda t: t.g.slope([t.network.X, *t.network.exact.z][t.number - 1]))
    )
    yield Mistake("slope_argument", text, using(lambda t: t.g.slope(t.a_below)))
    yield Mistake("slope_argument", text, using(lambda t: _from_output(t, t.upper.a)))
    yield Mistake("slope_argument", text, using(lambda t: _from_output(t, t.a_below)))


def _scaled(name: str, text: str, factor: Callable[[Layer], float]) -> Iterator[Mistake]:
    """A factor on δ or on the weight gradient alone, before or after the penalty is added."""
    yield Mistake(name, text, lambda t: t.given(factor(t) * t.delta))
    yield Mistake(name, text, lambda t: t.grads(dW=factor(t) * t.dW))
    yield Mistake(name, text, lambda t: [factor(t) * right for right in t.right])
    yield Mistake(name, text, lambda t: [factor(t) * t.right[0], *t.right[1:]])


def _batch_mean() -> Iterator[Mistake]:
    yield from _scaled(
        "batch_mean", "The 1/m is missing: the loss is a mean over the examples.", lambda t: t.m
    )
    yield from _scaled(
        "batch_mean", "The 1/m is applied twice. It belongs once, in the last δ.", lambda t: 1 / t.m
    )
    text = "The 1/m is doubled, to 2/m."
    yield Mistake("batch_mean", text, lambda t: t.right if t.above else t.given(2 * t.delta))
    text = "The sum is divided by a number of units. It should be m, the number of examples."
    yield from _scaled("batch_mean", text, lambda t: t.m / len(t.network.X))
    yield from _scaled("batch_mean", text, lambda t: t.m / t.k)
    yield from _scaled("batch_mean", text, lambda t: t.m / len(t.a_below))
    yield from _scaled("batch_mean", text, lambda t: t.m / len(t.a))


def _sign() -> Iterator[Mistake]:
    text = "The sign is flipped. The last δ has ŷ − y, and the minus belongs in the update."
    yield from _scaled("sign", text, lambda t: -1)
    yield Mistake("sign", "The bias gradient's sign is flipped.", lambda t: t.grads(db=-t.db))
    text = "The penalty's gradient is subtracted. It should be added."
    yield Mistake("sign", text, lambda t: t.grads(dW=t.dW - 4 * t.objective.l2 * t.W))


def _bias_sum() -> Iterator[Mistake]:
    def bias(text: str, db: Callable[[Layer], Array]) -> Iterator[Mistake]:
        yield Mistake("bias_sum", text, lambda t: t.grads(db=db(t)))
        yield Mistake("bias_sum", text, lambda t: t.grads(db=db(t) / t.m))
        yield Mistake("bias_sum", text, lambda t: t.grads(db=db(t) * t.m))

    text = "The bias gradient is a mean where it should be a sum, or the reverse: it is off by a factor of m."
    yield from bias(text, lambda t: t.db)
    yield from bias("The bias gradient is not summed over the examples.", lambda t: t.delta)
    text = "The bias gradient comes from one example. It should be the sum over all."
    yield from bias(text, lambda t: t.delta[:, :1])
    yield from bias(text, lambda t: t.delta[:, -1:])
    text = "The bias gradient is summed over the units. It should be summed over the examples alone."
    yield from bias(text, lambda t: t.delta.sum(axis=0, keepdims=True))
    yield from bias(text, lambda t: t.delta.sum(keepdims=True))
    yield from bias(text, lambda t: t.delta.sum(keepdims=True) / len(t.b))
    yield from bias(text, lambda t: np.full_like(t.b, t.delta.sum()))
    yield from bias(text, lambda t: np.full_like(t.b, t.delta.sum() / len(t.b)))
    yield Mistake("bias_sum", "The bias gradient is left at zero.", lambda t: t.grads(db=0 * t.db))


def _bias_row() -> Iterator[Mistake]:
    def last_dropped(t: Layer) -> Grads:
        return t.given((np.hstack([t.upper.b, t.upper.W]).T @ t.upper.delta)[:-1] * t.slope)

    text = "The last row of Wᵀδ is dropped. The bias unit's row is the first."
    yield Mistake("bias_row", text, last_dropped)
    yield KEPT_BIAS_ROW
    text = "The row of ones is put under a. It belongs on top, since the bias is column 0."
    yield Mistake("bias_row", text, lambda t: _split(t, np.hstack([t.dW, t.db])))


def _penalty() -> Iterator[Mistake]:
    def any_factor(t: Layer) -> Grads:
        return t.closest(t.grads(), t.grads(dW=t.dW + t.W))

    def with_biases(t: Layer) -> Grads:
        return t.closest(t.layout.arrange(t.dW, t.db), t.layout.arrange(t.dW + t.W, t.db + t.b))

    text = "The penalty's gradient has the wrong factor, or is missing. That of l2·Σw² is 2·l2·w, with no ½ or 1/m."
    yield Mistake("penalty_factor", text, any_factor)
    yield Mistake("penalty_factor", "The penalty is applied to the biases too.", with_biases)


def _updated_early() -> Iterator[Mistake]:
    def stepped_by(step: Callable[[Layer], Array]) -> Callable[[Layer], Grads]:
        """δ is linear in the learning rate, so any rate gives a point on one line."""
        return lambda t: t.closest(t.right, t.given((t.upper.W - step(t.upper)).T @ t.upper.delta * t.slope))

    text = "The weights above were updated before δ was sent back through them. Update after the whole backward pass."
    yield Mistake("updated_early", text, stepped_by(lambda above: above.dW))
    yield Mistake(
        "updated_early", text, stepped_by(lambda above: above.dW + 2 * above.objective.l2 * above.W)
    )


def _unnamed() -> Iterator[Mistake]:
    def extra_slope(t: Layer) -> Grads:
        return t.closest(t.given(0 * t.delta), t.given(t.delta * t.a * (1 - t.a)))

    def through_gradient(t: Layer) -> Grads:
        return t.given(t.upper.dW.T @ t.upper.delta * t.slope)

    def softmax_over(axis: int | None, shifted: bool) -> Callable[[Layer], Grads]:
        def formula(t: Layer) -> Grads:
            powers = np.exp(t.z - shifted * t.z.max(axis=0))
            y_hat = powers / powers.sum(axis, keepdims=True)
            return t.given(t.delta + t.objective.scale * (y_hat - t.a) / t.m)

        return formula

    def slope_of(g: delta.Formulas) -> Callable[[Layer], Grads]:
        return lambda t: t.given(t.incoming * g.slope(t.z))

    text = (
        "δ has an extra factor a(1 − a). In the last layer, cross-entropy cancels that slope and leaves ŷ − y. "
        "If your loss is the squared error of sigmoid outputs, give it as loss=."
    )
    yield Mistake(None, text, extra_slope)
    text = "δ is sent back through dW, the gradient of the weights above. It goes through the weights themselves."
    yield Mistake(None, text, lambda t: t.closest(t.given(0 * t.delta), through_gradient(t)))
    text = "The slope g′ comes in by a matrix product. It multiplies entry by entry: use *, not @ or dot."
    yield Mistake(None, text, lambda t: t.given(t.incoming @ t.slope))
    yield Mistake(None, text, lambda t: t.given(t.slope @ t.incoming))
    text = "One gradient is doubled."
    yield Mistake(None, text, lambda t: [2 * t.right[0], *t.right[1:]])
    yield Mistake(None, text, lambda t: t.grads(db=2 * t.db))
    text = "The softmax is summed over the wrong axis. Each example's probabilities must add up to 1."
    yield from (
        Mistake(None, text, softmax_over(axis, shifted)) for axis in (1, None) for shifted in (False, True)
    )
    for name, g in delta.ACTIVATIONS.items():
        yield Mistake(
            None, f"The slope g′ is that of {name}, which is not this layer's activation.", slope_of(g)
        )
    text = "The slope g′ is taken as a(1 − a), which holds only for sigmoid."
    yield Mistake(None, text, lambda t: t.given(t.incoming * t.a * (1 - t.a)))
    text = "The slope g′ is taken as 1 − a², which holds only for tanh."
    yield Mistake(None, text, lambda t: t.given(t.incoming * (1 - t.a**2)))


MISSHAPEN = Mistake(
    "shape",
    "Each gradient must have the shape of its parameter, and come in the same place: first layer first.",
    lambda t: t.theirs,
)
KEPT_BIAS_ROW = Mistake(
    "bias_row",
    "The bias unit's row of Wᵀδ is kept. That unit has no z, so drop the first row.",
    lambda t: [np.vstack([t.theirs[0][:1], t.right[0]]), *t.right[1:]],
)
# Those with a free number come last, so that they explain only what no fixed formula does.
_FAMILIES = (_shape, _transpose, _slopes, _sign, _batch_mean, _bias_sum, _bias_row, _penalty, _updated_early)
_MISTAKES = [mistake for family in (*_FAMILIES, _unnamed) for mistake in family()]
