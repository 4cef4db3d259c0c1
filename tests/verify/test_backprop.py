"""check_backprop names each mistake in each layer and layout, and passes what is right."""

import textwrap

import numpy as np
import pytest

from tests.verify.students import ACTIVATIONS, HIDDEN_ONLY, MISTAKES, plantable, predict, student
from tinygrad_edu import verify

TASKS = ["regression", "binary", "multiclass"]


def failure(fn, **settings):
    with pytest.raises(verify.GradientError) as caught:
        verify.check_backprop(fn, **{"activation": "tanh", "task": "binary", "rng": 0} | settings)
    return caught.value


def summed_loss(Ws, bs, X, Y):
    for W, b in zip(Ws, bs):
        z = W @ X + b
        X = np.tanh(z)
    return np.sum(np.logaddexp(0, z) - Y * z)


@pytest.mark.parametrize(("layout", "mistake", "layer"), plantable(depth=3))
def test_each_mistake_is_named_in_each_layer(layout, mistake, layer):
    turn = layer + len(layout) + len(mistake)
    settings = {"activation": ["tanh", "sigmoid"][turn % 2], "task": TASKS[turn % 3], "l2": 0.05}
    error = failure(
        student(layout, mistake=mistake, layer=layer, **settings), layout=layout, depth=3, **settings
    )
    assert (error.layer, error.mistake) == (layer, mistake)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_every_layer_shows_in_the_shallowest_network(mistake):
    error = failure(student("folded", mistake=mistake, l2=0.1), layout="folded", l2=0.1)
    Ws, X, _ = error.inputs
    assert (error.layer, error.mistake, len(Ws)) == (1, mistake, 1 + (mistake in HIDDEN_ONLY))
    assert max(*X.shape, *map(len, Ws)) <= 2


@pytest.mark.parametrize(
    ("layout", "activation", "task"),
    list(zip(["columns", "rows", "folded"] * 2, [*ACTIVATIONS] * 2, [*TASKS, *TASKS[1:], TASKS[0]])),
)
def test_right_code_passes(layout, activation, task):
    fn = student(layout, activation, task, l2=0.01)
    assert verify.check_backprop(fn, activation=activation, task=task, layout=layout, l2=0.01, rng=0).compared


@pytest.mark.parametrize(
    ("scale", "words"),
    [
        (lambda m, k: 2 / (m * k), "squared error with no ½, averaged over outputs"),
        (lambda m, k: 1 / (m * k), "half (½) the squared error, averaged over outputs"),
        (lambda m, k: 2 / m, "squared error with no ½, summed over outputs"),
        (lambda m, k: 1 / m, "half (½) the squared error, summed over outputs"),
    ],
)
def test_the_report_says_which_convention(scale, words):
    fn = student("rows", task="regression", scale=scale)
    report = verify.check_backprop(fn, activation=["tanh"], task="regression", layout="rows", rng=0)
    assert report.convention.startswith(words) and words in str(report)


@pytest.mark.parametrize(
    "scale", [lambda m, k: 1, lambda m, k: 1 / m**2, lambda m, k: 2 / m, lambda m, k: 1 / k]
)
def test_a_wrong_mean_is_a_mistake(scale):
    assert failure(student("columns", scale=scale), depth=2).mistake == "batch_mean"


def test_their_own_loss_has_the_last_word():
    summed = student("columns", scale=lambda m, k: 1)
    report = verify.check_backprop(summed, activation="tanh", task="binary", depth=2, loss=summed_loss, rng=0)
    assert report.convention == "your own loss function"
    assert failure(student("columns"), depth=2, loss=summed_loss).mistake == "batch_mean"
    slip = student("columns", mistake="missing_slope", scale=lambda m, k: 1)
    assert failure(slip, depth=2, loss=summed_loss).mistake == "missing_slope"


def test_a_loss_of_another_kind_is_differentiated_numerically():
    def loss(Ws, bs, X, Y):
        return np.sum((predict(Ws[0] @ X + bs[0], "binary", 0) - Y) ** 2) / 2

    def fn(Ws, bs, X, Y):
        a = predict(Ws[0] @ X + bs[0], "binary", 0)
        delta = (a - Y) * a * (1 - a)
        return [delta @ X.T], [delta.sum(axis=1, keepdims=True)]

    assert "numerically" in str(
        verify.check_backprop(fn, activation="tanh", task="binary", depth=1, loss=loss, rng=0)
    )
    assert failure(student("columns"), depth=1, loss=loss).layer == 1


def test_float32_passes():
    def fn(Ws, bs, X, Y):
        Ws, bs, data = ([x.astype(np.float32) for x in xs] for xs in (Ws, bs, (X, Y)))
        return student("columns")(Ws, bs, *data)

    assert verify.check_backprop(fn, activation="tanh", task="binary", rng=0).examples > 50


