"""Several engines on one workload, side by side."""

import sys
from collections.abc import Callable
from contextlib import ExitStack

from .engines import ENGINES
from .processes import interleave, worker
from .report import Report
from .trial import Trial
from .workloads import Workload

TOLERANCE = {"float32": 1e-4, "float64": 1e-8}  # between losses; Adam magnifies rounding in tiny gradients


def at_its_best(stack: ExitStack, engine: str, workload: Workload) -> Callable:
    """A worker with the engine's quickest setting, found in a short contest of its own."""
    variants = ENGINES[engine].variants
    if workload.device != "cpu":
        variants = variants[:1]  # the settings only matter on a CPU
    calls = {i: worker(stack, Trial, engine, options, workload) for i, options in enumerate(variants)}
    if len(calls) == 1:
        return calls[0]
    timed = interleave(calls, rounds=3)
    return calls[min(timed, key=lambda i: timed[i]["early"])]


def contest(
    report: Report, entrants: dict[str, Workload], rounds: int, patience: float | None = None
) -> dict:
    """For each entrant, the figures of its `Trial`. With `patience`, late steps and inference are timed too.

    An entrant is named by its engine, perhaps followed by a space and a remark.
    """
    calls, figures, losses = {}, {}, {}
    with ExitStack() as stack:
        for name, workload in entrants.items():
            print(f"{workload.name}: {name}", file=sys.stderr)
            try:
                call = at_its_best(stack, name.split()[0], workload)
                figures[name] = call("startup") | ({"reached": call("extend", patience)} if patience else {})
                losses |= {} if name == "products" else {name: call("losses")}
                calls[name] = call
            except Exception as error:  # one engine's failure should not cost the others' figures
                report.fault(f"{name} failed on {workload.name} ({workload}): {error!r:.500}")
        results = {name: figures[name] | timed for name, timed in interleave(calls, rounds).items()}
    if losses:
        gap = report.agree(f"the losses on {workload.name}", losses, TOLERANCE[workload.dtype])
        for name in losses:
            results[name] |= {"loss": losses[name][-1], "gap": gap}
    return results
