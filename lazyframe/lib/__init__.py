"""The counterpart of `numpy.lib`."""

from lazyframe.lib import stride_tricks

__all__ = ["stride_tricks"]
