"""Layers and losses, with PyTorch's names and weight layouts. They use public names alone."""

from lazyframe.nn.layers import Dropout, Linear, ReLU, Sequential
from lazyframe.nn.losses import CrossEntropyLoss, MSELoss
from lazyframe.nn.module import Module

__all__ = ["CrossEntropyLoss", "Dropout", "Linear", "MSELoss", "Module", "ReLU", "Sequential"]
