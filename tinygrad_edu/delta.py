"""Backpropagation as it is derived by hand: the δ formulas in plain NumPy.

This file shares no code with the engine, so that each can check the other. The notation is folded
(the bias is column 0 of W), and a batch has one example per column.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["backprop"]

Array = NDArray[Any]


class Formulas(NamedTuple):
    """An activation g and its slope g′, both as functions of z."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


def _softplus(z: Array) -> Array:
    return np.logaddexp(0, z)


def _sigmoid(z: Array) -> Array:
    return np.exp(-_softplus(-z))  # 1 / (1 + e⁻ᶻ), which would overflow far below zero


def _gelu_tanh(z: Array) -> Array:
    inner: Array = math.sqrt(2 / math.pi) * (z + 0.044715 * z**3)
    return np.tanh(inner)


def _gelu_slope(z: Array) -> Array:
    t = _gelu_tanh(z)
    inner_slope = math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * z**2)
    slope: Array = (1 + t) / 2 + z / 2 * (1 - t**2) * inner_slope
    return slope


ACTIVATIONS: dict[str, Formulas] = {
    "identity": Formulas(np.copy, np.ones_like),
    "relu": Formulas(lambda z: np.maximum(z, 0), lambda z: np.where(z > 0, 1.0, 0.0)),
    "sigmoid": Formulas(_sigmoid, lambda z: _sigmoid(z) * _sigmoid(-z)),
    "tanh": Formulas(np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "softplus": Formulas(_softplus, _sigmoid),
    "leaky_relu": Formulas(lambda z: np.where(z > 0, z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "elu": Formulas(
        lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))), lambda z: np.exp(np.minimum(z, 0))
    ),
    "gelu": Formulas(lambda z: z / 2 * (1 + _gelu_tanh(z)), _gelu_slope),
    "silu": Formulas(lambda z: z * _sigmoid(z), lambda z: _sigmoid(z) * (1 + z * _sigmoid(-z))),
}


def _regression(z: Array, y: Array) -> tuple[Array, float, Array]:
    return z.copy(), float(np.mean((z - y) ** 2)), 2 * (z - y) / y.size


def _binary(z: Array, y: Array) -> tuple[Array, float, Array]:
    y_hat = _sigmoid(z)
    losses = y * _softplus(-z) + (1 - y) * _softplus(z)  # −y log ŷ − (1 − y) log(1 − ŷ)
    return y_hat, float(np.mean(losses)), (y_hat - y) / y.size


def _multiclass(z: Array, y: Array) -> tuple[Array, float, Array]:
    m = y.shape[1]
    shifted = z - z.max(axis=0)
    log_y_hat = shifted - np.log(np.exp(shifted).sum(axis=0))
    y_hat = np.exp(log_y_hat)
    return y_hat, float(np.sum(-y * log_y_hat) / m), (y_hat - y) / m


# Each head maps (z[L], y) to (ŷ, the loss, δ[L]).
HEADS = {"regression": _regression, "binary": _binary, "multiclass": _multiclass}


@dataclass(frozen=True)
class Backprop:
    """Every quantity of one forward and one backward pass. The lists start at layer 1."""

    loss: float
    """The objective: the head's loss plus the penalties."""
    z: list[Array]
    a: list[Array]
    """The activations; the last is ŷ."""
    deltas: list[Array]
    """δ[l] = ∂loss/∂z[l]."""
    grads: list[Array]
    """∂loss/∂W[l], whose column 0 is the bias gradient."""


