"""The multilayer perceptron: linear layers with activations between them, and a head that suits the task."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..data.names import check_same_rows
from ..data.tables import plain
from ..engine import Tensor
from ..engine.mode import current
from ..engine.tensor import constant
from ..ops import Array, Function
from ..ops.activations import sigmoid, softmax
from ..ops.devices import move
from ..ops.registry import RECTIFIERS
from . import init
from .activations import activation_layer
from .layers import Linear, Sequential, as_input
from .losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, penalty
from .module import Parameter
from .shortcuts import on_arrays, through_layers

# For each task, the output activation, which turns z into ŷ, and the loss that goes with it, computed from z.
HEADS: dict[str, tuple[Function, Function]] = {
    "regression": (lambda z: z, mse_loss),
    "binary": (sigmoid, binary_cross_entropy_with_logits),
    "multiclass": (softmax, cross_entropy),
}
ONE_CLASS = "a softmax over 1 output is always 1; use task='binary' or task='regression'"


class MLP(Sequential):
    """A fully connected network. `sizes` runs from the number of inputs to the number of outputs.

    `activation` is a name, a function, or a list with one for each hidden layer. `task` is "regression", "binary"
    or "multiclass". Weights start as He's before a relu or its relatives, and as Glorot's elsewhere; biases at 0.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Any = "relu",
        task: str = "multiclass",
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        if task not in HEADS:
            raise ValueError(f"unknown task {task!r}; use one of {', '.join(HEADS)}")
        if len(sizes) < 2:
            raise ValueError(
                f"sizes {list(sizes)} needs at least the number of inputs and the number of outputs"
            )
        hidden = len(sizes) - 2
        if not isinstance(activation, list | tuple):
            activation_layer(activation)  # a wrong name is an error even with no hidden layer
            activation = [activation] * hidden
        if len(activation) != hidden:
            raise ValueError(
                f"sizes {list(sizes)} has {hidden} hidden layers, but {len(activation)} activations"
            )

        rng, layers = np.random.default_rng(rng), []
        shapes_and_activations = itertools.zip_longest(
            itertools.pairwise(sizes), map(activation_layer, activation)
        )
        for number, ((n_in, n_out), after) in enumerate(shapes_and_activations, 1):
            layer: Any = Linear(n_in, n_out, dtype=dtype, rng=rng)
            draw = init.he_normal if getattr(after, "name", None) in RECTIFIERS else init.glorot_normal
            layer.weight.named(f"W{number}").data = draw((n_out, n_in), rng=rng)
            layer.bias.named(f"b{number}").data = 0
            layers += [layer] if after is None else [layer, after]
        super().__init__(*layers)
        self.task = task

    @property
    def linears(self) -> list[Linear]:
        """The linear layers, from first to last."""
        return [layer for layer in self.layers if isinstance(layer, Linear)]

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, then the number of units in each layer."""
        return [self.linears[0].weight.shape[1], *(len(layer.weight) for layer in self.linears)]

    @property
    def activations(self) -> list[Any]:
        """Each hidden layer's activation: its name if it is built in, and otherwise the layer itself."""
        return [
            getattr(layer, "name", None) or layer for layer in self.layers if not isinstance(layer, Linear)
        ]

    def forward(self, x: Any) -> Any:
        """The last layer's z. Along the way, tensors are labelled x, z1, a1, z2… for pictures."""
        if not isinstance(x, Tensor):
            first = self.layers[0].weight.value
            if type(x) is not np.ndarray or x.dtype is not first.dtype:
                x = as_input(x, first.dtype)
            if x.ndim == 1 and first.shape[1] == 1 and len(x) != 1:  # one feature, given as a vector
                x = x[:, None]
            x = constant(x.copy()).named("x") if current().recording else x
        number = 0
        for layer in self.layers:
            x, is_linear = layer(x), isinstance(layer, Linear)
            number += is_linear
            if x.node.name is None:
                x.node.name = f"z{number}" if is_linear else f"a{number}"
        return x

    @on_arrays(forward)
    def _forward_on_array(self, x: Array) -> Any:
        return through_layers(self.layers, x)

    def _input_weight(self) -> Parameter | None:
        return self._first_layers_weight() if type(self).forward is MLP.forward else None

    def _predict_block(self, *inputs: Array) -> Any:
        """`predict` gives ŷ: probabilities, if the task is to classify."""
        z = super()._predict_block(*inputs)
        if self.task == "multiclass" and z.shape[-1] == 1:
            raise ValueError(ONE_CLASS)
        return HEADS[self.task][0](z)

    def loss(self, x: Any, y: Any, l1: float = 0, l2: float = 0, penalize_bias: bool = False) -> Tensor:
        """The task's mean loss on a batch, plus l1·Σ|w| + l2·Σw². Biases are left out unless `penalize_bias`."""
        if type(y) is not np.ndarray:
            check_same_rows({"x": x, "y": y})
        z = self(x)
        if self.task == "multiclass" and z.shape[-1] == 1:
            raise ValueError(ONE_CLASS)
        loss: Tensor = HEADS[self.task][1](z, y)
        if l1 or l2:
            weights = [layer.weight for layer in self.linears]
            weights += [layer.bias for layer in self.linears if penalize_bias and layer.bias is not None]
            loss = loss + penalty(weights, l1, l2)
        return loss.named("L")

    @classmethod
    def from_matrices(cls, Ws: Sequence[Any], activation: Any = "relu", task: str = "multiclass") -> Self:
        """A network with the given weights: one matrix for each layer, with the biases in column 0."""
        Ws = [plain(W) for W in Ws]
        shapes = [W.shape for W in Ws]
        if (
            not Ws
            or any(W.ndim != 2 for W in Ws)
            or any(a[0] + 1 != b[1] for a, b in itertools.pairwise(shapes))
        ):
            raise ValueError(
                f"matrices of shapes {shapes} do not form a network. Each needs a row for each of its units, and "
                "a column for the bias followed by one for each unit of the layer before"
            )
        dtype = np.float32 if all(W.dtype == np.float32 for W in Ws) else np.float64
        model = cls([shapes[0][1] - 1, *(rows for rows, _ in shapes)], activation, task, dtype)
        for layer, W in zip(model.linears, Ws):
            layer.bias.data, layer.weight.data = W[:, 0], W[:, 1:]  # type: ignore[union-attr]
        return model

    def _folded(self, part: Function) -> list[Array]:
        return [
            np.column_stack([move(part(p), "cpu") for p in (layer.bias, layer.weight)])
            for layer in self.linears
        ]

    def matrices(self) -> list[Array]:
        """A copy of each layer's weights, with the biases in column 0."""
        return self._folded(Tensor.numpy)

    def gradient_matrices(self) -> list[Array]:
        """A copy of each layer's gradients, laid out like `matrices`."""
        if missing := [name for name, p in self.named_parameters() if p.grad_value is None]:
            raise RuntimeError(
                f"{', '.join(missing)} have no gradient yet; call model.loss(x, y).backward() first"
            )
        return self._folded(lambda p: p.grad_value)

    def __repr__(self) -> str:
        return f"MLP({self.sizes}, activation={self.activations}, task={self.task!r})"
