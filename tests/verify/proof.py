"""Turn the checkers on the built-in ops: with each rule corrupted, and as they are."""

from contextlib import contextmanager

import numpy as np
from hypothesis import strategies as st

from tests.ops.table import CASES
from tinygrad_edu import verify
from tinygrad_edu.ops import PRIMITIVES

RULES = [(name, i) for name, op in PRIMITIVES.items() for i, rule in enumerate(op.rules) if rule]
CORRUPTIONS = (1.001, -1.0)


def table_inputs(case):
    """Inputs that are valid for a case, and away from its kinks."""
    return st.integers(0, 99).map(lambda seed: case.draw(np.random.default_rng(seed), sides=(2, 3)))


def hard_inputs(case):
    """The checker's own inputs, with zeros, ties, extremes and points outside the domain, where a case allows."""
    terms = case.shapes.split()
    if case.prepare or 0 < terms.count("*") < len(terms):
        return table_inputs(case)
    signature = len(terms) if "*" in terms else ",".join(f"({term.strip('()')})" for term in terms)
    return verify.strategies.arguments(signature) | table_inputs(case)


@contextmanager
def rules_wrapped(keys, wrap):
    """Replace the rules with these (op name, position) keys by `wrap(key, rule)`, for one block."""
    originals = {name: PRIMITIVES[name].rules for name, _ in keys}
    try:
        for name, rules in originals.items():
            PRIMITIVES[name].rules = [
                wrap((name, i), r) if (name, i) in keys else r for i, r in enumerate(rules)
            ]
        yield
    finally:
        for name, rules in originals.items():
            PRIMITIVES[name].rules = rules


def curved(case):
    """The sine keeps a linear op's second derivative from being 0."""
    return lambda *xs: np.sin(case.f(*xs) / 4)


def cases_by_rule():
    """For each rule, the cases whose first or second derivative calls it, as (order, case)."""
    found, called = {key: [] for key in RULES}, set()

    def spy(key, rule):
        return lambda *args, **options: (called.add(key), rule(*args, **options))[1]

    with rules_wrapped(RULES, spy):
        for order in (1, 2):
            for case in CASES:
                called.clear()
                subject, extend = verify.subjects.from_engine(
                    case.f if order == 1 else curved(case), [], order
                )
                inputs = extend(case.draw(np.random.default_rng(0), sides=(2, 3)))
                subject.backward(subject.forward(*inputs), *inputs)
                for key in called:
                    found[key].append((order, case))
    return found


def is_caught(key, factor, cases, search):
    """Whether one of the cases fails when a rule is multiplied by `factor`: in a search, or at one point."""

    def corrupt(key, rule):
        return lambda *args, **options: factor * rule(*args, **options)

    with rules_wrapped([key], corrupt):
        for order, case in cases:
            f = case.f if order == 1 else curved(case)
            try:
                if search:
                    verify.check(f, inputs=table_inputs(case), order=order, max_examples=10, rng=0)
                else:
                    verify.gradcheck(
                        f, *case.draw(np.random.default_rng(0), sides=(2, 3)), order=order, rng=0
                    )
            except verify.GradientError:
                return True
    return False
