"""Typed nodes that never change their meaning, and graphs of them."""

from lazyframe.graph.graph import Graph
from lazyframe.graph.node import (
    BUNDLE,
    DATA,
    ArrayType,
    Node,
    Nodes,
    Op,
    Parameter,
    Scope,
    constant,
    parameter,
)
from lazyframe.graph.traversal import Rule, rewrite, substitute, topological

__all__ = [
    "BUNDLE",
    "DATA",
    "ArrayType",
    "Graph",
    "Node",
    "Nodes",
    "Op",
    "Parameter",
    "Rule",
    "Scope",
    "constant",
    "parameter",
    "rewrite",
    "substitute",
    "topological",
]
