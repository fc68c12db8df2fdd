"""Views whose elements may overlap, under NumPy's name for them."""

from lazyframe.functions.windows import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
