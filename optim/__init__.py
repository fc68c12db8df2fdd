"""Optimisers, written as array code on lazyframe's public names."""

from optim.sgd import FusedSGD, fused_sgd

__all__ = ["FusedSGD", "fused_sgd"]
