"""The machine code: its accuracy, its bounds, and other processors."""

import contextlib
import ctypes
import mmap
import platform
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as te
from tests.compiler.programs import programs
from tests.gpu import models
from tinygrad_edu import nn, optim
from tinygrad_edu.compiler.cpu import emit, machine, runtime

FLOATS = [np.float32, np.float64]


def natively(function, *arrays):
    compiled = te.jit(function)
    result = compiled(*arrays)
    assert "through NumPy: nothing" in compiled.explain()
    return result


def training_step(sizes, activation="tanh", dtype=np.float32):
    model = nn.MLP(sizes, activation, dtype=dtype, rng=0)
    return models.training_step(model, optim.Adam(model.parameters()))


def batch(rows, features):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, features)).astype(np.float32), rng.integers(0, 3, rows)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh])
def test_elementary_functions_are_within_four_ulp(function, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(50_000 * info.bits // 8), dtype)
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    with np.errstate(all="ignore"):
        spread = [
            rng.normal(centre, scale, 20_000) for centre, scale in [(0, 1), (0, 30), (1, 0.01), (0, 500)]
        ]
        x = np.concatenate([any_bits, special, *spread]).astype(dtype)
        exact = function(x.astype(np.longdouble))
        rounded, got = exact.astype(dtype), natively(function, x)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        assert (abs(got - exact) / np.spacing(abs(rounded)))[finite & (abs(rounded) < info.max)].max() <= 4


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3_000_001,), (3, 16_000), (50_000, 3)])
def test_long_sums_are_as_accurate_as_numpys(shape, dtype):
    x = np.full(shape, 0.1, dtype)
    for axis in (None, 0, -1):
        exact = np.float64(dtype(0.1)) * (x.size if axis is None else shape[axis])  # rounded only once
        ours, numpys = (abs(total / exact - 1).max() for total in (te.jit(np.sum)(x, axis), x.sum(axis)))
        assert ours <= max(numpys, 16 * np.finfo(dtype).eps)


# From float64 to int32 on ARM, NumPy has no one answer: it differs with the number's place in the array.
@pytest.mark.parametrize(("dtype", "integer"), [("f4", "i4"), ("f4", "i8"), ("f8", "i8")])
def test_numbers_that_fit_no_integer_become_what_they_do_in_numpy(dtype, integer):
    edges = [sign * 2.0**bits + step for sign in (1, -1) for bits in (31, 63) for step in (-1, -0.5, 0, 0.5)]
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.7, -2.7, *edges], dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(natively(lambda x: x.astype(integer), x), x.astype(integer))


def fenced(array, at_end):
    """A copy of `array` that touches a page which may be neither read nor written."""
    page = mmap.PAGESIZE
    length = array.nbytes + -array.nbytes % page
    memory = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    for fence in (0, page + length):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (length - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


sizes = st.integers(1, 20) | st.sampled_from([31, 32, 33, 65, 100])


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@settings(max_examples=60)
@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.sampled_from(FLOATS), st.booleans())
def test_products_and_loops_are_right_and_stay_in_bounds(m, k, n, turn_a, turn_b, dtype, at_end):
    rng = np.random.default_rng(0)
    shapes = [(k, m) if turn_a else (m, k), (n, k) if turn_b else (k, n), (m, n)]
    arrays = [rng.integers(-9, 9, shape).astype(dtype) for shape in shapes]  # whole numbers: sums are exact

    def function(a, b, c):
        c += (a.T if turn_a else a) @ (b.T if turn_b else b)
        return a.sum(0), b.max(1), a.T.copy(), b[::-1, ::-1] * 2

    ours = [fenced(x, at_end) for x in arrays]
    for got, expected in zip([*natively(function, *ours), *ours], [*function(*arrays), *arrays], strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("row", [-6, 5, 2**40, -(2**63)])
def test_a_row_out_of_range_raises_numpys_error(row):
    table, pick = np.arange(15.0).reshape(5, 3), te.jit(lambda table, rows: table[rows])
    np.testing.assert_array_equal(pick(table, np.array([-5, 4])), table[[0, 4]])
    with pytest.raises(IndexError, match=str(row)):
        pick(table, np.array([0, row]))


def test_an_array_changed_under_a_trace_is_noticed():
    x, total = np.arange(8.0), te.jit(lambda x: x.sum(0))
    assert total(x) == 28
    for changed in (x.reshape(2, 4), x[:4], x[::-1], x.view(np.int64), x.astype(">f8"), np.zeros(0)):
        np.testing.assert_array_equal(total(changed), changed.sum(0))


@pytest.mark.skipif(sys.platform == "win32", reason="kernels run on one thread there")
def test_long_kernels_give_the_same_bits_on_any_number_of_threads(monkeypatch):
    x, y = batch(97, 501)
    losses = []
    for threads in ("1", "3"):
        monkeypatch.setattr(runtime.threads, "_allowed", lambda threads=threads: int(threads))
        monkeypatch.setattr("tinygrad_edu.compiler.cpu.program.runtime", runtime.Runtime)
        step = te.jit(training_step([501, 131, 3]))
        losses.append([step(x, y).item() for _ in range(30)])
        assert ("on 3 threads" in step.explain()) == (threads == "3")
    plain = training_step([501, 131, 3])
    assert losses[0] == losses[1]
    np.testing.assert_allclose(losses[0], [plain(x, y).item() for _ in range(30)], rtol=1e-3)


def test_a_training_step_is_vector_code_throughout():
    step = te.jit(training_step([64, 64, 10]))
    step(*batch(32, 64))
    assert "through NumPy: nothing" in step.explain()
    lanes = machine.target().vector_bytes // 4
    assert f"@llvm.fmuladd.v{lanes}f32" in emit.as_module(step._entries[0].program.kernels)


@contextlib.contextmanager
def generating_for(target):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "target", lambda: target)
        yield


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="runs x86 code")
@settings(max_examples=40)
@given(programs)
def test_programs_without_avx(program):
    with generating_for(machine.host()._replace(cpu="x86-64", features="-avx,-avx2,-fma")):
        program.check()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("features", ["", "+avx512f"])
