"""On complex numbers, every case in the table is either right or refused. Then what is particular to them."""

import cmath

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tests.ops.table import CASES
from tinygrad_edu.ops import PRIMITIVES, complex_numbers

# The cases that are refused, by the start of their names.
REAL_ONLY = """
fabs deg2rad rad2deg cbrt logaddexp arctan2 hypot remainder max min fmax fmin amax amin clip where-guard pad-maximum
pad-minimum first_max relu sigmoid softplus gelu silu leaky_relu elu mish normal_cdf softmax log_softmax logsumexp
logistic_loss log_loss expit log_expit log_ndtr i0 i1 j0 j1 logit erfinv erfcinv ndtri gamma digamma beta xlog interp
gradient-uneven cov quantile nanmax ptp bincount copysign fmod split_gates astype
"""
Z = np.array([1 + 2j, -0.5 + 0.25j, 3 - 1j])


def noise(rng, x):
    return rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if np.iscomplexobj(x) else 0)


def inner(gradients, directions):
    return sum(np.real(np.conj(g) * v).sum() for g, v in zip(gradients, directions, strict=True))


def assert_two_derivatives(f, arrays, rng):
    """A slope and a curvature, each along a random direction, against differences."""
    floats = [i for i, a in enumerate(arrays) if a.dtype.kind in "fc"]
    weights, u = noise(rng, np.asarray(f(*arrays))), [noise(rng, arrays[i]) for i in floats]

    def loss(*xs):
        return np.sin(inner([weights], [f(*xs)]) / scale)

    scale = 1 + abs(f(*arrays)).sum()
    for scalar in (loss, lambda *xs: inner(te.grad(loss, floats)(*xs), u)):
        v, gradients = {i: noise(rng, arrays[i]) for i in floats}, te.grad(scalar, floats)(*arrays)
        assert [g.dtype for g in gradients] == [arrays[i].dtype for i in floats]
        ahead, behind = (
            scalar(*(np.asarray(a + h * v[i]) if i in v else a for i, a in enumerate(arrays)))
            for h in (1e-6, -1e-6)
        )
        assert inner(gradients, v.values()) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_op_is_right_or_refused(case):
    rng = np.random.default_rng(0)
    drawn = case.draw(rng, sides=(2, 3))
    floats = [i for i, a in enumerate(drawn) if a.dtype.kind == "f"]
    refused = set()
    for chosen in {tuple(floats), tuple(floats[:1]), tuple(floats[-1:])}:  # real and complex inputs mix
        arrays = [np.asarray(a + 0.2j * noise(rng, a)) if i in chosen else a for i, a in enumerate(drawn)]
        try:
            value = case.f(*(te.tensor(a, i in floats) for i, a in enumerate(arrays))).data
        except TypeError as error:
            assert "complex" in str(error)
            refused.add(chosen)
            continue
        assert_allclose(value, case.f(*arrays), rtol=1e-11, atol=1e-12, strict=True)
        assert_two_derivatives(case.f, arrays, rng)
    assert (tuple(floats) in refused) == case.name.startswith(tuple(REAL_ONLY.split()))


def test_the_lists_name_real_ops():
    assert PRIMITIVES.keys() >= complex_numbers.HOLOMORPHIC | complex_numbers.NEED_NO_CONJUGATION


def test_the_gradient_points_uphill():
    z = te.tensor(Z, requires_grad=True)
    (z * z.conj()).real.sum().backward()
    assert_allclose(z.grad, 2 * Z, strict=True)
    assert te.grad(lambda z: (z**2).real)(1 + 2j) == 2 - 4j


def test_a_jvp_is_the_complex_derivative():
    assert_allclose(te.jvp(np.sin, (Z,), (Z[::-1],))[1], np.cos(Z) * Z[::-1])
    assert_allclose(te.jvp(lambda x: np.exp(1j * x), (0.5,), (1.0,))[1], 1j * np.exp(0.5j))


@pytest.mark.parametrize(
    "f", [np.arcsin, np.arccos, np.arccosh, np.arctanh, np.sqrt, np.log, lambda z: z**0.3]
)
@pytest.mark.parametrize("x", [-2.0, 2.0])
def test_along_a_branch_cut_the_slope_is_that_of_numpys_side(f, x):
    slope = te.jvp(lambda x: f(x + 0j), (x,), (1.0,))[1]
    assert slope == pytest.approx((f(x + 1e-6 + 0j) - f(x - 1e-6 + 0j)) / 2e-6)


def test_a_negative_base_with_a_complex_exponent():
    assert_allclose(te.jvp(lambda z: (-2) ** z, (Z,), (np.ones(3),))[1], (-2) ** Z * np.log(-2 + 0j))


def test_a_singular_determinant():
    a = np.outer(Z[:2], [1, 2j])
    assert_allclose(
        te.grad(lambda a: np.linalg.det(a).real)(a).conj(), [[a[1, 1], -a[1, 0]], [-a[0, 1], a[0, 0]]]
    )


