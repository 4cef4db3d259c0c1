import copy
import pickle

import numpy as np
import pytest

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp, noisy_network
from tinygrad_edu import nn, optim


class Nest(nn.Module):
    def __init__(self):
        self.scale = nn.Parameter(2.0)
        self.layers = [
            nn.Linear(2, 2, dtype=float, rng=0),
            (nn.Linear(2, 2, bias=False, dtype=float, rng=1),),
        ]
        self.heads = {"again": self.layers[0], "owner": self}
        self.constant = te.tensor([1.0, 2.0])

    def forward(self, x):
        return self.scale * self.heads["again"](self.layers[1][0](self.layers[0](x)))


def test_parameters_are_found_in_containers_once_each():
    names = ["scale", "layers.0.weight", "layers.0.bias", "layers.1.0.weight"]
    assert [name for name, _ in Nest().named_parameters()] == names
    assert list(Nest().state_dict()) == [*names, "heads.again.weight", "heads.again.bias"]


def test_a_layer_that_is_used_twice_takes_one_step():
    model = Nest()
    model(np.ones((3, 2))).sum().backward()
    expected = [p.data - 0.1 * p.grad for p in model.parameters()]
    optim.SGD(model.parameters() * 2, 0.1).step()
    for p, value in zip(model.parameters(), expected):
        np.testing.assert_array_equal(p.data, value)
    model.zero_grad()
    assert all(p.grad is None for p in model.parameters())


def test_a_state_dict_is_a_copy_both_ways():
    model, state = mlp(rng=2), mlp().state_dict()
    model.load_state_dict(state)
    state["0.weight"][:] = 0
    model.state_dict()["0.weight"][:] = 0
    assert_same_state(model, mlp())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"2.bias": np.zeros(4)}, "2.bias has shape"),
        ({"x": 0}, "unexpected"),
        ({"2.bias": ["a"] * 3}, "real"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = mlp()
    with pytest.raises((ValueError, TypeError), match=message):
        model.load_state_dict(mlp(rng=2).state_dict() | change)
    assert_same_state(model, mlp())


def test_modes_reach_every_layer_and_evaluating_puts_each_back():
    model = noisy_network()
    assert not any(module.training for module in model.eval().modules())
    model.train()[1].eval()
    with pytest.raises(KeyError), model.evaluating():
        assert not model[3].training
        raise KeyError
    assert [layer.training for layer in model] == [True, False, True, True, True]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_and_its_optimizer_trains_alike_and_apart(duplicate):
    def train(model, optimizer):
        te.fit(model, *blobs(), epochs=2, optimizer=optimizer, loss=nn.cross_entropy, rng=0)

    model = noisy_network()
    train(model, optimizer := optim.Adam(model.parameters()))
    twin, before = duplicate((model, optimizer)), model.state_dict()
    train(*twin)
    assert_same_state(model, before)
    train(model, optimizer)
    assert_same_state(model, twin[0])
    assert_same_state(optimizer, twin[1])


def test_rebinding_a_parameter_by_accident_is_refused():
    layer = nn.Linear(1, 1)
    with pytest.raises(RuntimeError, match="no_grad"):
        layer.weight -= 1


def test_summary():
    assert noisy_network().summary().splitlines() == [
        "name   layer        shapes        parameters",
        "0      Linear       (8, 4), (8,)          40",
        "1      BatchNorm1d  (8,), (8,)            16",
        "2      ReLU                                0",
        "3      Dropout                             0",
        "4      Linear       (3, 8), (3,)          27",
        "total                                     83",
    ]
