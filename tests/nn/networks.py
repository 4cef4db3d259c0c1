"""Small networks that use the convolutional, recurrent and attention layers, each with data that it can learn."""

import numpy as np

from tinygrad_edu import nn


def images(n=24):
    """Noise, with a bright row in one of three places."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 0.3, (n, 2, 6, 6)), rng.integers(3, size=n)
    x[np.arange(n), :, 2 * y] += 2
    return (x,), y


def sentences(n=24):
    """Tokens, and a mask of the padding at their ends. The label is the first token."""
    rng = np.random.default_rng(0)
    tokens = rng.integers(3, size=(n, 5))
    return (tokens, np.arange(5) >= rng.integers(1, 6, size=(n, 1))), tokens[:, 0]


def vision(rng=0, noisy=False):
    options = {"dtype": np.float64, "rng": np.random.default_rng(rng)}
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding="same", groups=2, bias=not noisy, **options),
        nn.BatchNorm2d(4, dtype=np.float64) if noisy else nn.Identity(),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 3, 3, 2, 1, 1, **options),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d((4, 2)),
        nn.Flatten(2),
        nn.Conv1d(3, 4, 2, dilation=2, **options),
        nn.MaxPool1d(2),
        nn.AvgPool1d(2, 1),
        nn.Flatten(),
        nn.Linear(8, 3, **options),
    )


class Reader(nn.Module):
    def __init__(self, rng=0, noisy=False):
        weights, dropout = {"dtype": np.float64, "rng": np.random.default_rng(rng)}, 0.1 * noisy
        options = weights | {"batch_first": True, "dropout": dropout}
        self.words = nn.Embedding(3, 4, **weights)
        self.block = nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", norm_first=True, **options)
        self.loops = [nn.RNN(4, 4, **options), nn.GRU(4, 4, 2, **options)]
        self.loops.append(nn.LSTM(4, 2, bidirectional=True, **options))
        self.head = nn.Linear(4, 3, **weights)

    def forward(self, tokens, padding):
        x = self.block(self.words(tokens), src_key_padding_mask=padding, is_causal=True)
        for loop in self.loops:
            x = x + loop(x)[0]
        return self.head(x[:, 0])


# For each name: build(rng, noisy), where `noisy` adds dropout or batch normalisation; and the data.
NETWORKS = {"vision": (vision, images()), "reader": (Reader, sentences())}
