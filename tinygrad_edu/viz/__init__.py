"""Pictures of the forward and backward pass. Each shows itself in Jupyter, and has `.save(path)`."""

from .graphs.diagram import graph
from .graphs.stepper import steps
from .networks.diagram import network
from .networks.worked_example import explain
from .plots.animation import animate_training
from .plots.curves import plot_gradient_flow, plot_history
from .plots.planes import plot_boundary, plot_hidden_space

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
