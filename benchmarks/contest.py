"""Several engines on one workload, side by side."""

import sys
from contextlib import ExitStack

from .engines import ENGINES
from .processes import interleave, worker
from .report import Report
from .trial import Trial
from .workloads import Workload

TOLERANCE = {"float32": 1e-3, "float64": 1e-8}  # between losses; Adam magnifies rounding in tiny gradients


def _start(report: Report, stack: ExitStack, entrants: dict[str, Workload]) -> dict:
    """A worker for each entrant and each of its settings."""
    calls = {}
    for name, workload in entrants.items():
        print(f"{workload.name}: {name}", file=sys.stderr)
        engine = name.split()[0]
        variants = ENGINES[engine].variants
        try:
            for i, options in enumerate(variants if workload.device == "cpu" else variants[:1]):
                calls[name, i] = worker(stack, Trial, engine, options, workload)
        except Exception as error:  # one engine's failure should not cost the others' figures
            report.fault(f"{name} failed on {workload.name} ({workload}): {error!r:.500}")
    return calls


def _compare_losses(report: Report, workload: Workload, calls: dict, results: dict) -> None:
    if losses := {name: call("losses") for name, call in calls.items() if name != "products"}:
        gap = report.agree(f"the losses on {workload.name}", losses, TOLERANCE[workload.dtype])
        for name in losses:
            results[name] |= {"loss": losses[name][-1], "gap": gap}


def contest(
    report: Report, entrants: dict[str, Workload], rounds: int, patience: float | None = None
) -> dict:
    """The figures of each entrant at its quickest setting. With `patience`, late steps and inference are timed too.

    An entrant is named by its engine, perhaps followed by a space and a remark.
    """
    with ExitStack() as stack:
        calls, best, results = _start(report, stack, entrants), {}, {}
        for (name, i), timed in interleave(calls, rounds).items():
            if name not in best or timed["early"] < results[name]["early"]:
                best[name], results[name] = calls[name, i], calls[name, i]("startup") | timed
        if patience:
            reached = {name: call("extend", patience) for name, call in best.items()}
            for name, timed in interleave(best, min(rounds, 3)).items():
                slowing = timed["late"] / timed["early"]  # both from the same turns
                results[name] = timed | results[name] | {"reached": reached[name], "slowing": slowing}
        _compare_losses(report, next(iter(entrants.values())), best, results)
    return results
