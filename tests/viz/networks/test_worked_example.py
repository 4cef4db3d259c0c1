import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_edu as te
from tests.viz.networks.examples import CASES, assert_untouched, case, worked_example
from tinygrad_edu import delta, nn, viz

NOTATIONS = ["folded", "separate"]
FUNCTIONS = {
    "M": np.array,
    "ln": np.log,
    "exp": np.exp,
    **{name: delta.ACTIVATIONS[key].value for name, key in [("sigma", "sigmoid"), ("ReLU", "relu")]},
    **{name.replace("_", ""): g.value for name, g in delta.ACTIVATIONS.items()},
    **{name.replace("_", "") + "_slope": g.slope for name, g in delta.ACTIVATIONS.items()},
    "ReLU_slope": delta.ACTIVATIONS["relu"].slope,
}
TO_PYTHON = [
    (r"\\end\{bmatrix\}\s*\\begin", r"\\end{bmatrix} @ \\begin"),
    (r"\[", "("),
    (r"\]", ")"),
    (r"\\begin\{bmatrix\}", "M([["),
    (r"\\end\{bmatrix\}", "]])"),
    (r"\\\\", "], ["),
    (r"&", ","),
    (r"\\frac\{1\}\{(\d+)\}", r"(1 / \1) *"),
    (r"\\cdot|\\odot", "*"),
    (r" \\times 10\^\{(.*?)\}", r"e\1"),
    (r"\\left|\\right", ""),
    (r"\\ln ([\d.]+|\(.*?\))", r"* ln(\1)"),
    (r"e\^\{(.*?)\}", r"exp(\1)"),
    (r"\^2", "**2"),
    (r"^2 \(", "2 * ("),
    (r"\\mathrm\{(\w+)\}|\\(sigma|tanh)", r"\1\2"),
    (r"'", "_slope"),
]


def chains(document):
    """Each `a = b = c` of a document, as a list of its sides."""
    for block in re.findall(r"\\begin\{aligned\}\n(.*?)\n\\end\{aligned\}", document.markdown(), re.DOTALL):
        joined = re.sub(r" \\\\\n &(\\qquad \{\})?", "", block)
        for line in joined.split(" \\\\\n"):
            yield [side.strip() for side in line.replace(" & = ", " = ", 1).split(" = ")]


def value(side):
    """What a side with no symbols in it comes to, and None for any other."""
    if re.search(r"_|\^\{[\[(]|\\hat|\\partial|\b[xyL]\b", side):
        return None
    for pattern, replacement in TO_PYTHON:
        side = re.sub(pattern, replacement, side)
    return eval(side, dict(FUNCTIONS))


def results(document):
    """For each left-hand side, its results, in order."""
    found = {}
    for left, *sides in chains(document):
        found.setdefault(left, []).append(value(sides[-1]))
    return found


def test_the_standard_example_to_six_places():
    found = results(viz.explain(*worked_example(), digits=6))
    expected = {
        "z^{[1]}": [[0, 2], [-1.198678, 1.496586]],
        "a^{[1]}": [[0.5, 0.880797], [0.231710, 0.817065]],
        "z^{[2]}": [1.380797, -0.418026],
        r"\hat{y}": [0.799119, 0.396989],
        "L": [1.605043, 0.505820],
        r"\delta^{[2]}": [0.799119],
        r"\delta^{[1]}": [0.199780, 0.083902],
        r"\frac{\partial L}{\partial W^{[2]}}": [0.799119, 0.399559, 0.703862],
        r"\frac{\partial L}{\partial W^{[1]}}": [
            [0.199780, 0.199780, 0.399559],
            [0.083902, 0.083902, 0.167805],
        ],
        r"\text{new } W^{[2]}": [-0.799119, 0.600441, 0.296138],
        r"\text{new } W^{[1]}": [[-0.199780, 1.800220, -1.399559], [-1.083902, 0.916098, 0.832195]],
    }
    for symbol, numbers in expected.items():
        assert np.ravel(found[symbol]).tolist() == np.ravel(numbers).tolist(), symbol


def test_rounding_is_for_display_only():
    text = viz.explain(*worked_example()).markdown()
    assert all(figure in text for figure in ("0.17", "0.83", "1.50"))
    assert not any(figure in text for figure in ("0.16", "0.84", "1.52"))
    assert "Yes: the loss fell from $1.61$ to $0.51$." in text


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("name", CASES)
def test_the_arithmetic_on_every_line_is_right(name, notation):
    model, x, y, _ = case(*CASES[name])
    compared = 0
    for chain in chains(viz.explain(model, x, y, lr=0.3, notation=notation, digits=10)):
        *steps, result = [v for v in map(value, chain[1:]) if v is not None]
        for step in steps:
            np.testing.assert_allclose(
                step, result, atol=1e-7, strict=np.ndim(result) > 0, err_msg=str(chain)
            )
        compared += len(steps)
    assert compared >= 10


