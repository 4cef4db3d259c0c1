"""Pictures of the forward and backward pass. Each shows itself in Jupyter, and has `.save(path)`."""

from ._animation import animate_training
from ._explain import explain
from ._graph import graph
from ._network import network
from ._planes import plot_boundary, plot_hidden_space
from ._plots import plot_gradient_flow, plot_history
from ._steps import steps

__all__ = [
    "animate_training",
    "explain",
    "graph",
    "network",
    "plot_boundary",
    "plot_gradient_flow",
    "plot_hidden_space",
    "plot_history",
    "steps",
]
