"""Scalar code in the style of micrograd."""

import operator

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Value


def test_data_and_grad_behave_as_numbers():
    v = Value(3)
    (v * v).backward()
    v.data -= 0.1 * v.grad
    assert f"{v.data:.2f} {v.grad}" == "2.40 6.0"
    assert isinstance(v.data, float) and v.data > 2 and round(v.grad) == 6
    v.grad = 0
    v.grad += 1
    (2 / v).backward()
    assert v.grad == pytest.approx(1 - 2 / 2.4**2)


def test_results_are_values_of_the_same_engine():
    v = Value(2.0, name="v")
    total = v
    total += 1
    assert isinstance(total, Value) and isinstance(v, te.Tensor) and v.data == 2
    assert not isinstance(v * np.ones(2), Value) and not isinstance(2.0, Value)
    assert (total._prev, total._op, v._prev, v._op) == ({v}, "add", set(), "")


def test_what_is_not_one_number_is_refused():
    with pytest.raises(ValueError, match=r"\(2,\)"):
        Value([1, 2])
    with pytest.raises(TypeError, match=r"te\.Op"):
        Value(1.0, (Value(2.0),))


def test_labels_and_printing():
    a = Value(2.0, label="a")
    b = a * 3
    assert (a.name, a.label, b.label) == ("a", "a", "")
    b.label = "b"
    assert repr(b) == "Value(6., name='b', op=multiply)"


def test_results_that_nobody_kept_are_still_in_the_graph():
    a = Value(2.0)
    loss = (a * 3).named("b") * 5
    loss.backward()
    (b,) = loss._prev
    assert (b.label, b.data, b.grad, b._prev) == ("b", 6, 5, {a}) and loss.inputs[0] is b


def test_a_backward_closure_is_refused():
    with pytest.raises(AttributeError, match=r"te\.Op"):
        Value(1.0)._backward = lambda: None


@pytest.mark.parametrize("combine", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_the_shortcut_for_two_scalars_records_what_the_long_way_does(combine):
    found = []
    for dtype in (np.float64, np.float32):  # only the first has the shortcut
        a, b = te.tensor(3, True, dtype), te.tensor(-2, True, dtype)
        out = combine(a, b)
        np.where(out > -9, out, 0).backward()
        out.backward()
        with te.no_grad():
            assert not combine(a, b).requires_grad
        found.append(
            (
                out.item(),
                out.op,
                out.inputs[0] is a,
                a.grad,
                b.grad,
                te.grad(te.grad(lambda x, b=b: combine(x, b) * x))(a).item(),
            )
        )
    assert found[0] == found[1]
