"""The engine against the hand-derived δ formulas, layer by layer."""

import copy
from typing import Any

import numpy as np

from .. import delta
from .._streams import spell_out_missing_characters
from ..engine import Tensor
from ..engine.mode import switched
from ..nn import MLP, Parameter
from .point import Array, largest
from .report import GradientError, Inconclusive, Report
from .subjects import graph_of

TOLERANCE = 1e-10  # for numbers up to 1, and in proportion for larger ones
_COLUMNS = ("z", "a", "δ", "∂L/∂W")


@np.errstate(all="ignore")
def against_delta(
    model: MLP, x: Any, y: Any, l1: float = 0, l2: float = 0, penalize_bias: bool = False
) -> Report:
    """Print how far the engine is from the δ formulas in each layer, and raise `GradientError` past 1e-10.

    The arguments are those of `model.loss`. A float64 copy does the work, so the model is left as it is.
    """
    if not isinstance(model, MLP):
        raise TypeError(
            f"the δ formulas are for an nn.MLP, not a {type(model).__name__}; use gradcheck for others"
        )
    delta.hidden_activations(model.activations, len(model.linears) - 1)
    model, x, y = _float64_copy(model), _plain(x), _plain(y)
    with switched(recording=True):
        loss = model.loss(x, y, l1=l1, l2=l2, penalize_bias=penalize_bias)
        loss.backward()
    X = x.reshape(-1, model.sizes[0]).T
    exact = delta.backprop(
        model.matrices(),
        X,
        _columns(y, model, X.shape[1]),
        model.activations,
        model.task,
        l1,
        l2,
        penalize_bias,
    )
    if not np.isfinite(exact.loss):
        raise Inconclusive(
            f"The loss is {exact.loss}, so there is nothing to compare. Look for NaN or inf in the data or the weights."
        )

    layers = list(zip(_engine_layers(model, loss, x), zip(exact.z, exact.a, exact.deltas, exact.grads)))
    gaps = np.array([[np.abs(ours - theirs).max() for ours, theirs in zip(*layer)] for layer in layers])
    allowed = TOLERANCE * np.array([[max(1.0, largest(theirs)) for theirs in layer[1]] for layer in layers])
    table = _table(model, gaps, loss.item(), exact.loss)
    wrong = np.flatnonzero(~(gaps <= allowed).all(axis=1)) + 1
    if wrong.size or not abs(loss.item() - exact.loss) <= TOLERANCE * max(1, exact.loss):
        layer = int(wrong[-1]) if wrong.size else len(layers)
        raise GradientError(f"The engine and the δ formulas differ in layer {layer}.\n{table}", (x, y), layer)
    spell_out_missing_characters()  # again, since the caller may have redirected the output
    print(table)
    difference = float(gaps.max())
    summary = f"Passed: the engine and the δ formulas agree to {difference:.1e}."
    return Report(summary, sum(grad.size for grad in exact.grads), difference=difference)


def _float64_copy(model: MLP) -> MLP:
    return copy.deepcopy(model, {id(p): Parameter(p.numpy(), dtype=np.float64) for p in model.parameters()})


def _plain(data: Any) -> Array:
    return np.array(data.numpy() if isinstance(data, Tensor) else data, dtype=float)


def _columns(y: Array, model: MLP, m: int) -> Array:
    k = model.sizes[-1]
    if model.task != "multiclass":
        return y.reshape(m, k).T
    return (y.reshape(m, k) if y.size == m * k else y.reshape(m, 1) == np.arange(k)).T


def _engine_layers(model: MLP, loss: Tensor, x: Array) -> list[list[Array]]:
    """Each layer's z, a, δ and gradient, read from the graph that `loss.backward()` went through."""
    named: dict[Any, Any] = {node.name: node for node in graph_of(loss)}
    layers = []
    for number, grad in enumerate(model.gradient_matrices(), 1):
        z = named[f"z{number}"]
        a = model.predict(x) if number == len(model.linears) else named.get(f"a{number}", z).numpy()
        layers.append([*(np.reshape(rows, (-1, len(grad))).T for rows in (z.numpy(), a, z.grad)), grad])
    return layers


def _table(model: MLP, gaps: Array, ours: float, theirs: float) -> str:
    lines = ["Largest difference between the engine and the δ formulas"]
    lines.append(f"layer  units  {'activation':<10}" + "".join(f"{name:>10}" for name in _COLUMNS))
    head = {"regression": "identity", "binary": "sigmoid", "multiclass": "softmax"}[model.task]
    for number, (units, name, row) in enumerate(zip(model.sizes[1:], [*model.activations, head], gaps), 1):
        lines.append(f"{number:>5}  {units:>5}  {name:<10}" + "".join(f"{gap:>10.1e}" for gap in row))
    return "\n".join([*lines, f"loss: {ours:.10g} from the engine, {theirs:.10g} from the formulas"])
