"""Models and checks that the checkpoint tests share."""

import pickle
import re

import numpy as np
import pytest

import tinygrad_edu as te
from tests.train.models import blobs, noisy_network
from tinygrad_edu import nn, optim

X, Y = blobs()
OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, momentum=0.9),
    "Adam": optim.Adam,
    "AdamW": optim.AdamW,
    "RMSprop": optim.RMSprop,
}


def pair(seed=1, kind="Adam"):
    model = noisy_network(seed, np.float32)
    return model, OPTIMIZERS[kind](model.parameters())


def train(model, optimizer, epochs=1, rng=0, **options):
    te.fit(model, X, Y, epochs=epochs, optimizer=optimizer, loss=nn.cross_entropy, rng=rng, **options)
    return model, optimizer


def assert_refused(path, message, model=None, optimizer=None):
    if model is None:
        model, optimizer = pair(2)

    def everything():
        rngs = [rng.bit_generator.state for _, rng in model.find(np.random.Generator)]
        trained = optimizer and [optimizer.state_dict(), [p.numpy() for p in optimizer.params]]
        return pickle.dumps([rngs, model.state_dict(), model.feature_names, trained])

    before = everything()
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{message}"):
        te.load(path, model, optimizer)
    assert everything() == before
