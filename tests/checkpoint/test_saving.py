import dataclasses
import functools
import logging
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_edu as te
from tests.checkpoint.helpers import OPTIMIZERS, X, Y, assert_refused, pair, train
from tests.train.models import assert_same_state, mlp
from tinygrad_edu import nn, optim


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_three_epochs_saved_and_three_more_are_six(kind, shuffle, path):
    whole, rng = train(*pair(1, kind), 6, shuffle=shuffle), np.random.default_rng(0)
    te.save(path, *train(*pair(1, kind), 3, rng, shuffle=shuffle))
    resumed = pair(2, kind)
    te.load(path, *resumed)
    train(*resumed, 3, rng, shuffle=shuffle)
    assert_same_state(resumed[0], whole[0])
    assert_same_state(resumed[1], whole[1])


@pytest.mark.parametrize("made_first", [False, True])
def test_a_schedule_resumes_whether_it_is_made_before_loading_or_after(made_first, path):
    whole, half, resumed = pair(), pair(), pair(2)
    train(*whole, 6, shuffle=False, schedule=optim.CosineAnnealingLR(whole[1], 6))
    te.save(path, *train(*half, 3, shuffle=False, schedule=optim.CosineAnnealingLR(half[1], 6)))
    schedule = optim.CosineAnnealingLR(resumed[1], 6) if made_first else None
    te.load(path, *resumed)
    train(*resumed, 3, shuffle=False, schedule=schedule or optim.CosineAnnealingLR(resumed[1], 6))
    assert_same_state(resumed[0], whole[0])


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_every_kind_of_generator_is_saved(kind, path):
    saved, loaded = (nn.Dropout(rng=np.random.Generator(getattr(np.random, kind)(seed))) for seed in (1, 2))
    saved(np.ones(3))
    te.save(path, saved)
    te.load(path, loaded)
    assert loaded.rng.random(dtype=np.float32) == saved.rng.random(dtype=np.float32)


def test_odd_layouts_scalars_and_shared_weights_round_trip(path):
    def build(scale):
        model = nn.Module()
        model.w = model.again = nn.Parameter(np.zeros((3, 2)))
        model.w.data = scale * np.arange(6.0).reshape(2, 3).T
        model.scalar, model.empty = nn.Parameter(scale), nn.Parameter(np.ones((0, 2)))
        model.flags = nn.Buffer([scale > 0, False])
        return model

    te.save(path, build(1.0))
    te.load(str(path), loaded := build(0.0))
    assert_same_state(loaded, build(1.0))


def test_weights_from_another_program_load_and_ours_are_plain_safetensors(path):
    safetensors.numpy.save_file(mlp(np.float32, rng=2).state_dict(), path, {"format": "pt"})
    te.load(path, model := mlp(np.float64))
    te.save(path, model)
    assert_same_state(safetensors.numpy.load_file(path), mlp(np.float32, rng=2))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.MLP([4, 9, 3], "tanh", dtype=float), r"0.weight has shape \(9, 4\)"),
        (nn.MLP([4, 8, 3, 3], "tanh", dtype=float), r"missing \['4.weight', '4.bias'\]"),
        (nn.MLP([4, 8, 3], "relu", dtype=float), "layer 1 is tanh in the file, but relu here"),
        (nn.MLP([4, 8, 3], "tanh", "binary", dtype=float), "task of the model is multiclass"),
        (nn.MLP([4, 8, 3], "tanh"), "float64 in the file.*float32"),
    ],
)
def test_another_model_is_refused(model, message, path):
    te.save(path, mlp())
    assert_refused(path, message, model)


def two_layers(tied, seed=0):
    model = nn.Sequential(nn.Linear(2, 2, rng=seed), nn.Linear(2, 2, rng=seed + 1))
    if tied:
        model[1].weight = model[0].weight
    return model


def test_untied_weights_are_refused_by_a_model_that_ties_them(path):
    te.save(path, two_layers(tied=False))
    assert_refused(path, "0.weight and 1.weight are tied", model := two_layers(tied=True, seed=5))
    with pytest.raises(ValueError, match="are tied"):
        model.load_state_dict(two_layers(tied=False).state_dict())
    assert_same_state(model, two_layers(tied=True, seed=5))


@pytest.mark.parametrize("tied", [False, True])
def test_tied_weights_load_into_either_model_even_with_nan(tied, path):
    saved = two_layers(tied=True)
    saved[0].weight.data = [[1, np.nan], [3, 4]]
    te.save(path, saved)
    te.load(path, model := two_layers(tied, seed=5))
    for layer in model:
        np.testing.assert_array_equal(layer.weight.data, [[1, np.nan], [3, 4]])


def test_another_optimizer_is_refused(path):
    te.save(path, pair()[0])
    assert_refused(path, "saved without an optimizer")
    te.save(path, *train(*pair()))
    assert_refused(path, "optimizer is Adam in the file, but AdamW", *pair(2, "AdamW"))
    model = pair(2)[0]
    assert_refused(path, "order of the optimizer's parameters", model, optim.Adam(model.parameters()[::-1]))
    te.load(path, model)
    assert_same_state(model, train(*pair())[0])


