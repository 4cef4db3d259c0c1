"""Times tinygrad_edu beside its peers, prints Markdown tables, and saves them with a chart.

    python -m benchmarks                                 every part but gpu
    python -m benchmarks grad growth                     some parts
    python -m benchmarks -q -w digits -e jit jax-jit     one comparison, in a few seconds
    python -m benchmarks --random 7                      workloads drawn from a seed; add -w r3 for one of them
    python -m benchmarks gpu

The exit status is 1 if an engine fails or results disagree. A missed target is marked, and is no failure.
"""

import argparse
import compileall
import importlib.util
import sys
import time
from pathlib import Path

from . import classifier, general, gpu, growth, importing, loops, networks, scalars, steps, transforms
from .engines import ENGINES
from .report import Report, machine

PARTS = {
    "steps": steps.standard,
    "compile": steps.compiling,
    "networks": networks.run,
    "grad": general.run,
    "transforms": transforms.run,
    "loops": loops.run,
    "growth": growth.run,
    "values": scalars.run,
    "import": importing.run,
    "sklearn": classifier.run,
    "gpu": gpu.run,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def arguments() -> argparse.Namespace:
    """The command line, with `parts` filled in."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.formatter_class, add = argparse.RawDescriptionHelpFormatter, parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--random", type=int, metavar="SEED", help="time steps on drawn workloads")
    add("--draws", type=positive, default=10, help="how many to draw (10)")
    add(
        "-w",
        "--workloads",
        nargs="+",
        metavar="NAME",
        help="only these, such as digits; in networks, such as lenet",
    )
    add(
        "-e",
        "--engines",
        nargs="+",
        choices=ENGINES,
        metavar="NAME",
        help=f"only these: {', '.join(ENGINES)}",
    )
    add("-q", "--quick", action="store_true", help="leave out late steps and inference")
    add("-r", "--rounds", type=positive, default=5, help="turns that each engine takes (5)")
    add(
        "--patience", type=positive, default=2, metavar="SECONDS", help="time to train towards late steps (2)"
    )
    add(
        "--out", type=Path, default=Path("out"), metavar="DIR", help="where the tables and the chart go (out)"
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}; use {', '.join(PARTS)}")
    if args.random is not None:
        args.parts.append("random")
    elif not args.parts and (args.workloads or args.engines or args.quick):
        args.parts = ["steps"]
    return args


def main() -> int:
    """Run the parts, and write `benchmarks.md` and `.png`. A partial run has other names, so it replaces neither."""
    args, report, start = arguments(), Report(), time.perf_counter()
    report.say(f"# Benchmarks\n\n`{' '.join(['python -m benchmarks', *sys.argv[1:]])}` on {machine()}")
    # Installing a peer compiled its bytecode. A checkout may have none, and imports would be charged for that.
    compileall.compile_dir(Path(importlib.util.find_spec("tinygrad_edu").origin).parent, quiet=1)
    for part in args.parts or [part for part in PARTS if part != "gpu"]:
        try:
            (PARTS | {"random": steps.drawn})[part](report, args)
        except Exception as error:  # the other parts' figures are still wanted
            report.fault(f"{part} failed: {error!r:.500}")
    met = sum(score.margin >= 1 for score in report.scores)
    took = time.perf_counter() - start
    report.say(
        f"Targets met: {met} of {len(report.scores)}. Faults: {len(report.faults)}. It took {took:.0f} s."
    )

    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "-".join(["benchmarks", *args.parts])
    path.with_suffix(".md").write_text("\n\n".join(report.blocks) + "\n", encoding="utf-8")
    if report.scores or report.step_times:
        from . import chart  # last, so that the tables are saved even where Matplotlib is missing

        chart.save(report, path.with_suffix(".png"))
    print(f"Saved as {path}.*", file=sys.stderr)
    return 1 if report.faults else 0


if __name__ == "__main__":
    sys.exit(main())
