"""The networks of the `networks` part.

`build` takes our `nn` or PyTorch's, and a function that makes a constant for it, so both run the same source.
"""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ConvNet:
    """Each block is a convolution, perhaps batch normalisation, a ReLU and `MaxPool2d(2)`. Dense layers follow."""

    name: str
    batch: int
    side: int
    channels: tuple[int, ...]  # the image's, and then each block's
    kernel: int
    paddings: tuple[int, ...]
    dense: tuple[int, ...]  # the last is the number of classes
    norm: bool = False

    def batch_of(self, rng):
        x = rng.standard_normal((self.batch, self.channels[0], self.side, self.side), np.float32)
        return x, rng.integers(self.dense[-1], size=self.batch)

    def build(self, nn, constant=np.asarray, **rng):
        layers, side = [], self.side
        for (n_in, n_out), padding in zip(itertools.pairwise(self.channels), self.paddings):
            layers.append(nn.Conv2d(n_in, n_out, self.kernel, padding=padding, **rng))
            layers += [*[nn.BatchNorm2d(n_out)] * self.norm, nn.ReLU(), nn.MaxPool2d(2)]
            side = (side + 2 * padding - self.kernel + 1) // 2
        layers.append(nn.Flatten())
        for n_in, n_out in itertools.pairwise((self.channels[-1] * side**2, *self.dense)):
            layers += [nn.Linear(n_in, n_out, **rng), nn.ReLU()]
        return nn.Sequential(*layers[:-1])


@dataclass(frozen=True)
class LanguageModel:
    """It predicts a token at each step."""

    name: str
    batch: int
    tokens: int
    steps: int
    width: int

    def batch_of(self, rng):
        x, y = rng.integers(self.tokens, size=(2, self.batch, self.steps))
        return x, y.ravel()


@dataclass(frozen=True)
class Gpt(LanguageModel):
    """Pre-norm blocks with a ReLU network four times as wide. Attention is written by hand, with @ and softmax."""

    blocks: int
    heads: int

    def build(self, nn, constant=np.asarray, **rng):
        batch, steps, width, heads = self.batch, self.steps, self.width, self.heads
        mask, places = (
            constant(np.triu(np.full((steps, steps), -np.inf, np.float32), 1)),
            constant(np.arange(steps)),
        )

        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
                self.query, self.key, self.value, self.mix = (
                    nn.Linear(width, width, **rng) for _ in range(4)
                )
                self.up, self.down = nn.Linear(width, 4 * width, **rng), nn.Linear(4 * width, width, **rng)

            def forward(self, x):
                h = self.norm1(x)
                q, k, v = (
                    f(h).reshape(batch, steps, heads, -1).swapaxes(1, 2)
                    for f in (self.query, self.key, self.value)
                )
                weights = (q @ k.mT * (width // heads) ** -0.5 + mask).softmax(-1)
                x = x + self.mix((weights @ v).swapaxes(1, 2).reshape(x.shape))
                return x + self.down(self.up(self.norm2(x)).relu())

        class Model(nn.Module):
            def __init__(model):
                super().__init__()
                model.words, model.places = (
                    nn.Embedding(self.tokens, width, **rng),
                    nn.Embedding(steps, width, **rng),
                )
                model.blocks = nn.Sequential(*(Block() for _ in range(self.blocks)))
                model.norm, model.head = nn.LayerNorm(width), nn.Linear(width, self.tokens, **rng)

            def forward(model, x):
                return model.head(model.norm(model.blocks(model.words(x) + model.places(places))))

        return Model()


@dataclass(frozen=True)
class Lstm(LanguageModel):
    """An embedding of `width` numbers, one LSTM layer, and a linear layer."""

    hidden: int

    def build(self, nn, constant=np.asarray, **rng):
        class Model(nn.Module):
            def __init__(model):
                super().__init__()
                model.words = nn.Embedding(self.tokens, self.width, **rng)
                model.lstm = nn.LSTM(self.width, self.hidden, batch_first=True, **rng)
                model.head = nn.Linear(self.hidden, self.tokens, **rng)

            def forward(model, x):
                return model.head(model.lstm(model.words(x))[0])

        return Model()


NAMED = [
    ConvNet("lenet", batch=64, side=28, channels=(1, 6, 16), kernel=5, paddings=(2, 0), dense=(120, 84, 10)),
    ConvNet(
        "convnet", batch=32, side=32, channels=(3, 32, 64), kernel=3, paddings=(1, 1), dense=(10,), norm=True
    ),
    Gpt("gpt", batch=16, tokens=65, steps=32, width=64, blocks=2, heads=4),
    Lstm("lstm", batch=16, tokens=65, steps=32, width=32, hidden=64),
]


def draw(rng) -> list:
    """One network of each kind, with sizes that nothing was tuned for."""

    def n(low, high):
        return int(rng.integers(low, high + 1))

    heads = n(2, 5)
    return [
        ConvNet(
            "drawn-conv",
            n(9, 70),
            n(20, 36),
            (n(1, 4), n(5, 24), n(9, 48)),
            n(2, 5),
            (n(0, 2), n(0, 2)),
            (n(3, 20),),
            bool(n(0, 1)),
        ),
        Gpt("drawn-gpt", n(5, 24), n(20, 100), n(12, 50), heads * n(7, 20), n(1, 3), heads),
        Lstm("drawn-lstm", n(5, 40), n(20, 100), n(12, 60), n(9, 48), n(20, 100)),
    ]
