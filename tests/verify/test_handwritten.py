"""check_gradients and check_layer pass right code, and point at the wrong line of wrong code."""

import linecache
import math
import sys
from functools import partial

import numpy as np
import pytest

from benchmarks import locating
from tinygrad_edu import verify

RNG = np.random.default_rng(0)
X, Y, LABELS = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 2)), np.array([0, 1, 1, 0, 1])
PARAMS = {"W1": RNG.normal(size=(3, 3)), "b1": np.zeros(3), "W2": RNG.normal(size=(3, 2))}


def failure(check, *args, **options):
    with pytest.raises(verify.GradientError) as caught:
        check(*args, **options)
    return caught.value


def first_line(error):
    return linecache.getline(__file__, error.lines[0]).strip()


def planted(name, old, new):
    """The error for a learner's program in which `old` is changed to `new`, and the number of that line."""
    path = locating.LEARNERS / f"{name}.py"
    ((n, line),) = [
        (n, line) for n, line in enumerate(path.read_text("utf-8").splitlines(), 1) if old in line
    ]
    check = locating.load(path, locating.Mutant("", n, line.replace(old, new)))
    return failure(check, np.random.default_rng(0)), n


def net(params, X, Y, slips=()):
    z = X @ params["W1"] + params["b1"]
    h = np.tanh(z)
    out = h @ params["W2"]
    dout = 2 * (out - Y) / Y.size
    dW2 = h.T @ dout * (3 if "factor" in slips else 1)
    dh = dout @ params["W2"].T
    dz = dh * (1 if "slope" in slips else 1 - h**2)
    return np.mean((out - Y) ** 2), {"dW1": X.T @ dz, "db1": dz.sum(axis=0), "dW2": dW2}


@pytest.mark.parametrize("path", locating.programs(False) + locating.programs(True), ids=lambda p: p.stem)
def test_right_programs_pass(path):
    assert locating.false_alarms(path, seeds=1) == 0


def test_planted_faults_are_located():
    paths = [
        locating.LEARNERS / f"{name}.py" for name in ("dicts", "cached", "characters", "attention", "lstm")
    ]
    ranks = [
        x.rank for path in paths for x in locating.outcomes(path, locating.slips, 4, seed=0) if not x.crashed
    ]
    assert len(ranks) == 20 and ranks.count(1) >= 0.9 * len(ranks) and None not in ranks


@pytest.mark.parametrize(
    ("name", "old", "new", "mistake", "words"),
    [
        (
            "dicts",
            "dA2 * (1 - np.power(A2, 2))",
            "dA2",
            "missing_slope",
            "dA2 (line 27): it is the gradient of A2",
        ),
        ("dicts", "np.dot(W2.T, dZ2)", "np.dot(W2, dZ2)", "transpose", "it is the gradient of Z2"),
        ("dicts", "1 / m * np.sum(dZ2", "np.sum(dZ2", "constant_factor", "6 times too large"),
        ("dicts", "A3 - Y", "Y - A3", "sign", "dZ3 = Y - A3"),
        ("dicts", "Z1 <= 0", "Z1 > 0", "operator", "comparison"),
        ("cached", "dout * (x > 0)", "dout", "missing_slope", "Right for W3, b3"),
        ("cached", "dh1 + dh2", "dh1", "missing_branch", "one part of the gradient of h1"),
        ("characters", "dW +=", "dW =", "missing_branch", "+="),
        ("characters", " + later", "", "missing_branch", "only one use"),
        ("convolution", "columns] += w", "columns] = w", "missing_branch", "overwritten"),
        ("attention", "P, axis=1", "P, axis=0", "axis", "Wrong gradient for X, Wq, Wk."),
        ("lstm", "dcell * c", "dcell * h", "wrong_value", "h should be c"),
    ],
)
def test_the_line_the_cause_and_the_last_right_value(name, old, new, mistake, words):
    error, line = planted(name, old, new)
    assert (error.lines[0], error.mistakes) == (line, [mistake]) and words in str(error)


def test_two_mistakes_are_both_found():
    error = failure(verify.check_gradients, net, PARAMS, X, Y, ("factor", "slope"))
    assert sorted(error.mistakes) == ["constant_factor", "missing_slope"]
    assert sorted(linecache.getline(__file__, n).split()[0] for n in error.lines[:2]) == ["dW2", "dz"]