def test_missing_files_and_swapped_arguments_are_explained(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        te.load(path, mlp())
    with pytest.raises(FileNotFoundError, match="no folder"):
        te.save(path / "deeper", mlp())
    with pytest.raises(OSError, match="folder"):
        te.save(path.parent, mlp())
    with pytest.raises(TypeError, match="a path, then"):
        te.save(mlp(), path)


def with_temperature(seed, kind=nn.Parameter, value=1.0):
    model, temperature = mlp(rng=seed), kind(value, requires_grad=True)
    return model, optim.Adam([*model.parameters(), temperature], 0.1)


def descend(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.cross_entropy(model(X) * optimizer.params[-1], Y).backward()
        optimizer.step()
    return model, optimizer


@pytest.mark.parametrize("kind", [nn.Parameter, te.tensor])
def test_a_parameter_that_only_the_optimizer_holds_resumes(kind, path):
    whole = descend(*with_temperature(1, kind), 6)
    te.save(path, *descend(*with_temperature(1, kind), 3))
    te.load(path, *(resumed := with_temperature(2, kind)))
    descend(*resumed, 3)
    assert resumed[1].params[-1].item() == whole[1].params[-1].item() != 1
    assert_same_state(resumed[0], whole[0])


def test_such_a_parameter_is_checked_like_the_others_and_the_model_still_loads_alone(path):
    te.save(path, *with_temperature(1, value=2.0))
    assert_refused(path, r"parameters/4 has shape \(3,\) here", *with_temperature(2, value=np.ones(3)))
    assert_refused(path, "parameters/4 is float64", *with_temperature(2, value=np.float32(1)))
    te.load(path, model := mlp(rng=2))
    assert_same_state(model, mlp(rng=1))


@dataclasses.dataclass(slots=True)
class Parts:
    layers: list


GLOBAL_LAYER = nn.Linear(2, 2)
HOLDERS = {
    "closure": lambda layer: lambda x: layer(x),
    "global": lambda layer: lambda x: GLOBAL_LAYER(x),
    "default": lambda layer: lambda x, f=layer: f(x),
    "method": lambda layer: layer.forward,
    "partial": lambda layer: functools.partial(np.multiply, layer.bias),
    "namespace": lambda layer: SimpleNamespace(layers=[layer]),
    "dataclass": lambda layer: Parts([layer]),
    "set": lambda layer: {layer},
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_weights_that_the_model_hides_are_not_dropped(holder, path):
    model, layer = mlp(), nn.Linear(2, 2)
    model.extra = HOLDERS[holder](layer)
    with pytest.raises(ValueError, match=r"extra is a .* would not be saved"):
        te.save(path, model)
    assert not path.exists()

    model.layer, model.other = layer, GLOBAL_LAYER
    te.save(path, model)
    np.testing.assert_array_equal(safetensors.numpy.load_file(path)["layer.bias"], layer.bias.data)


def test_other_attributes_do_not_stop_a_save(path):
    model, teacher = mlp(), mlp(rng=3)
    for p in teacher.parameters():
        p.requires_grad = False
    model.optimizer = optim.Adam([*model.parameters(), nn.Parameter(1.0)])
    model.history = te.fit(model, X, Y, epochs=1)
    model.log, model.teach, model.again = logging.getLogger(), lambda x: teacher(x), lambda x: model(x)
    model.loss_function, model.last = nn.cross_entropy, model(X)
    te.save(path, model)
    te.load(path, loaded := mlp(rng=2))
    assert_same_state(loaded, model)


def test_two_parameters_of_one_name_are_refused(path):
    model = nn.Module()
    model.weights = {1: nn.Parameter(1.0), "1": nn.Parameter(2.0)}
    with pytest.raises(ValueError, match=r"two tensors are named weights\.1"):
        te.save(path, model)


@pytest.mark.parametrize("shared_in_file", [False, True])
def test_generators_that_are_shared_differently_are_not_mixed_up(shared_in_file, path):
    def build(shared, seed):
        rngs = [np.random.default_rng(seed)] * 2 if shared else [seed, seed + 1]
        model = nn.Sequential(nn.Linear(2, 2), *(nn.Dropout(rng=rng) for rng in rngs))
        return model, optim.Adam(model.parameters())

    te.save(path, *build(shared_in_file, 1))
    model, optimizer = build(not shared_in_file, 5)
    assert_refused(path, "generator 2.rng is .*shared with 1.rng", model, optimizer)
    te.load(path, model)
    assert model[1].rng.random() == np.random.default_rng(1).random() != model[2].rng.random()


@pytest.mark.parametrize("names", [["b", "a", 'é"', 3], [["a", "b"], None], None])
def test_column_names_go_with_the_weights(names, path):
    saved, loaded = nn.Sequential(mlp()), nn.Sequential(mlp(rng=2))
    saved.feature_names, saved[0].feature_names = names, ["inner"]
    loaded.feature_names = ["stale"]
    te.save(path, saved)
    te.load(path, loaded)
    assert (loaded.feature_names, loaded[0].feature_names) == (names, ["inner"])


def test_column_names_that_json_cannot_hold_are_shown(path):
    (model := mlp()).feature_names = [{"a"}]
    with pytest.raises(ValueError, match=r"cannot hold \{'a'\}"):
        te.save(path, model)


def test_a_file_that_knows_nothing_of_column_names_leaves_them_alone(path):
    safetensors.numpy.save_file(mlp().state_dict(), path)
    (model := mlp()).feature_names = list("abcd")
    te.load(path, model)
    assert model.feature_names == list("abcd")


def test_tied_weights_that_another_program_stored_once_load(path):
    state = two_layers(tied=True).state_dict()
    once = {name: array for name, array in state.items() if name != "0.weight"}
    safetensors.numpy.save_file(once, path)
    te.load(path, model := two_layers(tied=True, seed=5))
    assert_same_state(model, state)
    assert_refused(path, r"missing \['0.weight'\]", two_layers(tied=False))

    safetensors.numpy.save_file(once, path, {"0.weight": "1.weight", "largest": "1.bias"})
    te.load(path, model := two_layers(tied=False, seed=5))
    assert_same_state(model, state)
