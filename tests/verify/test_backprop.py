"""check_backprop names each mistake in each layer and layout, and passes what is right."""

import linecache
import textwrap

import numpy as np
import pytest

from tests.verify.students import ACTIVATIONS, HIDDEN_ONLY, MISTAKES, plantable, predict, sigmoid, student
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
    assert (error.layer, error.mistakes) == (layer, [mistake])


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


@pytest.mark.parametrize(
    "bad", [{"layout": "diagonal"}, {"task": "x"}, {"activation": "x"}, {"depth": 0}, {"sizes": 3}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=repr(*bad.values())):
        verify.check_backprop(student("columns"), **{"activation": "tanh", "task": "binary"} | bad)


def squared_error(Ws, bs, X, Y):
    for W, b in zip(Ws, bs):
        X = sigmoid(W @ X + b)
    return np.sum((X - Y) ** 2) / 2


def all_sigmoid(slip=None):
    """The classic two-layer network: sigmoid outputs, and the squared error summed over the batch."""

    def fn(Ws, bs, X, Y):
        (W1, W2), (b1, b2) = Ws, bs
        h = sigmoid(W1 @ X + b1)
        out = sigmoid(W2 @ h + b2)
        error = out - Y
        d2 = error if slip == "no output slope" else error * out * (1 - out)
        dW2 = d2 @ h.T
        if slip == "updated early":
            W2 -= 0.5 * dW2
        back = (dW2 if slip == "through dW" else W2).T @ (error if slip == "raw error" else d2)
        slope = {"no slope": 1, "slope of error": back * (1 - back)}.get(slip, h * (1 - h))
        d1 = back @ slope if slip == "@ for *" else back * slope
        dW1 = d1 @ X.T * (2 if slip == "doubled" else 1)
        return [dW1, dW2], [d1.sum(axis=1, keepdims=True), d2.sum(axis=1, keepdims=True)]

    return fn


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(
    ("slip", "layer", "mistake", "words"),
    [
        ("updated early", 1, "updated_early", "updated before"),
        ("no slope", 1, "missing_slope", "not multiplied"),
        ("no output slope", 2, "missing_slope", "not multiplied"),
        ("slope of error", 1, "slope_argument", "incoming"),
        ("raw error", 1, "missing_slope", "sent back before"),
        ("through dW", 1, None, "through dW"),
        ("doubled", 1, None, "doubled"),
        ("@ for *", 1, None, "entry by entry"),
    ],
)
def test_mistakes_are_named_under_a_loss_of_another_kind(slip, layer, mistake, words, task):
    error = failure(all_sigmoid(slip), activation="sigmoid", task=task, depth=2, loss=squared_error)
    assert (error.layer, error.mistakes) == (layer, [mistake] if mistake else [])
    assert words in str(error) and "does not" not in str(error)


def two_layers(slips=()):
    def fn(Ws, bs, X, Y):
        a1 = np.tanh(Ws[0] @ X + bs[0])
        a2 = sigmoid(Ws[1] @ a1 + bs[1])
        d2 = (Y - a2 if "sign" in slips else a2 - Y) / (len(Y) if "batch_mean" in slips else Y.size)
        back = Ws[1].T @ d2
        d1 = back * (1 if "missing_slope" in slips else 1 - a1**2)
        db2 = d2[:, :1] if "bias_sum" in slips else d2.sum(axis=1, keepdims=True)
        return [d1 @ X.T, d2 @ a1.T], [d1.sum(axis=1, keepdims=True), db2]

    return fn


@pytest.mark.parametrize(
    "slips",
    [
        ("sign", "missing_slope"),
        ("bias_sum", "missing_slope"),
        ("batch_mean", "missing_slope"),
        ("sign", "bias_sum"),
    ],
)
def test_two_mistakes_are_both_named(slips):
    error = failure(two_layers(slips), depth=2)
    assert error.mistakes == list(slips) and all(slip in str(error) for slip in slips)


@pytest.mark.parametrize(
    ("slip", "words"), [("sign", "d2 = (Y"), ("missing_slope", "d1 = back"), ("bias_sum", "db2 = ")]
)
def test_the_line_is_reported(slip, words):
    error = failure(two_layers([slip]), depth=2)
    assert words in linecache.getline(__file__, error.lines[0]) and words in str(error)


def test_homework_gets_no_formula_and_no_numbers():
    message = str(failure(two_layers(["missing_slope"]), depth=2, reveal=False))
    assert "Layer 1 of 2" in message and "missing_slope" in message and "d1 = back" in message
    assert not any(words in message for words in ("g′", "δ[", "expected", "np.array"))


def test_classes_may_be_counted_from_the_labels():
    def fn(Ws, bs, X, Y):
        labels = Y.argmax(axis=0)
        return student("columns", task="multiclass")(Ws, bs, X, np.eye(labels.max() + 1)[:, labels])

    assert verify.check_backprop(fn, activation="tanh", task="multiclass", rng=0).compared


def test_code_for_one_output():
    def fn(Ws, bs, X, Y):
        dWs, dbs = student("columns")(Ws, bs, X, Y)
        return dWs, [*dbs[:-1], np.full((1, 1), dbs[-1].sum())]

    assert verify.check_backprop(fn, activation="tanh", task="binary", sizes=[3, 4, 1], rng=0).compared
    assert str(failure(fn)).startswith("Your code is right for one output")


@pytest.mark.parametrize(("sizes", "task"), [([2, 2, 1], "binary"), ([784, 30, 10], "multiclass")])
def test_sizes_that_are_built_in(sizes, task):
    def built_in(mistake):
        def fn(Ws, bs, X, Y):
            assert [len(X), *map(len, Ws)] == sizes
            return student("columns", task=task, mistake=mistake)(Ws, bs, X, Y)

        return fn

    assert verify.check_backprop(built_in(None), activation="tanh", task=task, sizes=sizes, rng=0).compared
    assert failure(built_in("missing_slope"), task=task, sizes=sizes).mistakes == ["missing_slope"]


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_code_with_no_biases(activation):
    def unbiased(mistake):
        whole = student("rows", activation, mistake=mistake)
        return lambda Ws, bs, X, Y: (whole(Ws, [0] * len(Ws), X, Y)[0], None)

    settings = {"activation": activation, "task": "binary", "layout": "rows", "rng": 0}
    assert verify.check_backprop(unbiased(None), **settings).compared
    assert failure(unbiased("missing_slope"), **settings).mistake == "missing_slope"


def test_no_biases_under_a_loss_of_another_kind():
    error = failure(
        lambda Ws, bs, X, Y: (all_sigmoid("updated early")(Ws, [0, 0], X, Y)[0], None),
        loss=lambda Ws, bs, X, Y: squared_error(Ws, [0, 0], X, Y),
        activation="sigmoid",
        sizes=[3, 4, 1],
    )
    assert error.mistakes == ["updated_early"]


def test_a_stub_is_told_that_it_returns_zeros():
    error = failure(lambda Ws, bs, X, Y: ([0 * W for W in Ws], [0 * b for b in bs]))
    assert "every gradient is zero" in str(error) and error.mistake is None


def test_a_delta_that_has_vanished_is_given_no_second_mistake():
    def forward(Ws, bs, X):
        a = [X]
        for W, b in zip(Ws, bs):
            a.append(1 / (1 + np.exp(-(W @ a[-1] + b))))
        return a

    def loss(Ws, bs, X, Y):
        return np.sum((forward(Ws, bs, X)[-1] - Y) ** 2) / 2 / X.shape[1]

    def backprop(Ws, bs, X, Y):
        a = forward(Ws, bs, X)
        error, dWs, dbs = (a[-1] - Y) / X.shape[1], [], []
        for i in reversed(range(len(Ws))):
            delta = error * a[i + 1] * (1 - a[i + 1])
            dWs.insert(0, delta @ a[i].T)
            dbs.insert(0, delta.sum(axis=1, keepdims=True))
            error = dWs[0].T @ delta
        return dWs, dbs

    with pytest.raises(verify.GradientError, match="sent back through dW") as caught:
        verify.check_backprop(backprop, activation="sigmoid", task="binary", loss=loss, rng=0)
    assert caught.value.mistakes == []
