import os
import tempfile

from hypothesis import HealthCheck, settings

# Before lazyframe reads it: the tests neither use nor fill the user's cache.
_cache = tempfile.TemporaryDirectory()
os.environ["LAZYFRAME_CACHE_DIR"] = _cache.name

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_common)
settings.register_profile("thorough", max_examples=3000, **_common)
settings.load_profile("quick")
