"""A quick version of benchmarks/checkers.py."""

import itertools

from tests.ops.table import CASES
from tests.verify import proof
from tinygrad_edu import verify


def test_every_corrupted_rule_is_caught(monkeypatch):
    monkeypatch.setattr(verify.explain, "likely_cause", lambda fault: None)  # slow, and not the point
    cases = proof.cases_by_rule()
    trials = list(zip(proof.RULES, itertools.cycle(proof.CORRUPTIONS)))
    assert [trial for trial in trials if not proof.is_caught(*trial, cases[trial[0]], search=False)] == []


def test_built_in_ops_pass_on_hard_inputs():
    for seed, case in enumerate(CASES[::16]):
        assert verify.check(case.f, inputs=proof.hard_inputs(case), max_examples=10, rng=seed).compared
