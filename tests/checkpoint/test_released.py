"""Files that earlier releases wrote open whole, and train on to the numbers that those releases computed."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_edu as te
from tests.checkpoint.helpers import assert_refused, pair, train
from tests.fixtures import runs
from tests.train.models import assert_same_state
from tinygrad_edu import nn, optim

FIXTURES = Path(runs.__file__).parent
each_file = pytest.mark.parametrize(
    "path",
    [FIXTURES / f"version{version}_runs" / f"{name}.safetensors" for version in (1, 2) for name in runs.RUNS],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)


@each_file
def test_every_array_and_generator_is_restored(path):
    model, optimizer = runs.build(path.stem, seed=7)
    optimizer.lr = 0.5
    te.load(path, model, optimizer)
    restored = model.state_dict() | {f"optimizer/{k}": a for k, a in optimizer.state_dict().items()}
    with safetensors.safe_open(path, "np") as file:
        arrays, note = file.get_tensors(), json.loads(file.metadata()["tinygrad_edu.note"])
    for name, array in arrays.items():
        np.testing.assert_array_equal(restored[name], array, err_msg=name, strict=True)
    assert {name: g.bit_generator.state for name, g in model.find(np.random.Generator)} == note["generators"]


@each_file
@pytest.mark.parametrize("way", ["schedule first", "schedule after", "saved again"])
def test_training_resumes_to_the_same_numbers(path, way, tmp_path):
    name, expected = path.stem, safetensors.numpy.load_file(path.with_suffix(".after.safetensors"))
    if way == "saved again":
        te.load(path, *(opened := runs.build(name, seed=6)))
        te.save(path := tmp_path / "again", *opened)
    model, optimizer = runs.build(name, seed=7)
    schedule = runs.schedule_of(name, optimizer) if way == "schedule first" else None
    te.load(path, model, optimizer)
    after = runs.train(model, optimizer, schedule or runs.schedule_of(name, optimizer))
    assert_same_state(after, expected, atol=1e-5 if expected["outputs"].dtype == np.float32 else 1e-11)


def test_the_version_1_file_still_loads():
    model, optimizer = pair(5)
    te.load(FIXTURES / "version1.safetensors", model, optimizer)
    expected = train(*pair(), 2)
    assert_same_state(
        model, expected[0], atol=3e-3
    )  # Adam turns the rounding noise in 0.bias into whole steps
    assert_same_state(optimizer, expected[1], atol=1e-4)
    np.testing.assert_allclose(model[4].weight.data, expected[0][4].weight.data, atol=1e-6)
    assert model[3].rng.random() == expected[0][3].rng.random()


@pytest.mark.parametrize(
    ("name", "position", "layer"),
    [
        ("mlp_float32", 3, nn.LeakyReLU(0.5)),
        ("mlp_float32", 1, nn.Identity()),
        ("mlp_float32", 1, te.relu),
        ("mlp_float32", 5, nn.Sigmoid()),
        ("unusual", 1, nn.LeakyReLU()),
        ("unusual", 9, nn.ReLU()),
    ],
)
def test_version_1_files_refuse_other_activations_as_far_as_they_can_tell(name, position, layer):
    model, _ = runs.build(name, seed=7)
    model.layers[position : position + 1] = [layer]
    assert_refused(FIXTURES / "version1_runs" / f"{name}.safetensors", f"layer {position} is", model)


@pytest.mark.parametrize(("version", "expected"), [(1, 5.0), (2, 2.0)])
def test_a_parameter_outside_the_model_is_restored_if_the_version_holds_it(version, expected):
    model, temperature = nn.Linear(2, 1, rng=7), nn.Parameter(5.0)
    optimizer = optim.SGD([*model.parameters(), temperature], 0.1)
    with pytest.warns(UserWarning, match="left as they are") if version == 1 else nullcontext():
        te.load(FIXTURES / f"version{version}_runs" / "outside_parameter.safetensors", model, optimizer)
    assert_same_state(model, nn.Linear(2, 1, rng=1))
    assert (optimizer.lr, temperature.item()) == (0.25, expected)
