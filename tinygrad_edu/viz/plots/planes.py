"""Plots of examples in a plane: the plane of the inputs, with the decision boundary, or of a hidden layer."""

from typing import Any, NamedTuple

import numpy as np

from ...data.names import in_remembered_order
from ...engine import Tensor, no_grad
from ...nn import MLP, Module
from ...ops import Array
from ...ops.activations import sigmoid, softmax, softmax_op
from ...ops.devices import move
from ..networks.passes import check_mlp, examples, numbers, run
from ..style import INK, MUTED
from .canvas import COLOURS, Plot, matplotlib, scatter, shades, styled

_GRID = 160  # points along each side of a shaded plane


def _finite_examples(x: Any, features: int) -> Array:
    rows = examples(x, features).astype(float)
    if not np.isfinite(rows).all():
        row = np.argmin(np.isfinite(rows).all(axis=1))
        raise ValueError(
            f"row {row} of x is {rows[row]}, which has no place in a plot; drop it or fill it in"
        )
    return rows


def _span(points: Array, count: int) -> tuple[Array, Array]:
    """Two (count, count) arrays of coordinates, which cover the points with a margin."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.12 * (high - low), 1)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, count).T)
    return across, up


def _flat(across: Array, up: Array) -> Array:
    return np.column_stack([across.ravel(), up.ravel()])


def _gives_logits(model: Any) -> bool:
    """Whether `model` is a module with no task and no `predict` of its own."""
    return getattr(type(model), "predict", None) is Module.predict and not isinstance(model, MLP)


def _predictions(model: Any, rows: Array, classify: bool) -> Array:
    """ŷ, with a row for each example, from an MLP, a scikit-learn estimator, or any other module."""
    if not _gives_logits(model) and (
        predict := getattr(model, "predict_proba", getattr(model, "predict", None))
    ):
        return np.reshape(predict(rows), (len(rows), -1))
    if not isinstance(model, Module):
        raise TypeError(
            f"the model must be an nn.Module or have a predict method, unlike {type(model).__name__}"
        )
    with no_grad(), model.evaluating():
        out = model(move(rows, next((p.device for p in model.parameters()), "cpu")))
        if classify and out.op not in (sigmoid, softmax_op):
            out = sigmoid(out) if out.size == len(rows) else softmax(out)
    return numbers(out).reshape(len(rows), -1)


class _Targets(NamedTuple):
    labels: Array  # one for each example
    classes: Array  # in the order of the model's outputs; None if the labels are measurements
    extremes: tuple[float, float]  # the values of a single output at the two ends of the colour scale


def _targets(model: Any, y: Any, count: int) -> _Targets:
    y = y.numpy() if isinstance(y, Tensor) else np.asarray(move(y, "cpu"))
    if y.ndim not in (1, 2) or len(y) != count:
        raise ValueError(f"x has {count} examples, but y has shape {y.shape}; give one target for each")
    if y.size > count and not np.allclose(y.sum(axis=1), 1):
        raise ValueError(
            f"a point has one colour, so y needs one target or a one-hot row for each, unlike {y[0]}"
        )
    labels = y.ravel() if y.size == count else y.argmax(axis=1)
    classes = _classes(model, np.unique(labels))
    if classes is not None and not np.isin(labels, classes).all():
        raise ValueError(f"y holds {np.setdiff1d(labels, classes)[0]}, but the model's classes are {classes}")
    measured = classes is None or getattr(model, "task", None) == "regression"
    return _Targets(labels, classes, (float(labels.min()), float(labels.max())) if measured else (0, 1))


def _classes(model: Any, found: Array) -> Array:
    if hasattr(model, "classes_"):
        return model.classes_
    if isinstance(model, MLP) and (model.sizes[-1] > 1 or (model.task == "binary" and len(found) <= 2)):
        return np.arange(max(model.sizes[-1], 2))
    if len(found) <= 2:
        return found
    # A module with no task of its own is taken to classify if its targets look like class numbers.
    numbered = _gives_logits(model) and np.array_equal(found, np.arange(len(found)))
    return found if numbered else None


def _shade(ax: Any, across: Array, up: Array, y_hat: Array, targets: _Targets) -> None:
    """Tint the plane by what is predicted there, and draw a line wherever the predicted class changes."""
    y_hat = y_hat.reshape((*across.shape, -1))
    if not np.isfinite(y_hat).all():
        raise ValueError("the model predicts NaN or inf; its training may have diverged")
    if y_hat.shape[-1] == 1:
        low, high = targets.extremes
        share = (y_hat[..., 0] - low) / (high - low or 1)
        tint, leads = shades()(np.clip(share, 0, 1))[..., :3], [share - 0.5]
    else:
        ranked, best = np.sort(y_hat, axis=-1), y_hat.argmax(axis=-1)
        lead = np.clip(ranked[..., -1] - ranked[..., -2], 0, 1)
        colours = matplotlib("colors").to_rgba_array(COLOURS)[best % len(COLOURS), :3]
        tint = 1 - lead[..., None] * (1 - colours)
        leads = [np.where(best == k, lead, y_hat[..., k] - ranked[..., -1]) for k in np.unique(best)]
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(1 - 0.33 * (1 - tint), extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    for lead in leads if targets.classes is not None else []:
        if lead.min() < -1e-6 and lead.max() > 1e-6:  # anything less is rounding, and would draw noise
            ax.contour(across, up, lead, [0], colors=INK, linewidths=1.5)


def plot_boundary(model: Any, x: Any, y: Any, ax: Any = None) -> Plot:
    """The examples in the plane of their two features, over the model's predictions and its decision boundary.

    `model` is an MLP, a scikit-learn estimator, or any module that gives logits or ends in a sigmoid or softmax.
    """
    if (shape := np.shape(x))[1:] != (2,):
        raise ValueError(
            f"a boundary is drawn in a plane, so x needs shape (examples, 2), not {shape}. Train on two of the "
            "features, or use plot_hidden_space"
        )
    (x,) = in_remembered_order([x], getattr(model, "feature_names", None), ["x"])
    points = _finite_examples(x, 2)
    targets, (across, up) = _targets(model, y, len(points)), _span(points, _GRID)
    y_hat = _predictions(model, _flat(across, up), classify=targets.classes is not None)
    names = [str(name).replace("$", r"\$") for name in getattr(x, "columns", [])] or ["$x_1$", "$x_2$"]
    ax = styled(ax, "Predictions" if targets.classes is None else "Decision boundary", *names)
    _shade(ax, across, up, y_hat, targets)
    scatter(ax, points, targets.labels, targets.classes)
    return Plot(ax)


def _plane(hidden: Array, W: Array | None, layer: int) -> tuple[Array, list[str]]:
    """Two directions in the hidden space to look along, as columns, and their names. `W` is the output layer's."""
    units = hidden.shape[1]
    if units <= 2:
        return np.eye(units, 2), [f"$a_1^{{[{layer}]}}$", f"$a_2^{{[{layer}]}}$" * (units == 2)]
    centred = hidden - hidden.mean(axis=0)
    if W is None:
        spread = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
        return spread, [f"{rank} principal component of the {units} units" for rank in ("first", "second")]
    # The output reads one direction only. Looking along it keeps the boundary a straight line, and exact.
    read = W[0, 1:] if len(W) == 1 else W[1, 1:] - W[0, 1:]
    read = read / (np.linalg.norm(read) or 1)
    rest = centred - np.outer(centred @ read, read)
    other = np.linalg.eigh(rest.T @ rest - np.outer(read, read))[1][:, -1]
    names = [f"the {units} units, along the output's weights", "the widest direction at right angles"]
    return np.column_stack([read, other]), names


