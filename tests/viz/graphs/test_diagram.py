from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest

import tinygrad_edu as te
from tests.viz.graphs.examples import ODD_NAMES, chain, network, shared_node, worked_example
from tinygrad_edu import nn, optim, viz


def texts(element):
    return [text.text for text in element.findall(".//{*}text")]


def cards(drawing):
    """What the SVG says, by the name on each card: all its text, and the entries of its value and gradient."""
    found = {}
    for node in ElementTree.fromstring(drawing.svg()).findall(".//{*}g[@class='node']"):
        tables = {g.get("id").split("_")[-1]: texts(g) for g in node.findall(".//{*}g[@id]")}
        found[texts(node)[0]] = {"id": node.get("id"), "text": " ".join(texts(node)), **tables}
    return found


def groups(drawing):
    names = {card["id"]: name for name, card in cards(drawing).items()}
    graph = pygraphviz.AGraph(string=drawing.source)  # its subgraphs are valid only while it lives
    boxes = [box for box in graph.subgraphs() if "cluster" in (box.name or "")]
    return {box.name.removeprefix("cluster "): {names[node] for node in box} for box in boxes}


def test_the_worked_example():
    shown = cards(viz.graph(worked_example()))
    assert set(shown) == {"x", "W1", "b1", "z1", "a1", "W2", "b2", "z2", "y", "v1", "L"}
    assert shown["a1"]["value"] == ["0.5", "0.8808"]
    assert shown["L"]["value"] == ["1.605"]
    assert shown["z1"]["grad"] == shown["b1"]["grad"] == ["0.1998", "0.0839"]
    assert shown["W1"]["grad"] == ["0.1998", "0.3996", "0.0839", "0.1678"]
    assert "= x @ W1.T + b1 linear · shape (1, 2)" in shown["z1"]["text"]
    assert "grad" not in shown["x"]


def test_layers_are_grouped():
    assert groups(viz.graph(worked_example())) == {
        "layer 1": {"W1", "b1", "z1", "a1"},
        "layer 2": {"W2", "b2", "z2"},
        "loss": {"y", "v1", "L"},
    }


def test_a_composed_activation_stays_in_its_layer_and_a_penalty_is_apart():
    model = nn.MLP([2, 2, 1], lambda z: z * te.sigmoid(z), "regression", rng=0)
    found = groups(viz.graph(model.loss([[1, 2]], [0], l2=0.1)))
    assert found["layer 1"] == {"W1", "b1", "z1", "v1", "a1"}
    assert {"y", "L"} <= found["loss"]
    assert len(found["penalty"]) == 7


def test_a_layer_written_by_hand_is_grouped_but_a_reused_matrix_is_not():
    W, b = te.tensor(np.eye(2), True, name="W"), te.tensor([0, 1], True, name="b")
    a = te.tanh((W @ np.ones(2)).named("p") + b).named("a")
    assert groups(viz.graph(a.sum())) == {"layer 1": {"W", "b", "p", "v1", "a"}}
    assert groups(viz.graph(te.tanh(W @ a).sum())) == {}


@pytest.mark.parametrize(
    ("direction", "parts", "solid", "dashed"),
    [("forward", {"value"}, 6, 0), ("backward", {"grad"}, 0, 6), ("both", {"value", "grad"}, 6, 6)],
)
def test_directions_differ_by_line_style(direction, parts, solid, dashed):
    drawing = viz.graph(shared_node(), direction)
    graph = pygraphviz.AGraph(string=drawing.source)
    styles = [edge.attr["style"] or "solid" for edge in graph.edges()]
    assert (styles.count("solid"), styles.count("dashed")) == (solid, dashed)
    assert all(card.keys() - {"id", "text"} == parts for card in cards(drawing).values())


def test_a_shared_node_is_drawn_once_with_each_contribution_on_its_edge():
    drawing = viz.graph(shared_node())
    assert {name: card["grad"] for name, card in cards(drawing).items()} == {
        "a": ["24"], "b": ["−20"], "c": ["−10"], "d": ["−6"], "L": ["1"]
    }  # fmt: skip
    assert {"× −3 = 30", "× 1 = −6", "× 2"} <= set(texts(ElementTree.fromstring(drawing.svg())))


@pytest.mark.parametrize("draw", [viz.graph, viz.steps])
def test_drawing_neither_reads_nor_changes_grad(draw):
    x = te.Value(3.0, "x")
    square = x * x
    y = square * 2
    before = vars(draw(y))
    assert x.grad is square.grad is y.grad is None
    y.backward()
    y.backward()
    assert vars(draw(y)) == before
    assert x.grad == 24


def test_after_training_the_picture_is_of_the_last_forward_pass():
    model = network()
    optimizer, losses = optim.SGD(model.parameters(), lr=1.0), []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(model.loss([[1, 2]], [0]))
        losses[-1].backward()
        optimizer.step()
    drawing = viz.graph(losses[1])
    assert cards(drawing)["W2"]["value"] == ["0.6004", "0.2961"]
    assert cards(drawing)["L"]["value"] == ["0.5058"]
    assert "updated since" in drawing.source
    assert "updated since" not in viz.graph(worked_example()).source
    with pytest.raises(ValueError, match="only the latest training step"):
        viz.graph(losses[0])


