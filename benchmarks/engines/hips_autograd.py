"""HIPS autograd, with the update in NumPy. It covers the standard workloads only."""

import autograd
import autograd.numpy as anp
import numpy as np

from .base import Base
from .updates import MOMENTS, update


def log_softmax(z):
    z = z - autograd.tracer.getval(z).max(1, keepdims=True)
    return z - anp.log(anp.sum(anp.exp(z), 1, keepdims=True))


ACTIVATIONS = {"relu": lambda z: z * (z > 0), "sigmoid": lambda z: 1 / (1 + anp.exp(-z))}
HEADS = {"binary": ACTIVATIONS["sigmoid"], "multiclass": lambda z: anp.exp(log_softmax(z))}
# Sums, then a division: the gradient of autograd's `mean` is float64, which would slow every product after it.
LOSSES = {
    "binary": lambda z, y: anp.sum(anp.logaddexp(0, z) - y * z) / z.size,
    "multiclass": lambda z, y: -anp.sum(log_softmax(z)[np.arange(len(y)), y]) / len(y),
}


class Engine(Base):
    def __init__(self, w, weights, x, y):
        super().__init__(w, x, y)
        self.params, self.t = [p for weight, bias in weights for p in (weight.T.copy(), bias)], 0
        self.moments = [(np.zeros_like(p),) * MOMENTS[w.optimizer] for p in self.params]
        self.gradient = autograd.value_and_grad(lambda params, x, y: LOSSES[w.task](self.z(params, x), y))

    def z(self, params, x):
        for i in range(0, len(params) - 2, 2):
            x = ACTIVATIONS[self.workload.activation](anp.dot(x, params[i]) + params[i + 1])
        return anp.dot(x, params[-2]) + params[-1]

    def step(self, x, y):
        loss, grads = self.gradient(self.params, x, y)
        self.t += 1
        each = zip(self.params, grads, self.moments)
        self.params, self.moments = zip(*(update(np, self.workload.optimizer, self.t, *one) for one in each))
        return float(loss)

    def save(self):
        return self.params, self.moments, self.t  # nothing is ever written in place

    def load(self, state):
        self.params, self.moments, self.t = state

    def predictor(self):
        return lambda x: HEADS[self.workload.task](self.z(self.params, x))
