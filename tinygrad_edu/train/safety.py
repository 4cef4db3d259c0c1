"""What keeps a model usable when a run goes wrong: states to go back to, and steps that Ctrl-C cannot split."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..data.examples import Examples
from ..engine import Tensor
from ..ops import Array
from ..ops.devices import device_of, move
from ..optim import Optimizer

_BLOWN_UP = 1e8  # times the first loss, or the square of the largest number in the data
_OUT_OF_SCALE = 1e6  # data this large is a likelier cause of divergence than the learning rate


class Snapshot:
    """Some tensors and an optimizer's running state, as they were after `epoch`."""

    def __init__(self, tensors: Sequence[Tensor], optimizer: Optimizer, epoch: int) -> None:
        self.optimizer, self.epoch = optimizer, epoch
        self.values = {tensor: tensor.frozen_value() for tensor in tensors}
        self.state = [array.copy() for array in optimizer.state_arrays()]

    def restore(self) -> None:
        for tensor, value in self.values.items():
            tensor.set_value(value)
            tensor.grad = None
        for array, saved in zip(self.optimizer.state_arrays(), self.state):
            array[...] = saved


def sums(arrays: Sequence[Array]) -> Array:
    """Each array's sum, on its device. A sum is finite only if every entry is."""
    with np.errstate(all="ignore"):
        return np.stack([a.sum(dtype=np.promote_types(a.dtype, np.float32)) for a in arrays])


class Watch:
    """Notices divergence, and keeps a state from before it."""

    def __init__(self, tensors: Sequence[Tensor], optimizer: Optimizer, examples: Examples) -> None:
        self.tensors, self.optimizer, self.examples = tensors, optimizer, examples
        finite = np.isfinite(move(sums([t.value for t in tensors]), "cpu"))
        # A mask may hold -inf on purpose.
        self.watched = [t for t, ok in zip(tensors, finite) if ok] or tensors
        self.good = self.latest = Snapshot(tensors, optimizer, 0)
        self.best: Snapshot | None = None  # with `patience`, the epoch with the lowest validation loss
        self.limit: float | None = None
        self.steps = 0  # since `latest`

    def sound(self, losses: Array) -> Array:
        """Which of these losses, on the host, are neither NaN nor blown up."""
        if self.limit is None:
            scale = max(1.0, abs(float(losses[0])), self.examples.peak * self.examples.peak)
            self.limit = min(_BLOWN_UP * scale, np.finfo(float).max.item())
        return abs(losses) <= np.float64(self.limit)

    def checked(self, parts: list[Array], epoch: int, per_epoch: int) -> Array:
        """The losses of the steps since `epoch`, fetched to the host in one trip. Divergence raises."""
        state = [a for a in self.optimizer.state_arrays() if device_of(a) == self.examples.device]
        totals = sums([*(t.value for t in self.watched), *state])
        numbers = move(np.concatenate([*parts, totals]), "cpu")
        losses, finite = numbers[: -len(totals)], np.isfinite(numbers[-len(totals) :])
        sound = self.sound(losses)
        if not sound.all():
            step = int(sound.argmin())
            first = epoch == step == 0
            raise self._diverged(epoch + step // per_epoch + 1, f"the loss became {losses[step]:.3g}", first)
        epoch += len(losses) // per_epoch
        if not finite[: len(self.watched)].all():
            raise self._diverged(epoch, "some weights became NaN or infinite", False)
        if not finite.all():  # Adam divides by its state, so it would take steps of 0 from here on
            raise self._diverged(
                epoch, f"the running state of {type(self.optimizer).__name__} overflowed", False
            )
        self.good = self.latest  # it has now been seen to give sound losses
        self.steps += len(losses)
        if self.steps >= 100:  # a snapshot costs up to a step, so it is not taken after every short epoch
            self.latest, self.steps = Snapshot(self.tensors, self.optimizer, epoch), 0
        return losses

    def _diverged(self, epoch: int, symptom: str, at_first_step: bool) -> FloatingPointError:
        kept, peak = self.best or self.good, self.examples.peak
        kept.restore()
        if peak > _OUT_OF_SCALE:
            cause = f"The likely cause is the data's scale: {self.examples.largest_column()}. Standardise it"
        elif at_first_step:
            cause = "That was before any update, so the likely cause is in the model, the loss or the data's scale"
        else:
            cause = (
                f"The likely cause is a learning rate that is too high (lr={self.optimizer.lr:g}): lower it"
            )
            cause += f", and standardise the data: {self.examples.largest_column()}" if peak > 100 else ""
        when = f"after epoch {kept.epoch}" if kept.epoch else "before this run"
        when += ", the best by the validation loss" if kept is self.best else ""
        return FloatingPointError(
            f"training diverged in epoch {epoch}: {symptom}. {cause}. te.detect_anomaly() finds the op where a NaN "
            f"begins. The weights are back as they were {when}"
        )

    def mend(self) -> None:
        """After an error or Ctrl-C, go back to a sound state if the weights are no longer finite."""
        if not np.isfinite(move(sums([t.value for t in self.watched]), "cpu")).all():
            (self.best or self.good).restore()


class Interrupts:
    """Holds Ctrl-C back while `busy`, so that a step is either done whole or not at all. A second one goes through."""

    def __init__(self) -> None:
        self.busy = self.pending = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        """Take charge of Ctrl-C for the length of a `with` block."""
        self.previous: Any = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(self.previous):
            yield  # Python delivers signals to the main thread alone
            return
        signal.signal(signal.SIGINT, self._receive)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, self.previous)

    def _receive(self, number: int, frame: Any) -> None:
        self.pending = self.busy and not self.pending
        if not self.pending:
            self.previous(number, frame)

    def __enter__(self) -> None:
        self.busy = True

    def __exit__(self, *_: Any) -> None:
        self.busy = False
        if self.pending:
            self._receive(signal.SIGINT, None)
