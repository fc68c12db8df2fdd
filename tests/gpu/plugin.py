"""`pytest --device cuda` runs the behaviour tests on a GPU, and `--device double` on the double.

There, what a test makes without naming a device is made on the GPU. `--sample N` takes every Nth.
"""

import zlib

import pytest
from hypothesis import settings

BEHAVIOUR = [
    "compile", "compositions", "control_flow", "elementwise_derivatives", "function_transforms",
    "gradients", "half_precision", "indexing", "io", "large_arrays", "layers", "linalg",
    "namespace", "nn", "numpy_programs", "optim", "pickling", "random", "random_programs",
    "small_matrices", "special", "tensor", "transforms", "windows",
]  # fmt: skip


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda", "double"], default="cpu")
    parser.addoption("--sample", type=int, default=1)


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu_only: not for a GPU, as when it shares NumPy's memory")
    if config.option.device == "cpu":
        return
    if not config.getoption("hypothesis_profile"):  # each example is a run of NVRTC
        settings.register_profile("few", settings.get_profile("quick"), max_examples=8)
        settings.load_profile("few")
    if config.option.device == "cuda":
        import lazyframe as lf

        try:
            lf.zeros(1, device="cuda")
        except lf.DeviceError as error:
            raise pytest.UsageError(str(error)) from None


def _is_behaviour(item):
    return item.path.stem.removeprefix("test_") in BEHAVIOUR


def pytest_collection_modifyitems(config, items):
    device, sample = config.option.device, config.option.sample

    def is_wanted(item):
        if device != "cpu" and not _is_behaviour(item):
            return device == "cuda" and "gpu" in item.fixturenames
        is_sampled = zlib.crc32(item.nodeid.encode()) % sample == 0
        return is_sampled and (device == "cpu" or not item.get_closest_marker("cpu_only"))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture
def gpu(request):
    """Makes "cuda" a device: the real one under `--device cuda`, and else the double.

    It gives the double's counts of launches and copies, or None.
    """
    if request.config.option.device == "cuda":
        yield None
        return
    from gpu import double

    with pytest.MonkeyPatch.context() as patch:
        double.install(patch)
        yield double.counts
        double.forget()


@pytest.fixture(autouse=True)
def _default_device(request):
    if request.config.option.device == "cpu" or not _is_behaviour(request.node):
        yield
        return
    from lazyframe.devices import as_device
    from lazyframe.functions import creation, exchange, grids
    from lazyframe.tensor.frames import Frame
    from lazyframe.tensor.placing import created, placed
    from lazyframe.tracing.compile.trace import Trace

    request.getfixturevalue("gpu")
    cuda, take, start = as_device("cuda"), Frame.take, Trace.__init__
    with pytest.MonkeyPatch.context() as patch:
        for module in creation, grids:
            patch.setattr(module, "created", lambda node, device: created(node, device or cuda))
        patch.setattr(exchange, "as_device", lambda device: as_device(device or cuda))
        patch.setattr(Frame, "take", lambda *args: placed(take(*args), cuda))
        patch.setattr(Trace, "__init__", lambda *args: start(*args[:-1], args[-1] or cuda))
        yield
