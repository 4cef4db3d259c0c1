"""An embedding, a recurrent layer and one output at the end, with lists of states."""

import numpy as np

from tinygrad_edu import verify


def classify(model, tokens, label):
    E, Wxh, Whh, w = model["E"], model["Wxh"], model["Whh"], model["w"]
    states = [np.zeros(len(Whh))]
    for token in tokens:
        states.append(np.tanh(Wxh @ E[token] + Whh @ states[-1]))
    p = 1 / (1 + np.exp(-w @ states[-1]))
    loss = -np.log(p if label else 1 - p)
    grads = {name: np.zeros_like(value) for name, value in model.items()}
    # backward
    d_logit = p - label
    grads["w"] = d_logit * states[-1]
    d_state = d_logit * w
    for t in range(len(tokens) - 1, -1, -1):
        temp = (1 - states[t + 1] ** 2) * d_state
        grads["Whh"] += np.outer(temp, states[t])
        grads["Wxh"] += np.outer(temp, E[tokens[t]])
        grads["E"][tokens[t]] += Wxh.T @ temp
        d_state = Whh.T @ temp
    # end
    return loss, grads


def check(rng):
    shapes = {"E": (5, 3), "Wxh": (3, 3), "Whh": (3, 3), "w": 3}
    model = {name: rng.normal(size=shape) * 0.6 for name, shape in shapes.items()}
    return verify.check_gradients(classify, model, [1, 4, 1, 0], 1)
