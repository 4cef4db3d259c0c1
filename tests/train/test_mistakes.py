"""Set-ups that would train the wrong thing in silence are refused, and their lawful look-alikes are not."""

import copy
import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp
from tinygrad_edu import nn, optim

X, Y = blobs(64)
either_way = pytest.mark.parametrize("compile", [False, True])


def refused(model, message, x=X, y=Y, error=ValueError, **options):
    before = model.state_dict()
    with pytest.raises(error, match=message):
        te.fit(model, x, y, epochs=2, rng=0, **options)
    assert_same_state(model, before)


def changed(model, x=X, y=Y, **options):
    before = model.state_dict()
    te.fit(model, x, y, epochs=2, rng=0, **options)
    return {name for name, array in model.state_dict().items() if (array != before[name]).any()}


def squared(p, t):
    return ((p - t) ** 2).mean()


@either_way
@pytest.mark.parametrize(
    ("outputs", "task", "loss"),
    [
        (1, "multiclass", nn.mse_loss),
        (1, "multiclass", lambda p, t: np.log(np.cosh(p - t)).mean()),
        (1, "binary", functools.partial(nn.mse_loss, reduction="sum")),
        (1, "binary", lambda p, t: abs(t[:, 0] - p[:, 0]).mean()),
        (1, "regression", nn.binary_cross_entropy_with_logits),
        (3, "multiclass", squared),
        (3, "multiclass", lambda p, t: nn.mse_loss(p, t)),
        (3, "multiclass", nn.binary_cross_entropy_with_logits),
        (3, "binary", nn.cross_entropy),
    ],
)
def test_a_loss_that_does_not_suit_the_task(outputs, task, loss, compile):
    model = nn.MLP([4, 8, outputs], task=task, rng=0)
    refused(model, "does not suit this MLP's task", y=np.eye(3)[Y, :outputs], loss=loss, compile=compile)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, t: squared(te.softmax(p), t),
        lambda p, t: -(t * (p - te.logsumexp(p, axis=1)[:, None])).mean(),
        lambda p, t: nn.cross_entropy(p - p.numpy().max(axis=1, keepdims=True), t),
    ],
)
def test_a_classifier_takes_other_losses_of_its_logits(loss):
    assert len(changed(mlp(), y=np.eye(3)[Y], loss=loss)) == 4


@either_way
@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (Y, squared),
        (Y[:, None], lambda p, t: squared(p[:, 0], t)),
        (Y > 0, lambda p, t: -(t * np.log(te.sigmoid(p))).sum(axis=1).mean()),
        (Y, lambda p, t: nn.mse_loss(p, t) + np.where(t > 0, p, 0).mean()),
    ],
)
def test_a_loss_that_pairs_every_prediction_with_every_target(y, loss, compile):
    model = nn.MLP([4, 1], task="regression", rng=0)
    refused(model, r"broadcasts predictions .* to \(32, 32\)", y=y, loss=loss, compile=compile)


class Bumps(nn.Module):
    """It broadcasts (32, 1) against (32,) on purpose."""

    def __init__(self, pick):
        self.width, self.head, self.pick = nn.Parameter(np.ones(32)), nn.Linear(32, 1, rng=0), pick

    def forward(self, x):
        return self.head(np.tanh(x[:, :1] * np.exp(self.width)))

    def loss(self, x, y):
        return squared(self.pick(self(x)), y)


def test_the_models_own_loss_is_checked_but_not_its_layers():
    refused(Bumps(lambda p: p), "broadcasts predictions")
    assert len(changed(Bumps(np.ravel))) == len(changed(Bumps(None), loss=nn.mse_loss)) == 3


def test_a_loss_may_compare_all_pairs_on_purpose():
    def ranking(p, t):
        return (te.softplus(p.ravel() - p) * (t[:, None] > t)).mean()

    assert "0.weight" in changed(nn.MLP([4, 1], task="regression", rng=0), loss=ranking)


@either_way
@pytest.mark.parametrize("own_optimizer", [False, True])
def test_a_layer_that_the_model_does_not_list(compile, own_optimizer):
    layer = nn.Linear(3, 3, rng=0)
    box = SimpleNamespace(layer=layer)
    for hidden in (lambda h: layer(h), lambda h: box.layer(h), lambda h: nn.Linear(3, 3, rng=0)(h)):
        model = nn.Sequential(mlp(), hidden)
        optimizer = optim.Adam(model.parameters()) if own_optimizer else None
        options = {"loss": nn.cross_entropy, "optimizer": optimizer, "compile": compile}
        refused(model, r"shape \(3,.*never be trained", **options)


def test_such_a_layer_may_be_frozen_or_given_to_the_optimizer():
    layer = nn.Linear(3, 3, bias=False, rng=0)
    model, before = nn.Sequential(mlp(), lambda h: layer(h)), layer.weight.numpy()
    changed(model, loss=nn.cross_entropy, optimizer=optim.Adam([*model.parameters(), layer.weight]))
    assert (layer.weight.numpy() != before).all()
    layer.weight.requires_grad = False
    assert len(changed(model, loss=nn.cross_entropy)) == 4


@either_way
@pytest.mark.parametrize("change", ["replaced", "copied", "added"])
def test_a_layer_that_is_newer_than_the_optimizer(change, compile):
    model = mlp()
    optimizer = optim.Adam(model.parameters())
    te.fit(model, X, Y, epochs=1, optimizer=optimizer, compile=compile)
    if change == "added":
        model.layers.append(nn.Linear(3, 3))
    else:
        model.layers[2] = nn.Linear(8, 3) if change == "replaced" else copy.deepcopy(model[2])
    refused(model, r"[23]\.(weight|bias) would never be trained", optimizer=optimizer, compile=compile)


@pytest.mark.parametrize("layer", [0, 2])
def test_a_chosen_few_can_be_trained(layer):
    model = mlp()
    optimizer = optim.Adam(model[layer].parameters())
    for model_, optimizer_ in ((model, optimizer), copy.deepcopy((model, optimizer))):
        assert changed(model_, optimizer=optimizer_) == {f"{layer}.weight", f"{layer}.bias"}


@pytest.mark.parametrize("start", [1.7e9, 1.7e12])
@pytest.mark.parametrize(("outputs", "task"), [(3, "multiclass"), (1, "regression")])
def test_a_column_of_timestamps_that_drowns_the_others(start, outputs, task):
    x = pd.DataFrame({"size": X[:, 0], "time": start + np.arange(64)})
    refused(nn.MLP([2, 8, outputs], task=task, rng=0), r"column 'time' of x reaches 1.7e\+.*'size'", x)


def test_a_column_of_timestamps_that_would_all_round_to_one():
    refused(nn.MLP([1, 3]), r"column 0 of x reaches 1.7e\+12.*its variation is lost", 1.7e12 + np.arange(64))


@either_way
@pytest.mark.parametrize("kind", [optim.Adam, optim.RMSprop])
def test_an_optimizer_whose_state_overflows(kind, compile):
    model, x = (
        nn.MLP([1, 8, 1], task="regression", rng=0),
        pd.DataFrame({"time": 1.7e12 + 1e8 * np.arange(64)}),
    )
    optimizer = kind(model.parameters())
    message = r"state of \w+ overflowed.*column 'time' of x reaches 1.71e\+12"
    refused(model, message, x, error=FloatingPointError, optimizer=optimizer, compile=compile)
    assert optimizer.steps_taken() == 0


def test_large_columns_of_one_scale_are_left_alone():
    assert "0.weight" in changed(mlp(np.float32), x=1e8 * (10 + X), l2=0.1)