def test_an_unknown_mistake_is_not_given_a_name():
    def fn(Ws, X, Y):
        first, *rest = student("folded")(Ws, X, Y)
        return [1.001 * first, *rest]

    error = failure(fn, layout="folded", depth=3)
    assert (error.layer, error.mistake) == (1, None)


@pytest.mark.parametrize("meant", [{"layout": "rows"}, {"task": "multiclass"}, {"activation": "relu"}])
def test_right_code_that_is_described_wrongly_is_told_so(meant):
    ((name, value),) = meant.items()
    error = failure(student(**{"layout": "columns"} | meant), depth=2)
    assert str(error).startswith(f'Your code is right for {name}="{value}"')
    wrong = student(**{"layout": "columns", "mistake": "sign", "layer": 1} | meant)
    assert "is right for" not in str(failure(wrong, depth=2))


@pytest.mark.parametrize(
    ("task", "last_delta", "words"),
    [
        (
            "binary",
            lambda z, Y: (predict(z, "binary", 0) - Y) / (2 + 2 * np.cosh(z)),
            "extra factor a(1 − a)",
        ),
        ("multiclass", lambda z, Y: predict(z, "multiclass", 1) - Y, "wrong axis"),
        ("multiclass", lambda z, Y: predict(z - z.max(0), "multiclass", None) - Y, "wrong axis"),
        ("multiclass", lambda z, Y: z[Y], "Y.argmax(axis=0)"),
    ],
)
def test_a_slip_in_the_head_is_explained_without_a_name(task, last_delta, words):
    def fn(Ws, bs, X, Y):
        delta = last_delta(Ws[0] @ X + bs[0], Y) / X.shape[1]
        return [delta @ X.T], [delta.sum(axis=1, keepdims=True)]

    error = failure(fn, task=task, depth=1)
    assert error.mistake is None and words in str(error)


@pytest.mark.parametrize(
    ("slope", "words"),
    [(lambda z: z > 0, "that of relu"), (lambda z: np.tanh(z) * (1 - np.tanh(z)), "only for sigmoid")],
)
def test_the_slope_of_another_activation_is_explained(monkeypatch, slope, words):
    monkeypatch.setitem(ACTIVATIONS, "tanh", (np.tanh, slope))
    error = failure(student("columns"), depth=2)
    assert (error.layer, error.mistake) == (1, None) and words in str(error)


def test_a_penalty_that_was_not_declared_is_pointed_out():
    assert "but l2 is 0" in str(failure(student("columns", l2=0.1), depth=1))


def test_the_message_has_the_formula_in_their_layout_and_an_example_that_runs():
    fn = student("rows", mistake="missing_slope")
    error, names = failure(fn, layout="rows"), {"np": np, "rows": fn}
    assert "δ[1] = (δ[2] @ W[2].T) * g′(z[1])" in str(error) and "network is 1-1-1" in str(error)
    exec(textwrap.dedent(str(error).split("example(s):")[1]), names)
    np.testing.assert_equal(names["Ws"], error.inputs[0])
    assert f"actual   [[{names['dWs'][0].item():.7g}]]" in str(error)


def test_a_crash_is_reported_with_its_shapes():
    def two_layers(Ws, bs, X, Y):
        W1, W2 = Ws
        return student("columns")([W1, W2], bs, X, Y)

    error = failure(two_layers)
    assert "W1, W2 = Ws" in str(error) and "Ws [(1, 1)], bs [(1, 1)], X (1, 1)" in str(error)
    assert "depth=" in str(error) and isinstance(error.__cause__, ValueError)
    assert verify.check_backprop(two_layers, activation="tanh", task="binary", depth=2, rng=0).compared


def test_a_kept_bias_row_is_named_though_it_always_crashes():
    def fn(Ws, X, Y):
        a = [np.vstack([np.ones(X.shape[1]), X])]
        for W in Ws[:-1]:
            a.append(np.vstack([np.ones(X.shape[1]), np.tanh(W @ a[-1])]))
        deltas = [(Ws[-1] @ a[-1] - Y) / X.shape[1]]
        for W, a_l in zip(Ws[:0:-1], a[:0:-1]):
            deltas.insert(0, W.T @ deltas[0] * (1 - a_l**2))
        return [delta @ a_l.T for delta, a_l in zip(deltas, a)]

    for depth in (2, 3):
        error = failure(fn, task="regression", layout="folded", depth=depth)
        assert (error.layer, error.mistake) == (depth - 1, "bias_row")


@pytest.mark.parametrize("spoil", [lambda dWs, dbs: None, lambda dWs, dbs: (dWs[::-1], dbs[::-1])])
def test_a_result_that_is_built_wrongly_is_a_shape_mistake(spoil):
    assert failure(lambda *args: spoil(*student("columns")(*args))).mistake == "shape"


@pytest.mark.parametrize("bad", [{"layout": "diagonal"}, {"task": "x"}, {"activation": "x"}, {"depth": 0}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=repr(*bad.values())):
        verify.check_backprop(student("columns"), **{"activation": "tanh", "task": "binary"} | bad)
