"""Every case in the table, against NumPy, against numerical derivatives, and against its compiled self."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tests.ops.table import CASES
from tinygrad_edu import verify

every_case = pytest.mark.parametrize("case", CASES, ids=str)


def floats(arrays):
    return [i for i, a in enumerate(arrays) if a.dtype.kind == "f"]


def value_and_gradients(f, arrays):
    """The value, then the gradients of a sum in which every entry has a weight of its own."""
    tensors = [te.tensor(a, requires_grad=True) if a.dtype.kind == "f" else a for a in arrays]
    out = f(*tensors)
    (out * np.cos(np.arange(out.size, dtype=out.dtype)).reshape(out.shape)).sum().backward()
    return [out.data, *(tensors[i].grad for i in floats(arrays))]


@every_case
@settings(max_examples=4)
@given(rng=st.integers(0, 2**32).map(np.random.default_rng))
def test_values_derivatives_and_dtypes(case, rng):
    arrays = case.draw(rng, sides=(1, 3))
    before = [a.copy() for a in arrays]

    value, *gradients = value_and_gradients(case.f, arrays)
    assert_allclose(value, case.f(*arrays), rtol=1e-12, atol=1e-13, strict=True)
    assert [g.shape for g in gradients] == [arrays[i].shape for i in floats(arrays)]
    # The sine keeps a linear op's second derivative from being 0, so that its rule's rule is checked too.
    if value.size:
        assert verify.gradcheck(lambda *xs: np.sin(case.f(*xs) / 4), *arrays, order=2, rng=rng).compared

    single = [a.astype(np.float32) if a.dtype.kind == "f" else a for a in arrays]
    value32, *gradients32 = value_and_gradients(case.f, single)
    assert (value32.dtype == np.float32) == case.keeps_dtype
    assert all(g.dtype == np.float32 for g in gradients32)
    for rough, exact in zip([value32, *gradients32], [value, *gradients]):
        assert_allclose(rough, exact, rtol=1e-3, atol=1e-4)

    for a, original in zip(arrays, before):
        assert_array_equal(a, original)


@every_case
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, for the mean of nothing
def test_empty_arrays_behave_as_in_numpy(case):
    if case.name.startswith("norm") and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("older NumPy refuses some norms of nothing, which are 0")
    for seed in range(4):
        arrays = case.draw(np.random.default_rng(seed), sides=(0, min(seed, 1)))
        try:
            expected = case.f(*arrays)
        except (ValueError, IndexError):
            with pytest.raises((ValueError, IndexError)):
                value_and_gradients(case.f, arrays)
            continue
        value, *gradients = value_and_gradients(case.f, arrays)
        assert_allclose(value, expected, rtol=1e-12, atol=1e-13, strict=True)
        assert [g.shape for g in gradients] == [arrays[i].shape for i in floats(arrays)]


@every_case
def test_whole_numbers_give_numpys_values(case):
    arrays = case.draw(np.random.default_rng(0), sides=(2, 3))
    arrays = [np.array(np.ceil(a), int) if a.dtype.kind == "f" else a for a in arrays]
    with np.errstate(all="ignore"):
        try:
            expected = case.f(*arrays)
        except ValueError:
            with pytest.raises(ValueError):
                case.f(*map(te.tensor, arrays))
            return
        assert_allclose(case.f(*map(te.tensor, arrays)).data, expected, atol=1e-12, strict=True)


@every_case
def test_compiled_equals_plain(case):
    rng = np.random.default_rng(list(case.name.encode()))
    dtype = rng.choice([np.float32, np.float64])
    first = case.draw(rng, dtype, sides=(2, 5))
    second = [a * dtype(1.01) if a.dtype.kind == "f" else np.flip(a).copy() for a in first]

    def plain(*arrays):
        return value_and_gradients(case.f, arrays)

    compiled, tolerance = te.jit(plain), 100 * np.finfo(dtype).eps
    for arrays in (first, second, first):
        for found, expected in zip(compiled(*arrays), plain(*arrays), strict=True):
            assert_allclose(found, expected, atol=tolerance * (1 + abs(expected).max()), rtol=0, strict=True)
    assert compiled.explain().startswith("trace 1") and "uncompiled" not in compiled.explain()
    if case.native:  # a lowering that stops being used still gives the right result, only slowly
        assert "through NumPy: nothing" in compiled.explain()


@every_case
def test_vmap_equals_a_loop(case):
    """With every input batched, and with each alone; in values, and in gradients from inside and from outside."""
    first = case.draw(np.random.default_rng(0), sides=(2, 3))
    examples = [first, *([a * k if a.dtype.kind == "f" else np.flip(a) for a in first] for k in (1.01, 0.99))]
    everything = range(len(first))
    for mapped in [everything, *([i] for i in everything if len(first) > 1)]:
        axes = tuple(0 if i in mapped else None for i in everything)
        rows = [[(example if i in mapped else first)[i] for i in everything] for example in examples]
        args = [np.stack([row[i] for row in rows]) if i in mapped else first[i] for i in everything]

        def loss(*xs):
            return np.sin(case.f(*xs)).sum()

        gradient = te.grad(loss, floats(first))
        assert_allclose(
            te.vmap(case.f, axes)(*args), np.stack([case.f(*row) for row in rows]), 1e-12, 1e-13, strict=True
        )
        looped = [np.stack(column) for column in zip(*(gradient(*row) for row in rows))]
        outside = te.grad(lambda *xs, axes=axes: te.vmap(loss, axes)(*xs).sum(), floats(first))(*args)
        for i, each, summed, expected in zip(floats(first), te.vmap(gradient, axes)(*args), outside, looped):
            assert_allclose(each, expected, 1e-10, 1e-12, strict=True)
            assert_allclose(summed, expected if i in mapped else expected.sum(0), 1e-10, 1e-12, strict=True)
