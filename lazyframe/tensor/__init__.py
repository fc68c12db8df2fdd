"""The mutable face of the graph."""
