"""Each contender lives in a process of its own, and they take turns, so that noise falls on all alike."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

TURN = 0.04  # seconds for which a quick measurement is repeated
REST = 0.03  # seconds between turns: BLAS and OpenMP threads spin for a while after their work is done

_job = None  # in a worker, the object that it holds


def _create(kind: Callable, *args) -> None:
    global _job
    _job = kind(*args)


def _call(method: str, *args):
    return getattr(_job, method)(*args)


def _new_process() -> ProcessPoolExecutor:
    # A spawned process would start with this one's peak memory as its own. The server has imported next to nothing.
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def fresh(function: Callable, *args):
    """`function(*args)`, computed in a new process."""
    with _new_process() as process:
        return process.submit(function, *args).result()


def worker(stack: ExitStack, kind: Callable, *args) -> Callable:
    """Build `kind(*args)` in a process that ends with `stack`. The result calls its methods: `call("turn")`."""
    process = stack.enter_context(_new_process())
    process.submit(_create, kind, *args).result()
    return lambda *call: process.submit(_call, *call).result()


def interleave(contenders: Mapping, rounds: int, turn: Callable = lambda call: call("turn")) -> dict:
    """For each contender (a worker, by default), the medians of the figures in the dicts that its turns return."""
    turns = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(contenders) if number % 2 else contenders:
            time.sleep(REST)
            turns[name].append(turn(contenders[name]))
    return {
        name: {figure: statistics.median(t[figure] for t in taken) for figure in taken[0]}
        for name, taken in turns.items()
    }


def seconds(function: Callable, *args) -> float:
    """How long one call takes."""
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def typical(measure: Callable, *args) -> float:
    """The median of `measure(*args)`, repeated for the length of a turn."""
    end, samples = time.perf_counter() + TURN, []
    while not samples or time.perf_counter() < end:
        samples.append(measure(*args))
    return statistics.median(samples)


def peak_memory() -> int:
    """The most memory that this process has held, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