def plot_hidden_space(model: MLP, x: Any, y: Any, layer: int | None = None, ax: Any = None) -> Plot:
    """Where a hidden layer puts the examples. `layer` counts from 1, and is by default the last hidden one.

    More than two units are projected onto a plane. For the last hidden layer, the output's boundary is drawn
    where the plane shows it exactly. With two inputs, a grid shows how their plane has been bent.
    """
    last = len(check_mlp(model).sizes) - 2
    layer = last if layer is None else layer
    if not 1 <= layer <= last:
        raise ValueError(
            f"a network of sizes {model.sizes} has {last} hidden layers, so no hidden layer {layer or 1}"
        )
    (x,) = in_remembered_order([x], model.feature_names, ["x"])
    rows = _finite_examples(x, model.sizes[0])
    targets, hidden = _targets(model, y, len(rows)), run(model, rows).layers[layer - 1].a.T
    if not np.isfinite(hidden).all():
        raise ValueError(f"layer {layer} holds NaN or inf; the model's training may have diverged")
    W = model.matrices()[-1]
    one_direction = len(W) == 1 or (len(W) == 2 and model.task == "multiclass")
    exact = layer == last and (one_direction or hidden.shape[1] <= 2)
    plane, names = _plane(hidden, W if exact else None, layer)

    ax, points = styled(ax, f"The examples in hidden layer {layer}", *names), hidden @ plane
    across, up = _span(points, _GRID)
    if exact:
        head = MLP.from_matrices([W], task=model.task)
        y_hat = head.predict(_flat(across, up) @ plane.T)
        _shade(ax, across, up, y_hat, targets)
    if rows.shape[1] == 2:
        bent = (run(model, _flat(*_span(rows, 61))).layers[layer - 1].a.T @ plane).reshape(61, 61, 2)
        lines = matplotlib("collections").LineCollection([*bent[::5], *bent.swapaxes(0, 1)[::5]])
        lines.set(color=MUTED, alpha=0.3, linewidth=0.6)
        ax.add_collection(lines)
    scatter(ax, points, targets.labels, targets.classes)
    ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    return Plot(ax)
