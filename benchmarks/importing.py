"""`import tinygrad_edu` against `import numpy`."""

import subprocess
import sys

from .processes import interleave
from .report import duration


def import_time(module: str) -> dict:
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return {"time": float(subprocess.check_output([sys.executable, "-c", code]))}


def run(report, args) -> None:
    """Each import in a new interpreter."""
    r = interleave({module: module for module in ("tinygrad_edu", "numpy")}, 2 * args.rounds + 1, import_time)
    ratio = r["tinygrad_edu"]["time"] / r["numpy"]["time"]
    row = {module: duration(figures["time"]) for module, figures in r.items()}
    row["ratio"] = report.score("import: time over NumPy's", ratio, 1.5, at_most=True)
    report.table("Importing", "In a new interpreter each time. Ours includes NumPy's.", {"import": row})
