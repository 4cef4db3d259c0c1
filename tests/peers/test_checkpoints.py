"""Files that PyTorch wrote."""

import numpy as np
import pytest
import safetensors.torch
import torch

import tinygrad_edu as te
from tests.checkpoint.helpers import assert_refused
from tinygrad_edu import nn


def language_model(library, tied):
    torch.manual_seed(0)
    model = library.Sequential(library.Embedding(7, 4), library.LayerNorm(4), library.Linear(4, 7))
    if tied:
        model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize(("tied_there", "tied_here"), [(False, False), (True, False), (True, True)])
def test_a_model_from_save_model_gives_the_same_outputs(dtype, tied_there, tied_here, tmp_path):
    theirs, ours = language_model(torch.nn, tied_there).to(dtype), language_model(nn, tied_here)
    safetensors.torch.save_model(theirs, str(tmp_path / "model"))
    te.load(tmp_path / "model", ours)
    for name, tensor in theirs.float().state_dict().items():
        np.testing.assert_array_equal(ours.state_dict()[name], tensor.numpy(), err_msg=name)
    np.testing.assert_allclose(ours(np.arange(7)).data, theirs(torch.arange(7)).detach(), atol=1e-5)


def test_untied_weights_are_refused_by_a_model_that_ties_them(tmp_path):
    theirs, ours = language_model(torch.nn, tied=False), language_model(nn, tied=True)
    safetensors.torch.save_model(theirs, str(tmp_path / "model"))
    assert_refused(tmp_path / "model", "0.weight and 2.weight are tied", ours)
    with pytest.raises(ValueError, match="are tied"):
        ours.load_state_dict(theirs.state_dict())


def test_every_bfloat16_is_read_as_pytorch_reads_it(tmp_path):
    values = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16)
    safetensors.torch.save_file({"all": values, "one": values[-300].clone()}, tmp_path / "values")
    model = nn.Module()
    model.all, model.one = nn.Buffer(np.zeros(2**16, np.float32)), nn.Buffer(0.0)
    te.load(tmp_path / "values", model)
    np.testing.assert_array_equal(model.all.data, values.float().numpy())
    assert model.one.item() == values[-300].item()


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz])
def test_float8_is_refused_by_name(dtype, tmp_path):
    safetensors.torch.save_file(torch.nn.Linear(2, 2).to(dtype).state_dict(), tmp_path / "small")
    assert_refused(tmp_path / "small", "dtype F8_.*float32", nn.Linear(2, 2))
