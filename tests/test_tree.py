import collections
import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lazyframe as lf

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    content: object
    label: str = dataclasses.field(default="box", metadata={"static": True})


trees = st.recursive(
    st.none() | st.integers(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.dictionaries(st.text(max_size=2), inner)
        | st.builds(Pair, inner, inner)
        | st.builds(Box, inner)
    ),
    max_leaves=12,
)


@given(trees)
def test_unflatten_undoes_flatten_and_map_keeps_the_structure(tree):
    leaves, structure = lf.tree.flatten(tree)
    assert all(type(leaf) is int for leaf in leaves)
    assert lf.tree.unflatten(structure, leaves) == tree
    doubled = lf.tree.map(lambda a, b: a + b, tree, tree)
    assert lf.tree.flatten(doubled) == ([2 * leaf for leaf in leaves], structure)


def test_dicts_pair_up_by_key():
    assert lf.tree.map(lambda a, b: a - b, {"b": 5, "a": 3}, {"a": 1, "b": 2}) == {"a": 2, "b": 3}


def test_trees_of_other_structures_are_refused():
    with pytest.raises(ValueError):
        lf.tree.map(max, [1, 2], [1])


def test_evaluate_returns_what_it_is_given():
    tree = {"x": [lf.ones(2) + 1, "text"], "view": (lf.arange(4) * 2)[1:]}
    assert lf.evaluate(tree) is tree and lf.evaluate(tree, 3) == (tree, 3)
    assert tree["x"][0]._node.value.tolist() == [2, 2]
