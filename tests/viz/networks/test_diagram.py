import html
import itertools
import re

import numpy as np
import pygraphviz
import pytest

from tests.viz.networks.examples import CASES, assert_untouched, case, worked_example
from tinygrad_edu import nn, viz

NOTATIONS = ["folded", "separate"]
WIDE = ([784, 128, 10], "relu", "multiclass")


def texts(drawing):
    """The text of each node that has any, by name. A superscript follows its letter; subscripts come last."""
    graph = pygraphviz.AGraph(string=drawing.source)  # its nodes are valid only while it lives
    found = {str(node): html.unescape(re.sub("<.*?>", "", node.attr["label"])).strip() for node in graph}
    return {name: text for name, text in found.items() if text}


def figure(drawing, name):
    """The number at the end of a node's text, as it stands in the picture."""
    group = re.search(rf"<title>{name}</title>(.*?)</g>", drawing, re.DOTALL)[1]
    runs = re.findall(r">([^<]*)</text>", group)
    return float(next((run for run in runs if "=" in run), runs[0]).split("=")[-1].replace("−", "-"))


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("name", CASES)
def test_every_number_agrees_with_the_delta_formulas(name, notation):
    model, x, y, exact = case(*CASES[name])
    svg = viz.network(model, x, y, notation).svg()
    expected = {"loss": exact.loss} | {f"value0_{j}_0": x_j for j, x_j in enumerate(x[0], 1)}
    for n, (W, z, a, d) in enumerate(zip(model.matrices(), exact.z, exact.a, exact.deltas), 1):
        for i, row in enumerate(W, 1):
            expected |= {f"value{n}_{i}_0": z[i - 1, 0], f"value{n}_{i}_1": a[i - 1, 0]}
            expected |= {f"delta{n}_{i}": d[i - 1, 0]} | {f"w{n}_{i}_{j}": w for j, w in enumerate(row)}
    assert {key: figure(svg, key) for key in expected} == pytest.approx(expected, abs=0.00501)


@pytest.mark.parametrize("given", [0, 1, 2])
@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize(
    "network",
    [*(CASES[k] for k in ("2-2-1", "3-3-1", "3-4-2", "batch, binary")), ([6, 6, 6], "elu", "binary"), WIDE],
)
def test_no_labels_overlap(network, notation, given):
    model, *data, _ = case(*network)
    drawing = viz.network(model, *data[:given], notation=notation)
    graph = pygraphviz.AGraph(string=drawing.source)
    graph.layout("neato")

    def box(name):
        attributes = graph.get_node(name).attr
        # A δ tag is drawn two thirds as tall as its box.
        size = np.array([float(attributes["width"]), float(attributes["height"])]) * 72
        return np.array(attributes["pos"].split(","), float), size * (
            1,
            2 / 3 if name.startswith("delta") else 1,
        )

    boxes = {name: box(name) for name in texts(drawing)}
    units = {str(node): box(node) for node in graph.nodes() if node.startswith("u")}
    pairs = [*itertools.combinations(boxes, 2), *itertools.product(units, (b for b in boxes if b[0] == "w"))]
    boxes |= units
    for a, b in pairs:
        room = abs(boxes[a][0] - boxes[b][0]) - (boxes[a][1] + boxes[b][1]) / 2
        assert room.max() > -0.5, (a, b)


def test_values_need_x_and_deltas_need_y():
    model, x, y = worked_example()
    bare, forward, both = (" ".join(texts(viz.network(model, *data)).values()) for data in ([], [x], [x, y]))
    assert "0.88" not in bare
    assert "0.88" in forward and "δ" not in forward
    assert "= 0.08" in both and "L = 1.61" in both


def test_the_notations_number_layers_and_write_biases_their_own_way():
    folded, separate = (texts(viz.network(worked_example()[0], notation=notation)) for notation in NOTATIONS)
    assert (folded["role0"], folded["W1"]) == ("Input: layer 0", "W[1]")
    assert (separate["role0"], separate["W1"]) == ("Input: layer 1", "W(1), b(1)")
    assert "= 1" in folded["bias1"] and separate["bias1"] == "+1"
    assert separate["forward1"].startswith("z(2) = W(1) x + b(1)")


def test_wide_layers_are_elided_but_keep_the_right_and_the_predicted_class():
    model, x, _, exact = case(*WIDE)
    drawing = viz.network(model, x, 6)
    found = texts(drawing)
    assert len(found) < 120
    assert found["details0"] == "784 units" and "⋮" in found.values()
    assert figure(drawing.svg(), "y7") == 1
    assert f"value2_{exact.a[-1].argmax() + 1}_1" in found
    assert figure(drawing.svg(), "w1_128_784") == pytest.approx(model.matrices()[0][-1, -1], abs=0.005)


def test_the_footer_gives_the_gradient_of_b_and_says_which_unit_is_which_class():
    one, batch = (case(*CASES[name])[:3] for name in ("3-4-2", "batch, multiclass"))
    found = texts(viz.network(*one, "separate"))
    assert found["backward1_1"].endswith("∂L/∂b(1) = δ(2)")
    assert found["note_0"] == "Output unit 1 is class 0."
    assert texts(viz.network(*batch, "separate"))["backward1_1"].endswith("∂L/∂b(1) = Σ δ(2)")


def test_a_batch_says_what_is_shown():
    assert "first of 4 examples" in viz.network(*case(*CASES["batch, multiclass"])[:3]).source


def test_nan_and_inf_are_drawn():
    model = nn.MLP.from_matrices([[[np.nan, np.inf]]], task="regression")
    assert {"NaN", "inf"} <= set(texts(viz.network(model, [1], [1])).values())


def test_the_model_is_left_alone():
    model, x, y = worked_example()
    model[0].weight.requires_grad = False
    assert_untouched(model, lambda: viz.network(model, x, y))


def test_formats(tmp_path):
    drawing = viz.network(*worked_example())
    for extension, start in {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        assert drawing.save(tmp_path / f"network.{extension}").read_bytes().startswith(start)


def test_refusals():
    class Residual(nn.MLP):
        def forward(self, x):
            return x + super().forward(x)

    with pytest.raises(TypeError, match="Residual has a forward or a loss of its own"):
        viz.network(Residual([2, 2]))
    with pytest.raises(ValueError, match="without x"):
        viz.network(worked_example()[0], y=0)
    with pytest.raises(ValueError, match="51 layers"):
        viz.network(nn.MLP([2] * 52))
    with pytest.raises(TypeError, match=r"viz\.graph"):
        viz.network(nn.Linear(2, 2))


def test_a_tables_columns_are_matched_by_name():
    import pandas as pd

    model, table = nn.MLP([2, 2, 1], task="binary", rng=0), pd.DataFrame({"a": [1.0], "b": [-2.0]})
    model.feature_names = ["a", "b"]
    assert viz.network(model, table[["b", "a"]], [1]).source == viz.network(model, [[1, -2]], [1]).source
