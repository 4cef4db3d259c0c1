import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from PIL import Image
from sklearn.linear_model import LogisticRegression

import tinygrad_edu as te
from tests.viz.networks.examples import assert_untouched, case
from tinygrad_edu import nn, optim, viz

X = np.random.default_rng(0).normal(size=(40, 2))
Y = (X[:, 0] + 2 * X[:, 1] > 0.5).astype(int)


def boundary(plot):
    """The points on the lines that a plot draws between classes."""
    lines = [c for c in plot.ax.collections if isinstance(c, ContourSet)]
    return np.concatenate([path.vertices for line in lines for path in line.get_paths()])


def marks(plot):
    """The points of each class."""
    return [np.asarray(c.get_offsets()) for c in plot.ax.collections if c.get_label().startswith("y = ")]


def legend(plot):
    return [text.get_text() for text in plot.ax.get_legend().get_texts()]


def test_history_has_a_curve_for_each_loss():
    plot = viz.plot_history(te.History([3.0, 2.0, 1.0], [4.0, 3.0, 3.5]))
    assert [line.get_xydata().tolist() for line in plot.ax.lines] == [
        [[1, 3], [2, 2], [3, 1]],
        [[1, 4], [2, 3], [3, 3.5]],
    ]
    assert legend(plot) == ["training", "validation"]
    assert plot.ax.get_yscale() == "linear"
    assert viz.plot_history([1, 1e-4]).ax.get_yscale() == "log"


def test_names_of_runs_are_shown_literally(tmp_path):
    names = ["_a", r"$\oops$", "<w>", "δ¹"]
    plot = viz.plot_history({name: [2, te.Value(1.0)] for name in names})
    plot.save(tmp_path / "loss.png")
    assert legend(plot) == names
    assert len({line.get_color() for line in plot.ax.lines}) == 4


def linear_models():
    """Models of every kind whose boundary is x₁ + 2 x₂ = 0.5."""
    binary = nn.MLP.from_matrices([[[-0.5, 1, 2]]], task="binary")
    two = nn.MLP.from_matrices([[[0, 0, 0], [-0.5, 1, 2]]])
    estimator = LogisticRegression().fit(X, Y)
    estimator.coef_, estimator.intercept_ = np.array([[1.0, 2]]), np.array([-0.5])
    regression = nn.MLP.from_matrices([[[0, 1, 2]]], task="regression")
    return [binary, two, regression, estimator, binary[0], two[0], nn.Sequential(binary[0], nn.Sigmoid())]


@pytest.mark.parametrize("model", linear_models())
def test_the_boundary_is_where_the_prediction_changes(model):
    plot = viz.plot_boundary(model, X, Y)
    np.testing.assert_allclose(boundary(plot) @ [1, 2], 0.5, atol=1e-3)
    np.testing.assert_equal(marks(plot), [X[Y == 0], X[Y == 1]])
    red, _, blue = np.moveaxis(plot.ax.images[0].get_array(), -1, 0)
    assert blue[0, 0] > red[0, 0] and blue[-1, -1] < red[-1, -1]  # each side has its class's colour


def test_the_boundary_takes_tables_and_one_hot_rows():
    model, table = nn.MLP([2, 4, 3], rng=0), pd.DataFrame(X, columns=["length", "width"])
    plot = viz.plot_boundary(model, table, np.eye(3)[2 * Y])
    assert (plot.ax.get_xlabel(), legend(plot)) == ("length", ["y = 0", "y = 1", "y = 2"])
    np.testing.assert_equal(marks(plot)[2], X[Y == 1])


def test_measurements_get_a_colour_bar_and_no_boundary():
    plot = viz.plot_boundary(nn.MLP([2, 4, 1], task="regression", rng=0), X, X[:, 0])
    assert plot.ax.child_axes and not any(isinstance(c, ContourSet) for c in plot.ax.collections)


def test_very_many_examples_are_sampled_and_the_title_says_so():
    plot = viz.plot_boundary(linear_models()[0], np.tile(X, (500, 1)), np.tile(Y, 500))
    assert sum(map(len, marks(plot))) == 5000 and "5,000 of 20,000" in plot.ax.get_title()


def test_two_hidden_units_are_the_axes():
    model = case([2, 2, 1], "tanh", "binary").model
    W1, W2 = model.matrices()
    plot = viz.plot_hidden_space(model, X, Y)
    np.testing.assert_allclose(marks(plot)[1], np.tanh(X @ W1[:, 1:].T + W1[:, 0])[Y == 1])
    np.testing.assert_allclose(boundary(plot) @ W2[0, 1:] + W2[0, 0], 0, atol=1e-3)


