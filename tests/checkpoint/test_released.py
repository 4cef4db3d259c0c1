"""Files that earlier releases wrote open whole, and train on to the numbers that those releases computed."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_edu as te
from tests.fixtures import runs
from tests.train.models import assert_same_state

FIXTURES = Path(runs.__file__).parent
each_file = pytest.mark.parametrize(
    "path",
    [FIXTURES / "version1_runs" / f"{name}.safetensors" for name in runs.RUNS],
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
