"""The core works by itself, and stays small and general."""

import ast
import doctest
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import tinygrad_edu as te
from tinygrad_edu.core import tensor
from tinygrad_edu.core.node import Node
from tinygrad_edu.core.op import Op
from tinygrad_edu.core.sweep import sweep
from tinygrad_edu.core.tensor import CoreTensor

FILES = sorted(Path(tensor.__file__).parent.glob("*.py"))
total = Op("total", np.sum, lambda g, out, x: g * np.ones_like(x))


def test_the_example_in_its_docstring():
    assert doctest.testmod(tensor) == (0, 4)


def test_every_operator_from_either_side():
    x = CoreTensor(np.float64(2), tracked=True)
    loss = (1 + x) * (x - 5) / (3 * x) + (7 - x) * 2 + 8 / -x + x / 4 + 1
    loss.backward()
    assert loss.value == -1.5 + 10 - 4 + 0.5 + 1
    assert x.grad == (1 + 5 / 4) / 3 - 2 + 2 + 0.25


def test_broadcasting_is_undone_and_the_dtype_kept():
    column, row = CoreTensor(np.ones((2, 1), np.float32), True), CoreTensor(np.array([1.0, 2, 3]), True)
    total(column * row).backward()
    assert_array_equal(column.grad, np.float32([[6], [6]]), strict=True)
    assert_array_equal(row.grad, [2.0, 2, 2], strict=True)


def test_leaves_add_up_and_constants_get_nothing():
    w, c = CoreTensor(np.float64(3), tracked=True), CoreTensor(np.float64(5))
    loss = (z := w * c) * 2
    loss.backward()
    loss.backward()
    assert (w.grad, z.grad, c.grad) == (20, 2, None)


def test_the_sweep_visits_each_node_once_from_the_newest():
    x = CoreTensor(np.float64(1), tracked=True)
    a = x + x
    b = a * a + x
    orders = [node.order for node, _ in sweep(b.node, np.float64(1), Node.pull)]
    assert len(orders) == 4 and orders == sorted(set(orders), reverse=True)


def test_the_wrapper_of_the_higher_level_is_in_charge_on_either_side():
    w = CoreTensor(np.float64(3), tracked=True)
    x = CoreTensor(np.float64(2), tracked=True, level=1)
    for product in (w * x, x * w):
        assert (product.level, product.value.level, product.value.value) == (1, 0, 6)
        product.value.backward()
    assert w.grad == 4


def test_a_tensor_is_the_cores_tensor_and_runs_its_code(monkeypatch):
    ran = set()
    for owner, name in ((CoreTensor, "handle"), (Node, "pull"), (Node, "unbroadcast")):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, m=method, n=name: (ran.add(n), m(*args))[1])
    (te.tensor([[1.0]], requires_grad=True) * np.ones((2, 2))).sum().backward()
    assert ran == {"handle", "pull", "unbroadcast"}


def test_it_is_short_and_imports_nothing_else_of_ours():
    sources = [path.read_text("utf-8") for path in FILES]
    assert sum(source.count("\n") for source in sources) <= 320
    imports = [n for source in sources for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ImportFrom)]
    assert all(n.level < 2 and not n.module.startswith("tinygrad_edu") for n in imports)