@pytest.mark.parametrize("network", [([2, 7, 1], "tanh", "binary"), ([2, 3, 5, 2], "tanh", "multiclass")])
def test_a_projection_keeps_each_example_on_its_side_of_the_boundary(network):
    model = nn.MLP(*network, rng=0)
    predicted = (model.predict(X)[:, -1] > 0.5).astype(int)
    plot = viz.plot_hidden_space(model, X, predicted)
    left, right = marks(plot)
    assert left[:, 0].max() < boundary(plot)[:, 0].min() <= boundary(plot)[:, 0].max() < right[:, 0].min()


def test_an_earlier_layer_is_shown_by_its_principal_components():
    model, x, y, exact = case([5, 6, 1, 3], "tanh", "multiclass", 30)
    spread = np.linalg.svd(exact.a[0].T - exact.a[0].mean(axis=1))[1] / np.sqrt(30)
    np.testing.assert_allclose(
        np.concatenate(marks(viz.plot_hidden_space(model, x, y, 1))).std(axis=0), spread[:2]
    )
    assert not np.concatenate(marks(viz.plot_hidden_space(model, x, y)))[:, 1].any()  # one unit: a line


def test_gradient_flow_shows_delta_shrinking_in_a_sigmoid_stack():
    model, x, y, exact = case([4, *[8] * 7, 3], "sigmoid", "multiclass", 20)
    ax = viz.plot_gradient_flow(model, x, y).ax
    sizes = ax.lines[0].get_ydata()
    np.testing.assert_allclose(sizes, [np.sqrt(np.mean(d**2)) for d in exact.deltas])
    assert np.all(np.diff(sizes) > 0) and ax.get_yscale() == "log"


def test_gradient_flow_does_not_magnify_a_small_change():
    model = nn.MLP.from_matrices([[[0, 1]], [[0, 1.1]]], "identity", "regression")  # δ is 2.42, then 2.2
    assert viz.plot_gradient_flow(model, [1], [0]).ax.get_ylim() == pytest.approx((1, 10))


def test_gradient_flow_marks_a_layer_that_gets_nothing(tmp_path):
    dead = nn.MLP.from_matrices([[[-99, 0, 0]], [[0, 1]]], "relu", "binary")
    plot = viz.plot_gradient_flow({"dead": dead}, X, Y)
    plot.save(tmp_path / "flow.png")
    assert [text.get_text() for text in plot.ax.texts] == ["0"] and legend(plot) == ["dead"]


@pytest.mark.parametrize("plot", [viz.plot_boundary, viz.plot_hidden_space, viz.plot_gradient_flow])
def test_plots_use_the_axes_given_and_leave_the_model_alone(plot):
    model, (used, spare) = nn.MLP([2, 3, 2], rng=0), Figure().subplots(2)
    assert_untouched(model, lambda: plot(model, X, Y, ax=used))
    assert used.has_data() and not spare.has_data()


def test_saving_and_showing(tmp_path):
    plot = viz.plot_history([2, 1])
    for extension, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
        assert plot.save(tmp_path / f"loss.{extension}").read_bytes().startswith(start)
    assert plot._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"\.png or"):
        plot.save(tmp_path / "loss.bmp")


@pytest.mark.parametrize("features", [2, 3])
def test_the_animation_films_the_run_that_fit_would_make(tmp_path, features):
    model, x = nn.MLP([features, 4, 1], "tanh", "binary", rng=0), np.hstack([X, X])[:, :features]
    options = {"epochs": 8, "optimizer": optim.Adam(model.parameters(), lr=0.1), "rng": 0}
    films = []
    assert_untouched(model, lambda: films.append(viz.animate_training(model, x, Y, frames=3, **options)))
    with Image.open(films[0].save(tmp_path / "training.gif")) as gif:
        assert gif.n_frames == 3
    assert "data:image/gif" in films[0]._repr_html_()
    assert films[0].history.loss == te.fit(model, x, Y, **options).loss
    np.testing.assert_equal(films[0].model.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: viz.plot_history([]), "no losses"),
        (lambda model: viz.plot_boundary(model, np.zeros((4, 3)), Y[:4]), r"not \(4, 3\)"),
        (lambda model: viz.plot_boundary(model, X, Y[:5]), "40 examples"),
        (lambda model: viz.plot_boundary(model, X, Y + 1), "y holds 2"),
        (lambda model: viz.plot_boundary(model, [[0, 1], [np.nan, 0]], [0, 1]), "row 1"),
        (lambda model: viz.plot_hidden_space(model, X, Y, layer=2), "no hidden layer 2"),
        (lambda model: viz.animate_training(model, X, Y, frames=10_000), "2 to 300 frames"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(nn.MLP([2, 3, 2], rng=0))


def test_without_matplotlib_only_the_plots_fail_and_say_how_to_install_it():
    script = """
import sys
sys.modules["matplotlib"] = None
from tinygrad_edu import nn, viz
print(viz.network(nn.MLP([2, 2])).svg()[:4])
viz.plot_history([1])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "<svg\n" and 'pip install ".[plots]"' in run.stderr