@pytest.mark.parametrize("f", [abs, np.angle, lambda z: np.sign(z).real, np.linalg.norm])
def test_the_origin_is_a_kink_with_slope_zero(f):
    assert te.grad(lambda z: f(z).sum())(np.zeros(2, complex)).tolist() == [0, 0]


def test_scalars_take_the_precision_of_the_tensor():
    x = te.tensor(np.ones(2, np.float32), requires_grad=True)
    results = [x * 1j, x * np.exp(0.5j), np.append(x, 1j), te.tensor([x, [1j, 2]]), np.fft.fft(x)]
    assert {z.dtype for z in results} == {np.dtype(np.complex64)}
    assert results[2].tolist() == [1, 1, 1j] and results[3].tolist() == [[1, 1], [1j, 2]]
    sum(abs(z).sum() for z in results).backward()
    assert x.grad.dtype == np.float32


def test_the_parts_can_be_written():
    def f(x):
        z = np.zeros(3, complex, like=x)
        z.real, z.imag[1:] = x, 2 * x[:2]
        return z

    value, pullback = te.vjp(f, np.array([1.0, 2, 3]))
    assert value.tolist() == [1, 2 + 2j, 3 + 4j]
    assert pullback(np.array([1, 10j, 100j]))[0].tolist() == [21, 200, 0]


def test_a_users_rule_is_written_as_for_real_numbers():
    cube = te.Op("cube", lambda z: z**3, lambda g, out, z: g * 3 * z**2)
    power = te.Op("power", lambda z: abs(z) ** 2, lambda g, out, z: g * 2 * np.conj(z))
    assert_two_derivatives(lambda z: cube(z) + power(z), [Z], np.random.default_rng(0))


def test_what_where_discards_stays_out():
    with np.errstate(all="ignore"):
        slope = te.grad(lambda z: np.where(z != 0, 1 / z, 0).real.sum())(np.array([0, 1j]))
    assert_allclose(slope, [0, 1])


@pytest.mark.filterwarnings("error:te.jit will run")
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_compiled(dtype):
    def loss(z, x):
        wave = np.fft.ifft(np.fft.fft(z * np.exp(1j * x)) * (0.5 - 2j)) + x[::-1]
        return abs(np.outer(wave, z.conj()) @ z).sum() + np.angle(wave[0]) * wave.imag.mean() + wave[1:].var()

    plain = te.value_and_grad(loss, (0, 1))
    compiled = te.jit(plain)
    for z in (Z.astype(dtype), (Z**2).astype(dtype)):
        (value, gradients), (expected, wanted) = compiled(z, z.real), plain(z, z.real)
        for a, b in zip([value, *gradients], [expected, *wanted]):
            assert_allclose(a, b, rtol=1000 * np.finfo(dtype).eps, strict=True)


@pytest.mark.filterwarnings("error:te.jit will run")
def test_a_python_complex_number_can_be_traced():
    def wave(omega, t):
        slope = te.grad(lambda t: (t * np.exp(1j * omega) + t * (1j * omega)).imag.sum())(t)
        return slope * np.exp(1j * omega * t) * (2j * omega).imag + abs(1j * t[0] + omega), 1j * omega

    compiled, t = te.jit(wave), np.arange(3, dtype=np.float32)
    for omega in (0.5, 2.0, 3.0):
        (found, number), (expected, wanted) = compiled(omega, t), wave(omega, t)
        assert_allclose(found, expected, rtol=1e-6, strict=True)
        assert (number, type(number)) == (wanted, complex)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda z: z.sum().backward(), "must be real"),
        (lambda z: te.grad(np.sin)(z[0]), "must be real"),
        (lambda z: te.jacobian(lambda x: x * 1j)(z.real), "Stack the .real and .imag"),
        (lambda z: te.hessian(abs)(z[0]), "Stack the .real and .imag"),
        (lambda z: z.real.copy().__setitem__(0, z[0]), "dtype=complex"),
        (lambda z: te.tensor(Z, dtype=float), "cannot hold complex"),
        (lambda z: z.real.copy().__setitem__(slice(2), [1j, 2]), "dtype=complex"),
        (lambda z: te.jvp(np.sin, (Z.real,), (Z,)), "the tangent is complex"),
        (lambda z: te.nn.Linear(3, 1)(z.detach()), "cannot hold complex"),
        (lambda z: te.nn.MLP([3, 1]).predict(z[None]), "complex"),
        (lambda z: cmath.exp(z[0]), "np.exp"),
        (lambda z: te.nn.mse_loss(z, Z.real), "not complex"),
        (lambda z: te.nn.mse_loss(z.real, z), "not complex"),
    ],
)
def test_what_would_lose_a_part_is_refused(call, advice):
    with pytest.raises(TypeError, match=advice):
        call(te.tensor(Z, requires_grad=True))
