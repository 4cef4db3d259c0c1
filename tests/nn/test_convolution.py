import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("side", [7, 40], ids=["small", "as a matrix product"])
def test_convolution_is_the_sum_in_its_definition(side):
    layer = nn.Conv2d(
        4, 6, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2, dtype=float, rng=0
    )
    x = RNG.standard_normal((3, 4, side, side))
    padded, out = np.pad(x, ((0, 0), (0, 0), (1, 1), (0, 0))), layer(x).data
    assert out.shape == (3, 6, (side + 1) // 2, side - 2)
    for o, row, column in np.ndindex(out.shape[1:]):
        window = padded[:, o // 3 * 2 : o // 3 * 2 + 2, 2 * row : 2 * row + 3, column : column + 3 : 2]
        expected = (window * layer.weight.data[o]).sum((1, 2, 3)) + layer.bias.data[o]
        assert abs(out[:, o, row, column] - expected).max() < 1e-12


def test_a_transposed_convolution_is_the_backward_pass_of_a_convolution():
    options = {"stride": 2, "padding": 1, "groups": 2, "bias": False, "dtype": float}
    down, up = nn.Conv2d(4, 6, 3, **options), nn.ConvTranspose2d(6, 4, 3, output_padding=(1, 0), **options)
    up.load_state_dict(down.state_dict())
    out, pullback = te.vjp(down, RNG.standard_normal((30, 4, 8, 7)))
    g = RNG.standard_normal(out.shape)
    assert_allclose(up(g).data, pullback(g)[0], atol=1e-12)


@pytest.mark.parametrize("kernel", [1, 2, 3, 4])
def test_same_padding_keeps_the_size_and_puts_an_odd_zero_last(kernel):
    layer = nn.Conv1d(1, 1, kernel, padding="same", bias=False)
    layer.weight.data = np.ones((1, 1, kernel))
    expected = [[1, 2, 3], [3, 5, 3], [3, 6, 5], [6, 6, 5]][kernel - 1]
    assert_array_equal(layer([[[1, 2, 3]]]).data, [[expected]])


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.Conv2d(3, 2, 3), (5, 8, 8, 3), r"\(examples, 3, height, width\), not \(5, 8, 8, 3\).*moveaxis\(x, -1, 1"),
        (nn.Conv1d(3, 2, 3), (5, 8, 3), r"\(examples, 3, length\).*np.moveaxis"),
        (nn.ConvTranspose2d(3, 2, 3), (5, 8, 8, 3), "np.moveaxis"),
        (nn.BatchNorm2d(3), (5, 8, 8, 3), "np.moveaxis"),
        (nn.Conv2d(1, 2, 3), (5, 8, 8), r"no channel axis.*x\[:, None\]"),
        (nn.BatchNorm2d(1), (5, 8, 8), "no channel axis"),
        (nn.Conv2d(3, 2, 3), (8, 8, 3), r"one example.*np.moveaxis\(x, -1, 0\)"),
        (nn.Conv2d(3, 2, 3), (5, 4, 8, 8), "It has 4 channels"),
        (nn.Conv2d(1, 2, 3), (5, 64), r"x.reshape\(len\(x\), 1, height, width\)"),
        (nn.Conv2d(1, 2, 3, padding=1, dilation=3), (5, 1, 4, 9), r"covers \(7, 7\).*\(5, 1, 4, 9\).*only \(6, 11\)"),
        (nn.Sequential(nn.Conv2d(1, 2, 3), nn.Linear(8, 1)), (5, 1, 4, 4), "nn.Flatten"),
        (nn.ConvTranspose2d(1, 1, 2, padding=1), (5, 1, 1, 4), "trims them all away"),
    ],
)  # fmt: skip
def test_a_wrong_shape_is_named_with_its_cure(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer(np.zeros(shape))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": (1, 2, 3)},
        {"kernel_size": 1.5},
        {"stride": 0},
        {"padding": -1},
        {"padding": "full"},
        {"padding": "same", "stride": 2},
        {"padding_mode": "mirror"},
        {"groups": 3},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        nn.Conv2d(4, 6, **{"kernel_size": 3} | options)
