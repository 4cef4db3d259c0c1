"""The op table on the GPU, against the CPU; and what happens where the two meet."""

import copy
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tests.gpu import stand_in
from tests.gpu.models import cuda, mlp, points
from tests.ops.table import CASES

# A determinant's gradient branches on singularity, a mask is counted, and a view is compared with its base.
WAITING = ("det", "index-mask", "write-in-place", "write-through-a-view")


def derivatives(f, order):
    """The function that gives f's value, its gradients and, for order 2, a product of its Hessian."""

    def scalar(*xs):
        return np.sin(f(*xs) / 4 + 1).sum()

    def results(*xs):
        floats = [i for i, x in enumerate(xs) if x.dtype.kind == "f"]
        first = te.grad(scalar, floats)
        second = te.grad(lambda *xs: sum(np.sin(g).sum() for g in first(*xs)), floats)
        return [+f(*xs), *first(*xs), *(second(*xs) if order == 2 else ())]

    return results


def assert_close(found, expected, tolerance):
    for a, b in zip(found, expected, strict=True):
        assert a.device == "cuda"
        assert_allclose(a.numpy(), b.numpy(), rtol=tolerance, atol=tolerance / 10, strict=True)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_two_derivatives_match_the_cpu(gpu, case):
    arrays, f = case.draw(np.random.default_rng(0), sides=(2, 3)), derivatives(case.f, order=2)
    with gpu.traffic() as seen:
        found = f(*map(cuda, arrays))
    assert_close(found, f(*map(te.tensor, arrays)), 1e-9)
    assert seen.trips == 0 or case.name.startswith(WAITING)


@pytest.mark.filterwarnings("error:te.jit will run")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_compiled_in_float32_matches_the_cpu(gpu, case):
    f = derivatives(case.f, order=1)
    compiled = te.jit(f)
    first = case.draw(np.random.default_rng(1), np.float32, sides=(3, 3))
    second = [np.array(a * np.float32(0.95)) if a.dtype.kind == "f" else a for a in first]
    for arrays in (first, second):
        found = compiled(*map(cuda, arrays))
        assert_close(found, f(*map(te.tensor, arrays)), 2e-4)
        assert found[0].op is None  # so the program did not fail and leave the call to run plain
    assert compiled.explain().count("through CuPy") == 1


def test_a_gradient_flows_back_across_devices(gpu):
    x = te.tensor([1.0, 2.0], requires_grad=True)
    there = x.to("cuda")
    assert type(there.data) is gpu.cupy.ndarray
    assert "device='cuda'" in repr(there)
    ((there**2).to("cpu") * x).sum().backward()
    assert_array_equal(x.grad, [3.0, 12.0], strict=True)


@pytest.mark.parametrize("there", [3.0, [1.0, 2.0]])
def test_a_scalar_on_the_host_may_join_in_and_gets_its_gradient_there(gpu, there):
    x = te.tensor([1.0, 2.0], requires_grad=True)
    ((x * x).sum() * cuda(there)).sum().backward()
    assert_array_equal(x.grad, [6.0, 12.0], strict=True)


def test_what_where_discards_stays_out_of_the_gradient(gpu):
    x = cuda([-1.0, 4.0], requires_grad=True)
    np.where(x > 0, np.sqrt(x), 0).sum().backward()
    assert x.grad.tolist() == [0, 0.25]


def test_editing_data_leaves_the_graph_alone(gpu):
    w, buffer = cuda([3.0], requires_grad=True), gpu.cupy.asarray(np.array([2.0]))
    y = (w * w * buffer).sum()
    w.data -= 1
    buffer[...] = 100
    y.backward()
    assert (w.tolist(), w.grad.tolist()) == ([2], [12])


def test_a_users_op_and_the_derivative_functions(gpu):
    cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    x = gpu.cupy.asarray(np.array([1.0, 2.0]))
    assert_allclose(te.hessian(lambda x: cube(x).sum())(x).get(), [[6, 0], [0, 12]])
    assert_allclose(te.jvp(cube, (x,), (np.ones(2),))[1].get(), [3, 12])


def test_copies_stay_on_the_gpu(gpu):
    x = cuda([1.0, 2.0], requires_grad=True)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        twin.data += 1
        assert (twin.device, twin.tolist(), x.tolist()) == ("cuda", [2, 3], [1, 2])


@pytest.mark.parametrize("stack", [(), (2,)])
def test_a_failed_factorisation_gives_no_plausible_matrix(gpu, stack):
    singular, indefinite = (cuda(np.broadcast_to([[1.0, 2], [2, d]], (*stack, 2, 2))) for d in (4, 1))
    solved = np.linalg.solve(singular, cuda([1.0, 0]))
    for result in (solved, np.linalg.inv(singular), np.linalg.cholesky(indefinite)):
        assert not np.isfinite(result.numpy()).all()


KEYS = {
    "first": lambda i: i,
    "last": lambda i: (..., i),
    "after a new axis": lambda i: (None, slice(None), i),
    "after a mask": lambda i: (np.array([[True, True, False], [False] * 3]), i),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("bad", [4, -5])
def test_a_position_out_of_range_never_wraps(gpu, key, bad):
    array, positions = np.arange(24.0).reshape(2, 3, 4), np.array([0, bad])
    with pytest.raises(IndexError) as expected:
        array[key(positions)]
    x = cuda(array, requires_grad=True)
    for table, given in ((x, positions), (x, positions.tolist()), (x.astype(int), cuda(positions))):
        with pytest.raises(IndexError, match=str(expected.value)):
            table[key(given)]

    picked = x[key(cuda(positions))]
    picked.sum().backward()
    assert np.isnan(picked.numpy()).all()
    assert np.isnan(x.grad.get()).any()
    assert_array_equal(x[key(cuda([0, -2]))].numpy(), array[key([0, -2])])


@pytest.mark.parametrize(
    "f",
    [
        np.add,
        np.matmul,
        np.linalg.solve,
        lambda a, b: a < b,
        lambda a, b: np.concatenate([a, b]),
        lambda a, b: np.where(a > 0, a, b),
        lambda a, b: np.einsum("ij,jk", a, b),
    ],
)
def test_mixed_devices_say_what_to_do(gpu, f):
    there, here = cuda(np.eye(2)), te.tensor(np.eye(2))
    for pair in ((there, here), (here, there), (there, np.eye(2))):
        with pytest.raises(TypeError, match=r"different devices.*\.to\('cuda'\)"):
            f(*pair)


def test_a_model_and_its_input_on_different_devices(gpu):
    x, _ = points()
    for model, given in ((mlp().to("cuda"), x), (mlp(), cuda(x))):
        with pytest.raises(TypeError, match="different devices"):
            model(given)


def test_without_cupy_the_error_names_both_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    model = mlp()
    for x in (te.tensor(1.0), model):
        with pytest.raises(ImportError, match=r"pip install.*\[cuda13\].*\[cuda12\]"):
            x.to("cuda")
    assert {p.device for p in model.parameters()} == {"cpu"}


def test_without_a_driver_the_error_says_what_to_check(monkeypatch):
    def asarray(a):
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")

    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(stand_in, "asarray", asarray)
    with pytest.raises(RuntimeError, match=r"cannot use a GPU.*InsufficientDriver.*nvidia-smi"):
        mlp().to("cuda")