def backprop(
    Ws: Sequence[ArrayLike],
    X: ArrayLike,
    Y: ArrayLike,
    activation: str | Sequence[str] = "relu",
    task: str = "multiclass",
    l1: float = 0,
    l2: float = 0,
    penalize_bias: bool = False,
) -> Backprop:
    """Run a network forward and backward with the hand-derived formulas, in float64.

    W[l] is (out, 1 + in), X is (in, m) and Y is (out, m), one-hot for "multiclass". `activation` is one
    name, or a list with one per hidden layer. The objective is loss + l1·Σ|w| + l2·Σw².
    """
    W = _weights(Ws)
    g = hidden_activations(activation, len(W) - 1)
    x = _columns("X", X, W[0].shape[1] - 1)
    y = _targets(Y, task, (len(W[-1]), x.shape[1]))

    # Forward: z[l] = W[l] ā[l-1] and a[l] = g(z[l]), where ā is a with a row of ones on top.
    a = [x]
    z = [W[0] @ _with_ones(x)]
    for W_next, g_l in zip(W[1:], g):
        a.append(g_l.value(z[-1]))
        z.append(W_next @ _with_ones(a[-1]))
    y_hat, loss, last_delta = HEADS[task](z[-1], y)

    # Backward: δ[l] = (W[l+1]ᵀ δ[l+1], less the bias unit's row) ⊙ g′(z[l]).
    deltas = [last_delta]
    for i in reversed(range(len(g))):
        deltas.insert(0, (W[i + 1].T @ deltas[0])[1:] * g[i].slope(z[i]))

    # ∂loss/∂W[l] = δ[l] ā[l-1]ᵀ, plus the slope of the penalties.
    grads = [delta @ _with_ones(a_before).T for delta, a_before in zip(deltas, a)]
    first = 0 if penalize_bias else 1
    for W_l, grad in zip(W, grads):
        w = W_l[:, first:]
        loss += float(l1 * np.abs(w).sum() + l2 * np.sum(w**2))
        grad[:, first:] += l1 * np.sign(w) + 2 * l2 * w
    return Backprop(loss, z, [*a[1:], y_hat], deltas, grads)


def hidden_activations(activation: str | Sequence[str], count: int) -> list[Formulas]:
    """Look up the activations of `count` hidden layers, given as one name or as one name each."""
    each = isinstance(activation, list | tuple)
    names: list[Any] = list(activation) if each else [activation]
    for name in names:
        if name not in ACTIVATIONS:
            raise ValueError(f"no δ formula for activation {name!r}; choose from {', '.join(ACTIVATIONS)}")
    if each and len(names) != count:
        raise ValueError(
            f"got {len(names)} activations for {count} hidden layers; give one name, or one per hidden layer"
        )
    return [ACTIVATIONS[name] for name in (names if each else names * count)]


def _with_ones(a: Array) -> Array:
    return np.vstack([np.ones(a.shape[1]), a])


def _weights(Ws: Sequence[ArrayLike]) -> list[Array]:
    W: list[Array] = [np.asarray(W_l, dtype=np.float64) for W_l in Ws]
    if not W or any(W_l.ndim != 2 or W_l.size == 0 for W_l in W):
        raise ValueError(
            f"Ws must be a list of (out, 1 + in) matrices, one per layer; got shapes {[w.shape for w in W]}"
        )
    for layer, (before, W_l) in enumerate(pairwise(W), start=2):
        if W_l.shape[1] != 1 + len(before):
            raise ValueError(
                f"W[{layer}] has shape {W_l.shape}, but needs {1 + len(before)} columns: the bias first, "
                f"then one for each of the {len(before)} units of layer {layer - 1}"
            )
    return W


def _columns(name: str, data: ArrayLike, rows: int) -> Array:
    """`data` as a (rows, m) matrix. A flat list is one example, or several examples of one number each."""
    given = np.asarray(data, dtype=np.float64)
    matrix = given.reshape((1, -1) if rows == 1 else (-1, 1)) if given.ndim < 2 else given
    if matrix.ndim != 2 or len(matrix) != rows or matrix.shape[1] == 0:
        hint = "; class numbers need one-hot columns, np.eye(k)[labels].T" if name == "Y" else ""
        raise ValueError(
            f"{name} has shape {given.shape}, but the weights need ({rows}, m), with m ≥ 1 examples as "
            f"columns. Transpose it if its examples are rows{hint}"
        )
    return matrix


def _targets(Y: ArrayLike, task: str, shape: tuple[int, int]) -> Array:
    if task not in HEADS:
        raise ValueError(f"unknown task {task!r}; choose from {', '.join(HEADS)}")
    y = _columns("Y", Y, shape[0])
    if y.shape != shape:
        raise ValueError(f"X has {shape[1]} examples but Y has {y.shape[1]}; give one column for each")
    if task != "regression" and not np.all((y >= 0) & (y <= 1)):
        raise ValueError(f"{task} targets must lie in [0, 1], but Y runs from {y.min()} to {y.max()}")
    if task == "multiclass" and not np.allclose(y.sum(axis=0), 1):
        raise ValueError(f"each column of Y must be one-hot or sum to 1, but the sums are {y.sum(axis=0)}")
    return y
