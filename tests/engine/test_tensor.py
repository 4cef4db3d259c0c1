"""Making tensors, running backward, and the errors on the way."""

import copy
import math
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn, optim


def leaf(data, **settings):
    return te.tensor(data, requires_grad=True, **settings)


def test_leaves_accumulate_and_intermediates_hold_the_latest_pass():
    x = leaf(1.0)
    z = x * 2
    y = z * 3
    assert x.grad is None
    y.backward()
    y.backward()
    assert (x.grad, z.grad, y.grad) == (12, 3, 1)


def test_a_node_with_many_paths_is_visited_once():
    y = x = leaf(1.0)
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad == 2.0**200


def test_a_given_gradient_is_copied_and_cast():
    x, g = leaf([1, 2], dtype=np.float32), np.array([3.0, 4.0])
    (x + 0).backward(g)
    g[:] = 0
    assert_array_equal(x.grad, np.float32([3, 4]), strict=True)


def test_backward_explains_what_it_lacks_and_changes_nothing():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \(2,\).*\.sum\(\)"):
        (x * 2).backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        (x * 2).backward([1, 1, 1])
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        x.detach().sum().backward()
    broken = te.Op("broken", np.sin, lambda g, out, x: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (broken(leaf(1.0)) + x.sum()).backward()
    assert x.grad is None


@pytest.mark.parametrize("data", [3, [3], np.array([3], np.uint8), np.int32(3), pd.Series([3]), range(3, 4)])
def test_whole_numbers_get_float_gradients(data):
    x = leaf(data)
    (x / 2).sum().backward()
    assert x.dtype == np.float64
    assert x.grad == te.grad(lambda x: (x / 2).sum())(np.asarray(data)) == 0.5


def test_an_integer_tensor_cannot_want_a_gradient():
    with pytest.raises(TypeError, match="int64"):
        leaf([1], dtype=np.int64)
    with pytest.raises(TypeError, match="astype"):
        te.tensor([1]).requires_grad = True


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * 0.5,
        lambda x: x / np.sqrt(2),
        lambda x: np.sqrt(2) * x,
        lambda x: np.float64(2) ** x,
        lambda x: np.int64(2) - x,
        lambda x: x ** np.int64(2),
        lambda x: x.mean(),
        lambda x: x.sum() / np.float64(3),
        lambda x: np.float64(3) / x.sum(),
        lambda x: x * (x > 1),
        lambda x: np.where(x > 1, x, np.float64(0)),
        lambda x: np.clip(x, np.float64(0), np.int64(1)),
        lambda x: np.hypot(np.float64(1), x),
        lambda x: np.std(x, ddof=np.int64(1)),
        lambda x: np.linalg.norm(x, np.float64(3)),
        lambda x: np.diff(x, prepend=0),
        lambda x: np.append(x, 1.0),
        lambda x: np.hstack([0, x]),
        lambda x: np.kron(2.0, x),
        lambda x: np.einsum(",i", 2.0, x),
        lambda x: np.stack([x[0], np.float64(1)]),
        lambda x: te.leaky_relu(x, np.float64(0.1)),
    ],
)
def test_scalars_take_the_tensors_dtype(f):
    x = leaf([1, 2], dtype=np.float32)
    y = f(x)
    y.sum().backward()
    assert y.dtype == y.grad.dtype == x.grad.dtype == np.float32


def test_scalars_promote_whole_number_tensors_as_in_numpy():
    pixels = te.tensor([200], dtype=np.uint8)
    assert (pixels * np.int64(2)).item() == 400
    assert (pixels / np.float32(255)).dtype == np.float32


def test_long_sums_in_narrow_floats_stay_accurate():
    rows = np.full((1_000_000, 2), 0.1, np.float32)
    assert te.grad(lambda b: (rows * b).sum())(np.ones(2, np.float32)) == pytest.approx(1e5, rel=1e-6)
    assert te.grad(np.mean)(np.ones(2**17, np.float16))[0] == 2**-17