@pytest.mark.parametrize("name", CASES)
def test_both_notations_agree_with_the_delta_formulas(name):
    model, x, y, exact = case(*CASES[name])
    folded, separate = (results(viz.explain(model, x, y, notation=n, digits=10)) for n in NOTATIONS)
    for n, (d, grad) in enumerate(zip(exact.deltas, exact.grads), 1):
        pairs = [
            (folded[rf"\delta^{{[{n}]}}"], d),
            (folded[rf"\delta_{{1}}^{{[{n}]}}"], d[0, 0]),
            (separate[rf"\delta^{{({n + 1})}}"], d),
            (folded[rf"\frac{{\partial L}}{{\partial W^{{[{n}]}}}}"], grad),
            (folded[rf"\partial L / \partial w_{{10}}^{{[{n}]}}"], grad[0, 0]),
            (separate[rf"\frac{{\partial L}}{{\partial W^{{({n})}}}}"], grad[:, 1:]),
            (separate[rf"\frac{{\partial L}}{{\partial b^{{({n})}}}}"], grad[:, :1]),
        ]
        for (shown,), right in pairs:
            np.testing.assert_allclose(shown, right, atol=1e-9)
    assert folded["L"][0] == separate["L"][0] == pytest.approx(exact.loss, abs=1e-9)


@pytest.mark.parametrize(
    ("lr", "verdict"),
    [
        (0.1, "Yes: the loss fell from"),
        (1e-5, "Yes: the loss fell by"),
        (5, "No: the loss rose"),
        (0, "stayed"),
    ],
)
def test_the_verdict_follows_the_loss(lr, verdict):
    model = nn.MLP.from_matrices([[[0.0, 1.5]]], task="regression")
    assert verdict in viz.explain(model, [1], [0.4], lr=lr).markdown()


def test_small_numbers_and_learning_rates_keep_a_digit():
    model = nn.MLP.from_matrices([[[0.0004, -3e-9]]], task="regression")
    text = viz.explain(model, [1], [2], lr=0.00025).markdown()
    assert r"0.0004 & -3 \times 10^{-9}" in text
    assert r"\alpha = 0.00025" in text


def test_one_example_may_be_given_in_any_shape():
    model = nn.MLP([3, 4, 2], "tanh", rng=0)
    ways = [
        ([1, 2, 3], 1),
        ([[1, 2, 3]], [1]),
        ([1, 2, 3], [0, 1]),
        (te.tensor([1.0, 2, 3]), te.tensor([[0, 1]])),
    ]
    assert len({viz.explain(model, x, y).markdown() for x, y in ways}) == 1


def test_an_activation_of_ones_own_and_no_grad():
    Ws = case([2, 2, 1], "tanh", "binary").model.matrices()
    own, named = (nn.MLP.from_matrices(Ws, g, "binary") for g in (lambda z: np.tanh(z), "tanh"))
    with te.no_grad():
        np.testing.assert_equal(results(viz.explain(own, [1, 2], 1)), results(viz.explain(named, [1, 2], 1)))


def test_the_model_is_left_alone():
    model, x, y = worked_example()
    assert_untouched(model, lambda: viz.explain(model, x, y))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(
    ("network", "options"),
    [
        (CASES["3-4-2"], {}),
        (CASES["batch, binary"], {"notation": "separate", "digits": 6}),
        (([16, 2, 16], "silu", "multiclass", 16), {"digits": 4}),
        (CASES["3-3-1"], {"lr": 1e40}),
    ],
)
def test_the_latex_compiles_and_fits_the_page(tmp_path, network, options):
    viz.explain(*case(*network)[:3], **options).save(tmp_path / "step.tex")
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "step.tex"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout.decode()
    assert b"Overfull" not in run.stdout


@pytest.mark.parametrize("name", CASES)
def test_the_html_is_mathml_that_needs_no_network(tmp_path, name):
    page = viz.explain(*case(*CASES[name])[:3]).save(tmp_path / "step.html").read_text("utf-8")
    article = ElementTree.fromstring(re.search("<article.*</article>", page, re.DOTALL)[0])
    assert len(article.findall(".//{http://www.w3.org/1998/Math/MathML}mtable")) > 5
    assert not re.search(r"[\\$]", "".join(article.itertext()))  # no TeX is left
    assert not re.search(r"<script|<link|src=|url\(", page)


def test_saving_and_showing(tmp_path):
    document = viz.explain(*worked_example())
    assert document.save(tmp_path / "step.md").read_text("utf-8") == document._repr_markdown_()
    with pytest.raises(ValueError, match=r"\.md or \.tex or \.html"):
        document.save(tmp_path / "step.docx")


def test_nan_is_shown_and_blamed():
    model, _, y = worked_example()
    with np.errstate(invalid="ignore"):
        assert r"the loss went from $\mathrm{NaN}$" in viz.explain(model, [np.nan, 1], y).markdown()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": nn.MLP([784, 128, 10]), "x": np.zeros(784)}, r"\[784, 128, 10\].*too large"),
        ({"x": np.zeros((17, 2))}, "batch of 17 is too large"),
        ({"x": [1, 2, 3]}, r"shape \(3,\).*2 features"),
        ({"y": [0, 1]}, "one target for each"),
        ({"y": 3}, "3 is not between 0 and 1"),
        ({"y": None}, "needs targets"),
        ({"notation": "mine"}, "'folded'.*'separate'"),
        ({"digits": -1}, "digits"),
        ({"lr": np.nan}, "learning rate"),
        ({"model": nn.MLP([2, 3, 1], te.softmax, "binary", rng=0)}, "mixes its units"),
        ({"model": nn.Linear(2, 1)}, "nn.MLP, not Linear"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        viz.explain(**dict(zip(("model", "x", "y"), worked_example())) | changes)
