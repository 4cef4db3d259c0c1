"""The table of the engine against the δ formulas."""

import numpy as np
import pytest

from tinygrad_edu import nn, verify
from tinygrad_edu.ops import PRIMITIVES

X = np.random.default_rng(0).normal(size=(5, 3))


@pytest.mark.parametrize(
    ("task", "y"),
    [
        ("multiclass", [0, 1, 1, 0, 1]),
        ("multiclass", np.full((5, 2), 0.5)),
        ("binary", X[:, :2] > 0),
        ("regression", X[:, 0]),
    ],
)
def test_it_prints_a_row_per_layer_and_leaves_the_model_alone(task, y, capsys):
    model = nn.MLP([3, 4, 4, 1 if task == "regression" else 2], ["gelu", "identity"], task, rng=0)
    assert verify.against_delta(model, X, y, l1=0.1, l2=0.1).difference < 1e-12
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert rows[2:4] == [["1", "4", "gelu"], ["2", "4", "identity"]] and rows[4][0] == "3"
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())


def test_a_wrong_rule_is_traced_to_its_layer(monkeypatch):
    monkeypatch.setattr(PRIMITIVES["tanh"], "rules", [lambda g, out, x: 1.000001 * g * (1 - out**2)])
    with pytest.raises(verify.GradientError) as caught:
        verify.against_delta(nn.MLP([3, 4, 4, 4, 2], ["elu", "tanh", "elu"], rng=0), X, [0, 1, 1, 0, 1])
    assert caught.value.layer == 2


def test_what_has_no_formula_is_refused():
    with pytest.raises(TypeError, match="gradcheck"):
        verify.against_delta(nn.Linear(3, 2), X, X)
    with pytest.raises(ValueError, match="no δ formula"):
        verify.against_delta(nn.MLP([3, 2, 3], np.sin, "regression"), X, X)
    with pytest.raises(verify.Inconclusive):
        verify.against_delta(nn.MLP([3, 3], task="regression"), X * np.nan, X)
