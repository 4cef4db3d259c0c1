"""An op that is declared in one file trains, compiles, is drawn and is checked. The op table has it unasked."""

import re
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn, optim, verify, viz

X, Y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def test_only_its_own_file_and_the_export_name_it():
    package = Path(te.__file__).parent
    naming = {
        p.relative_to(package).as_posix()
        for p in package.rglob("*.py")
        if re.search(r"\bmish\b", p.read_text("utf-8"))
    }
    assert naming == {"__init__.py", "ops/mish.py"}


def test_its_values_and_gradients():
    x = np.array([-1e30, -1, 0, 2, 1e30])
    assert_allclose(te.tensor(x).mish().numpy(), [0, -0.30340146, 0, 1.94395896, 1e30])
    assert_allclose(te.grad(lambda x: te.mish(x).sum())(x)[::2], [0, 0.6, 1])
    assert verify.check(te.mish, order=2, max_examples=10, rng=0).compared


def test_it_trains_compiled_and_is_drawn():
    model = nn.MLP([2, 8, 1], activation="mish", task="binary", rng=0)
    te.fit(model, X, Y, epochs=200, optimizer=optim.Adam(model.parameters(), lr=0.05), compile=True, rng=0)
    assert model.activations == ["mish"] and model.predict(X).round().ravel().tolist() == Y.tolist()
    assert "mish(z1)" in viz.graph(model.loss(X, Y)).source
    assert "mish" in viz.network(model, X[:1], Y[:1]).source
    assert "mish" in viz.explain(model, X[:1], Y[:1]).markdown()
