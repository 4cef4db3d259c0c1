"""The loop over epochs."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data.batches import Batches
from ..data.examples import Examples
from ..engine.mode import current, switched
from ..nn import Module
from ..nn.labels import already_checked
from ..nn.module import Modes
from ..ops import Array, Function
from ..ops.devices import device_of, move
from ..optim import Adam, Optimizer, Schedule
from .distributed import Team, starting_together
from .feeding import feature_names, training_examples, validation_examples
from .history import History, Progress
from .mistakes import check_all_are_parameters
from .runner import PLAIN_STEPS, Runner
from .safety import Snapshot, Watch
from .step import Step, check_loss_takes, choose_criterion

# Compiled steps round differently from plain ones. So that a resumed run equals an unbroken one, the choice between
# them rests on the steps that the optimizer has taken so far, and never on how many epochs a call asks for.
_STEPS_BEFORE_COMPILING = 256
_EPOCHS_BEFORE_COMPILING_LEFTOVERS = 256
_WORK = 2e9  # rows × weights in a round, so that divergence undoes no more than a moment's training
_EVALUATED_BYTES = 1 << 23  # of examples at a time, unless a batch has more


def fit(
    model: Module,
    x: Any,
    y: Any,
    *,
    epochs: int,
    batch_size: int | None = 32,
    join_last_batch: bool = True,
    optimizer: Optimizer | None = None,
    loss: Function | None = None,
    shuffle: bool = True,
    rng: Any = None,
    l1: float = 0,
    l2: float = 0,
    penalize_bias: bool = False,
    clip_norm: float | None = None,
    schedule: Schedule | None = None,
    validation_data: tuple[Any, Any] | None = None,
    patience: int | None = None,
    callback: Callable[[History], Any] | None = None,
    progress: bool | None = None,
    compile: bool | None = None,
    comm: Any = None,
) -> History:
    """Train `model` on the examples in the rows of `x` and `y`, and return the losses.

    - `x`: an array or a table, or a tuple of them for a `forward` that takes several.
    - `batch_size`: None for the full batch.
    - `join_last_batch`: leftover rows join the batch before if they are under half a batch, since a step on so few
      is noisy enough to undo much of an epoch.
    - `optimizer`: by default, Adam at 1e-3.
    - `loss`: a function of (prediction, target), such as `nn.cross_entropy`. By default, `model.loss(x, y)`.
    - `l1`, `l2`: add l1·Σ|w| + l2·Σw² to the loss, leaving out biases unless `penalize_bias`.
    - `clip_norm`: the most that the gradients' joint length may be.
    - `schedule`: a learning-rate schedule, stepped after each epoch.
    - `validation_data`: a pair (x, y), whose loss is found after each epoch.
    - `patience`: stop after this many epochs with no new lowest validation loss, and keep the best weights.
    - `callback`: called with the history after each epoch. It returns True to stop.
    - `progress`, `compile`: True or False to insist. By default, long runs show a bar and are compiled.
    - `comm`: an MPI communicator, whose ranks share each batch.

    Bad data raises ValueError and changes no weight. Divergence raises FloatingPointError and restores earlier weights.
    """
    with starting_together(comm):
        _check_count("epochs", epochs, 0)
        _check_count("batch_size", 1 if batch_size is None else batch_size, 1)
        _check_count("patience", 1 if patience is None else patience, 1)
        if patience is not None and validation_data is None:
            raise ValueError("patience watches the validation loss, so it needs validation_data=(x, y)")
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be one function of the history, not {callback!r:.80}")
        optimizer = _choose_optimizer(model, optimizer, schedule)
        step = Step(model, optimizer, *choose_criterion(model, loss), l1, l2, penalize_bias, clip_norm)
        check_all_are_parameters(model, set(step.tensors))
        examples = training_examples(model, x, y, step.own_loss)
        if step.own_loss and len(examples.inputs) > 1:
            check_loss_takes(step.criterion, len(examples.inputs))
        held_out = None if validation_data is None else validation_examples(model, validation_data, examples)
        size, fewest = batch_size or len(examples), max(layer.smallest_batch for layer in model.modules())
        fewest_last = max(fewest, (size + 1) // 2) if join_last_batch else fewest
        rng = np.random.default_rng(rng)
        batches = Batches(examples, size, rng if shuffle else None, fewest_last)
    if comm is None or comm.size == 1:
        runner = Runner(step, bool(compile))
    else:
        shapes = [part.array.shape for part in examples.parts]
        plan = {"the data": shapes, "epochs": epochs, "batch_size": (batches.size, batches.last)}
        runner = Team(step, bool(compile), comm, batches, fewest, plan)
    history = History()
    bar = Progress(history, epochs * batches.per_epoch, progress if runner.leads else False)
    _Run(runner, batches, epochs, compile, held_out, patience, schedule, callback, history, bar).train()
    return history


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _choose_optimizer(model: Module, optimizer: Optimizer | None, schedule: Schedule | None) -> Optimizer:
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, such as nn.MLP([2, 8, 3]), not {model!r:.80}")
    if not isinstance(schedule, Schedule | None):
        raise TypeError(f"schedule must be one such as optim.StepLR(optimizer, 10), not {schedule!r:.80}")
    if optimizer is None:
        optimizer = Adam(model.parameters()) if schedule is None else schedule.optimizer
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as optim.Adam(model.parameters()), not {optimizer!r:.80}"
        )
    if set(optimizer.params).isdisjoint(model.parameters()):
        raise ValueError(
            "the optimizer holds none of this model's parameters; make it from model.parameters()"
        )
    if schedule is not None and schedule.optimizer is not optimizer:
        raise ValueError("the schedule belongs to another optimizer; make it from the one that fit is given")
    return optimizer


@dataclass
class _Run:
    runner: Runner
    batches: Batches
    epochs: int
    compile: bool | None
    held_out: Examples | None
    patience: int | None
    schedule: Schedule | None
    callback: Callable[[History], Any] | None
    history: History
    bar: Progress

    def __post_init__(self) -> None:
        self.model, self.optimizer = self.runner.step.model, self.runner.step.optimizer
        self.tensors = self.runner.step.tensors
        self.earlier_epochs = self.optimizer.steps_taken() // self.batches.per_epoch
        self.at_once = self._rows_at_once(512)
        work = self.batches.size * sum(t.size for t in self.tensors)
        self.per_round = min(self.batches.per_round, int(_WORK / work))  # compiled steps
        self.lowest = math.inf
        self.pauses = any(job is not None for job in (self.held_out, self.schedule, self.callback))
        # A generator that both shuffles and drops out must do so in the same order however the run is cut up.
        self.shares_rng = any(found is self.batches.rng for _, found in self.model.find(np.random.Generator))

    def _rows_at_once(self, most: int) -> int:
        """How many rows to evaluate at a time."""
        return max(self.batches.size, min(most, _EVALUATED_BYTES // self.batches.examples.row_bytes))

    def train(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.bar.close)
            stack.callback(Modes(self.model).restore)
            stack.enter_context(switched(recording=True, strict=True))
            stack.enter_context(self.runner.running())
            self.pauses = self.runner.agree(self.pauses)  # one rank alone may have a callback
            if not self.model.training:  # otherwise a layer that was put in evaluation mode stays in it
                self.model.train()
            self.modes = Modes(self.model)
            if self.batches.examples.device != "cpu":
                self._check_every_row()
                stack.enter_context(already_checked())
            stack.enter_context(self.runner.step.checking_first_graph())
            watch = Watch(self.tensors, self.optimizer, self.batches.examples)
            names = feature_names(self.model, self.batches.examples) if self.epochs else None
            if newly_named := self.model.feature_names is None and names is not None:
                self.model.feature_names = names
            try:
                while len(self.history.loss) < self.epochs and not self._round(watch):
                    pass
            except BaseException as error:
                watch.mend()
                if isinstance(error, Exception) and not self.history.loss and newly_named:
                    self.model.feature_names = None  # the weights are back as they were, too
                raise
            if watch.best is not None:
                with self.runner.interrupts:
                    watch.best.restore()

    def _check_every_row(self) -> None:
        """On a GPU each check of a label is a trip to the host, so all are made now, and none in the steps."""
        for examples in filter(None, (self.batches.examples, self.held_out)):
            self._evaluate(examples, self._rows_at_once(8192))

    def _evaluate(self, examples: Examples, at_once: int) -> Array:
        try:
            return self.runner.step.evaluate(examples, range(len(examples)), at_once)
        except (ValueError, IndexError) as error:
            self.runner.step.blame_row(error, examples, self.at_once)
            raise

    def _round(self, watch: Watch) -> bool:
        """Run one epoch, or many if nothing has to happen between them. Returns whether to stop."""
        done = len(self.history.loss)
        try:
            losses = watch.checked(self._steps(watch), done, self.batches.per_epoch)
            by_epoch = losses.reshape(-1, self.batches.per_epoch)
            self.history.loss += (by_epoch * self.batches.shares).sum(1).tolist()
            if self.pauses:
                self.runner.align()
            if self.held_out is not None:
                self.history.val_loss.append(float(self._evaluate(self.held_out, self.at_once)))
        except Exception:
            if done == 0:  # every row is used in the first epoch, so this is where bad data shows itself
                watch.good.restore()
            raise
        return self.pauses and self.runner.agree(self._between_epochs(watch))

    def _plan(self) -> tuple[int, bool, bool]:
        """How many epochs the next round has, and whether their whole batches and their leftovers are compiled."""
        batches, done = self.batches, len(self.history.loss)
        # How many more epochs stay plain, for the whole batches and for the leftover rows.
        waits = [0 if self.compile else (_STEPS_BEFORE_COMPILING - 1) // batches.per_epoch]
        waits.append(max(waits[0], _EPOCHS_BEFORE_COMPILING_LEFTOVERS))
        waits = [wait - self.earlier_epochs - done for wait in waits]
        wanted = self.compile is not False and not current().watching
        compiled, leftovers = (wanted and wait <= 0 for wait in waits)
        if self.pauses or self.shares_rng or not done:  # an error undoes the first epoch, but no later one
            return 1, compiled, leftovers
        steps = max(PLAIN_STEPS, self.per_round if compiled else 0)
        limits = [self.epochs - done, max(1, steps // batches.per_epoch)]
        return min(limits + [wait for wait in waits if wait > 0]), compiled, leftovers

    def _steps(self, watch: Watch) -> list[Array]:
        """Take the steps of a round, and return their losses in pieces."""
        (count, compiled, leftovers), parts = self._plan(), []
        most = partial(self.runner.most_steps, compiled, self.batches.size)
        try:
            with np.errstate(all="ignore"):  # divergence gets an error of its own
                for chunk, is_leftover in self.batches.chunks(count, most):
                    losses = self.runner.run(chunk, leftovers if is_leftover else compiled)
                    del chunk  # so that the next one reuses its memory, which is still in the cache
                    parts.append(move(losses, self.batches.examples.device))
                    self.bar.advance(len(losses))
                    if device_of(losses) == "cpu" and not watch.sound(losses).all():
                        break
        except (ValueError, IndexError) as error:
            if not self.history.loss:
                watch.good.restore()
                self.runner.step.blame_row(error, self.batches.examples, self.at_once)
            raise
        return parts

    def _between_epochs(self, watch: Watch) -> bool:
        history, epoch, stop = self.history, len(self.history.loss), False
        if self.patience is not None:
            if history.val_loss[-1] < self.lowest:
                self.lowest, history.best_epoch = history.val_loss[-1], epoch
                watch.best = Snapshot(self.tensors, self.optimizer, epoch)
            stop = epoch - (history.best_epoch or 0) >= self.patience
        if self.schedule is not None:
            self.schedule.step()
        if self.callback is not None:
            with switched(strict=False):
                answer = self.callback(history)
            self.modes.restore()
            stop |= answer is True or answer is np.True_
        return stop
