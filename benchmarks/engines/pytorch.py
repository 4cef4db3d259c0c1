"""PyTorch, eager, with fused optimizers. `torch.compile` is left out: it takes seconds and gains nothing here."""

import functools

import torch
import torch._dynamo  # the first optimizer imports it; that is counted as importing, not as the first step
from torch import nn
from torch.nn import functional

from .base import Layered, layers, optimizer

ACTIVATIONS = {
    "relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "gelu": functools.partial(nn.GELU, "tanh"),
    "silu": nn.SiLU, "elu": nn.ELU, "softplus": nn.Softplus, "leaky_relu": nn.LeakyReLU,
}  # fmt: skip
HEADS = {
    "regression": (lambda z: z, functional.mse_loss),
    "binary": (torch.sigmoid, functional.binary_cross_entropy_with_logits),
    "multiclass": (lambda z: z.softmax(-1), functional.cross_entropy),
}


class Engine(Layered):
    def __init__(self, w, weights, x, y, threads):
        torch.set_num_threads(threads)
        super().__init__(w, x, y, lambda a: torch.from_numpy(a).to(w.device))
        model = nn.Sequential(*layers(nn, w, ACTIVATIONS[w.activation], dtype=getattr(torch, w.dtype)))
        for layer, (weight, bias) in zip((m for m in model if isinstance(m, nn.Linear)), weights):
            layer.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
        self.model, (self.head, self.criterion) = model.to(w.device), HEADS[w.task]
        fused = {} if w.optimizer == "rmsprop" else {"fused": True}  # RMSprop has no fused form
        self.optimizer = optimizer(torch.optim, w, model, **fused)

    def loss(self, x, y):
        return self.criterion(self.model(x), y)

    def predictor(self):
        def predict(x):
            with torch.inference_mode():
                return self.head(self.model(x)).numpy()

        return predict
