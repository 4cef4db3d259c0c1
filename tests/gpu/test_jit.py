"""On the GPU too, a compiled call gives what the plain call would."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tests.gpu.models import assert_same_state, cuda, mlp, points, training_step
from tinygrad_edu import nn, optim
from tinygrad_edu.ops import PRIMITIVES

pytestmark = pytest.mark.filterwarnings("error:te.jit will run")


@pytest.fixture
def put(gpu):
    return lambda *values, dtype=float: gpu.cupy.asarray(np.array(values, dtype))


def test_a_new_number_does_not_trace_again_and_dead_calls_are_dropped(put):
    @te.jit
    def f(x, scale):
        np.sort(x)
        return np.where(x > 1, np.exp(x * scale) + 1, -x)

    for scale in (0.5, 2.0):
        expected = np.float32([-1, np.exp(2 * scale) + 1])
        assert_allclose(f(put(1, 2, dtype=np.float32), scale).get(), expected, rtol=1e-6, strict=True)
    assert f.explain().count("trace") == 1
    assert "exp" in f.explain()
    assert "sort" not in f.explain()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64])
def test_compiled_calls_keep_numpys_dtypes_and_special_values(put, dtype):
    def f(x, y):
        return [
            x * 2 + 0.5, x / 3, x + y, (x > 1) & (y < 2), x * np.float64(0.5), np.where(x, y, 0), np.maximum(y, x),
            y**2, np.sqrt(y), x.astype(np.float32), x // 2, x % 2, np.isnan(y), np.sign(y), np.minimum(y, np.inf),
        ]  # fmt: skip

    x, y = put(0, 1, 3, 100, dtype=dtype), put(np.nan, -np.inf, -2.5, 3, dtype=np.float32)
    with np.errstate(all="ignore"):
        expected = f(x.get(), y.get())
    for a, b in zip(te.jit(f)(x, y), expected):
        assert_allclose(a.get(), b, rtol=1e-6, strict=True)


def test_a_constant_may_stand_on_the_left(put):
    f = te.jit(lambda x: np.arange(2.0, like=x) @ (np.arange(2.0, like=x) - x))
    assert [f(put(5, y)).item() for y in (3, 4)] == [-2, -3]


def test_a_long_chain_of_writes(put):
    def f(x, state):
        for i in range(100):
            state += x * (i / 7)
        return state * 2

    state = put(0, 1)
    assert_allclose(te.jit(f)(put(1, 2), state).get(), np.array([9900, 19814]) / 7)
    assert_allclose(state.get(), np.array([4950, 9907]) / 7)


def test_a_new_learning_rate_and_a_move_between_devices(gpu, monkeypatch):
    here, there, (x, y) = mlp(), mlp().to("cuda"), points()
    optimizers = [optim.Adam(model.parameters()) for model in (here, there)]
    reference, step = training_step(here, optimizers[0]), te.jit(training_step(there, optimizers[1]))
    for lr, device in ((0.1, "cuda"), (0.01, "cuda"), (0.3, "cpu"), (0.2, "cuda")):
        optimizers[0].lr = optimizers[1].lr = lr
        there.to(device)
        assert_allclose(step(te.tensor(x).to(device).detach(), y).item(), reference(x, y).item(), rtol=1e-9)
        if lr == 0.01:
            assert step.explain().count("trace ") == 1
    assert_same_state(there, here)
    assert_same_state(*optimizers)


def test_a_step_may_move_its_own_batch(gpu):
    here, there, (x, y) = mlp(), mlp().to("cuda"), points()
    reference, inner = (training_step(m, optim.SGD(m.parameters(), 0.1)) for m in (here, there))
    step = te.jit(lambda x, y: inner(te.tensor(x).to("cuda"), y))
    assert_allclose(step.each(x.reshape(3, 8, 2), y.reshape(3, 8)).get(), [
        reference(x[i : i + 8], y[i : i + 8]).item() for i in (0, 8, 16)
    ], rtol=1e-9)  # fmt: skip
    assert step.explain().count("through CuPy") == 1


def test_results_share_no_memory(put):
    x = put(1, 2)

    @te.jit
    def f(x):
        y = x + 1
        return x.copy(), x[::-1].copy(), y, y.copy(), np.arange(2.0, like=x)

    for _ in range(2):
        results = f(x)
        for result in results:
            result += 10
        assert [r.tolist() for r in (x, *results)] == [
            [1, 2],
            [11, 12],
            [12, 11],
            [12, 13],
            [12, 13],
            [10, 11],
        ]


def swap(a, b):
    old = a.copy()
    a[...] = b
    b[...] = old
    return old


def through_a_view(a, b):
    head = a[:1]
    head += b[1]
    return a * 1


def old_and_new(a, b):
    reverse = a[::-1].copy()
    a *= b
    b += reverse
    return reverse, a + b


@pytest.mark.parametrize("f", [swap, through_a_view, old_and_new])
def test_writes_in_place(put, f):
    compiled, there, here = te.jit(f), (put(1, 2), put(3, 4)), (np.array([1.0, 2]), np.array([3.0, 4]))
    for _ in range(2):
        assert_array_equal(np.stack(list(compiled(*there))).get(), f(*here))
        assert_array_equal(np.stack(there).get(), here)


def test_arguments_that_overlap_run_plain(put):
    @te.jit
    def f(a, b):
        a += 1
        return a + b

    f(put(1, 2), put(3, 4))
    whole = put(1, 2, 3)
    assert f(whole[:2], whole[1:]).tolist() == [5, 6]


def test_a_failure_changes_nothing_and_draws_nothing(put):
    def make():
        rng, total, table = np.random.default_rng(0), put(0), cuda([1.0, 2.0])

        def f(rows):
            total[...] += rng.random()
            return table[rows].sum() * rng.random()

        return f, total

    (f, total), (plain, expected) = make(), make()
    f = te.jit(f)
    for g in (f, plain):
        g(np.array([0]))
        with pytest.raises(IndexError, match="index 2 is out of bounds"):
            g(np.array([2]))
    assert_allclose([f(np.array([1])).item(), total.item()], [plain(np.array([1])).item(), expected.item()])


def test_a_branch_on_state_follows_it(put):
    switch = put(1)
    f = te.jit(lambda x: x + 1 if switch[0] > 0 else x - 1)
    assert f(put(5)).tolist() == [6]
    switch[...] = -1
    assert f(put(5)).tolist() == [4]


def test_a_new_shape_or_dtype_traces_again(gpu):
    layer = nn.Linear(2, 1, rng=0).to("cuda")
    f = te.jit(layer)
    for x in (np.ones((3, 2), np.float32), np.ones((1, 2), np.float32), np.ones((1, 2), int)):
        assert_allclose(f(cuda(x)).numpy(), layer(cuda(x)).numpy(), rtol=1e-6, strict=True)
    assert f.explain().count("through CuPy") == 3


def test_temporaries_are_freed_on_the_way(put, monkeypatch):
    made, alive = [], []

    def forward(x):
        float(x[0])  # this cannot be traced, so the function is replayed whole
        alive.append(sum(reference() is not None for reference in made))
        out = x + 1
        made.append(weakref.ref(out))
        return out

    op = te.Op("watch", forward)
    monkeypatch.setitem(PRIMITIVES, "watch", op)  # or the walk would find the lists, and refuse
    f = te.jit(lambda x: op(op(op(op(x)))))
    f(put(1))
    made.clear(), alive.clear()
    assert f(put(1)).tolist() == [5]
    assert alive == [0, 1, 1, 1]


def test_a_scan_is_unrolled_even_if_it_runs_on_the_host(put):
    def f(x, rate):
        scale, _ = te.scan(lambda c, _: (c * rate, None), 1.0, length=3)
        return te.scan(lambda c, row: (c + row * scale, None), x[0], x)[0]

    compiled = te.jit(f)
    assert compiled(put([1.0], [2.0]), 2.0).get() == 25
    assert "scan" not in compiled.explain()
