"""The δ formulas against the worked example, finite differences and the engine."""

import ast
import inspect
import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import delta, nn

WORKED = [[[0, 2, -1], [-1, 1, 1]], [[0, 1, 1]]]


@st.composite
def problems(draw):
    """(Ws, X, Y, settings): any depth, widths, batch size, activations, head and penalties."""
    task = draw(st.sampled_from(list(delta.HEADS)))
    sizes = [*draw(st.lists(st.integers(1, 4), min_size=1, max_size=4)), draw(st.integers(1, 3))]
    sizes[-1] += task == "multiclass"
    m, k = draw(st.integers(1, 5)), sizes[-1]
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    Ws = [rng.normal(size=(n_out, 1 + n_in)) for n_in, n_out in itertools.pairwise(sizes)]
    targets = {
        "regression": rng.normal(size=(k, m)),
        "binary": rng.integers(2, size=(k, m)),
        "multiclass": np.eye(k)[:, rng.integers(k, size=m)],
    }
    options = {
        "activation": [draw(st.sampled_from(list(delta.ACTIVATIONS))) for _ in sizes[2:]],
        "task": task,
        "l1": draw(st.sampled_from([0, 0.03])),
        "l2": draw(st.sampled_from([0, 0.2])),
        "penalize_bias": draw(st.booleans()),
    }
    return Ws, rng.normal(size=(sizes[0], m)), targets[task], options


@settings(max_examples=150)
@given(problems())
def test_the_engine_gives_every_delta_and_gradient(problem):
    Ws, X, Y, options = problem
    exact = delta.backprop(Ws, X, Y, **options)
    model = nn.MLP.from_matrices(Ws, activation=options.pop("activation"), task=options.pop("task"))

    outputs, layers = [te.tensor(X.T)], list(model)
    for layer in layers:
        outputs.append(layer(outputs[-1]))
    nn.mlp.HEADS[model.task][1](outputs[-1], Y.T).backward()
    zs = [out for out, layer in zip(outputs[1:], layers) if isinstance(layer, nn.Linear)]
    for z, exact_z, exact_delta in zip(zs, exact.z, exact.deltas, strict=True):
        assert_allclose(z.data.T, exact_z, rtol=0, atol=1e-10)
        assert_allclose(z.grad.T, exact_delta, rtol=0, atol=1e-10)

    model.zero_grad()
    loss = model.loss(X.T, Y.T, **options)
    loss.backward()
    assert_allclose(loss.item(), exact.loss, rtol=0, atol=1e-10)
    assert_allclose(model.predict(X.T).T, exact.a[-1], rtol=0, atol=1e-10)
    for grad, exact_grad in zip(model.gradient_matrices(), exact.grads, strict=True):
        assert_allclose(grad, exact_grad, rtol=0, atol=1e-10)


@settings(max_examples=40)
@given(problems())
def test_finite_differences_give_every_gradient(problem):
    Ws, X, Y, options = problem
    exact, step = delta.backprop(Ws, X, Y, **options), 1e-6
    assume(min(np.abs(x).min() for x in Ws + exact.z) > 1e-4)  # relu and |w| have kinks at 0
    for W, grad in zip(Ws, exact.grads):
        for index, w in np.ndenumerate(W.copy()):
            losses = []
            for moved in (w + step, w - step, w):
                W[index] = moved
                losses.append(delta.backprop(Ws, X, Y, **options).loss)
            slope = (losses[0] - losses[1]) / (2 * step)
            assert_allclose(grad[index], slope, rtol=1e-6, atol=1e-8 * max(1, exact.loss))


def test_worked_example_to_six_places():
    def same(found, expected):
        assert_allclose(np.concatenate(found, axis=None), expected, rtol=0, atol=5e-7)

    first = delta.backprop(WORKED, [1, 2], 0, activation="sigmoid", task="binary")
    same([*first.z, *first.a, first.loss], [0, 2, 1.380797, 0.5, 0.880797, 0.799119, 1.605043])
    same(first.deltas, [0.199780, 0.083902, 0.799119])
    same(first.grads[:1], [0.199780, 0.199780, 0.399559, 0.083902, 0.083902, 0.167805])
    same(first.grads[1:], [0.799119, 0.399559, 0.703862])

    stepped = [W - grad for W, grad in zip(WORKED, first.grads)]
    same(stepped[:1], [-0.199780, 1.800220, -1.399559, -1.083902, 0.916098, 0.832195])
    same(stepped[1:], [-0.799119, 0.600441, 0.296138])
    second = delta.backprop(stepped, [[1], [2]], [[0]], activation="sigmoid", task="binary")
    same(second.z, [-1.198678, 1.496586, -0.418026])
    same([*second.a, second.loss], [0.231710, 0.817065, 0.396989, 0.505820])


def test_3_3_1_with_scalars_and_with_matrices():
    rng = np.random.default_rng(0)
    Ws, x = [rng.normal(size=(3, 4)), rng.normal(size=(1, 4))], [0.5, -1.0, 2.0]
    exact = delta.backprop(Ws, x, 1, activation="sigmoid", task="binary")

    scalars, a = [[[te.Value(w) for w in row] for row in W] for W in Ws], x
    for layer in scalars:
        a = [te.sigmoid(b + sum(w * a_j for w, a_j in zip(weights, a))) for b, *weights in layer]
    (-np.log(a[0])).backward()
    assert_allclose(a[0].item(), exact.a[-1].item(), rtol=1e-12)

    matrices = [(te.tensor(W[:, 1:], True), te.tensor(W[:, 0], True)) for W in Ws]
    (W1, b1), (W2, b2) = matrices
    y_hat = te.sigmoid(W2 @ te.sigmoid(W1 @ np.array(x) + b1) + b2)
    (-np.log(y_hat)).backward()
    assert_allclose(y_hat.item(), a[0].item(), rtol=1e-12)

    for layer, (W, b), grad in zip(scalars, matrices, exact.grads):
        assert_allclose([[w.grad for w in row] for row in layer], grad, rtol=0, atol=1e-12)
        assert_allclose(np.column_stack([b.grad, W.grad]), grad, rtol=0, atol=1e-12)


@pytest.mark.parametrize("activation", delta.ACTIVATIONS)
@pytest.mark.parametrize("task", delta.HEADS)
def test_large_values_stay_finite(activation, task):
    Ws = [[[0, 1000], [0, -1000]], [[0, 1000, -1000], [0, -1000, 1000]]]
    result = delta.backprop(Ws, [1, -1], np.eye(2), activation, task)
    assert np.isfinite(np.concatenate([result.loss, *result.grads], axis=None)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activation": "swish"}, "'swish'.*silu"),
        ({"activation": ["relu", "relu"]}, "2 activations for 1 hidden"),
        ({"task": "ranking"}, "'ranking'.*multiclass"),
        ({"Ws": [WORKED[0], [[1, 1]]]}, r"W\[2\] has shape \(1, 2\), but needs 3 columns"),
        ({"Ws": WORKED[0]}, "list of .* matrices"),
        ({"X": np.ones((3, 2))}, r"X has shape \(3, 2\).*Transpose"),
        ({"Y": [0, 1]}, "1 examples but Y has 2"),
        ({"Y": 2}, r"in \[0, 1\]"),
        ({"task": "multiclass"}, "one-hot"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        delta.backprop(**{"Ws": WORKED, "X": [1, 2], "Y": 0, "task": "binary"} | change)


def test_the_oracle_imports_nothing_from_the_package():
    nodes = list(ast.walk(ast.parse(inspect.getsource(delta))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    assert "numpy" in modules and not [name for name in modules if name.startswith((".", "tinygrad_edu"))]
