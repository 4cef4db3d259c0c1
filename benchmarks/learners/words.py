"""Word vectors with negative sampling, one pair at a time."""

import numpy as np

from tinygrad_edu import verify


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cost_and_gradient(vectors, examples):
    centres, contexts = vectors
    cost, gradCentres, gradContexts = 0.0, np.zeros(centres.shape), np.zeros(contexts.shape)
    for centre, target, negatives in examples:
        v, u, others = centres[centre], contexts[target], contexts[negatives]
        hit, misses = sigmoid(np.dot(u, v)), sigmoid(-others.dot(v))
        cost += -np.log(hit) - np.sum(np.log(misses))
        # backward
        pull = hit - 1
        push = 1 - misses
        gradCentres[centre] += pull * u + push.dot(others)
        gradContexts[target] += pull * v
        for k, word in enumerate(negatives):
            gradContexts[word] += push[k] * v
    gradCentres /= len(examples)
    gradContexts /= len(examples)
    # end
    return cost / len(examples), [gradCentres, gradContexts]


def check(rng):
    examples = [(0, 1, [2, 3, 3]), (2, 1, [0, 4, 3]), (0, 4, [1, 2, 0])]
    return verify.check_gradients(cost_and_gradient, list(rng.normal(size=(2, 5, 3))), examples)
