import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

ROW = [[[-4, -2, -6, -8, -1]]]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.MaxPool1d(2), [-2, -6]),
        (nn.MaxPool1d(2, ceil_mode=True), [-2, -6, -1]),
        (nn.MaxPool1d(2, padding=1), [-4, -2, -1]),
        (nn.MaxPool1d(2, 1, dilation=2), [-4, -2, -1]),
        (nn.AvgPool1d(2), [-3, -7]),
        (nn.AvgPool1d(2, ceil_mode=True), [-3, -7, -1]),
        (nn.AvgPool1d(2, padding=1), [-2, -4, -4.5]),
        (nn.AvgPool1d(2, padding=1, count_include_pad=False), [-4, -4, -4.5]),
        (nn.AdaptiveAvgPool2d((None, 2)), [-4, -5]),
    ],
)
def test_values(layer, expected):
    assert_allclose(layer(ROW).data, [[expected]])


@pytest.mark.parametrize("side", [2, 20])
def test_the_first_of_tied_pixels_takes_the_gradient(side):
    x = te.tensor(np.ones((1, side, side)), requires_grad=True)
    x.data[0, 0, 0] = 0
    nn.MaxPool2d(side)(x).backward()
    assert_array_equal(x.grad.ravel(), np.arange(side**2) == 1)


def test_max_pooling_passes_a_nan_on():
    assert_array_equal(nn.MaxPool1d(2)([[1, np.nan, -np.inf, 3]]).data, [[np.nan, 3]])


def test_flatten():
    x = np.arange(24).reshape(2, 3, 4)
    assert_array_equal(nn.Flatten()(x).data, x.reshape(2, 12))
    assert nn.Flatten(0, 1)(x).shape == (6, 4)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda: nn.MaxPool2d(2)(np.zeros((5, 8, 8, 1))),
            r"covers \(2, 2\).*\(5, 8, 8, 1\).*channels, height",
        ),
        (lambda: nn.AvgPool2d(2)(np.zeros((5, 8))), r"\(examples, channels, height, width\), not \(5, 8\)"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.AdaptiveAvgPool2d(0), "at least 1"),
        (lambda: nn.Flatten()(np.zeros(3)), r"shape \(3,\)"),
        (lambda: nn.Flatten(1, 0)(np.zeros((3, 3))), "comes after"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises(ValueError, match=message):
        use()
