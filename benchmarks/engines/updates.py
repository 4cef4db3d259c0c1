"""PyTorch's update rules as pure functions, for the peers that have no optimizers of their own."""

from ..workloads import OPTIMIZERS

MOMENTS = {"sgd": 0, "momentum": 1, "rmsprop": 1, "adam": 2, "adamw": 2}  # arrays of state for each parameter


def update(xp, name, t, w, g, moments):
    """The new weights and moments after step number `t`. `xp` is NumPy or its counterpart."""
    settings = OPTIMIZERS[name][1]
    lr = settings["lr"]
    if name == "sgd":
        return w - lr * g, ()
    if name == "momentum":
        velocity = settings["momentum"] * moments[0] + g
        return w - lr * velocity, (velocity,)
    if name == "rmsprop":
        square = 0.99 * moments[0] + 0.01 * g * g
        return w - lr * g / (xp.sqrt(square) + 1e-8), (square,)
    if name == "adamw":
        w = w * (1 - lr * settings["weight_decay"])
    mean, square = 0.9 * moments[0] + 0.1 * g, 0.999 * moments[1] + 0.001 * g * g
    correction = (1 - 0.999**t) ** 0.5
    return w - mean * (lr * correction / (1 - 0.9**t)) / (xp.sqrt(square) + 1e-8 * correction), (mean, square)
