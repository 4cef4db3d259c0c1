"""Optimizers, learning-rate schedules and gradient clipping."""

from .clipping import clip_grad_norm_, clip_grad_value_
from .optimizer import Optimizer
from .rules import SGD, Adam, AdamW, RMSprop
from .schedules import CosineAnnealingLR, Schedule, StepLR

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "Optimizer",
    "RMSprop",
    "Schedule",
    "StepLR",
    "clip_grad_norm_",
    "clip_grad_value_",
]
