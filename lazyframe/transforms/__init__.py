"""Transforms from nodes to nodes. Reverse mode is `jvp` and then `transpose`."""
