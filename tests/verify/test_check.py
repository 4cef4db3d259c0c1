"""The search: planted faults are found, shrunk and explained, and right functions pass."""

import subprocess
import sys
import textwrap
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import tinygrad_edu as te
from tinygrad_edu import verify
from tinygrad_edu.verify import strategies


def overwrite(g, x, index):
    grad = np.zeros_like(x)
    grad[index] = g
    return grad


def matmul_backward(g, a, b):
    return g @ (b if b.shape == b.T.shape else b.T), a.T @ g


def tanh_slope(x):
    return 1 - np.tanh(x) ** 2


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


# name: (forward, backward, settings, what the message says)
FAULTS = {
    "broadcasting": (np.multiply, lambda g, a, b: (g * b, g * a), {}, "broadcasting was not undone"),
    "square": (np.matmul, matmul_backward, {"signature": "(m,k),(k,n)"}, "transpose of"),
    "negative": (np.abs, lambda g, x: g, {}, "negative inputs"),
    "repeats": (lambda x, i: x[i], overwrite, {"inputs": strategies.indexed()}, "np.add.at"),
    "upstream": (np.sin, lambda g, x: np.cos(x), {}, "g is ignored"),
    "0.1%": (np.tanh, lambda g, x: 1.001 * g * tanh_slope(x), {}, "1.001 times"),
    "batches": (np.square, lambda g, x: 2 * g * x / len(x), {"signature": "(m,n)"}, "0.5 times"),
    "beyond 5": (np.tanh, lambda g, x: g * tanh_slope(np.clip(x, -5, 5)), {}, "large inputs"),
    "sign": (np.cos, lambda g, x: g * np.sin(x), {}, "flipped sign"),
    "tiny": (lambda x: x**3, lambda g, x: 3.0003 * g * x**2, {"domain": (1e-9, 1e-8)}, "1.0001 times"),
    "ties": (np.max, lambda g, x: g * (x == x.max()), {}, "tied entries"),
    "zero factor": (np.prod, lambda g, x: g * np.prod(x) / x, {}, "exactly this point"),
    "nan": (np.sin, lambda g, x: g * np.nan, {}, "actual   nan"),
    "dropped": (np.sin, lambda g, x: None, {}, "no gradient arrives"),
    "too few": (np.add, lambda g, a, b: g, {}, "1 gradient(s) for 2"),
    "diagonal": (
        softmax,
        lambda g, x: g * softmax(x) * (1 - softmax(x)),
        {"signature": "(2)"},
        "only its own",
    ),
    "g last": (np.sin, lambda x, g: g * np.cos(x), {}, "The call is backward(g, x)"),
    "no g": (np.sin, lambda z: np.cos(z), {}, "The call is backward(g, x)"),
    "cache": (lambda x: (2 * x, x), lambda g, x: g / 0.5, {}, "check_layer"),
    "no signature": (np.dot, lambda g, a, b: (g @ b.T, a.T @ g), {}, "give a signature"),
    "crash": (np.sin, lambda g, x: g @ np.cos(x), {}, "raised ValueError"),
}


@cache
def failure(name):
    forward, backward, settings, _ = FAULTS[name]
    with pytest.raises(verify.GradientError) as caught:
        verify.check_vjp(forward, backward, rng=0, **settings)
    return caught.value


def example(error):
    return textwrap.dedent(str(error).split("To reproduce:")[1])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_shrunk_and_explained(name):
    error = failure(name)
    assert FAULTS[name][3] in str(error)
    assert sum(x.size for x in error.inputs) <= 8  # two 2×2 matrices


@pytest.mark.parametrize("name", ["square", "repeats", "beyond 5", "nan"])
def test_the_example_reproduces_the_fault(name):
    backward = FAULTS[name][1]
    with pytest.raises(AssertionError):
        exec(example(failure(name)), {"np": np, "backward": backward, backward.__name__: backward})


def test_the_example_reproduces_a_fault_in_an_op():
    cube = te.Op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * abs(x))
    with pytest.raises(verify.GradientError, match="negative inputs") as caught:
        verify.check(cube, rng=0)
    assert [x.tolist() for x in caught.value.inputs] == [-1]
    with pytest.raises(verify.GradientError):
        exec(example(caught.value), {"np": np, "verify": verify, "cube": cube})


