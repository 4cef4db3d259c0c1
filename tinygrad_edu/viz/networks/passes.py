"""One forward and one backward pass of an MLP, run by the engine and kept for the pictures to read."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.names import in_remembered_order
from ...data.tables import plain
from ...engine import Tensor
from ...engine.mode import switched
from ...engine.passes import gradients
from ...nn import MLP
from ...nn.losses import class_probabilities
from ...nn.mlp import HEADS
from ...ops import Array
from ...ops.devices import move

OUTPUT_ACTIVATIONS = {"regression": "identity", "binary": "sigmoid", "multiclass": "softmax"}


@dataclass
class LayerValues:
    """What one layer holds, with one example per column. The last four are known only after a backward pass."""

    W: Array  # the bias is column 0
    inputs: Array
    z: Array
    a: Array
    delta: Array = None  # ∂L/∂z
    gradient: Array = None  # ∂L/∂W, laid out like W
    upstream: Array = None  # ∂L/∂a, in a hidden layer
    slope: Array = None  # g′(z), in a hidden layer


@dataclass
class Passes:
    """The layers from first to last, and with targets also `y`, laid out like ŷ, and the mean loss."""

    layers: list[LayerValues]
    y: Array = None
    loss: float | None = None


def check_mlp(model: Any) -> MLP:
    """`model`, if it is an MLP."""
    if not isinstance(model, MLP):
        raise TypeError(
            f"this picture needs an nn.MLP, not {type(model).__name__}. Build one with nn.MLP(sizes) or "
            "nn.MLP.from_matrices(Ws), or draw any other computation with viz.graph(loss)"
        )
    if type(model).forward is not MLP.forward or type(model).loss is not MLP.loss:
        raise TypeError(
            f"{type(model).__name__} has a forward or a loss of its own, which this picture would not show. "
            "viz.graph(loss) draws any computation"
        )
    return model


def activation_names(model: MLP) -> list[str]:
    """The name of each layer's activation, the output's included. One of the user's own is called g."""
    return [g if isinstance(g, str) else "g" for g in model.activations] + [OUTPUT_ACTIVATIONS[model.task]]


def numbers(data: Any) -> Array:
    """A NumPy array of what `data` holds, be it a list, a table or a tensor on any device."""
    return move(plain(data), "cpu")


def examples(x: Any, features: int) -> Array:
    """`x` with one example per row. A flat list is one example, or several examples of one number each."""
    given = numbers(x)
    rows = given.reshape((-1, 1) if features == 1 else (1, -1)) if given.ndim < 2 else given
    if rows.ndim != 2 or rows.shape[1] != features or len(rows) == 0:
        raise ValueError(
            f"x has shape {given.shape}, but this needs {features} features: give one example, of shape "
            f"({features},), or one example per row, of shape (examples, {features})"
        )
    return rows


def run(model: MLP, x: Any, y: Any = None, weights: list[Array] | None = None) -> Passes:
    """Run a float64 copy of `model` forward, and backward if there is `y`. `weights` stand in for its own."""
    weights = weights or [W.astype(float) for W in check_mlp(model).matrices()]
    twin = MLP.from_matrices(weights, copy.deepcopy(model.activations), model.task).eval()
    (x,) = in_remembered_order([x], model.feature_names, ["x"])
    rows = examples(x, twin.sizes[0]).astype(float)
    activations = [*twin.layers[1::2], HEADS[model.task][0]]

    with switched(recording=True):
        z, a = [], [Tensor(rows)]
        for linear, activation in zip(twin.linears, activations):
            z.append(linear(a[-1]))
            a.append(activation(z[-1]))
        layers = [LayerValues(W, *(t.numpy().T for t in rest)) for W, *rest in zip(weights, a, z, a[1:])]
        if y is None:
            return Passes(layers)
        y = numbers(y)
        y = y.reshape(1, -1) if len(rows) == 1 and y.ndim < 2 else y
        loss = twin.loss(rows, y).item()  # the model's own checks on y come with it
        grads = _gradients(HEADS[model.task][1](z[-1], y))

    for layer, linear, z_l in zip(layers, twin.linears, z):
        layer.delta = grads[z_l].T
        layer.gradient = np.column_stack([grads[linear.bias], grads[linear.weight]])
    for layer, z_l, a_l in zip(layers[:-1], z, a[1:]):
        layer.upstream = grads[a_l].T
        layer.slope = _gradients(a_l)[z_l].T
    targets = class_probabilities(z[-1], y) if model.task == "multiclass" else y.reshape(z[-1].shape)
    return Passes(layers, targets.T.astype(float), loss)


class _Gradients(dict[Any, Array]):
    def __missing__(self, tensor: Tensor) -> Array:  # nothing gets past an activation such as a step
        return self.get(tensor.node, np.zeros(tensor.shape))


def _gradients(root: Tensor) -> _Gradients:
    """The gradient of the sum of `root`, for every tensor that made it. No `.grad` changes."""
    return _Gradients(gradients(root.node, np.ones(root.shape)[()]))
