"""The contraction kernel and the layouts around it, on drawn shapes and strides.

The entries are small whole numbers, so every sum is exact in any order, and compiled must equal plain to the bit.
"""

import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinygrad_edu as te
from tests.compiler.cpu.test_native import FLOATS, fenced, generating_for, natively
from tinygrad_edu import nn
from tinygrad_edu.compiler.cpu import machine, program, routine, runtime, schedules
from tinygrad_edu.ops.windows import first_max, overlap_add, windows

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
seeds = st.integers(0, 2**32 - 1)
LENGTHS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 27]


def check(function, shapes, rng):
    dtype, at_end = FLOATS[rng.integers(2)], rng.integers(2)
    arrays = [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]
    results = natively(function, *(fenced(x, at_end) for x in arrays))
    for got, expected in zip(results, function(*arrays), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def strided(shape, rng):
    """The shape of an array, and a function that views it as `shape`: transposed, with gaps, reversed or repeated."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 1, 2, -1, 0], len(shape)).tolist()
    stored = [shape[axis] * abs(step) or 1 for axis, step in zip(order, steps)]
    key, back = tuple(slice(None, None, step or 1) for step in steps), np.argsort(order).tolist()
    return stored, lambda x: np.broadcast_to(x[key].transpose(back), shape)


def with_gradients(function):
    """The function that gives `function`'s result, and the gradients of a weighted sum of that."""

    def both(*arrays):
        inputs = [te.tensor(x, requires_grad=True) for x in arrays]
        out = function(*inputs)
        (out * (np.arange(out.size) % 5 - 2).reshape(out.shape).astype(out.dtype)).sum().backward()
        return out.value, *(x.grad for x in inputs)

    return both


@settings(max_examples=40)
@given(seeds)
def test_stacks_of_matrices(seed):
    rng = np.random.default_rng(seed)
    (m, k, n), stack = rng.choice(LENGTHS, 3).tolist(), rng.integers(1, 6, 2).tolist()
    stacks = [[length if rng.integers(4) else 1 for length in stack][rng.integers(3) :] for _ in "ab"]
    (a, view_a), (b, view_b) = strided((*stacks[0], m, k), rng), strided((*stacks[1], k, n), rng)
    check(lambda a, b: [view_a(a) @ view_b(b)], [a, b], rng)


@settings(max_examples=40)
@given(seeds)
def test_einsums(seed):
    rng = np.random.default_rng(seed)
    lengths = dict(zip("abcde", rng.choice(LENGTHS[:-2], 5).tolist()))
    terms = [
        "".join(rng.permutation([*lengths])[: rng.integers(1, 5)]) for _ in range(rng.choice([1, 2, 2, 2, 3]))
    ]
    result = "".join(label for label in rng.permutation(sorted({*"".join(terms)})) if rng.integers(3))
    shapes, views = zip(*(strided([lengths[label] for label in term], rng) for term in terms))
    subscripts = f"{','.join(terms)}->{result}"

    def einsum(*arrays):
        return [np.einsum(subscripts, *(te.tensor(view(x)) for view, x in zip(views, arrays))).value]

    check(einsum, shapes, rng)


def convolution(rng, examples=None):
    """A drawn convolution with a ReLU and pooling, and the shapes of its input and its weight."""
    size, stride, dilation, padding = (tuple(rng.integers(1, top, 2).tolist()) for top in (4, 3, 3, 3))
    groups, (inputs, outputs) = rng.choice([1, 1, 2, 5]), rng.choice(LENGTHS[:-2], 2)
    image = [(k - 1) * d + s + rng.integers(1, 12) for k, d, s in zip(size, dilation, stride)]
    pooling = {"size": (2, 2), "stride": (int(rng.integers(1, 3)), 2), "dilation": (1, 1)}

    def function(x, weight):
        x = np.pad(x, [(0, 0), (0, 0), *((n - 1, n - 1) for n in padding)])
        patches = windows(x, size=size, stride=stride, dilation=dilation)
        z = np.einsum(
            "ngcijyx,gocij->ngoyx",
            patches.reshape(len(x), *weight.shape[::2][:2], *patches.shape[2:]),
            weight,
        )
        patches = windows(te.relu(z.reshape(len(x), -1, *z.shape[3:])), **pooling)
        return first_max(
            patches.reshape(*patches.shape[:2], 4, *patches.shape[4:]), axis=(2,), keepdims=False
        )

    shapes = [(examples or rng.choice(LENGTHS), groups * inputs, *image), (groups, outputs, inputs, *size)]
    return with_gradients(function), shapes


@settings(max_examples=20)
@given(seeds)
def test_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    check(*convolution(rng), rng)


@pytest.mark.parametrize("stride", [1, 3])
def test_a_convolution_that_fits_in_registers(stride):
    def function(x, weight):
        return np.einsum("nix,i->nx", windows(x, size=(2,), stride=(stride,), dilation=(1,)), weight)

    check(with_gradients(function), [(2, 5), (2,)], np.random.default_rng(0))


@settings(max_examples=25)
@given(seeds)
def test_adding_up_windows(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 3)
    size, places, stride, dilation = (tuple(rng.integers(1, top, n).tolist()) for top in (4, 10, 4, 3))
    lengths = [
        (k - 1) * d + (p - 1) * s + int(rng.integers(1, 3))
        for k, p, s, d in zip(size, places, stride, dilation)
    ]
    shape, view = strided((*rng.choice(LENGTHS, rng.integers(3)).tolist(), *size, *places), rng)
    check(
        lambda x: [overlap_add(view(x), lengths=tuple(lengths), stride=stride, dilation=dilation)],
        [shape],
        rng,
    )


@settings(max_examples=30)
@given(seeds)
def test_loops_follow_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice(LENGTHS[:-2], 4).tolist()
    (a, view_a), (b, view_b), axis = strided(shape, rng), strided(shape, rng), int(rng.integers(4))

    def function(a, b):
        a, b = view_a(a), view_b(b)
        c = np.where(a > 0, a * b, a.max(axis, keepdims=True))
        c[0] = 1
        joined = np.concatenate([c, a * 2], axis)
        return (
            joined,
            c.sum((axis, axis - 1)),
            (a + 1).reshape(len(a), -1),
            b.copy(),
            np.stack([a * 2, b], axis),
        )

    check(function, [a, b], rng)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(7, 4100, 19), (3, 6000, 5), (13, 2053, 9), (70, 300, 50), (1, 4096, 1)]
)
@pytest.mark.parametrize("turned", [False, True])
def test_long_sums_in_blocks_and_gathered_panels(m, k, n, turned):
    shapes = [(m, k), (n, k) if turned else (k, n)]
    check(lambda a, b: [a @ (b.T if turned else b)], shapes, np.random.default_rng(0))


