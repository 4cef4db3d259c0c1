"""Find the wrong line of a backprop function, on one network that it gets wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import delta
from ..locating import Diagnosis, crash_leads, diagnose
from ..point import Array
from .losses import Convention
from .trials import Trial


def locate(trial: Trial, convention: Convention) -> Diagnosis:
    """Record their code beside the loss that it should differentiate: their own, or else the task's."""
    exercise, depth = trial.exercise, trial.depth
    *given, X, Y = trial.arguments
    count = 1 if exercise.layout.with_biases else len(given)  # how many of the lists get gradients

    def run(watch: Callable[[Any], Any], params: list[Array]) -> tuple[Any, list[Any]]:
        def arguments() -> list[Any]:
            lists = [[x.copy() for x in params[i * depth : (i + 1) * depth]] for i in range(count)]
            return [*lists, *watch([*given[count:], X, Y])]

        loss = exercise.loss(*arguments()) if exercise.loss else _loss(trial, convention, *arguments())
        result = exercise.fn(*arguments())
        return loss, [grad for grads in ([result] if len(given) == 1 else result)[:count] for grad in grads]

    params = [x for some in given[:count] for x in some]
    if trial.crash:
        return crash_leads(trial.crash, run, params)
    names = [f"{name}s[{i}]" for name in exercise.layout.names[:count] for i in range(depth)]
    right = [layer.matches(layer.right) for layer in trial.layers(convention)[::-1]]
    return diagnose(run, params, names, [not each[i] for i in range(count) for each in right])


def _loss(trial: Trial, convention: Convention, Ws: list[Array], *rest: Any) -> Any:
    """The task's loss, computed in the code's own layout so that the two forward passes have the same values."""
    exercise, (*bs, a, Y) = trial.exercise, rest
    Ws, biases = (Ws, bs[0]) if bs else ([W[:, 1:] for W in Ws], [W[:, :1] for W in Ws])
    for number, (W, b) in enumerate(zip(Ws, biases), 1):
        z = (a @ W if exercise.layout.transposed else W @ a) + b
        a = delta.ACTIVATIONS[trial.network.activation_of(number)].value(z) if number < trial.depth else z
    m, *_, k = trial.network.sizes
    if exercise.task == "regression":
        total = np.sum((a - Y) ** 2) / k
    elif exercise.task == "binary":
        p = 1 / (1 + np.exp(-a))
        total = -np.sum(Y * np.log(p) + (1 - Y) * np.log(1 - p)) / k
    else:
        total = -np.sum(
            Y * np.log(np.exp(a) / np.exp(a).sum(axis=int(exercise.layout.transposed), keepdims=True))
        )
    return convention.scale(k) * total / m + (exercise.l2 and exercise.l2 * sum(np.sum(W**2) for W in Ws))
