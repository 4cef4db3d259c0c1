"""Training steps on a GPU beside PyTorch on the same card, and beside our own compiled step on the CPU."""

import dataclasses
import subprocess

from .contest import contest
from .report import number
from .steps import chosen, label
from .workloads import STANDARD, Workload

WORKLOADS = [
    *STANDARD[2:4],
    Workload("medium", (784, 512, 10), 128),
    STANDARD[4],
    Workload("large", (1024, 2048, 2048, 10), 1024),
    Workload("huge", (4096, 4096, 4096, 10), 4096),
]


def run(report, args) -> None:
    """Ours, plain and compiled, and PyTorch, in float32 without TF32."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    report.say(f"GPU and driver: {subprocess.check_output(query, text=True).strip()}.")

    rows = {}
    for w in chosen(WORKLOADS, args.workloads):
        entrants = dict.fromkeys(
            args.engines or ("plain", "jit", "torch"), dataclasses.replace(w, device="cuda")
        )
        if "jit" in entrants and w.name != "huge":  # which would take minutes
            entrants["jit on the CPU"] = w
        results = contest(report, entrants, args.rounds)
        r = {name: figures["early"] for name, figures in results.items()}
        times = {"CPU, te.jit step" if " " in name else label(name): seconds for name, seconds in r.items()}
        report.step_times |= {f"{w.name}: {w}": times} if times else {}
        row = rows[f"{w.name}: {w}"] = {name: number(seconds * 1e6) for name, seconds in times.items()}
        ours = [engine for engine in ("plain", "jit") if engine in r]
        for engine in ours if "torch" in r else ():
            row[f"{label(engine)} over PyTorch"] = f"{number(r['torch'] / r[engine])}×"
        if ours and "jit on the CPU" in r:
            row["GPU over CPU"] = f"{number(r['jit on the CPU'] / min(r[engine] for engine in ours))}×"
        if gaps := [figures["gap"] for figures in results.values() if "gap" in figures]:
            row["losses differ by"] = f"{gaps[0]:.0e}"
    report.table(
        "On the GPU, µs per step",
        "Float32 without TF32, with the batches already on the card. Reading the loss back after the update makes "
        "every step wait for the card. Ratios are speeds: above 1, ours (or the GPU) is the quicker.",
        rows,
    )