def test_arrays_promote_the_value_but_not_the_gradient():
    x = leaf([1, 1], dtype=np.float32)
    y = np.array([2.0, 3.0]) * x
    y.sum().backward()
    assert isinstance(y, te.Tensor) and y.dtype == np.float64
    assert_array_equal(x.grad, np.float32([2, 3]), strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda t: np.sum([t, t]),
        lambda t: np.mean((t[0], t[1])),
        lambda t: np.eye(2).dot(t),
        lambda t: te.tensor(t),
        lambda t: te.Value(t[0]),
        lambda t: te.softmax([t[0], t[1]]),
        lambda t: t * [t[0], 1],
        lambda t: np.array(t),
        lambda t: np.array([t[0], t[1]], dtype=object),
        lambda t: np.full(2, t[0]),
        lambda t: pd.DataFrame(np.eye(2)) @ t,
        lambda t: operator.setitem(np.zeros(2), slice(None), t),
    ],
)
def test_no_gradient_is_dropped_on_the_way_to_an_array(f):
    with pytest.raises(TypeError, match="drop its gradient"):
        f(leaf([1.0, 2.0]))


@pytest.mark.parametrize(
    "f", [math.exp, float, copy.deepcopy, copy.copy, lambda t: operator.setitem(np.zeros(2), 0, t)]
)
def test_no_gradient_is_dropped_inside_grad(f):
    with pytest.raises((TypeError, ValueError)) as caught:
        te.grad(lambda t: t + f(t))(1.0)
    assert "drop t's gradient" in str(caught.value.__cause__ or caught.value)


def test_the_exits():
    x = leaf([2.0])
    assert x.item() == x.data[0] == x.numpy()[0] == np.asarray(x.detach())[0] == x.tolist()[0] == 2
    assert te.grad(lambda x: x * x.item() + x.detach())(3.0) == 3
    with pytest.raises(ValueError, match=r"\(2,\)"):
        leaf([1, 2]).item()


def test_a_result_without_a_graph_can_become_a_leaf():
    w = te.tensor([1.0]) * 2
    w.requires_grad = True
    (w * 3).backward()
    (w * 3).backward()
    assert w.op is None and w.grad == 6


def test_equality_is_by_entry_and_hashing_by_identity():
    a, b = leaf([1, 2]), leaf([1, 3])
    assert (a == b).tolist() == [True, False]
    assert len({a, b, a}) == 2
    assert operator.ne(a, None) is True


def test_a_float_is_no_index():
    with pytest.raises(TypeError):
        range(leaf(2.0))
    assert "abc"[te.tensor(2)] == "c"


def test_repr_shows_value_name_and_op():
    w = leaf([1, 2], name="w")
    assert repr(w) == "Tensor([1., 2.], name='w', requires_grad=True)"
    assert repr((w * 2).named("z")) == "Tensor([2., 4.], name='z', op=multiply)"
    assert repr(te.tensor(1, dtype=np.float32)) == "Tensor(1., dtype=float32)"
    assert f"{w.sum():.2f}" == "3.00"


def pickled(x):
    return pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("clone", [pickled, copy.deepcopy, copy.copy])
def test_a_copied_tensor_is_an_independent_leaf(clone):
    x = leaf([1.0, 2.0], name="x")
    y = x.sum()
    for _ in range(3000):
        y = y + 1
    y.backward()
    held = x.data, x.grad
    twin = clone(x)
    held[0][:] = held[1][:] = 0
    (twin * twin).sum().backward()
    assert (twin.name, twin.grad.tolist(), x.grad.tolist()) == ("x", [3, 5], [0, 0])
    assert clone(y).item() == 3003 and clone(y).op is None


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model.loss(np.eye(3), [0, 1, 1]).backward()
        optimizer.step()
    return np.concatenate([p.numpy().ravel() for p in model.parameters()])


@pytest.mark.parametrize("clone", [pickled, copy.deepcopy])
def test_a_copied_model_and_optimizer_train_on_alone(clone):
    model = nn.MLP([3, 4, 2], rng=0)
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    start = train(model, optimizer, 2)
    twins = train(*clone((model, optimizer)), 2)
    assert_array_equal(train(model, optimizer, 0), start)
    assert_array_equal(train(model, optimizer, 2), twins)


def test_listed_and_shared_layers_are_each_updated_once():
    class Net(nn.Module):
        def __init__(self):
            shared = nn.Linear(2, 2, rng=0)
            self.layers = [shared, nn.Linear(2, 2, rng=1), shared]

    net = Net()
    x = np.eye(2)
    for layer in net.layers:
        x = layer(x)
    x.sum().backward()
    expected = [layer.weight.data - 0.5 * layer.weight.grad for layer in net.layers]
    optim.SGD(net.parameters(), lr=0.5).step()
    assert_array_equal([layer.weight.data for layer in net.layers], expected)