def test_large_arrays_are_summarised():
    W = te.tensor(np.arange(128 * 784).reshape(128, 784), requires_grad=True, name="W")
    card = cards(viz.graph((W * 2).sum()))["W"]
    assert "shape (128, 784)" in card["text"]
    assert card["value"] == ["min", "0", "mean", "50175.5", "max", "100351"]
    assert card["grad"] == ["min", "2", "mean", "2", "max", "2"]


@pytest.mark.parametrize("copies", [1, 100])
def test_nan_and_inf_are_counted_in_words_and_raise_nothing(copies):
    x = te.tensor([-1, 0, 4] * copies, requires_grad=True, name="x")
    with np.errstate(all="ignore"):
        y = np.sqrt(x).named("r").sum()
    with te.detect_anomaly():
        shown = cards(viz.graph(y))
    assert f"{copies} NaN, {copies} inf in grad" in shown["x"]["text"]
    assert f"{copies} NaN in value" in shown["r"]["text"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_are_literal(name, tmp_path):
    double = te.Op(name, lambda x: 2 * x, lambda g, out, x: 2 * g)
    drawing = viz.graph(double(te.Value(1.0, name)))
    assert f"= {name}({name})" in cards(drawing)["out"]["text"]
    assert name in texts(ElementTree.fromstring(viz.graph(te.Value(1.0, name) * 2).svg()))
    assert pygraphviz.AGraph(str(drawing.save(tmp_path / "g.dot"))).number_of_nodes() == 2


def test_names_that_we_give_avoid_the_users():
    y = (te.Value(1.0, "v1") * te.Value(2.0, "out") + te.tensor(3.0)) * 2
    assert set(cards(viz.graph(y))) == {"v1", "out", "v2", "c1", "v3", "v4"}


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda x: x[0, ::2], "x[0, ::2]"),
        (lambda x: x[..., [1, 0]], "x[…, c1]"),
        (lambda x: x.sum(axis=1, keepdims=True), "sum(x, axis=1, keepdims=True)"),
        (lambda x: x**-2, "x ^ (−2)"),
        (lambda x: np.concatenate([x] * 6), "concatenate(x, x, …, x, axis=0)"),
    ],
)
def test_formulas(f, formula):
    assert f"= {formula} " in cards(viz.graph(f(te.tensor(np.ones((2, 2)), True, name="x"))))["out"]["text"]


def test_100_000_nodes_are_folded_and_the_gradients_are_still_whole():
    drawing = viz.graph(chain(100_000))
    shown = cards(drawing)
    assert len(shown) == 7
    assert "99,996 × add" in shown["99,996 tensors folded away"]["text"]
    assert "Folded away: 99,996 of 100,002 tensors" in drawing.svg()
    assert (shown["w"]["grad"], shown["y"]["value"]) == (["100000"], ["200001"])


def test_a_wide_graph_is_folded_too():
    x = te.Value(1.0, "x")
    assert len(cards(viz.graph(np.stack([te.Value(i) for i in range(2000)]).sum()))) < 15
    drawing = viz.graph(np.stack([x] * 2000).sum())
    assert cards(drawing)["x"]["grad"] == ["2000"]
    assert "1,999 of 2,001 edges" in drawing.source


def test_many_long_edges_fold_a_graph_but_a_long_sum_is_shown_in_full():
    assert "Folded away" in viz.graph(chain(70)).source
    assert "Folded away" not in viz.graph(sum(te.Value(i) * 2 for i in range(25))).source


def test_a_folded_network_keeps_its_first_and_last_layers():
    drawing = viz.graph(nn.MLP([2] * 41, "tanh", rng=0).loss([[1, 2]], [0]))
    assert groups(drawing).keys() == {"layer 1", "layer 40", "loss"}
    assert "layer 2 to layer 39" in drawing.source


@pytest.mark.parametrize(
    ("offset", "where", "alert"), [(-1, "v102", "NaN in value"), (0, "v101", "inf in grad")]
)
def test_folding_keeps_the_place_where_a_nan_or_inf_began(offset, where, alert):
    with np.errstate(all="ignore"):
        y = np.sqrt(chain(100) - 201 + offset)
        for _ in range(100):
            y = y + 1
    shown = cards(viz.graph(y))
    assert "= sqrt(v101)" in shown["v102"]["text"]
    assert alert in shown[where]["text"]


def test_a_tensor_that_is_not_a_scalar_or_has_no_graph_says_so():
    x = te.tensor([1, 2], requires_grad=True, name="x")
    assert cards(viz.graph(x * x))["x"]["grad"] == ["2", "4"]
    assert "the sum of its entries" in viz.graph(x * x).source
    assert cards(viz.graph(te.Value(2.0, "x")))["x"]["grad"] == ["1"]
    assert cards(viz.graph(x[:0]))["out"]["value"] == ["empty"]
    with te.no_grad():
        assert "No graph was recorded" in viz.graph(x * x).source


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"'up'.*'forward', 'backward', 'both'"):
        viz.graph(shared_node(), "up")
    with pytest.raises(TypeError, match=r"model\.loss\(x, y\).*MLP"):
        viz.graph(network())