def test_homework_gets_the_line_and_the_kind_but_no_cure():
    message = str(failure(verify.check_gradients, net, PARAMS, X, Y, ["factor"], reveal=False))
    assert "dW2 = h.T" in message and "constant_factor" in message
    assert "too large" not in message and "should be" not in message


def test_tiny_weights_do_not_hide_a_missing_slope():
    tiny = {name: 1e-4 * x for name, x in PARAMS.items()}
    assert verify.check_gradients(net, tiny, X, Y).compared
    assert failure(verify.check_gradients, net, tiny, X, Y, ["slope"]).mistake == "missing_slope"


class Model:
    """Keeps plain arrays of its own, and fills them in place."""

    def __init__(self, slip):
        self.X, self.W, self.dW, self.slip = X.copy(), np.zeros((3, 2)), np.zeros((3, 2)), slip

    def __call__(self, W):
        self.W = W
        self.a = np.tanh(self.X.dot(self.W))
        error = self.a - Y
        delta = error * (1 - self.a ** (1 if self.slip else 2))
        self.dW[...] = self.X.T.dot(delta)
        return 0.5 * (error**2).sum().item(), self.dW


def scalars(W, slip):
    loss, dW = 0.0, np.zeros(W.shape)
    for x, label in zip(X, LABELS):
        scores = [sum(x[i] * W[i][j] for i in range(3)) for j in range(2)]
        p = np.array([math.exp(s) for s in scores]) / sum(math.exp(s) for s in scores)
        loss -= float(math.log(p[label]))
        for j in range(2):
            delta = p[j] - (j == label) * (2 if slip else 1)
            for i in range(3):
                dW[i, j] += delta * x[i]
    return loss, dW


def views(W, slip):
    a = np.vectorize(math.tanh)(X @ W)
    work = np.empty((2, 5), dtype=float).T
    np.subtract(a, Y, out=work)
    left, right = work[:, 0], work[:, 1]
    left *= 1 - a[:, 0] ** 2
    delta = right.__imul__(1 - a[:, int(not slip)] ** 2)
    assert isinstance(delta, np.ndarray) and isinstance(0.5, float)
    return np.sum((a - Y) ** 2) / 2, np.einsum("ni,nj->ij", X, work.astype(float))


@pytest.mark.parametrize(
    "make", [Model, lambda x: partial(scalars, slip=x), lambda x: partial(views, slip=x)]
)
def test_awkward_code_is_followed(make):
    assert verify.check_gradients(make(False), PARAMS["W2"]).compared
    assert first_line(failure(verify.check_gradients, make(True), PARAMS["W2"])).startswith("delta = ")


def test_the_users_things_are_left_as_they_were():
    model, W, trace, names = Model(True), PARAMS["W2"].copy(), sys.gettrace(), dict(globals())
    failure(verify.check_gradients, model, W)
    assert type(model.a) is np.ndarray and np.array_equal(model.W, W) and np.array_equal(W, PARAMS["W2"])
    assert sys.gettrace() is trace and globals() == names


def test_code_that_cannot_be_followed_still_gets_its_verdicts():
    def fn(params):
        a, b = (x.tolist() for x in params)
        return sum(x * x for x in a) + sum(b), [[3 * x for x in a], [1.0] * len(b)]

    error = failure(verify.check_gradients, fn, [X[0], X[1]])
    assert error.lines == [] and "Wrong gradient for params[0]. Right for params[1]." in str(error)


def test_a_mask_from_the_global_generator_is_held_still():
    def forward(x, p):
        mask = (np.random.rand(*x.shape) > p) / (1 - p)  # noqa: NPY002
        return x * mask, mask

    assert verify.check_layer(forward, lambda dout, mask: dout * mask, RNG.normal(size=(6, 6)), 0.3).compared
    failure(verify.check_layer, forward, lambda dout, mask: dout * (mask > 0), RNG.normal(size=(6, 6)), 0.3)


