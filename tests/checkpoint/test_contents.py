import json
import pickle

import numpy as np
import pytest

import tinygrad_edu as te
from tests.checkpoint.helpers import assert_refused, pair
from tests.train.models import mlp
from tinygrad_edu import nn
from tinygrad_edu.checkpoint import contents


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
        patch.setattr(contents, "VERSION", "99")
        te.save(path, *pair())
    assert_refused(path, "format version is '99'")


def test_one_version_cannot_pass_for_another(path):
    te.save(path, *pair())
    path.write_bytes(path.read_bytes().replace(b'version":"2"', b'version":"1"'))
    assert_refused(path, "damaged")


def holding(array):
    model = nn.Module()
    model.w = nn.Buffer(array)
    return model


def write_raw(path, dtype, count, data):
    header = json.dumps({"w": {"dtype": dtype, "shape": [count], "data_offsets": [0, len(data)]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def test_bfloat16_is_read_exactly(path):
    write_raw(path, "BF16", 4, np.array([0x3F80, 0xC049, 0x7F00, 0xFF80], "<u2").tobytes())
    te.load(path, model := holding(np.zeros(4, np.float32)))
    assert model.w.data.tolist() == [1, -3.140625, 2.0**127, -np.inf]
    assert_refused(path, "float16 here cannot hold", holding(np.zeros(4, np.float16)))


@pytest.mark.parametrize(("dtype", "size"), [("F8_E4M3", 4), ("F8_E5M2", 4), ("F8_E8M0", 4), ("F4", 2)])
def test_smaller_floats_are_refused_by_name(dtype, size, path):
    write_raw(path, dtype, 4, bytes(size))
    assert_refused(path, f"w has the dtype {dtype}.*float32", holding(np.zeros(4)))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"])
def test_every_dtype_round_trips(dtype, path):
    values = np.array([-1, 0, 3]).astype(dtype)
    te.save(path, holding(values))
    te.load(path, model := holding(np.zeros(3, dtype)))
    np.testing.assert_array_equal(model.w.data, values)


def test_an_array_that_the_format_cannot_hold_is_named():
    with pytest.raises(ValueError, match="w is complex128, which a safetensors file cannot hold"):
        contents.encode({"w": np.ones(2, complex)}, {})
