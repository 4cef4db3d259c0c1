"""One training step, written once, whether it then runs plain, compiled or shared among ranks."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Tensor, no_grad
from ..nn import Module, penalty
from ..ops import Array, Function
from ..optim import Optimizer, clip_grad_norm_
from .data import Examples


@dataclass
class Step:
    """Steps that are equal do the same thing, so one's compiled code serves the other."""

    model: Any
    optimizer: Optimizer
    criterion: Function  # of (prediction, target), unless it is the model's own
    own_loss: bool
    l1: float
    l2: float
    penalize_bias: bool
    clip_norm: float | None

    def __post_init__(self) -> None:
        self.tensors = tuple(dict.fromkeys([*self.model.named_state().values(), *self.optimizer.params]))
        # Biases, and the scales of normalisation layers, are the parameters with fewer than two axes.
        self.penalized = tuple(p for p in self.model.parameters() if p.ndim > 1 or self.penalize_bias)

    def __eq__(self, other: Any) -> bool:
        def key(step: Step) -> list[Any]:
            return [list(map(id, v)) if isinstance(v, tuple) else v for v in vars(step).values()]

        return key(self) == key(other)

    def loss(self, x: Array, y: Array) -> Tensor:
        """The mean loss on a batch, without the penalty."""
        loss = self.criterion(x if self.own_loss else self.model(x), y)
        if not isinstance(loss, Tensor) or loss.size != 1:
            found = f"a tensor of shape {loss.shape}" if isinstance(loss, Tensor) else type(loss).__name__
            raise TypeError(f"the loss must be a tensor of one number, the mean over the batch, not {found}")
        return loss.reshape(()) if loss.ndim else loss

    def backward(self, x: Array, y: Array) -> Tensor:
        """Find the gradients on a batch, and return the loss with its penalty."""
        for tensor in self.tensors:  # the optimizer may hold only some of them
            tensor.grad_value = None
        loss = self.loss(x, y)
        if self.l1 or self.l2:
            loss = loss + penalty(self.penalized, self.l1, self.l2)
        loss.backward()
        return loss

    def update(self) -> None:
        """Follow the gradients."""
        if self.clip_norm is not None:
            clip_grad_norm_(self.optimizer.params, self.clip_norm)
        self.optimizer.step()

    def take(self, x: Array, y: Array) -> Tensor:
        """The whole step."""
        loss = self.backward(x, y)
        self.update()
        return loss

    def evaluate(self, examples: Examples, rows: range, at_once: int) -> Array:
        """The mean loss over some rows in evaluation mode, on the model's device."""
        total = 0
        with no_grad(), self.model.evaluating(), np.errstate(all="ignore"):
            for start in rows[::at_once]:
                x, y = examples.take(slice(start, min(start + at_once, rows.stop)))
                total += self.loss(x, y).value.astype(float) * (len(x) / len(rows))
        return total

    def blame_row(self, error: Exception, examples: Examples, at_once: int) -> None:
        """If some rows fail on their own and others pass, as with a bad label, raise an error naming the first."""

        def failure(rows: range) -> Exception | None:
            try:
                self.evaluate(examples, rows, at_once)
            except (ValueError, IndexError) as found:
                return found
            return None

        every = range(len(examples))
        block = next((b for i in every[::at_once] if failure(b := every[i : i + at_once])), range(0))
        row = next((i for i in block if failure(every[i : i + 1])), None)
        if row is not None and not all(failure(every[i : i + 1]) for i in every[:: len(every) // 16 + 1]):
            found = failure(every[row : row + 1])
            kind = IndexError if isinstance(found, IndexError) else ValueError
            raise kind(f"in row {row} of {' and '.join(examples.names)}: {found}") from error


def choose_criterion(model: Module, loss: Function | None) -> tuple[Any, bool]:
    """The function for `fit`'s `loss=`, and whether it is the model's own, which takes x rather than a prediction."""
    own = getattr(model, "loss", None)
    if loss is None and not callable(own):
        raise TypeError(
            f"{type(model).__name__} has no loss(x, y) method, so pass a function of (prediction, target), "
            "such as loss=nn.cross_entropy or loss=nn.mse_loss"
        )
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of (prediction, target), such as nn.mse_loss, not {loss!r}")
    loss = own if loss is None else loss
    return loss, (loss.func if isinstance(loss, functools.partial) else loss) == own
