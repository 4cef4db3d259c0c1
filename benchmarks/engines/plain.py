"""tinygrad_edu, uncompiled."""

import tinygrad_edu as te
from tinygrad_edu import nn, optim
from tinygrad_edu.nn.activations import ACTIVATIONS
from tinygrad_edu.nn.mlp import HEADS

from .base import Layered, layers, optimizer


class Network(nn.Sequential):
    """A network with dropout or normalisation, which `nn.MLP` does not offer."""

    def __init__(self, w):
        super().__init__(*layers(nn, w, ACTIVATIONS[w.activation], dtype=w.dtype))
        self.criterion = HEADS[w.task][1]

    def loss(self, x, y):
        return self.criterion(self(x), y)


class Engine(Layered):
    def __init__(self, w, weights, x, y):
        super().__init__(w, x, y, lambda a: a if w.device == "cpu" else te.tensor(a).to(w.device))
        model = Network(w) if w.dropout or w.norm else nn.MLP(w.sizes, w.activation, w.task, w.dtype)
        for layer, (weight, bias) in zip((m for m in model if isinstance(m, nn.Linear)), weights):
            layer.weight.data, layer.bias.data = weight, bias
        self.model, self.loss = model.to(w.device), model.loss
        self.optimizer = optimizer(optim, w, model)

    def predictor(self):
        return self.model.predict
