"""What a run reports: a progress bar while it lasts, and a history afterwards."""

import time
from dataclasses import dataclass, field
from typing import Any

_LONG = 2.0  # seconds


@dataclass(repr=False)
class History:
    """The losses of a run, one for each finished epoch.

    `loss` is the mean over the epoch's examples, penalty included. `val_loss` has no penalty, and is empty without
    validation data. With `patience`, `best_epoch` is the epoch whose weights were kept, counted from 1.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None

    def _latest(self) -> str:
        columns = {"loss": self.loss, "val_loss": self.val_loss}
        return ", ".join(f"{name}={values[-1]:.4g}" for name, values in columns.items() if values)

    def __repr__(self) -> str:
        return f"History({len(self.loss)} epochs{', ' if self.loss else ''}{self._latest()})"


class Progress:
    """A bar that counts steps. With `show` None, it appears once the run has proved to be a long one."""

    def __init__(self, history: History, total: int, show: bool | None) -> None:
        self.history, self.total, self.done = history, total, 0
        self.appears = time.monotonic() + (_LONG if show is None else 0 if show else float("inf"))
        self.bar: Any = None

    def advance(self, steps: int) -> None:
        self.done += steps
        if self.bar is None and time.monotonic() >= self.appears:
            from tqdm import tqdm

            self.bar = tqdm(total=self.total, initial=self.done, unit="step")
        if self.bar is not None:
            self.bar.set_postfix_str(
                f"epoch={len(self.history.loss)}, {self.history._latest()}", refresh=False
            )
            self.bar.update(self.done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.advance(0)
            self.bar.close()
