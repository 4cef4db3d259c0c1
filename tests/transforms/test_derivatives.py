"""grad and its relatives."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import tinygrad_edu as te

A = np.arange(6.0).reshape(2, 3)
Pair = namedtuple("Pair", "w b")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_derivatives_of_any_order():
    f = np.sin
    for n in range(1, 7):
        f = te.grad(f)
        assert f(0.3) == pytest.approx(np.sin(0.3 + n * np.pi / 2))


@pytest.mark.parametrize(
    "derivative",
    [
        te.grad,
        te.jacobian,
        lambda f: lambda x: te.jvp(f, (x,), (1.0,))[1],
        lambda f: lambda x: te.vjp(f, x)[1](1.0)[0],
    ],
)
def test_nested_derivatives_do_not_mix(derivative):
    for outer in (te.grad, derivative):
        assert outer(lambda x: x * derivative(lambda y: x + y)(1.0))(1.0) == 1
        assert outer(lambda x: x * derivative(lambda y: x + y)(x))(1.0) == 1
        assert outer(lambda x: x * derivative(lambda y: x * y)(2.0))(3.0) == 6
        assert outer(lambda x: derivative(lambda y: x * y * y)(x))(3.0) == 12
        assert outer(lambda x: derivative(lambda y: x)(x))(3.0) == 0


def test_one_tensor_given_twice_is_two_arguments():
    x = te.Value(3.0)
    assert [g.item() for g in te.grad(lambda a, b: a * b * b, (0, 1))(x, x)] == [9, 18]


def test_gradients_are_nested_like_their_arguments():
    def f(p, scale=1):
        assert type(p) is OrderedDict
        return scale * (p["layers"][0].w.sum() * p["layers"][0].b + p["c"] ** 2)

    p = OrderedDict(layers=[Pair(np.float32([1, 2]), 3)], c=4.0, unused=(np.ones(2), None), empty=[])
    g = te.grad(f)(p, scale=2)
    assert list(g) == list(p) and g["c"] == 16 and g["layers"][0].b == 6 and g["empty"] == []
    assert_array_equal(g["layers"][0].w, np.float32([6, 6]), strict=True)
    assert g["unused"][0].tolist() == [0, 0] and g["unused"][1] is None


@pytest.mark.parametrize(
    ("argnums", "expected"), [(1, 2), (-1, 2), (np.int64(0), 3), ((1, 0), (2, 3)), ([0], (3,))]
)
def test_argnums(argnums, expected):
    assert te.grad(lambda a, b: a * b, argnums)(2.0, 3.0) == expected


def test_results_are_plain_arrays_that_share_nothing():
    x = np.ones(2)
    a, b = te.grad(lambda a, b: (a + b).sum(), (0, 1))(x, x)
    a *= 0
    assert type(b) is np.ndarray and b.tolist() == x.tolist() == [1, 1]
    assert isinstance(te.grad(np.sin)(0.0), float)


def test_a_tensor_argument_gives_a_tensor_and_grad_is_left_alone():
    w, x = te.Value(2.0), te.Value(3.0)
    slope = te.grad(lambda x: w * x * x)(x)
    assert w.grad is None and x.grad is None
    slope.backward()
    assert (slope.item(), w.grad, x.grad) == (12, 6, 4)


def test_constant_functions_have_zero_derivatives():
    x = np.ones(2)
    assert_array_equal(te.grad(lambda x: 1.0)(x), [0, 0])
    assert_array_equal(te.hessian(np.sum)(x), np.zeros((2, 2)))
    assert_array_equal(te.jacobian(np.argsort)(x), np.zeros((2, 2)))
    assert_array_equal(te.jvp(np.floor, (x,), (x,))[1], [0, 0])


def test_vjp_and_jvp_on_containers():
    def f(p, c):
        return {"y": A @ p["x"] * c, "same": (c, c)}

    args = ({"x": np.ones(3)}, 2.0)
    out, pullback = te.vjp(f, *args)
    args[0]["x"][:] = 0
    assert_array_equal(out["y"], [6, 24])
    for _ in range(2):
        p, c = pullback({"same": (1.0, 10.0), "y": [1.0, 0.0]})
        assert (p["x"].tolist(), c) == ([0, 2, 4], 14)
    _, tangent = te.jvp(f, args, ({"x": np.ones(3)}, 5.0))
    assert (tangent["y"].tolist(), tangent["same"]) == ([6, 24], (5, 5))


@pytest.mark.parametrize("rows", [0, 1, 4, 500])  # a tall Jacobian is built by columns
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_jacobian(rows, dtype):
    t, p = np.linspace(0, 1, rows, dtype=dtype), np.array([2, -1], dtype)
    expected = np.stack([np.exp(-t), 2 * t * np.exp(-t)], axis=1)
    assert_allclose(te.jacobian(lambda p: p[0] * np.exp(p[1] * t))(p), expected, rtol=1e-6, strict=True)


def test_jacobian_shapes():
    assert te.jacobian(lambda x: x.T)(A).shape == (3, 2, 2, 3)
    assert te.jacobian(lambda x: x.sum() + A)(np.ones(0)).shape == (2, 3, 0)
    found = te.jacobian(lambda p: [p["a"] * p["b"], p["b"]])({"a": np.ones(2), "b": 3.0})
    assert (found[0]["a"].tolist(), found[0]["b"].tolist(), found[1]["b"]) == ([[3, 0], [0, 3]], [1, 1], 1)
    assert te.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))
    assert te.jacobian(te.hessian(lambda x: (x**3).sum()))(np.ones(2)).sum() == 12


@pytest.mark.parametrize("derivative", [te.hessian(rosenbrock), te.jacobian(np.sin)])
def test_a_huge_matrix_is_refused(derivative):
    with pytest.raises(ValueError, match=r"20,000 × 20,000.*100,000,000.*jvp"):
        derivative(np.ones(20_000))


def test_scipy_takes_them_as_they_are():
    start = np.array([-1.2, 1.0, 0.7])
    assert_allclose(te.hessian(rosenbrock)(start), optimize.rosen_hess(start))
    for settings in (
        {"method": "L-BFGS-B"},
        {"method": "trust-exact", "hess": te.hessian(rosenbrock)},
        {"method": "trust-ncg", "hessp": lambda x, v: te.jvp(te.grad(rosenbrock), (x,), (v,))[1]},
    ):
        result = optimize.minimize(te.value_and_grad(rosenbrock), start, jac=True, **settings)
        assert_allclose(result.x, 1, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.grad(np.sin)(np.ones(3)), r"\(3,\).*jacobian"),
        (lambda: te.grad(lambda x: (x, x))(1.0), "scalar"),
        (lambda: te.grad(lambda x: None)(1.0), "return"),
        (lambda: te.grad(np.sin, 1)(1.0), "argnums is 1"),
        (lambda: te.grad(np.add, (0, 0))(1.0, 1.0), "twice"),
        (lambda: te.grad(np.sin)("1"), "real numbers"),
        (lambda: te.grad(np.sin)(1j), "complex"),
        (lambda: te.vjp(np.sin, np.ones(3))[1](np.ones(2)), r"\(2,\).*\(3,\)"),
        (lambda: te.jvp(np.sin, np.ones(3), np.ones(3)), "tuples"),
        (lambda: te.jvp(np.sin, (np.ones(3),), (1.0,)), r"tangent has shape \(\)"),
        (lambda: te.jvp(np.add, (1.0, 1.0), (1.0,)), "nested like"),
    ],
)
def test_bad_calls_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
