"""A gradient belongs to the values as they were in the forward pass, whatever is edited afterwards."""

import itertools
import operator

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

sizes = pytest.mark.parametrize("n", [2, 20_000])  # large constants are copied by another path


@sizes
@pytest.mark.parametrize(
    "wrap", [lambda a: a, lambda a: a[::-1], memoryview, lambda a: pd.Series(a, copy=False)]
)
def test_a_refilled_constant(wrap, n):
    w, buffer = te.tensor(np.ones(n), requires_grad=True), np.full(n, 2.0)
    constant = wrap(buffer)
    y = (w * constant).sum()
    buffer[n // 2 :] = 100
    both = y + (w * constant).sum()
    expected = 2 + np.array(constant)
    buffer[:] = 0
    both.backward()
    assert_array_equal(w.grad, expected)


def test_refilled_positions_masks_lists_and_shapes():
    x = te.tensor([1.0, 2.0], requires_grad=True)
    positions, mask, weights, shape = np.array([0, 0]), np.array([True, False]), [10.0, 20.0], [2, 1]
    y = x[positions].sum() + np.where(mask, x, 0).sum() + (x * weights).reshape(shape).sum() + x[mask].sum()
    positions[:], mask[:], weights[:], shape[:] = 1, True, [0, 0], [1, 2]
    y.backward()
    assert_array_equal(x.grad, [14, 20])


def test_a_tensor_shares_nothing_with_its_source():
    source = np.array([1.0, 2.0])
    made = [te.tensor(source), te.tensor([0.0, 0.0]), np.take(source[None], te.tensor(0), axis=0)]
    made[1].data = source
    source[:] = 0
    assert [t.tolist() for t in made] == [[1, 2]] * 3


def subtract_in_place(w):
    w.data -= 1


def subtract_without_recording(w):
    with te.no_grad():
        w -= 1


@pytest.mark.parametrize("shape", [(), (1,), (20_000,)])
@pytest.mark.parametrize(
    "edit", [subtract_in_place, subtract_without_recording, lambda w: setattr(w, "data", 2)]
)
def test_a_weight_updated_before_backward(edit, shape):
    w = te.tensor(np.full(shape, 3.0), requires_grad=True)
    y = (w * w).sum()
    edit(w)
    y.backward()
    assert np.all(w.grad == 6) and np.all(w.data == 2)


@sizes
@pytest.mark.parametrize("hold", [lambda a: a, lambda a: a[None].T[:, 0], np.frombuffer, lambda a: a.flat])
def test_a_view_taken_before_the_forward_pass_stays_live_and_harmless(hold, n):
    w = te.tensor(np.full(n, 3.0), requires_grad=True)
    view = hold(w.data)
    y = (w * w).sum()
    view[:] = 5
    y = y + (w * w).sum()
    view[:] = 7
    y.backward()
    assert np.all(w.grad == 16) and np.all(w.data == 7)


@pytest.mark.parametrize("derive", [lambda t: t.T, lambda t: t[:], lambda t: t.reshape(2), te.Tensor.detach])
def test_a_derived_tensor_shares_no_edits(derive):
    x = te.tensor([1.0, 2.0], requires_grad=True)
    held = x.data
    y = derive(x)
    held[0] = 5
    y.data[1] = 7
    x.numpy()[:] = 0
    assert (x.tolist(), y.tolist()) == ([5, 2], [1, 7])


def test_an_edited_output_does_not_reach_its_rule():
    x = te.tensor([0.0], requires_grad=True)
    y = np.exp(x)
    y.data[:] = 9
    y.backward()
    assert x.grad == 1


def test_a_weight_updated_before_a_second_derivative():
    w = te.tensor(3.0, requires_grad=True)
    _, pullback = te.vjp(lambda x: w * w * x, te.tensor(1.0))
    w.data -= 1
    pullback(1.0)[0].backward()
    assert w.grad == 6


def test_no_two_gradients_share_memory():
    a, b = (te.tensor(np.ones(4), requires_grad=True) for _ in "ab")
    nodes = [a, b, c := a + b, d := c.reshape(2, 2), e := d.T]
    e.sum().backward()
    assert not any(np.shares_memory(x.grad, y.grad) for x, y in itertools.combinations(nodes, 2))
    a.grad *= 0
    c.grad[:] = 5
    assert (a.grad.sum(), b.grad.sum(), c.grad.sum()) == (0, 4, 20)


def test_an_edited_gradient_is_added_to_and_a_kept_one_is_left_alone():
    x = te.tensor([1.0, 2.0], requires_grad=True)
    x.sum().backward()
    kept = x.grad
    kept[0] = 10
    x.sum().backward()
    assert (x.grad.tolist(), kept.tolist()) == ([11, 2], [10, 1])


def test_reading_entries_in_a_loop_writes_into_no_other_gradient():
    x = te.tensor([1.0, 2.0], requires_grad=True)
    first = x[0] + x[0] + x[[1, 1]].sum() + x[1]
    y = x + 0
    (first + (y * [1, 1]).sum()).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([3, 4], [1, 1])


@pytest.mark.parametrize("name", ["data", "grad"])
def test_assignment_keeps_shape_and_dtype(name):
    x = te.tensor([1, 2], requires_grad=True, dtype=np.float32)
    setattr(x, name, np.array([3.0, 4.0]))
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        setattr(x, name, np.ones(3))
    assert_array_equal(getattr(x, name), np.float32([3, 4]), strict=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod", "floordiv", "matmul"])
def test_augmented_assignment(name):
    update, start, other = getattr(operator, f"i{name}"), np.array([[5.0]]), np.array([[2.0]])
    expected = getattr(operator, name)(start, other)
    t, p = te.tensor(start, requires_grad=True), nn.Parameter(start)
    h = t * 1
    assert update(h, other) is h and h.data == expected and t.data == start
    for leaf in (t, p):
        with pytest.raises(RuntimeError, match=r"w\.data -=.*no_grad"):
            update(leaf, other)
        assert leaf.data == start
    with te.no_grad():
        assert update(p, other) is p and p.data == expected
