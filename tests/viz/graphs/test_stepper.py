"""What the steps say. test_steps_browser.py checks that the page shows it."""

import json
import re

import numpy as np
import pytest

import tinygrad_edu as te
from tests.ops.table import CASES
from tests.viz.graphs.examples import chain, shared_node, worked_example
from tinygrad_edu import viz
from tinygrad_edu.ops import PRIMITIVES
from tinygrad_edu.viz.graphs.chain_rule import apply_rule, chain_rule
from tinygrad_edu.viz.graphs.formulas import formula, slope_formula
from tinygrad_edu.viz.graphs.record import record


def script(t):
    return json.loads(re.search(r'application/json">(.*?)</script>', viz.steps(t).html())[1])


def read(step):
    """Each equation as one line, with `;` between the rows of a matrix."""
    return [
        "".join(x if isinstance(x, str) else "; ".join(map(" ".join, x["rows"])) for x in equation)
        for equation in step.get("equations", [])
    ]


def test_the_worked_example():
    assert [line for step in script(worked_example()) for line in read(step)] == [
        "1 2 @ 2 −1; 1 1.T + 0 −1 = 0 2",
        "sigmoid(0 2) = 0.5 0.8808",
        "0.5 0.8808 @ 1 1.T + 0 = 1.3808",
        "logistic_loss(1.3808, 0) = 1.605",
        "mean(1.605) = 1.605",
        "1",
        "1 × 1 = 1",
        "1 × 0.7991 = 0.7991",
        "0.7991 @ 1 1 = 0.7991 0.7991",
        "0.7991 @ 0.5 0.8808 = 0.3996 0.7039",
        "0.7991 × 1 = 0.7991",
        "0.7991 0.7991 × 0.25 0.105 = 0.1998 0.0839",
        "0.1998; 0.0839 @ 1 2 = 0.1998 0.3996; 0.0839 0.1678",
        "0.1998 0.0839 × 1 1 = 0.1998 0.0839",
    ]


def test_one_op_that_uses_a_node_twice():
    x = te.Value(3.0)
    assert [read(step) for step in script(x * x)[-2:]] == [
        ["1 × 3 = 3", "0 + 3 = 3"],
        ["1 × 3 = 3", "3 + 3 = 6"],
    ]


def test_a_local_derivative_is_shown_even_where_the_upstream_gradient_is_0():
    assert read(script(te.Value(3.0) ** 2 * 0)[-1]) == ["0 × 6 = 0"]


def test_broadcasting_and_jacobians():
    step = script(te.tensor([2.0], True, name="w") * np.array([3.0, 4.0]))[-1]
    assert read(step) == ["1 1 × 3 4 = 7"]
    assert "w was broadcast" in step["remark"]
    assert read(script(te.softmax(te.tensor([0, 0], True))[0])[-1]) == [
        "1 0 @ 0.25 −0.25; −0.25 0.25 = 0.25 −0.25"
    ]
    step = script(te.softmax(te.tensor(np.zeros((500, 100)), True)))[-1]
    assert "50,000 × 50,000 Jacobian" in step["equations"][0][2]["symbol"]


def test_a_product_that_the_engine_does_not_follow_is_explained():
    x = te.tensor([-1, 4], requires_grad=True)
    with np.errstate(all="ignore"):
        step = script(np.where(x > 0, np.sqrt(x), 0).sum())[-1]
    assert read(step) == ["0 1 × NaN 0.25 = 0 0.25"]
    assert "discarded" in step["remark"]
    forgetful = te.Op("forgetful", lambda x: x * x, lambda g, out, x: 2 * x)
    assert "does it multiply by the upstream" in script(forgetful(te.Value(3.0)) * 5)[-1]["remark"]


def test_an_input_without_a_rule_gets_no_step():
    scale = te.Op("multiply", lambda x, k: x * k, lambda g, out, x, k: g * k, None)
    steps = script(scale(te.Value(3.0, "x"), te.Value(1.0) + 1))
    assert [step["title"] for step in steps if step["phase"] == "backward"][1:] == [
        "Back through out = multiply(x, v2), to x"
    ]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_op_is_written_as_a_product_that_holds(case):
    rng = np.random.default_rng(0)
    out = case.f(*(te.tensor(x, x.dtype.kind == "f") for x in case.draw(rng, sides=(2, 2))))
    graph = record((out * rng.normal(size=out.shape)).sum())
    assert all(formula(node) for node in graph.nodes if node.op)
    for edge in (edge for edge in graph.edges if edge.contribution is not None):
        product = chain_rule(edge, graph.nodes[-1])
        left, right = product.left.value, product.right.value
        if right is not None:
            result = (
                left @ right
                if product.sign == "@"
                else edge.target.origin.unbroadcast(left * right, edge.contribution)
            )
            np.testing.assert_allclose(np.ravel(result), np.ravel(edge.contribution), 1e-6, 1e-12)
        assert "other than" not in product.remark


@pytest.mark.parametrize("name", [name for name, op in PRIMITIVES.items() if op.slopes])
def test_the_captions_of_local_derivatives_are_true(name):
    inputs = [te.tensor([x], True, name=n) for x, n in zip((0.7, 0.3), "ab")][: len(PRIMITIVES[name].slopes)]
    out = PRIMITIVES[name](*inputs)
    values = {t.name: t.item() for t in inputs} | {
        "out": out.item(),
        "sigmoid": te.sigmoid,
        "softplus": te.softplus,
    }
    python = str.maketrans({"×": "*", "−": "-", "^": "**", "²": "**2"})
    for edge in record(out).edges:
        caption = slope_formula(edge.target, edge.position).translate(python)
        assert eval(caption, dict(vars(np)), values) == pytest.approx(apply_rule(edge, 1).item())


def test_100_000_nodes_are_a_few_steps():
    steps = script(chain(100_000))
    assert len(steps) < 20
    assert [step["title"] for step in steps].count("99,996 tensors folded away") == 1
    assert (steps[-1]["title"], read(steps[-1])) == ("Back to w", ["100000"])


def test_only_html_is_saved(tmp_path):
    stepper = viz.steps(shared_node())
    assert stepper.save(tmp_path / "steps.html").read_text("utf-8") == stepper.html()
    with pytest.raises(ValueError, match=r"\.html"):
        stepper.save(tmp_path / "steps.png")