RIGHT = {
    "power": (np.power, None),
    "maximum": (np.maximum, None),
    "remainder": (np.remainder, None),
    "median": (lambda x: np.sort(x)[len(x) // 2], "(n)"),
    "solve": (np.linalg.solve, "(n,n),(n,k)"),
    "stacked matmul": (np.matmul, "(...,m,2),(...,2,n)->(m,n)"),
    "entropy": (lambda z: (te.softmax(z) * te.log_softmax(z)).sum(), "(n)"),
    "overflow": (lambda x: np.log(1 / (1 + np.exp(-x))), None),
    "cancellation": (lambda x: (x * x).mean() - x.mean() ** 2, None),
    "hidden kink": (lambda x: te.relu(x) + np.log1p(np.exp(-abs(x))), None),
    "needs two axes": (lambda x: x.sum(axis=1), None),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_function_passes(name):
    assert verify.check(*RIGHT[name], max_examples=20, rng=0).compared > 20


def test_numpy_code_may_write_to_its_arguments_and_work_in_float32():
    def forward(x):
        x *= 2
        return np.tanh(x.astype(np.float32))

    def backward(g, x):
        g *= 2 * tanh_slope(2 * x)
        return (g,)

    assert "less than float64" in str(verify.check_vjp(forward, backward, max_examples=30, rng=0))


def test_float32_that_is_cast_back_is_judged_as_float32():
    def forward(x):
        return np.tanh(x.astype(np.float32)).astype(float)

    at_8 = st.just((np.array([8.0, 0.5]),))
    report = verify.check_vjp(forward, lambda g, x: g * tanh_slope(x), inputs=at_8, max_examples=3, rng=0)
    assert "less than float64" in str(report)
    with pytest.raises(verify.GradientError):
        verify.check_vjp(forward, lambda g, x: 1.01 * g * tanh_slope(x), inputs=at_8, rng=0)


@pytest.mark.parametrize(
    ("f", "settings", "message"),
    [
        (np.sqrt, {"domain": (-2, -1)}, "Nothing could be compared"),
        (lambda x: x.reshape(7, 11), {}, "raised on all"),
        (lambda i: i, {"inputs": strategies.indices(3)}, "Nothing could be compared"),
    ],
)
def test_nothing_compared_is_no_pass(f, settings, message):
    with pytest.raises(verify.Inconclusive, match=message):
        verify.check(f, max_examples=10, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signature": "m,k"}, "cannot read the signature 'm,k'"),
        ({"domain": (2, 1)}, r"got \(2, 1\)"),
        ({"order": 0}, "order must be"),
        ({"inputs": [np.ones(2)]}, "Hypothesis strategy"),
        ({"inputs": strategies.arrays(), "domain": (0, 1)}, "leave out"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        verify.check(np.sin, **settings)


def test_randomness_is_a_fault_in_the_backward_pass_and_inconclusive_in_the_forward():
    rng = np.random.default_rng(0)
    with pytest.raises(verify.GradientError):
        verify.check_vjp(np.sin, lambda g, x: g * np.cos(x) + rng.integers(2) * rng.random(), rng=0)
    with pytest.raises(verify.Inconclusive, match="two different results"):
        verify.check(lambda x: x * rng.integers(2), rng=0)


def test_a_seed_repeats_the_examples():
    def seen(rng):
        inputs = []
        verify.check(lambda x: (inputs.append(x.data.tolist()), x)[1], max_examples=10, rng=rng)
        return inputs

    assert seen(1) == seen(1) != seen(2)
    assert seen(np.random.default_rng(5)) == seen(np.random.default_rng(5))


def test_outside_pytest_it_leaves_no_files(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom tinygrad_edu import verify\n"
        "print(verify.check(np.sin, max_examples=20))\nverify.check_vjp(np.sin, lambda g, x: g)"
    )
    done = subprocess.run([sys.executable, "-B", "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "Passed" in done.stdout and "GradientError: Wrong gradient" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


@hypothesis_settings(max_examples=30)
@given(st.data(), st.sampled_from([(0, 1), (-np.inf, -3), (1e-12, 1e-3), (1e9, 1e9 + 1), (1, np.inf)]))
def test_strategies_keep_to_the_signature_and_the_domain(data, domain):
    a, b, c = data.draw(strategies.arguments("(m,k),(k,40),()", domain))
    assert a.ndim == 2 and b.shape == (a.shape[1], 40) and c.shape == ()
    assert all(((domain[0] < x) & (x < domain[1])).all() for x in (a, b, c))
