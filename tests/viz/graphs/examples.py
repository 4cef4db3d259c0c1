"""Graphs that the tests of `graph` and `steps` share."""

import tinygrad_edu as te
from tinygrad_edu import nn

ODD_NAMES = ['a"b', "x|{y}", "<w>", "end\\", "a&lt;b", "δ¹", "</script>", "<!--<script>", "$css {0} \\N"]


def network():
    """The 2-2-1 network of the worked example."""
    return nn.MLP.from_matrices([[[0, 2, -1], [-1, 1, 1]], [[0, 1, 1]]], activation="sigmoid", task="binary")


def worked_example():
    return network().loss([[1, 2]], [0])


def shared_node():
    """L = (ab + a) × ab, at a = 2 and b = -3. Both a and c = ab are used twice."""
    a, b = te.Value(2.0, "a"), te.Value(-3.0, "b")
    c = (a * b).named("c")
    return ((c + a).named("d") * c).named("L")


def chain(length):
    """y = x + length × w, one addition at a time."""
    y, w = te.Value(1.0, "x"), te.Value(2.0, "w")
    for _ in range(length):
        y = y + w
    return y.named("y")
