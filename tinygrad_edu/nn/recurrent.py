"""Recurrent layers: one small network, applied at each step of a sequence to the input and to its own last state.

Backpropagation through time needs no code of its own. It is the ordinary backward pass through the loop.
"""

import math
from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from ..ops.activations import relu, sigmoid, tanh
from ..ops.gates import split_gates
from ..ops.products import linear
from ..ops.reductions import in_dtype
from ..transforms import scan
from .layers import Dropout, as_input, check_sizes, float_type
from .module import Module, Parameter
from .shapes import check_sequence


class _Recurrent(Module):
    """The weights and the loops. A subclass writes one step, as `_cell`."""

    gates = 1  # how many blocks of `hidden_size` rows each weight has
    states = 1  # how many arrays the state has; the first is the output, h
    joins_biases = True  # whether only the sum of the two biases matters

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        check_sizes(f"this {type(self).__name__}", input_size, hidden_size, num_layers)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        self.mixes_rows, self.dtype = not batch_first, float_type(dtype)
        self.directions = ("", "_reverse") if bidirectional else ("",)
        rng, bound, rows = np.random.default_rng(rng), 1 / math.sqrt(hidden_size), self.gates * hidden_size
        for layer in range(num_layers):
            inputs = hidden_size * len(self.directions) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, hidden_size)}
            shapes |= {"bias_ih": rows, "bias_hh": rows} if bias else {}
            for direction in self.directions:
                for kind, shape in shapes.items():
                    name = f"{kind}_l{layer}{direction}"
                    setattr(self, name, Parameter(rng.uniform(-bound, bound, shape), dtype=dtype, name=name))
        self.dropout = Dropout(dropout, rng) if dropout else None

    def _cell(self, from_x: Any, w_hh: Any, b_hh: Any, *state: Any) -> tuple[Any, ...]:
        """The next state. `from_x` is x W_ihᵀ + b_ih, and if `joins_biases`, it includes b_hh too."""
        raise NotImplementedError

    def _run(self, x: Any, state: tuple[Any, ...], suffix: str) -> tuple[Any, Any]:
        """One layer in one direction. Returns the last state, and h at every step."""
        w_ih, w_hh = (getattr(self, f"weight_{side}{suffix}") for side in ("ih", "hh"))
        b_ih, b_hh = (getattr(self, f"bias_{side}{suffix}") if self.bias else 0.0 for side in ("ih", "hh"))
        # The inputs do not depend on the state, so one product serves every step.
        from_xs = linear(x, w_ih, b_ih + b_hh if self.joins_biases else b_ih)

        def step(state: tuple[Any, ...], from_x: Any) -> tuple[Any, Any]:
            state = self._cell(from_x, w_hh, b_hh, *state)
            return state, state[0]

        return scan(step, state, from_xs, reverse=suffix.endswith("reverse"))

    def forward(self, x: Any, hx: Any = None) -> Any:
        """`(output, last state)`. `hx` is the first state, with the shape of the last; by default it is zeros."""
        x = as_tensor(as_input(x, self.dtype))
        check_sequence(self, "input", x, self.input_size, self.batch_first)
        swapped = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if swapped else x
        first, last = self._first_state(x, hx), list[Any]()
        for layer in range(self.num_layers):
            x = self.dropout(x) if layer and self.dropout else x
            outputs = []
            for direction in self.directions:
                state = tuple(part[len(last)] for part in first)
                state, output = self._run(x, state, f"_l{layer}{direction}")
                last.append(state)
                outputs.append(output)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        state = tuple(map(np.stack, zip(*last)))
        return x.swapaxes(0, 1) if swapped else x, state if self.states > 1 else state[0]

    def _first_state(self, x: Any, hx: Any) -> list[Any]:
        shape = (self.num_layers * len(self.directions), *x.shape[1:-1], self.hidden_size)
        dtype = np.result_type(x.dtype, self.dtype)
        if hx is None:
            return [np.zeros_like(x, dtype, shape=shape)] * self.states
        is_pair = self.states > 1 and isinstance(hx, tuple | list)
        parts = [as_tensor(part) for part in (hx if is_pair else [hx])]
        if [part.shape for part in parts] != [shape] * self.states:
            wanted = "a pair (h, c), each" if self.states > 1 else "one array"
            raise ValueError(
                f"this {type(self).__name__} needs its first state as {wanted} of shape {shape}, not "
                f"{' and '.join(str(part.shape) for part in parts)}. The axes are (layers × directions, examples, "
                "hidden_size), whatever batch_first is. Leave it out to start from zeros"
            )
        return [in_dtype(part, dtype) for part in parts]


class RNN(_Recurrent):
    """h = tanh(x W_ihᵀ + b_ih + h W_hhᵀ + b_hh) at each step. `nonlinearity` may be "relu" instead.

    The input has shape (steps, examples, input_size), or with `batch_first`, (examples, steps, input_size). The result
    is `(output, h)`: the top layer's h at every step, and each layer's last h. `bidirectional` adds a pass from the
    end, whose h goes beside the other. `dropout` acts between layers. Weights start uniform in ±1/√hidden_size.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"unknown nonlinearity {nonlinearity!r}; use 'tanh' or 'relu'")
        arguments = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(*arguments, dtype=dtype, rng=rng)
        self.nonlinearity = nonlinearity

    def _cell(self, from_x: Any, w_hh: Any, b_hh: Any, *state: Any) -> tuple[Any, ...]:
        z = linear(state[0], w_hh, from_x)  # h W_hhᵀ + from_x
        return (tanh(z) if self.nonlinearity == "tanh" else relu(z),)


class GRU(_Recurrent):
    """The gated recurrent unit: gates decide how much of h to read, and how much to keep. It is used as `RNN` is."""

    gates, joins_biases = 3, False

    def _cell(self, from_x: Any, w_hh: Any, b_hh: Any, *state: Any) -> tuple[Any, ...]:
        (h,) = state
        x_reset, x_keep, x_new = split_gates(from_x, count=3)
        h_reset, h_keep, h_new = split_gates(linear(h, w_hh, b_hh), count=3)
        reset, keep = sigmoid(x_reset + h_reset), sigmoid(x_keep + h_keep)
        new = tanh(x_new + reset * h_new)
        return (new + keep * (h - new),)


class LSTM(_Recurrent):
    """Long short-term memory: gates decide what a memory c forgets, what is written to it, and what h shows of it.

    It is used as `RNN` is, but its state is the pair (h, c): `output, (h, c) = lstm(x)`.
    """

    gates, states = 4, 2

    def _cell(self, from_x: Any, w_hh: Any, b_hh: Any, *state: Any) -> tuple[Any, ...]:
        h, c = state
        write, forget, new, show = split_gates(linear(h, w_hh, from_x), count=4)  # of h W_hhᵀ + from_x
        c = sigmoid(forget) * c + sigmoid(write) * tanh(new)
        return sigmoid(show) * tanh(c), c
