import os
import pickle
import re
import stat
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp, noisy_network
from tinygrad_edu import checkpoint, nn, optim

X, Y = blobs()
OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, momentum=0.9),
    "Adam": optim.Adam,
    "AdamW": optim.AdamW,
    "RMSprop": optim.RMSprop,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def pair(seed=1, kind="Adam"):
    model = noisy_network(seed, np.float32)
    return model, OPTIMIZERS[kind](model.parameters())


def train(model, optimizer, epochs=1, rng=0, **options):
    te.fit(model, X, Y, epochs=epochs, optimizer=optimizer, loss=nn.cross_entropy, rng=rng, **options)
    return model, optimizer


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


def test_the_version_1_file_still_loads():
    model, optimizer = pair(5)
    te.load(Path(__file__).parent / "fixtures" / "version1.safetensors", model, optimizer)
    expected = train(*pair(), 2)
    assert_same_state(
        model, expected[0], atol=3e-3
    )  # Adam turns the rounding noise in 0.bias into whole steps
    assert_same_state(optimizer, expected[1], atol=1e-4)
    np.testing.assert_allclose(model[4].weight.data, expected[0][4].weight.data, atol=1e-6)
    assert model[3].rng.random() == expected[0][3].rng.random()


def test_weights_from_another_program_load_and_ours_are_plain_safetensors(path):
    safetensors.numpy.save_file(mlp(np.float32, rng=2).state_dict(), path, {"format": "pt"})
    te.load(path, model := mlp(np.float64))
    te.save(path, model)
    assert_same_state(safetensors.numpy.load_file(path), mlp(np.float32, rng=2))


def assert_refused(path, message, model=None, optimizer=None):
    if model is None:
        model, optimizer = pair(2)

    def everything():
        rngs = [rng.bit_generator.state for _, rng in model.find(np.random.Generator)]
        return pickle.dumps([rngs, model.state_dict(), optimizer and optimizer.state_dict()])

    before = everything()
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{message}"):
        te.load(path, model, optimizer)
    assert everything() == before


def test_a_flipped_bit_anywhere_is_noticed(path):
    model = nn.Sequential(nn.Linear(2, 1, rng=0), nn.Dropout(rng=0))
    te.save(path, model)
    content = path.read_bytes()
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        assert_refused(path, "(damaged|version)", model)


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_file_that_is_cut_short_is_refused(keep, path):
    te.save(path, *pair())
    path.write_bytes(path.read_bytes()[:keep])
    assert_refused(path, "cut short")


def test_a_pickle_is_refused(path):
    path.write_bytes(pickle.dumps(mlp().state_dict()))
    assert_refused(path, "not a safetensors file")


def test_a_later_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", "2")
        te.save(path, *pair())
    assert_refused(path, "format version is '2'")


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


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    te.save(path, mlp())
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        te.save(path, mlp(rng=2))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_saving_keeps_links_and_permissions(path):
    te.save(path, mlp())
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    te.save(link, mlp(rng=2))
    te.load(path, model := mlp())
    assert_same_state(model, mlp(rng=2))
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