@pytest.mark.parametrize(
    "x", [np.zeros((2, 4)), np.arange(8).reshape(2, 4), np.ones((2, 4), np.float32), [[1, 2.0]]]
)
def test_kinks_ties_and_other_types_raise_no_alarm(x):
    def forward(x):
        return np.maximum(x, 0).max(axis=1), x

    def backward(dout, x):
        return (np.arange(x.shape[1]) == x.argmax(axis=1)[:, None]) * (x > 0) * dout[:, None]

    assert verify.check_layer(forward, backward, x).compared
    failure(verify.check_layer, forward, lambda dout, x: 2 * backward(dout, x), x)


def test_code_that_works_in_float32():
    def fn(params, slips):
        loss, grads = net(
            {k: x.astype("f4") for k, x in params.items()}, X.astype("f4"), Y.astype("f4"), slips
        )
        return float(loss), grads

    assert verify.check_gradients(fn, PARAMS, []).compared
    assert first_line(failure(verify.check_gradients, fn, PARAMS, ["slope"])).startswith("dz = ")


def test_layers_with_indices_targets_dicts_and_objects():
    def lookup(dout, cache):
        dtable = np.zeros_like(cache[1])
        dtable[cache[0]] += dout
        return dtable

    error = failure(verify.check_layer, lambda ids, table: (table[ids], (ids, table)), lookup, LABELS, X)
    assert "for table" in str(error) and "np.add.at" in str(error)
    report = verify.check_layer(lambda x, y: (np.sum((x - y) ** 2), x - y), lambda g, e: 2 * g * e, Y + 1, Y)
    assert "no gradient for y" in str(report)
    forward, backward = (
        lambda x, p: (x @ p["W"], (x, p["W"])),
        lambda g, c: {"dx": g @ c[1].T, "dW": c[0].T @ g},
    )
    assert "x, p['W']" in str(verify.check_layer(forward, backward, X, {"W": PARAMS["W2"]}))
    assert verify.check_layer(lambda x: 3 * x, lambda dout: 3 * dout, X).compared


def test_a_crash_gives_its_line():
    error, line = planted("dicts", "np.dot(dZ2, A1.T)", "np.dot(dZ2, A1)")
    assert error.lines[0] == line and isinstance(error.__cause__, ValueError)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda loss, grads: grads, "must return (loss, grads)"),
        (lambda loss, grads: (loss, list(grads.values())), "must be a dict"),
        (lambda loss, grads: (loss, {"dW1": grads["dW1"]}), "no key 'b1' or 'db1'"),
        (lambda loss, grads: (loss, grads | {"db1": grads["db1"][None]}), "(1, 3), and should have (3,)"),
        (lambda loss, grads: (loss, {k: 0 * g for k, g in grads.items()}), "every gradient is zero"),
        (lambda loss, grads: (loss, grads | {"db1": None}), "The gradient of b1 is None"),
        (lambda loss, grads: (loss, grads | {"db1": grads["db1"] * np.nan}), "NaN"),
    ],
)
def test_a_result_that_is_built_wrongly(spoil, words):
    assert words in str(failure(verify.check_gradients, lambda p: spoil(*net(p, X, Y)), PARAMS))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda p: net(PARAMS, X, Y), "use its argument"),
        (lambda p: net(p, X + RNG.random(), Y), "two different results"),
        (lambda p: net(p, X, Y * np.inf), "The loss is inf"),
    ],
)
def test_what_cannot_be_judged_says_why(fn, words):
    with pytest.raises(verify.Inconclusive, match=words):
        verify.check_gradients(fn, PARAMS)


def test_a_whole_number_is_a_parameter_if_it_gets_a_gradient():
    def fn(params, factor):
        error = X @ params["w"] + params["b"] - Y[:, 0]
        return np.sum(error**2) / 2, {"dw": X.T @ error, "db": factor * error.sum()}

    params = {"w": np.zeros(3), "b": 0, "epochs": 10}
    assert "w, b agree" in str(verify.check_gradients(fn, params, 1))
    assert "Wrong gradient for b." in str(failure(verify.check_gradients, fn, params, 2))


def test_a_layer_of_a_realistic_size():
    def backward(dout, cache):
        dz = dout * (1 - cache[1])
        return cache[0].T.dot(dz)

    def forward(w, x):
        return (out := np.tanh(x.dot(w))), (x, out)

    error = failure(
        verify.check_layer, forward, backward, RNG.normal(size=(784, 100)) / 50, RNG.random((64, 784))
    )
    assert first_line(error).startswith("dz = ")
