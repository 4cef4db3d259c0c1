"""A tour in four parts: a worked example, its check, a training run, and the pictures."""

import html
import statistics
import timeit
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import History, Value, fit, jit, nn, optim, tanh, verify, viz
from .compiler.cpu.runtime import runtime
from .compiler.errors import NoCompiler
from .ops import Array
from .viz.picture import Picture
from .viz.renderer import load_pygraphviz
from .viz.style import FORWARD, INK, MUTED, RULE

X, Y, RATE = [1.0, 2.0], [0.0], 1.0  # the worked example's input, target and learning rate
HIDDEN, EPOCHS, BATCH = 128, 40, 32


class Run(NamedTuple):
    """A trained classifier, with the examples that were held out and its accuracy on them."""

    model: nn.MLP
    history: History
    x: Array
    y: Array
    accuracy: float


def run(out: Path) -> None:
    """Print the tour, and write its pictures and a page that gathers them into the folder `out`."""
    print(
        "1. A worked example: a 2-2-1 sigmoid network, x = (1, 2), y = 0, learning rate 1, bias in column 0\n"
    )
    print_worked_example()

    print("\n2. The engine against the hand-derived δ formulas\n")
    report = verify.against_delta(small_network(), [X], Y)
    print(f"\nLargest difference from the δ formulas: {report.difference:.1e}")

    print("\n3. Training\n")
    trained = print_training()

    print("\n4. Pictures\n")
    worked = viz.explain(small_network(), X, Y, lr=RATE)
    pictures: list[Entry] = [("explain.html", "The worked example, with every sum written out", worked)]
    try:
        load_pygraphviz()
    except ImportError as error:
        print(f"The diagrams and the stepper are left out: {error}")
    else:
        pictures += diagrams(trained)
    if find_spec("matplotlib"):
        pictures += plots(trained)
    else:
        print('Matplotlib is not installed, so there are no plots. To get them: pip install ".[plots]"')
    for name, _, picture in pictures:
        print(picture.save(out / name))
    page = out / "gallery.html"
    page.write_text(gallery(pictures), encoding="utf-8")
    print(f"\nOpen {page} to see them all.")


def small_network() -> nn.MLP:
    """The network of the worked example."""
    return nn.MLP.from_matrices([[[0, 2, -1], [-1, 1, 1]], [[0, 1, 1]]], activation="sigmoid", task="binary")


def print_worked_example() -> None:
    """Forward, backward, one step of gradient descent, and forward again."""
    model = small_network()
    show_all("weights", "W", model.matrices())
    z, loss = show_forward("forward", model)
    loss.backward()
    show("backward", "δ[2]", z[1].grad)
    show("", "δ[1]", z[0].grad)
    show_all("gradients", "∂L/∂W", model.gradient_matrices())
    optim.SGD(model.parameters(), lr=RATE).step()
    show_all("update", "W", model.matrices())
    show_forward("forward again", model)


def show_forward(stage: str, model: nn.MLP) -> tuple[list[Any], Any]:
    """Print the forward pass, and return each layer's z and the loss."""
    first, sigmoid, second = model
    z1 = first(X)
    a1 = sigmoid(z1)
    z2 = second(a1)
    loss = nn.binary_cross_entropy_with_logits(z2, Y)
    for i, (name, t) in enumerate({"z[1]": z1, "a[1]": a1, "z[2]": z2, "ŷ": sigmoid(z2), "L": loss}.items()):
        show("" if i else stage, name, t.numpy())
    return [z1, z2], loss


def show_all(stage: str, letter: str, matrices: list[Array]) -> None:
    """Print one matrix for each layer."""
    for layer, matrix in enumerate(matrices, 1):
        show(stage if layer == 1 else "", f"{letter}[{layer}]", matrix)


def show(stage: str, name: str, values: Array) -> None:
    """Print a number, a vector or a matrix to six places."""
    for i, row in enumerate(np.atleast_2d(values)):
        print(("" if i else f"{stage:15}{name}").ljust(24) + "".join(f"{value:11.6f}" for value in row))


def spirals(points: int, rng: Any) -> tuple[Array, Array]:
    """Three noisy arms that wind around each other, and the arm that each point is on."""
    rng = np.random.default_rng(rng)
    arm, radius = np.arange(points) % 3, rng.uniform(0.15, 2, points)
    angle = 2 * np.pi * arm / 3 + 2 * radius + rng.normal(0, 0.2, points)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).astype(np.float32), arm


def training_data() -> tuple[Array, Array]:
    """scikit-learn's handwritten digits, or spirals where it is not installed. Says which."""
    if not find_spec("sklearn"):
        print("scikit-learn is not installed, so the data is 1,800 generated points on three spirals.")
        print('For its handwritten digits: pip install ".[sklearn]"')
        return spirals(1800, rng=0)
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    print(f"The data is scikit-learn's {len(x):,} handwritten digits, of 8×8 pixels.")
    return (x / 16).astype(np.float32), y


def train(x: Array, y: Array, held_out: int, compile: bool = True, rng: Any = 0) -> Run:
    """Set `held_out` random examples aside, train a classifier on the rest, and score it on those."""
    rng = np.random.default_rng(rng)
    test, rest = np.split(rng.permutation(len(x)), [held_out])
    model = nn.MLP([x.shape[1], HIDDEN, y.max() + 1], rng=rng)
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    history = fit(
        model, x[rest], y[rest], epochs=EPOCHS, batch_size=BATCH, optimizer=optimizer, rng=rng,
        validation_data=(x[test], y[test]), compile=compile,  # the held-out loss is only watched, for the plot
    )  # fmt: skip
    accuracy = np.mean(model.predict(x[test]).argmax(axis=1) == y[test])
    return Run(model, history, x[test], y[test], float(accuracy))


