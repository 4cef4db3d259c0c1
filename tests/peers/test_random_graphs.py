"""Whole random graphs, with shared nodes and broadcasting, against PyTorch."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as te

F = torch.nn.functional
SHAPES = [(), (3,), (1, 3), (3, 1), (3, 3), (2, 3, 3)]


def full(lib, x):
    """`x` with at least the shape (3, 3), so that every step fits every node."""
    return x + lib.zeros((3, 3), dtype=x.dtype)


def both(step):
    return lambda x, y: step(np, x, y), lambda x, y: step(torch, x, y)


# Each step makes a node from two earlier ones: here, and in PyTorch. None of them can overflow.
STEPS = {
    "add": both(lambda lib, x, y: x + y),
    "subtract": both(lambda lib, x, y: x - 0.5 * y),
    "multiply": both(lambda lib, x, y: lib.sin(x) * y),
    "divide": both(lambda lib, x, y: x / (2 + lib.cos(y))),
    "power": both(lambda lib, x, y: (1 + x**2) ** (lib.tanh(y) / 2)),
    "log": both(lambda lib, x, y: lib.log1p(lib.exp(lib.sin(x)) + y * y)),
    "logaddexp": both(lambda lib, x, y: lib.logaddexp(x, y)),
    "maximum": both(lambda lib, x, y: lib.maximum(x, y + 0.123)),
    "where": both(lambda lib, x, y: lib.where(x > 0.123, y, lib.arctan(x))),
    "matmul": both(lambda lib, x, y: lib.tanh(full(lib, x)) @ full(lib, y)),
    "einsum": both(lambda lib, x, y: lib.einsum("...ii,...ij->...ji", lib.sin(full(lib, x)), full(lib, y))),
    "transpose": both(lambda lib, x, y: full(lib, x).swapaxes(-1, -2)),
    "sum": both(lambda lib, x, y: full(lib, x).sum(-2, keepdims=True) + y.mean()),
    "cumsum": both(lambda lib, x, y: full(lib, x).cumsum(-1)),
    "prod": both(lambda lib, x, y: lib.cos(x).prod()),
    "index": both(lambda lib, x, y: full(lib, x)[..., [0, 2, 0], 1:2]),
    "entries": both(lambda lib, x, y: x.ravel()[0] + x.ravel()[-1] * lib.sin(y)),
    "join": both(lambda lib, x, y: lib.concatenate([x.ravel(), y.ravel(), x.ravel()])[-3:]),
    "relu": (lambda x, y: te.relu(x - 0.123), lambda x, y: F.relu(x - 0.123)),
    "gelu": (lambda x, y: te.gelu(x), lambda x, y: F.gelu(x, approximate="tanh")),
    "silu": (lambda x, y: te.silu(x) * te.sigmoid(y), lambda x, y: F.silu(x) * F.sigmoid(y)),
    "softmax": (
        lambda x, y: te.log_softmax(x) * te.softmax(y),
        lambda x, y: x.log_softmax(-1) * y.softmax(-1),
    ),
}

earlier = st.integers(0, 5)  # how many nodes back to reach
graphs = st.lists(st.tuples(st.sampled_from(sorted(STEPS)), earlier, earlier), min_size=1, max_size=20)


def run(graph, leaves, side):
    nodes = list(leaves)
    for name, i, j in graph:
        nodes.append(STEPS[name][side](nodes[~(i % len(nodes))], nodes[~(j % len(nodes))]))
    return nodes, sum(((node / 4) ** 2).mean() for node in [*leaves, *nodes[-2:]])


@settings(max_examples=200)
@given(graphs, st.lists(st.sampled_from(SHAPES), min_size=1, max_size=3), st.integers(0, 2**32))
def test_values_gradients_and_curvature(graph, shapes, seed):
    rng = np.random.default_rng(seed)
    arrays, direction = ([rng.normal(size=shape) for shape in shapes] for _ in range(2))
    ours, loss = run(graph, [te.tensor(a, requires_grad=True) for a in arrays], 0)
    theirs, expected = run(graph, [torch.tensor(a, requires_grad=True) for a in arrays], 1)

    loss.backward()
    gradients = torch.autograd.grad(expected, theirs, create_graph=True, allow_unused=True)
    assert_allclose(loss.item(), expected.item(), rtol=1e-10)
    for node, g in zip(ours, gradients, strict=True):
        assert (node.grad is None) == (g is None)
        if g is not None:
            assert_allclose(node.grad, g.detach().numpy(), rtol=1e-8, atol=1e-10)

    n = len(arrays)
    curvature = te.jvp(te.grad(lambda leaves: run(graph, leaves, 0)[1]), (arrays,), (direction,))[1]
    for found, h in zip(
        curvature, torch.autograd.grad(gradients[:n], theirs[:n], [*map(torch.tensor, direction)])
    ):
        assert_allclose(found, h.numpy(), rtol=1e-8, atol=1e-10)
