"""Learning-rate schedules. Call `step()` once after each epoch."""

import math
import weakref

from .optimizer import Optimizer


class Schedule:
    """Sets `optimizer.lr` to `rate(epoch)`, starting from the optimizer's present rate.

    Its place is saved with the optimizer, and making it before loading a checkpoint is the same as making it after.
    If a schedule like it led to the present rate, it carries on. If an earlier schedule has run out, it starts from
    where that one did.
    """

    length: float = math.inf  # in epochs
    last_lr: float = 0  # the rate that it ends on

    def __init__(self, optimizer: Optimizer) -> None:
        optimizer._schedules_made += 1
        self.optimizer, self._number = optimizer, optimizer._schedules_made
        self._take_over()

    def _take_over(self) -> None:
        """Carry on from the optimizer's present state, or begin at epoch 0."""
        optimizer = self.optimizer
        led_here = self.first_lr > 0 and self.rate(self.epoch) == optimizer.lr
        # Past its end a cosine climbs again. A checkpoint resumes there, but a second schedule begins afresh.
        overran = led_here and self.epoch > self.length and optimizer._follower is not None
        ran_out = overran or (self.epoch > 0 and optimizer.lr in (0, self.last_lr))
        if ran_out or not led_here:
            optimizer._schedule[:] = self.first_lr if ran_out else optimizer.lr, 0
            optimizer.lr = self.rate(0)
        optimizer._follower = weakref.ref(self)

    @property
    def first_lr(self) -> float:
        """The optimizer's rate when the schedule began."""
        return float(self.optimizer._schedule[0])

    @property
    def epoch(self) -> int:
        """How often `step` has been called."""
        return int(self.optimizer._schedule[1])

    def rate(self, epoch: int) -> float:
        """The learning rate for `epoch`, counted from 0."""
        raise NotImplementedError

    def step(self) -> None:
        """Move on to the next epoch's rate."""
        if self._number != self.optimizer._schedules_made:
            raise RuntimeError(
                "a newer schedule has been made for this optimizer, which follows one at a time. "
                "Make each schedule when the one before it is done"
            )
        self.optimizer._schedule[1] += 1
        self.optimizer.lr = self.rate(self.epoch)


def _epochs(name: str, count: int) -> int:
    if count < 1:
        raise ValueError(f"{name} is a number of epochs, at least 1, not {count}")
    return count


class StepLR(Schedule):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _epochs("step_size", step_size), gamma
        super().__init__(optimizer)

    def rate(self, epoch: int) -> float:
        return self.first_lr * self.gamma ** (epoch // self.step_size)


class CosineAnnealingLR(Schedule):
    """Lowers the rate to `eta_min` over `T_max` epochs, along half a cosine wave."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _epochs("T_max", T_max), eta_min
        self.length, self.last_lr = T_max, eta_min
        super().__init__(optimizer)

    def rate(self, epoch: int) -> float:
        return (
            self.eta_min + (self.first_lr - self.eta_min) * (1 + math.cos(math.pi * epoch / self.T_max)) / 2
        )