def print_training() -> Run:
    """Train a classifier, and print how well it does and how long a step takes."""
    try:
        runtime()
        can_compile = True
    except NoCompiler as error:
        print(f"Compiling is left out: {error}")
        can_compile = False
    x, y = training_data()
    trained = train(x, y, held_out=len(x) // 5, compile=can_compile)
    losses, sizes = trained.history.loss, "-".join(map(str, trained.model.sizes))
    epochs = f"{EPOCHS} {'compiled' if can_compile else 'plain'} epochs"
    print(f"{epochs} of a {sizes} network took the loss from {losses[0]:.3f} to {losses[-1]:.3f}.")
    print(f"Accuracy on {len(trained.y)} held-out examples: {trained.accuracy:.1%}")
    if can_compile:
        plain, compiled = step_times(trained.model.sizes, x[:BATCH], y[:BATCH])
        print(
            f"One step on a batch of {BATCH}: plain {plain:.1f} µs, compiled {compiled:.1f} µs "
            f"({plain / compiled:.1f} times as fast)"
        )
    return trained


def step_times(sizes: list[int], x: Array, y: Array) -> tuple[float, float]:
    """The median time of one training step, plain and compiled, in microseconds."""
    model = nn.MLP(sizes, rng=0)
    optimizer = optim.Adam(model.parameters())

    def step(x: Array, y: Array) -> Any:
        optimizer.zero_grad()
        loss = model.loss(x, y)
        loss.backward()
        optimizer.step()
        return loss

    def median(function: Any) -> float:  # compiling falls in the first round, which the median passes over
        return (
            statistics.median(timeit.repeat(lambda: function(x, y).item(), number=50, repeat=11)) / 50 * 1e6
        )

    return median(step), median(jit(step))


Entry = tuple[str, str, Picture]  # a file's name, a caption, and the picture


def diagrams(trained: Run) -> list[Entry]:
    """The pictures that Graphviz renders."""
    model = small_network()
    loss = model.loss(X, Y)
    a, b = Value(2.0, name="a"), Value(-0.25, name="b")
    c = (a * b).named("c")
    scalars = viz.graph((tanh(c).named("d") + (c * a).named("e")).named("f"))
    separate = viz.network(nn.MLP([3, 3, 1], "sigmoid", "regression", rng=0), [1, 0.5, -2], 1, "separate")
    large, x, y = trained.model, trained.x, trained.y
    return [
        ("network.svg", "The same pass: z and a go forward, and δ comes back", viz.network(model, X, Y)),
        ("graph.svg", "The same pass, as the engine recorded it", viz.graph(loss)),
        ("steps.html", "The same pass, one step at a time", viz.steps(loss)),
        ("graph_scalars.svg", "Scalars: a and c are used twice, so their gradients are sums", scalars),
        ("network_separate.svg", "A 3-3-1 network, with b apart from W", separate),
        ("network_trained.svg", "The trained network, on a held-out example", viz.network(large, x[0], y[0])),
        ("graph_trained.svg", "Its graph, on all the held-out examples", viz.graph(large.loss(x, y))),
    ]


def plots(trained: Run) -> list[Entry]:
    """The Matplotlib pictures."""
    x, y = spirals(300, rng=0)
    model = nn.MLP([2, 16, 16, 3], "tanh", rng=0)
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    film = viz.animate_training(model, x, y, epochs=60, frames=16, optimizer=optimizer, rng=0, compile=False)
    deep = {name: nn.MLP([2, *[32] * 9, 3], name, rng=0) for name in ("sigmoid", "tanh", "relu")}
    hidden = viz.plot_hidden_space(trained.model, trained.x, trained.y)
    return [
        ("history.png", "The training run", viz.plot_history(trained.history)),
        ("hidden_space.png", "The held-out examples, as the trained network sees them", hidden),
        ("training.gif", "A small network learns three spirals", film),
        ("boundary.png", "Where it ends up", viz.plot_boundary(film.model, x, y)),
        ("gradient_flow.png", "Ten layers deep, sigmoids let δ vanish", viz.plot_gradient_flow(deep, x, y)),
    ]


def gallery(pictures: list[Entry]) -> str:
    """A page that shows each picture from its file."""
    sections = []
    for name, caption, _ in pictures:
        caption = html.escape(caption)
        shown = f'<iframe src="{name}" title="{caption}"></iframe>'
        if not name.endswith(".html"):
            shown = f'<img src="{name}" alt="{caption}" class="{Path(name).suffix[1:]}">'
        sections.append(f'<h2>{caption} <a href="{name}">{name}</a></h2>\n{shown}\n')
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>tinygrad_edu: the pictures</title>
<style>
body {{ max-width: 72rem; margin: 2rem auto; padding: 0 1rem; font-family: Arial, sans-serif; color: {INK}; }}
h2 {{ margin-top: 3rem; font-size: 1.25rem; color: {FORWARD}; }}
h2 a {{ float: right; font-size: 0.9rem; font-weight: normal; color: {MUTED}; }}
img {{ display: block; margin: auto; max-width: 100%; }}
img.png {{ width: 42rem; }}
iframe {{ width: 100%; height: 45rem; border: 1px solid {RULE}; }}
</style>
<h1>tinygrad_edu: the pictures</h1>
{"".join(sections)}</html>
"""
