"""Prove the checkers: every corrupted rule must be caught, and no built-in op rejected.

Run it from the repository's root: python -m benchmarks.checkers [--seeds 20] [--examples 10]
"""

import argparse
import sys

from tests.ops.table import CASES
from tests.verify import proof
from tinygrad_edu import verify


def missed_corruptions() -> int:
    """Corrupt each rule in turn, and count the corruptions that `check` lets through."""
    cases = proof.cases_by_rule()
    trials = [(key, factor) for key in proof.RULES for factor in proof.CORRUPTIONS]
    missed = [
        (key, factor) for key, factor in trials if not proof.is_caught(key, factor, cases[key], search=True)
    ]
    for (name, position), factor in missed:
        print(f"missed: rule {position} of {name}, times {factor}")
    print(
        f"{len(trials) - len(missed)} of {len(trials)} corruptions of {len(proof.RULES)} rules caught",
        flush=True,
    )
    return len(missed)


def false_alarms(seeds: int, examples: int) -> int:
    """Check each case of the op table with each seed, and count the checks that do not pass."""
    alarms = compared = 0
    for case in CASES:
        for seed in range(seeds):
            try:
                compared += verify.check(
                    case.f, inputs=proof.hard_inputs(case), max_examples=examples, rng=seed
                ).compared
            except (verify.GradientError, verify.Inconclusive) as error:
                alarms += 1
                print(f"not passed: {case}, seed {seed}\n{error}", flush=True)
    print(f"{alarms} of {len(CASES) * seeds} checks ({len(CASES)} cases, {seeds} seeds) did not pass")
    print(f"{compared} derivatives compared")
    return alarms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--examples", type=int, default=10, help="drawn for each case and seed")
    options = parser.parse_args()
    sys.exit(bool(missed_corruptions() + false_alarms(options.seeds, options.examples)))
