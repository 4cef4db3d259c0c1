import re

import nbformat
import pytest

from tests.notebooks.running import NOTEBOOKS, execute, read

# What each notebook's prose says of its results, checked in its own kernel after its last cell.
CLAIMS = {
    "1_chain_rule": """
assert np.isclose(slope, by_hand) and np.isclose(nudged, by_hand, atol=1e-6)
assert u.grad == 7 and losses[-1] < losses[0] / 10
""",
    "2_xor": """
right = lambda model, y: np.array_equal(model.predict(x).round(), y)
assert right(neuron, AND) and right(network, XOR) and right(by_hand, XOR)
assert np.allclose(stuck.predict(x), 0.5, atol=0.01) and np.allclose(still_stuck.predict(x), 0.5, atol=0.01)
assert np.allclose(linear(x).numpy(), x @ W.T + b, atol=1e-12)
assert solved[2] < solved[8] == 20
""",
    "3_backprop_by_hand": """
assert np.allclose(grad1, engine1, atol=1e-12) and np.allclose(grad2, engine2, atol=1e-12)
assert np.allclose(unit_by_unit, three.gradient_matrices()[0], atol=1e-12)
""",
    "4_find_the_bug": """
assert (found.layer, found.mistake) == (1, "slope_argument")
assert located.lines[0] == found.lines[0] == 29 and "sigmoid_slope(activations[layer])" in str(located)
assert fixed_losses[-1] < losses[-1] < losses[0] and report.compared > 0
""",
    "5_vanishing_gradients": """
assert accuracy["sigmoid"] < 0.3 and accuracy["relu, small weights"] < 0.3
assert accuracy["tanh"] > 0.85 and accuracy["relu"] > 0.85
""",
    "6_heads_and_penalties": """
assert r2 > 0.3 and cancer_accuracy > 0.93 and digits_accuracy > 0.95
assert runs["none"].val_loss[-1] > 1.5 * max(runs["L1"].val_loss[-1], runs["L2"].val_loss[-1])
assert small["L1"] > 0.5 and small["L1"] > small["L2"] > small["none"]
""",
}


def test_every_notebook_has_claims():
    assert [path.stem for path in NOTEBOOKS] == list(CLAIMS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_its_claims_hold(path):
    notebook = read(path)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem] + "print('checked')"))
    assert execute(notebook).cells[-1].outputs[0].text == "checked\n"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_its_saved_outputs_come_from_one_clean_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert outputs and not any(output.output_type == "error" for output in outputs)
    for output in outputs:
        text = str([output.get("text"), *(v for k, v in output.get("data", {}).items() if k != "image/png")])
        text = re.sub(r"base64,[\w+/=]+", "", text)
        assert not re.search(
            r"site-packages|ipykernel_|(?<![\w.])/(home|Users|root|tmp|usr|work)/|[A-Z]:\\\\", text
        )
