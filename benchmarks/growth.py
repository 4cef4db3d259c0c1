"""Ten times the graph, the data or the steps: how the time grows, and whether memory stays flat."""

import functools
from contextlib import ExitStack

import numpy as np

from . import general
from .engines import load
from .processes import fresh, interleave, peak_memory, seconds, typical, worker
from .report import duration
from .steps import OURS, label
from .workloads import STANDARD

DIGITS = STANDARD[2]

# Each of these takes a size, and returns the work to be timed.


def gradient(problem, *size):
    import tinygrad_edu as te

    f, x = problem(np, np.asarray, np.random.default_rng(0), *size)
    return lambda: te.grad(f)(x)


def chain(n):
    import tinygrad_edu as te

    def work():
        x = y = te.Value(0.5)
        for _ in range(n):
            y = y * 0.5 + x
        y.backward()

    return work


def training(copies, epochs):
    import tinygrad_edu as te

    x, y = (np.concatenate([a] * copies) for a in DIGITS.data())
    return lambda: te.fit(
        te.nn.MLP(DIGITS.sizes, rng=0), x, y, epochs=epochs, rng=0, progress=False, compile=False
    )


JOBS = {
    "graph: steps of the recurrent loop": (functools.partial(gradient, general.recurrent, 16), 200),
    "graph: element reads": (functools.partial(gradient, general.element_reads), 2000),
    "graph: links in a chain of Values": (chain, 5000),
    "data: Rosenbrock's dimensions": (functools.partial(gradient, general.rosenbrock), 200_000),
    "data: copies of the data in a plain te.fit": (functools.partial(training, epochs=1), 1),
    "steps: epochs of a plain te.fit": (functools.partial(training, 1), 1),
}


class Job:
    def __init__(self, make, size):
        self.work = make(size)
        self.work()

    def turn(self) -> dict:
        return {"time": typical(seconds, self.work)}


def memory(engine: str, epochs: int) -> int:
    """The peak, in bytes, of a process that trains for so many epochs."""
    load(engine)(DIGITS, DIGITS.weights(), *DIGITS.data()).train(epochs)
    return peak_memory()


def run(report, args) -> None:
    """Growth of time and of memory."""
    rows = {}
    for name, (make, size) in JOBS.items():
        with ExitStack() as stack:
            calls = {n: worker(stack, Job, make, n) for n in (size, 10 * size)}
            small, large = (t["time"] for t in interleave(calls, args.rounds).values())
        ratio = report.score(f"10× the {name}", large / small, 12, at_most=True)
        rows[name] = {"n": f"{size:,}", "at n": duration(small), "at 10 n": duration(large), "ratio": ratio}
    report.table("Ten times the work", "Each size has its own process.", rows)

    rows = {}
    for engine in OURS:
        short, long = (fresh(memory, engine, epochs) for epochs in (8, 80))
        rows[label(engine)] = {
            f"{8 * DIGITS.steps:,} steps": f"{short / 2**20:.1f}",
            f"{80 * DIGITS.steps:,} steps": f"{long / 2**20:.1f}",
            "ratio": report.score(
                f"memory at 10× the steps, {label(engine)}", long / short, 1.02, at_most=True
            ),
        }
    report.table("Memory over steps, MiB", "The process's peak on `digits`. Within 2% counts as flat.", rows)
