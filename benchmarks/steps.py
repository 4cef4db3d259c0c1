"""Training steps: on the standard workloads, on drawn ones, and the time that compiling them takes."""

import statistics
from collections import defaultdict
from contextlib import ExitStack

import numpy as np

from .contest import contest
from .engines import ENGINES
from .processes import interleave, worker
from .report import duration, number
from .trial import LATE, Trial
from .workloads import STANDARD, draw

# How many times faster than its peer each of ours should be, on each standard workload in turn.
TARGETS = {
    ("plain", "torch"): (3, 3, 2.5, 1.1, 0.85),
    ("jit", "jax-jit"): (8, 5, 2.5, 1.5, 1),
    ("fit", "jax-scan"): (2, 2, 1.5, 1, 1),
}
OURS = [ours for ours, _ in TARGETS]
METHOD = (
    "A step is forward, backward, update, and the loss read back as a number, on batches that are already in "
    "the engine's own arrays. `te.fit` and `scan` instead take the whole data set (about 4,096 examples): "
    "every epoch, both shuffle it, gather each batch, and return a mean loss. A sample restores a saved "
    "state, trains an epoch off the clock, and times two more, so compiling is left out; for `te.fit` it is a call of "
    "3 epochs less a call of 1, which also leaves out its check of the data. Each engine has its own process and the "
    "quickest of its settings. They take turns, and figures are medians over the rounds."
)


def chosen(workloads: list, names: list[str] | None) -> list:
    """The workloads that were asked for, or all of them."""
    if unknown := set(names or ()) - {w.name for w in workloads}:
        raise SystemExit(f"unknown workloads {sorted(unknown)}; use {' '.join(w.name for w in workloads)}")
    return [w for w in workloads if not names or w.name in names]


def label(engine: str) -> str:
    """An engine's name in tables."""
    return ENGINES[engine].label


def _by_engine(results: dict, figure: str, cell) -> dict:
    """A row for each engine that has the figure, and a column for each workload."""
    return {
        label(e): {name: cell(r[e]) for name, r in results.items() if figure in r.get(e, ())} for e in ENGINES
    }


def _against_targets(report, results: dict) -> dict:
    rows = defaultdict(dict)

    def compare(row, name, figure, above, below, target, at_most=False):
        if above in results[name] and below in results[name]:
            ratio = results[name][above][figure] / results[name][below][figure]
            rows[row][name] = report.score(f"{row}, {name}", ratio, target, at_most)

    for (ours, peer), targets in TARGETS.items():
        for w, target in zip(STANDARD, targets):
            if w.name in results:
                compare(f"{label(ours)}: speed over {label(peer)}", w.name, "early", peer, ours, target)
    for ours in ("jit", "fit") if "wide" in results else ():
        compare(f"{label(ours)}: time over the products", "wide", "early", ours, "products", 1.15, True)
    for name, r in results.items():
        if ours := [engine for engine in OURS if engine in r]:
            largest = max(ours, key=lambda engine: r[engine]["peak"])
            compare("our peak memory over PyTorch's", name, "peak", largest, "torch", 1, True)
    return rows


def standard(report, args) -> None:
    """Time per step, early and late; the first step; inference; peak memory."""
    engines, patience = args.engines or ENGINES, None if args.quick else args.patience
    workloads = chosen(STANDARD, args.workloads)
    results = {w.name: contest(report, dict.fromkeys(engines, w), args.rounds, patience) for w in workloads}
    report.step_times |= {name: {label(e): r[e]["early"] for e in r} for name, r in results.items() if r}

    def table(title, note, figure, cell):
        report.table(title, note, _by_engine(results, figure, cell))

    def early(f):
        return " ".join([number(f["early"] * 1e6), *(f"({k}={v})" for k, v in f["settings"].items())])

    report.say("\n".join(f"- **{w.name}**: {w}" for w in workloads))
    table("Time per step, µs", METHOD, "early", early)
    report.table("Targets", "Each ratio, with its target in brackets.", _against_targets(report, results))
    table(
        "Losses",
        "The mean loss over steps 9 to 12, from the same weights and batches. The run fails unless they agree.",
        "loss",
        lambda f: f"{f['loss']:.6f}",
    )
    table(
        "Late in training, µs per step",
        f"After {LATE:,} steps, or as many as fit in {patience} s (`--patience`). In brackets: the ratio to early "
        "steps, and the number of steps taken first.",
        "late",
        lambda f: f"{number(f['late'] * 1e6)} ({f['slowing']:.2f}×, {f['reached']:,})",
    )
    table(
        "Time to the first step",
        "In a new process, once: importing (after NumPy), plus building the model and taking a step, compiling "
        "included. For `te.fit` and `scan` it is the first epoch.",
        "loss",
        lambda f: f"{duration(f['import'])} + {duration(f['first'])}",
    )
    table(
        "Inference, µs per batch",
        "From a batch to ŷ as a NumPy array. Our plain figure is `model.predict`.",
        "inference",
        lambda f: number(f["inference"] * 1e6),
    )
    table(
        "Peak memory, MiB",
        "The whole process after an epoch. In brackets: how much of that came after the imports and the data.",
        "loss",
        lambda f: f"{f['peak'] / 2**20:.0f} ({f['added'] / 2**20:.0f})",
    )


def drawn(report, args) -> None:
    """Time per step on workloads drawn from a seed."""
    rng, rows, ratios = np.random.default_rng(args.random), {}, defaultdict(list)
    workloads = chosen([draw(f"r{i}", rng) for i in range(args.draws)], args.workloads)
    engines = [e for e in args.engines or [e for pair in TARGETS for e in pair] if e != "autograd"]
    if not engines:
        raise SystemExit("autograd covers the standard workloads only")
    for w in workloads:
        r = contest(report, dict.fromkeys(engines, w), args.rounds)
        report.step_times |= {f"{w.name}: {w}": {label(e): r[e]["early"] for e in r}} if r else {}
        row = rows[f"{w.name}: {w}"] = {label(e): number(r[e]["early"] * 1e6) for e in r}
        for (ours, peer), targets in TARGETS.items():
            if ours in r and peer in r:
                column, ratio = f"over {label(peer)}", r[peer]["early"] / r[ours]["early"]
                row[column] = report.score(f"{label(ours)} {column}, {w.name}", ratio, min(targets))
                ratios[column].append(ratio)
    rows["geometric mean"] = {k: f"{number(statistics.geometric_mean(v))}×" for k, v in ratios.items()}
    report.table(
        f"Drawn workloads (seed {args.random}), µs per step",
        f"{METHOD} Each ratio stands beside the lowest target that its pair has on a standard workload. Losses are "
        "compared with dropout off, as the engines draw different masks.",
        rows,
    )


def compiling(report, args) -> None:
    """Tracing and compiling a step, against JAX."""

    def first_step(contender):
        engine, workload = contender
        with ExitStack() as stack:
            call = worker(stack, Trial, engine, ENGINES[engine].variants[0], workload)
            return {"first": call("startup")["first"]}

    rows = {}
    for w in chosen(STANDARD, args.workloads):
        r = interleave({e: (e, w) for e in ("jit", "jax-jit")}, min(args.rounds, 3), first_step)
        ratio = r["jit"]["first"] / r["jax-jit"]["first"]
        rows[w.name] = {label(e): duration(r[e]["first"]) for e in r}
        rows[w.name]["ratio"] = report.score(
            f"compiling: time over JAX's, {w.name}", ratio, 0.5, at_most=True
        )
    note = "Building the model, tracing, compiling and the first step, in a new process each time, after the imports."
    report.table("Tracing and compiling", note, rows)
