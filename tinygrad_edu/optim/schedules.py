"""Learning-rate schedules. Call `step()` once after each epoch."""

import math

from .optimizer import Optimizer


class Schedule:
    """Sets `optimizer.lr` to `rate(epoch)`, starting from the optimizer's present rate.

    Its place is saved with the optimizer. So it carries on from a checkpoint, whether made before loading or after.
    If an earlier schedule has brought the rate down to 0, it starts from where that one did.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        if not self.epoch or self.rate(self.epoch) != optimizer.lr:  # no schedule like this one led here
            optimizer._schedule[:] = optimizer.lr or self.first_lr, 0
            optimizer.lr = self.rate(0)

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
        super().__init__(optimizer)

    def rate(self, epoch: int) -> float:
        return (
            self.eta_min + (self.first_lr - self.eta_min) * (1 + math.cos(math.pi * epoch / self.T_max)) / 2
        )
