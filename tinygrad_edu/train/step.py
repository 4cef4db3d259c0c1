"""One training step, written once, whether it then runs plain, compiled or shared among ranks."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.examples import Examples
from ..engine import Tensor
from ..nn import Module, penalty
from ..nn.prediction import evaluated
from ..ops import Array, Function
from ..optim import Optimizer, clip_grad_norm_
from .mistakes import check_first_step, check_loss_suits_task

# The check that the next graph has to pass. It is kept here, and not on the step, so that `te.jit` does not take it
# for a change in the step's state and trace again.
_next_check: ContextVar[Function | None] = ContextVar("next_check", default=None)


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

    @contextmanager
    def checking_first_graph(self) -> Iterator[None]:
        """In this block, the first step that runs or is traced is searched for mistakes before it changes anything."""
        token = _next_check.set(functools.partial(check_first_step, self.model, self.optimizer))
        try:
            yield
        finally:
            _next_check.reset(token)

    def loss(self, *batch: Array) -> Tensor:
        """The mean loss on a batch, without the penalty. A batch is each of the inputs, and then the targets."""
        output = None if self.own_loss else self.model(*batch[:-1])
        loss = self.criterion(*batch) if self.own_loss else self.criterion(output, batch[-1])
        if not isinstance(loss, Tensor) or loss.size != 1:
            found = f"a tensor of shape {loss.shape}" if isinstance(loss, Tensor) else type(loss).__name__
            raise TypeError(f"the loss must be a tensor of one number, the mean over the batch, not {found}")
        if loss.tracked and (check := _next_check.get()):
            check(loss, output, batch[-1])
            _next_check.set(None)
        return loss.reshape(()) if loss.ndim else loss

    def backward(self, *batch: Array) -> Tensor:
        """Find the gradients on a batch, and return the loss with its penalty."""
        for tensor in self.tensors:  # the optimizer may hold only some of them
            tensor.grad_value = None
        loss = self.loss(*batch)
        if self.l1 or self.l2:
            loss = loss + penalty(self.penalized, self.l1, self.l2)
        loss.backward()
        return loss

    def update(self) -> None:
        """Follow the gradients."""
        if self.clip_norm is not None:
            clip_grad_norm_(self.optimizer.params, self.clip_norm)
        self.optimizer.step()

    def take(self, *batch: Array) -> Tensor:
        """The whole step."""
        loss = self.backward(*batch)
        self.update()
        return loss

    def evaluate(self, examples: Examples, rows: range, at_once: int) -> Array:
        """The mean loss over some rows in evaluation mode, on the model's device."""
        total = 0
        with np.errstate(all="ignore"):
            for start in rows[::at_once]:
                batch = examples.take(slice(start, min(start + at_once, rows.stop)))
                loss = evaluated(self.model, self.loss, batch)
                total += loss.value.astype(float) * (len(batch[0]) / len(rows))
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
    if loss is None:
        return own, True
    if (loss.func if isinstance(loss, functools.partial) else loss) == own:
        return loss, True
    check_loss_suits_task(model, loss)
    return loss, False


def check_loss_takes(loss: Function, inputs: int) -> None:
    """Refuse a model's own loss that has no argument for each of several inputs and for the targets."""
    parameters = inspect.signature(loss).parameters.values()
    needed = sum(p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)
    if needed != inputs + 1 and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise TypeError(
            f"with {inputs} inputs, the model's loss method must take each and then the targets, as in "
            "loss(self, x1, x2, y). Or pass a function of (prediction, target) as loss="
        )
