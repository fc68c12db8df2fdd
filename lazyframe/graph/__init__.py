"""Typed nodes that never change their meaning, and graphs of them."""

from lazyframe.graph.graph import Graph as Graph
from lazyframe.graph.node import BUNDLE as BUNDLE
from lazyframe.graph.node import DATA as DATA
from lazyframe.graph.node import ArrayType as ArrayType
from lazyframe.graph.node import Node as Node
from lazyframe.graph.node import Nodes as Nodes
from lazyframe.graph.node import Op as Op
from lazyframe.graph.node import Parameter as Parameter
from lazyframe.graph.node import Scope as Scope
from lazyframe.graph.node import constant as constant
from lazyframe.graph.node import parameter as parameter
from lazyframe.graph.traversal import Rule as Rule
from lazyframe.graph.traversal import rewrite as rewrite
from lazyframe.graph.traversal import substitute as substitute
from lazyframe.graph.traversal import topological as topological
