import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["gpu.plugin"]

# Before lazyframe reads it: the tests neither use nor fill the user's cache.
_cache = tempfile.TemporaryDirectory()
os.environ["LAZYFRAME_CACHE_DIR"] = _cache.name

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_common)
settings.register_profile("thorough", max_examples=3000, **_common)
settings.load_profile("quick")


@pytest.fixture(params=["plain", "compiled"])
def mode(request):
    """What makes a function run uncompiled, and what compiles it."""
    import lazyframe as lf

    return lf.compile if request.param == "compiled" else lambda function: function
