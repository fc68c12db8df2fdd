"""One interface to lazyframe and to each of its peers."""

from types import SimpleNamespace

import numpy as np


def _library(xp, array, **features):
    defaults = {"compile": lambda fn: fn, "finish": lambda tree: tree, "value_and_grad": None}
    return SimpleNamespace(**{"xp": xp, "array": array, "scan": None} | defaults | features)


def lazyframe():
    import lazyframe as lf

    transforms = {"compile": lf.compile, "value_and_grad": lf.value_and_grad, "scan": lf.scan}
    return _library(lf, lf.asarray, finish=lf.evaluate, **transforms)


def jax():
    import jax

    def finish(tree):
        # All the results of a call are ready at once, and walking the tree would be timed.
        while isinstance(tree, list | tuple):
            tree = tree[0]
        tree.block_until_ready()

    jax.config.update("jax_enable_x64", True)
    transforms = {"compile": jax.jit, "value_and_grad": jax.value_and_grad, "scan": jax.lax.scan}
    return _library(jax.numpy, jax.numpy.asarray, finish=finish, **transforms)


def torch():
    import array_api_compat.torch
    import torch

    def value_and_grad(fn):
        backwards = torch.func.grad_and_value(fn)
        return lambda *args: backwards(*args)[::-1]

    return _library(array_api_compat.torch, torch.tensor, value_and_grad=value_and_grad)


def inductor():
    import torch as module

    def compile(fn):
        module.compiler.reset()  # it gives up on a code object that it has compiled eight times
        return module.compile(fn, dynamic=False)

    library = torch()
    library.compile = compile
    return library


def numpy():
    return _library(np, np.array)


LIBRARIES = {load.__name__: load for load in (lazyframe, jax, inductor, torch, numpy)}
