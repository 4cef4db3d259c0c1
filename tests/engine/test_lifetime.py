"""Long graphs, and the memory that graphs hold."""

import gc
import weakref

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn, optim


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_a_chain_of_a_million_ops_runs_backward_and_is_freed(no_collector):
    x = te.Value(1.0)
    y = -x
    first = weakref.ref(y.node)
    for _ in range(999_999):
        y = -y
    y.backward()
    del y
    assert x.grad == 1 and first() is None


def test_training_and_differentiating_make_no_cyclic_garbage(no_collector):
    model = nn.MLP([3, 4, 2], rng=0)
    optimizer = optim.Adam(model.parameters())
    square = te.Op("square", np.square, lambda g, out, x: 2 * g * x)
    gc.collect()
    for _ in range(20):
        optimizer.zero_grad()
        with te.detect_anomaly():
            model.loss(np.eye(3), [0, 1, 1], l2=0.1).backward()
        optimizer.step()
        te.hessian(lambda p: np.where(p["x"] > 0, square(p["x"]), 0).sum())({"x": np.ones(2)})
        with te.no_grad():
            model(np.eye(3))
    assert gc.collect() == 0


LOGGED = {
    "the loss": lambda data, loss: loss,
    "a multiple of it": lambda data, loss: loss * 32,
    "one of its terms": lambda data, loss: data,
}


@pytest.mark.parametrize("passes_per_update", [1, 3])
@pytest.mark.parametrize("logged", LOGGED.values(), ids=LOGGED)
def test_a_list_of_losses_keeps_no_activations(logged, passes_per_update, no_collector):
    w, history, activations = te.tensor([1.0, 2.0], requires_grad=True), [], []
    for step in range(1, 2 + 3 * passes_per_update):
        hidden = np.tanh(w)
        data = hidden.mean()
        loss = data + 0.1 * (w @ w)
        loss.backward()
        history.append(logged(data, loss))
        activations.append(weakref.ref(hidden.node))
        if step % passes_per_update == 0:
            w.data -= 0.1 * w.grad
    del hidden, data, loss
    assert [a() is not None for a in activations] == [False] * (3 * passes_per_update) + [True]
    assert history[0].item() > history[-1].item()


@pytest.mark.parametrize("rule", [optim.SGD, optim.Adam])
def test_an_optimizers_step_counts_as_an_update(rule, no_collector):
    model = nn.MLP([3, 4, 2], rng=0)
    optimizer, history, logits = rule(model.parameters(), lr=0.1), [], []
    for _ in range(4):
        z = model(np.eye(3))
        logits.append(weakref.ref(z.node))
        history.append(nn.cross_entropy(z, [0, 1, 1]))
        history[-1].backward()
        optimizer.step()
    del z
    assert [z() is not None for z in logits] == [False, False, False, True]


def test_a_graph_lasts_until_its_weights_are_updated_and_used_again():
    w = te.tensor([3.0], requires_grad=True)
    old = (w * w).sum()
    old.backward()
    (w * 2).sum().backward()
    w.data -= 1
    old.backward()
    assert w.grad == 14
    w.data -= 1
    (w * w).sum().backward()
    with pytest.raises(RuntimeError, match="earlier training step"):
        old.backward()
    assert old.item() == 9 and w.grad == 16


def test_a_loss_that_the_next_step_uses_keeps_its_graph():
    w = te.Value(3.0)
    first = w * w
    first.backward()
    w.data, w.grad = 2, 0
    total = first + w * w
    total.backward()
    total.backward()
    assert w.grad == 20
