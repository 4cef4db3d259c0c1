"""Layers, losses and the multilayer perceptron, composed from the engine's ops."""

from . import init
from .activations import (
    ELU,
    GELU,
    Activation,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from .layers import Dropout, Embedding, Linear, Sequential
from .losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss, penalty
from .mlp import MLP
from .module import Buffer, Module, Parameter
from .normalization import BatchNorm1d, LayerNorm

__all__ = [
    "ELU",
    "GELU",
    "MLP",
    "Activation",
    "BatchNorm1d",
    "Buffer",
    "Dropout",
    "Embedding",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "init",
    "mse_loss",
    "penalty",
]