@settings(max_examples=8)
@given(seeds, st.sampled_from([19, 32]))
@example(0, 1)
def test_threads_never_add_to_the_same_entry(seed, examples):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime.threads, "_allowed", lambda: 3)
        patch.setattr(program, "runtime", runtime.Runtime)
        patch.setattr(routine, "_WORTH_SHARING", 0)
        patch.setattr(routine, "_WORTH_WAKING", 0)
        check(*convolution(rng, examples), rng)


@settings(max_examples=10)
@given(seeds)
def test_convolutions_with_the_schedules_of_large_ones(seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_LARGE": 0, "_BLOCK": 16, "_LONGEST_SUM": 32, "_CACHE": 1024}.items():
            patch.setattr(schedules, name, value)
        check(*convolution(rng), rng)


@pytest.mark.parametrize("features", ["", "+avx512f"])
def test_convolutions_at_other_vector_widths(features, monkeypatch):
    monkeypatch.setattr(
        machine.Target, "machine", lambda self, real=machine.Target.machine: real(machine.host())
    )
    with generating_for(machine.host()._replace(features=features)):
        for rng in map(np.random.default_rng, range(3)):
            check(*convolution(rng, 37), rng)


def test_large_stacks_of_matrices_are_left_to_blas():
    x = te.tensor(np.ones((1, 2, 300, 300), np.float32))
    for function in (np.matmul, lambda a, b: np.einsum("bhij,bhjk->bhik", a, b)):
        compiled = te.jit(function)
        assert (compiled(x, x).value == 300).all() and "through NumPy: nothing" not in compiled.explain()


@pytest.mark.parametrize(
    "pool", [nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1)]
)
def test_pooling_and_normalisation_leave_nothing_to_numpy(pool):
    def network():
        layers = nn.Conv2d(2, 5, 3, dtype=float, rng=0), nn.BatchNorm2d(5, dtype=float), nn.ReLU(), pool
        return with_gradients(nn.Sequential(*layers, nn.Softmax(1)))

    x = np.random.default_rng(0).normal(size=(9, 2, 8, 10))
    for got, expected in zip(natively(network(), x), network()(x), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12)


def test_a_convolution_stores_no_copy_of_its_windows():
    layer, x = nn.Conv2d(8, 8, 5, rng=0), np.ones((16, 8, 20, 20), np.float32)
    step = te.jit(with_gradients(layer))
    step(x)
    assert "through NumPy: nothing" in step.explain()
    assert max(node.size for task in step._entries[0].program.plan.steps for node in task.stores) <= x.size
