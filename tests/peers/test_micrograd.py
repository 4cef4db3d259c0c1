"""Code written for micrograd gives the same numbers with only its import changed."""

import random

import micrograd.engine
import micrograd.nn
import numpy as np
import pytest

import tinygrad_edu as te


def expression(Value):
    a, b = Value(-3.0), Value(2)
    c = a * b + b**3 - 1 / a
    c += 2 * c + (b - a).relu()
    c -= (a + b).relu() / 4
    d = sum([c**2, -a, 5 - b]) ** 0.5
    d.backward()
    return [d.data, a.grad, b.grad, c.grad]


def training(Value):
    """micrograd's own layers, trained on a hinge loss."""
    random.seed(0)
    model = micrograd.nn.MLP(2, [4, 4, 1])
    points = np.random.default_rng(0).normal(size=(10, 2))
    labels, log = np.where(points[:, 0] * points[:, 1] > 0, 1, -1), []
    for _ in range(5):
        scores = [model(list(map(Value, row))) for row in points]
        margins = [(1 + -label * score).relu() for label, score in zip(labels, scores)]
        loss = sum(margins) * (1.0 / len(margins)) + 1e-3 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.3 * p.grad
        log += [loss.data, sum((label > 0) == (score.data > 0) for label, score in zip(labels, scores))]
    return log + [p.data for p in model.parameters()]


@pytest.mark.parametrize("program", [expression, training])
def test_the_same_numbers(program, monkeypatch):
    expected = program(micrograd.engine.Value)
    monkeypatch.setattr(micrograd.nn, "Value", te.Value)
    assert program(te.Value) == pytest.approx(expected, rel=1e-12)