def test_code_for_other_vector_widths_is_right(features, dtype, monkeypatch):
    # The loops are written for that width, and then LLVM fits them to this processor.
    monkeypatch.setattr(
        machine.Target, "machine", lambda self, real=machine.Target.machine: real(machine.host())
    )
    x, y = batch(37, 21)
    plain, step = training_step([21, 35, 3], dtype=dtype), te.jit(training_step([21, 35, 3], dtype=dtype))
    with generating_for(machine.host()._replace(features=features)):
        for _ in range(3):
            assert step(x, y).item() == pytest.approx(plain(x, y).item(), rel=50 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (machine.Target("aarch64-unknown-linux-gnu", "generic", "+neon"), "fmla"),
        (machine.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), "zmm"),
    ],
)
def test_the_ir_compiles_for_other_processors(target, instruction, monkeypatch):
    step = te.jit(training_step([21, 35, 3], "gelu"))
    step(*batch(37, 21))
    machine.llvm().initialize_all_targets()
    machine.llvm().initialize_all_asmprinters()
    with generating_for(target):
        kernels = [
            kernel for part in step._entries[0].program.plan.steps for kernel in emit.kernels_for(part)
        ]
    assert instruction in target.machine().emit_assembly(machine.parse(emit.as_module(kernels)))
    assert "serve" in target.machine().emit_assembly(machine.parse(runtime.source()))


def recurrence(w):
    def step(h, x):
        h = np.where(h > 0, np.sin(h @ w), h / 2) + x
        return h, np.linalg.det(h[:2, :2])

    return te.scan(step, np.ones_like(w), np.linspace(-1, 1, 9))[1].sum()


@pytest.mark.parametrize("size", [3, 7])
def test_scans_on_other_processors(size, monkeypatch):
    w, f = np.random.default_rng(0).normal(size=(size, size)) / size, te.jit(te.grad(recurrence))
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    with generating_for(
        machine.host()._replace(cpu="x86-64", features="-avx,-avx2,-fma") if is_x86 else machine.host()
    ):
        np.testing.assert_allclose(f(w), te.grad(recurrence)(w), rtol=1e-9, atol=1e-12)
    machine.llvm().initialize_all_targets()
    machine.llvm().initialize_all_asmprinters()
    arm, program = machine.Target("aarch64-unknown-linux-gnu", "generic", "+neon"), f._entries[0].program
    kernels = [kernel for routine in (program, *program.bodies.values()) for kernel in routine.kernels]
    assert "fmla" in arm.machine().emit_assembly(machine.parse(emit.as_module(kernels)))


@pytest.mark.skipif(sys.platform == "win32", reason="kernels run on one thread there")
def test_a_scan_shares_its_long_kernels_among_threads(monkeypatch):
    monkeypatch.setattr(runtime.threads, "_allowed", lambda: 3)
    monkeypatch.setattr("tinygrad_edu.compiler.cpu.program.runtime", runtime.Runtime)
    w, f = np.random.default_rng(0).normal(size=(70, 70)) / 70, te.jit(te.grad(recurrence))
    np.testing.assert_allclose(f(w), te.grad(recurrence)(w), rtol=1e-9, atol=1e-12)
    assert "on 3 threads" in f.explain()
