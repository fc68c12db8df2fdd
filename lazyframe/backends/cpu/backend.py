"""The CPU back end."""

from lazyframe.backends.interpreter import compile

__all__ = ["compile"]
