"""One interface to lazyframe and to each of its peers."""

import functools
import os
from types import SimpleNamespace

import numpy as np


def _library(xp, array, **features):
    defaults = {"compile": lambda fn: fn, "finish": lambda tree: tree, "value_and_grad": None}
    defaults |= {"scan": None, "values": np.asarray}
    return SimpleNamespace(**{"xp": xp, "array": array} | defaults | features)


def lazyframe(device="cpu"):
    import lazyframe as lf

    transforms = {"compile": lf.compile, "value_and_grad": lf.value_and_grad, "scan": lf.scan}
    array = functools.partial(lf.asarray, device=device)
    return _library(lf, array, finish=lf.evaluate, **transforms)


def jax(device="cpu"):
    os.environ |= {"JAX_PLATFORMS": device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    import jax

    def finish(tree):
        # All the results of a call are ready at once, and walking the tree would be timed.
        while isinstance(tree, list | tuple):
            tree = tree[0]
        tree.block_until_ready()

    jax.config.update("jax_enable_x64", True)
    if device == "cuda":  # no TF32, as in the others
        jax.config.update("jax_default_matmul_precision", "highest")
    transforms = {"compile": jax.jit, "value_and_grad": jax.value_and_grad, "scan": jax.lax.scan}
    return _library(jax.numpy, jax.numpy.asarray, finish=finish, **transforms)


def torch(device="cpu"):
    import array_api_compat.torch
    import torch

    def value_and_grad(fn):
        backwards = torch.func.grad_and_value(fn)
        return lambda *args: backwards(*args)[::-1]

    array = functools.partial(torch.tensor, device=device)
    library = _library(array_api_compat.torch, array, value_and_grad=value_and_grad)
    if device == "cuda":
        library.finish = lambda tree: torch.cuda.synchronize()
        library.values = lambda x: x.numpy(force=True)
    return library


def inductor(device="cpu", mode=None):
    import torch as module

    def compile(fn):
        module.compiler.reset()  # it gives up on a code object that it has compiled eight times
        return module.compile(fn, dynamic=False, mode=mode)

    library = torch(device)
    library.compile = compile
    return library


def graphs(device):
    """`torch.compile` with CUDA graphs."""
    return inductor(device, "reduce-overhead")


def numpy(device="cpu"):
    return _library(np, np.array)


def cupy(device):
    import array_api_compat.cupy
    import cupy

    wait = cupy.cuda.Device().synchronize
    return _library(array_api_compat.cupy, cupy.array, finish=lambda _: wait(), values=cupy.asnumpy)


LIBRARIES = {load.__name__: load for load in (lazyframe, jax, inductor, graphs, torch, numpy, cupy)}
