"""Collects tables, and ratios beside their targets, as Markdown."""

import importlib.metadata
import os
import platform
import re
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

from .engines import CORES

PACKAGES = r"tinygrad.edu|numpy|llvmlite|torch|jax|autograd|micrograd|scikit-learn|cupy.*"


class Score(NamedTuple):
    """A measured ratio and its target, which is a floor unless `at_most`."""

    label: str
    ratio: float
    target: float
    at_most: bool

    @property
    def margin(self) -> float:
        """1 on the target, and more when it is beaten."""
        return self.target / self.ratio if self.at_most else self.ratio / self.target


def number(x: float) -> str:
    """Three significant digits, with no exponent for large numbers."""
    return f"{x:,.0f}" if x >= 99.95 else f"{x:#.3g}"


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def machine() -> str:
    """The hardware, the versions, any limit on threads, and how busy the machine is."""
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", info)), platform.machine())
    vectors = [f for f in ("avx2", "avx512f", "asimd", "sve") if f in info.split()]
    installed = (d for d in importlib.metadata.distributions() if re.fullmatch(PACKAGES, d.name or ""))
    versions = sorted({f"{d.name} {d.version}" for d in installed})
    limits = [f"{key}={value}" for key, value in os.environ.items() if key.endswith("_NUM_THREADS")]
    facts = [name, f"{CORES} cores", *vectors, platform.system(), f"Python {platform.python_version()}"]
    return ", ".join(facts + versions + limits) + f". Load average at the start: {os.getloadavg()[0]:.1f}."


class Report:
    """Prints as it goes, and keeps what the files and the chart need."""

    def __init__(self):
        self.blocks: list[str] = []
        self.scores: list[Score] = []
        self.faults: list[str] = []
        self.step_times: dict[str, dict[str, float]] = {}  # seconds, by workload and then by engine

    def say(self, text: str) -> None:
        """Add a paragraph."""
        self.blocks.append(text)
        print(text, end="\n\n", flush=True)

    def table(self, title: str, note: str, rows: dict[str, dict[str, str]]) -> None:
        """Add a table of `rows[row][column]`. Empty rows are left out, and so is an empty table."""
        rows = {name: cells for name, cells in rows.items() if cells}
        if not rows:
            return
        columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
        grid = [
            ["", *columns],
            *([name, *(cells.get(c, "") for c in columns)] for name, cells in rows.items()),
        ]
        widths = [max(3, *map(len, column)) for column in zip(*grid)]
        grid.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in grid)
        self.say(f"## {title}\n\n{note}\n\n" + "\n".join(lines))

    def score(self, label: str, ratio: float, target: float, at_most: bool = False) -> str:
        """Record a ratio, and return it as a cell with its target."""
        self.scores.append(score := Score(label, ratio, target, at_most))
        verdict = "" if score.margin >= 1 else " **missed**"
        return f"{number(ratio)}× ({'≤' if at_most else '≥'} {target:g}){verdict}"

    def fault(self, text: str) -> None:
        """Record that an engine failed, or that results disagree. The run goes on, and ends with status 1."""
        if sys.exception():
            traceback.print_exc()
        self.faults.append(text)
        self.say(f"**Fault:** {text}")

    def agree(self, what: str, results: dict, tolerance: float) -> float:
        """The most that any list of numbers in `results` differs from the first, relative to that one's largest."""
        reference = next(iter(results.values()))
        errors = [abs(a - b) for result in results.values() for a, b in zip(result, reference, strict=True)]
        worst = max(errors) / max(map(abs, reference))
        if not (worst <= tolerance and sum(errors) >= 0):  # written so that NaN fails
            self.fault(f"{what} disagree: {results}")
        return worst
