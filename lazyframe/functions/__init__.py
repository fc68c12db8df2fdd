"""The namespace: a module for each chapter."""

# ruff: noqa: F403

from lazyframe.functions import exchange as exchange
from lazyframe.functions import operators as operators
from lazyframe.functions.arithmetic import *
from lazyframe.functions.creation import *
from lazyframe.functions.data_types import *
from lazyframe.functions.joining import *
from lazyframe.functions.logic import *
from lazyframe.functions.products import *
from lazyframe.functions.reductions import *
from lazyframe.functions.searching import *
from lazyframe.functions.shaping import *
from lazyframe.functions.transcendental import *
