"""NumPy's spellings work as in NumPy, and PyTorch's get an error that gives ours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn, optim

A = np.array([[1.5, 2.5, 4.0], [3.25, 7.0, 1.0]])
HINTS = {
    "t.view(-1)": "reshape",
    "t.unsqueeze(0)": "expand_dims",
    "t.masked_fill(t > 0, 0)": "np.where",
    "t.numel()": "t.size",
    "t.retain_grad()": "keeps its .grad",
    "t.flatten(1)": r"reshape\(len\(t\), -1\)",
    "t.flatten(start_dim=1)": "reshape",
    "t.sum(dim=0)": "axis=",
    "t.softmax(dim=0)": "axis=",
    "te.log_softmax(t, dim=0)": "axis=",
    "t.transpose(-2, -1)": r"\.mT",
    "t[None].transpose(1, 2)": r"swapaxes\(1, 2\)",
}


@pytest.mark.parametrize(("code", "ours"), HINTS.items())
def test_pytorchs_spelling_is_answered_with_ours(code, ours):
    with pytest.raises((AttributeError, TypeError, ValueError), match=ours):
        eval(code, {"t": te.tensor(A), "te": te})


def test_a_program_may_still_use_those_names():
    t = te.tensor(A)
    assert not hasattr(t, "view")
    t.view = 3
    assert t.view == 3


@pytest.mark.parametrize(
    "code",
    [
        "np.mean(t, dtype=int)", "t.mean(1, np.int32)", "np.var(t, dtype=int)", "np.std(t, dtype=int)",
        "np.size(t, (0, 1)) if isinstance(t, te.Tensor) else t.size",
        "t.astype(np.float32, order='C', casting='same_kind')",
        "t.astype(float, copy=False) is t", "t.transpose(0, 1)", "t.transpose(-1, -2)", "t.flatten('F')",
    ],
)  # fmt: skip
def test_numpys_arguments(code):
    found, expected = (np.asarray(eval(code, {"t": t, "np": np, "te": te})) for t in (te.tensor(A), A))
    assert_array_equal(found, expected, strict=True)


def test_a_cast_that_the_casting_rule_forbids():
    with pytest.raises(TypeError, match="casting='safe'"):
        te.tensor(A).astype(np.float32, casting="safe")


@pytest.mark.parametrize("f", [np.max, np.min, np.mean, te.logsumexp, lambda x: np.mean(x, where=x > 0)])
def test_float16_can_be_shared_among_more_entries_than_it_can_count(f):
    assert te.grad(f)(np.ones(66_000, np.float16)).sum(dtype=float) == pytest.approx(1, abs=0.01)


def test_float16_sums_and_squares_do_not_overflow_or_stall():
    assert te.softmax(np.ones(66_000, np.float16)).sum(dtype=float) == pytest.approx(1, abs=0.01)
    assert te.grad(lambda b: (np.ones((4096, 2, 2), np.float16) * b).max())(
        np.ones(2, np.float16)
    ).tolist() == [0.5, 0.5]
    x = np.float16([[-300, 300], [300, -300]])
    for layer in (nn.LayerNorm(2, dtype=np.float16), nn.BatchNorm1d(2, dtype=np.float16)):
        assert_array_equal(layer(x).numpy(), x / 300, strict=True)


@pytest.mark.parametrize(
    ("size", "dtype"), [(1e160, float), (4e307, float), (1e37, np.float32), (1e4, np.float16)]
)
def test_clipping_huge_gradients(size, dtype):
    w = te.tensor([0, 0], requires_grad=True, dtype=dtype)
    w.grad = [3 * size, 4 * size]
    assert optim.clip_grad_norm_([w], 1) == pytest.approx(5 * size)
    assert_allclose(w.grad, [0.6, 0.8], 4 * np.finfo(dtype).eps)
