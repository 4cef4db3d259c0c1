"""Data-parallel training over MPI: each rank takes its share of a batch, and the gradients are summed.

No rank may be left waiting for one that has failed. So once training starts, every exchange opens with the same
all-reduce of the same buffer, and a rank that fails joins the next one with a flag raised.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..data.batches import Batches
from ..data.examples import Examples
from ..engine import Tensor
from ..nn import Buffer
from ..ops import Array
from ..ops.devices import move
from .runner import PLAIN_STEPS, Runner
from .step import Step

# Places in the buffer, after the gradients and a flag for each that is present.
_LOSS, _WISH, _FAILED = -3, -2, -1


class RankError(RuntimeError):
    """Another rank failed."""


def _report(comm: Any, error: BaseException | None) -> None:
    """Tell every rank about this one's error, if any. Ranks with none of their own raise the first of the others'."""
    reports = comm.allgather(None if error is None else f"{type(error).__name__}: {error}")
    for rank, report in enumerate(reports):
        if report is not None and error is None:
            raise RankError(f"rank {rank} failed with {report}")


@contextmanager
def starting_together(comm: Any) -> Iterator[None]:
    """If the block fails on any rank, it fails on all."""
    if comm is None:
        yield
        return
    if not hasattr(comm, "Allreduce"):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}")
    try:
        yield
    except BaseException as error:
        _report(comm, error)
        raise
    _report(comm, None)


class Team(Runner):
    """A runner that shares each step with the other ranks of `comm`."""

    def __init__(
        self, step: Step, must_compile: bool, comm: Any, batches: Batches, fewest: int, plan: dict[str, Any]
    ) -> None:
        super().__init__(step, must_compile)
        self.comm, self.leads, self.fewest = comm, comm.rank == 0, fewest
        self.params = step.optimizer.params
        self.tensors = step.tensors
        self.edges = [0, *itertools.accumulate(p.size for p in self.params)]
        dtype = np.result_type(np.float32, *(p.dtype for p in self.params))
        self.mine, self.total = np.zeros((2, self.edges[-1] + len(self.params) + 3), dtype)
        self._compare(plan)
        self._compare_rows(batches.examples)
        self._follow_rank_0(batches)

    def _compare(self, plan: dict[str, Any]) -> None:
        plan = plan | {
            "the weights": [(t.shape, str(t.dtype)) for t in self.tensors],
            "the optimizer": (type(self.step.optimizer).__name__, self.edges),
        }
        plans = self.comm.allgather(plan)
        for (rank, other), name in itertools.product(enumerate(plans), plan):
            if other[name] != plans[0][name]:
                raise ValueError(
                    f"every rank must pass fit the same data, model and settings, but they differ in {name}: "
                    f"{plans[0][name]} on rank 0, and {other[name]} on rank {rank}"
                )

    def _compare_rows(self, examples: Examples) -> None:
        """Catch ranks that each hold a shard, or made their own random split, by looking at a few rows."""
        rows = np.linspace(0, len(examples) - 1, 16).astype(int)
        mine = [move(a, "cpu") for a in examples.take(move(rows, examples.device))]
        same = all(  # to rounding, since another machine may have prepared them
            np.allclose(a, b, rtol=1e-4, atol=1e-4 * float(abs(b).max()))
            for a, b in zip(mine, self.comm.bcast(mine))
        )
        if not all(verdicts := self.comm.allgather(same)):
            raise ValueError(
                f"every rank must pass fit the same data, but the rows on rank {verdicts.index(False)} are not "
                "rank 0's. fit shares each batch out itself: pass all the rows, and seed any split or shuffle"
            )

    def _follow_rank_0(self, batches: Batches) -> None:
        """Take on rank 0's weights, optimizer state and shuffle order, but draw dropout masks of one's own."""
        self._broadcast(self.tensors)
        generators = [found for _, found in self.step.model.find(np.random.Generator)]
        if batches.rng in generators:  # ranks draw different numbers of masks, which must not upset the order
            batches.rng = np.random.default_rng(batches.rng.integers(2**63))  # type: ignore[union-attr]
        seeds = [copy.deepcopy(generator).integers(2**63) for generator in generators]
        state, rng, seeds = self.comm.bcast((self.step.optimizer.state_dict(), batches.rng, seeds))
        if not self.leads:
            self.step.optimizer.load_state_dict(state)
            batches.rng = rng
            for generator, seed in zip(generators, seeds):
                generator.bit_generator.state = type(generator.bit_generator)([seed, self.comm.rank]).state

    def _broadcast(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            tensor.data = self.comm.bcast(tensor.numpy() if self.leads else None)

    def _exchange(self, wish: bool = False, error: BaseException | None = None) -> Array:
        """The one all-reduce. It returns the sum of every rank's buffer."""
        self.mine[_WISH], self.mine[_FAILED] = wish, error is not None
        self.comm.Allreduce(self.mine, self.total)
        if self.total[_FAILED]:
            _report(self.comm, error)
        return self.total

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        except BaseException as error:
            if not self.total[_FAILED]:  # otherwise every rank knows already
                self._exchange(error=error)
            raise
        self._exchange()
        self._broadcast(self.tensors)

    def agree(self, wish: bool) -> bool:
        with self.interrupts:
            wish = bool(self._exchange(wish)[_WISH])
            self.step.optimizer.lr = self.comm.bcast(self.step.optimizer.lr)  # a callback may have changed it
        return wish

    def align(self) -> None:
        with self.interrupts:
            self._exchange()
            self._broadcast([t for t in self.tensors if isinstance(t, Buffer)])

    def most_steps(self, compiled: bool, size: int) -> int:
        return PLAIN_STEPS  # not by the clock: every rank must look for divergence after the same step

    def run(self, chunk: list[Array], compiled: bool) -> Array:
        steps, rows = chunk[0].shape[:2]
        sharers = max(1, min(self.comm.size, rows // self.fewest))
        start, stop = (rows * min(rank, sharers) // sharers for rank in (self.comm.rank, self.comm.rank + 1))
        losses = np.empty(steps, self.total.dtype)
        for i in range(steps):
            with self.interrupts:
                losses[i] = self._take([a[i, start:stop] for a in chunk], (stop - start) / rows, compiled)
        return losses

    def _take(self, batch: list[Array], share: float, compiled: bool) -> Array:
        self.mine[_LOSS] = share and share * self._call("backward", compiled, *batch).item()
        for i, p in enumerate(self.params):
            present = self.mine[self.edges[-1] + i] = share > 0 and p.grad_value is not None
            np.multiply(
                move(p.grad_value, "cpu").ravel() if present else 0, share, out=self._part(self.mine, i)
            )
        total = self._exchange()
        for i, p in enumerate(self.params):
            p.grad = self._part(total, i).reshape(p.shape) if total[self.edges[-1] + i] else None
        self._call("update", compiled)
        return total[_LOSS]

    def _part(self, buffer: Array, i: int) -> Array:
        return buffer[self.edges[i] : self.edges[i + 1]]

    def _call(self, name: str, compiled: bool, *args: Array) -> Any:
        return self.attempt(
            compiled, lambda: self.jitted(name)(*args), lambda: getattr(self.step, name)(*args)
        )
