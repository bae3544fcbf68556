"""The private helpers that other libraries call."""

import collections

import pytest
import torch
from torch.utils import _pytree as their_trees

import rushlight as rl
from rushlight.ops.foreach import FUNCTIONS
from rushlight.utils import _pytree as our_trees

Point = collections.namedtuple("Point", "x y")
TREE = {"b": [1, (2, None)], "a": Point(collections.OrderedDict(z=3), collections.deque([4])), 5: ()}


def test_trees():
    def seen(trees):
        leaves, spec = trees.tree_flatten(TREE)
        return (
            (leaves, spec.num_leaves, trees.tree_unflatten(range(5), spec)),
            trees.tree_map(lambda one, other: (one, other), TREE, dict(reversed(TREE.items()))),
            trees.tree_map_only(int, str, TREE),
            trees.tree_leaves(TREE, is_leaf=lambda node: isinstance(node, tuple)),
            [trees.keystr(path) for path, _ in trees.tree_leaves_with_path(TREE)],
        )

    assert seen(our_trees) == seen(their_trees)
    with pytest.raises(ValueError, match="expected a tree like"):
        our_trees.tree_map(max, [1, 2], (1, 2))


def calls(name, lists):
    base = name.removeprefix("_foreach_").rstrip("_")
    if base in ("addcdiv", "addcmul"):
        return [lists, (*lists, 0.5), (*lists, [2, 3])]
    if base == "lerp":
        return [lists, (*lists[:2], 0.25)]
    if base in ("add", "sub", "mul", "div", "pow", "maximum", "minimum", "clamp_min", "clamp_max"):
        return [lists[:2], (lists[0], 0.5), (lists[0], [0.25, 2])]
    return [lists[:2]] if base == "copy" else [lists[:1], (lists[0], 1)] if base == "norm" else [lists[:1]]


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(torch, name)])
def test_foreach(name):
    def outcome(library):
        library.manual_seed(0)
        lists = [[library.rand(3), library.rand(2, 2)] for _ in range(3)]
        results = [each for arguments in calls(name, lists) for each in getattr(library, name)(*arguments)]
        return [number for each in (*results, *lists[0]) for number in each.flatten().tolist()]

    assert outcome(rl) == pytest.approx(outcome(torch), rel=1e-4)


def test_index_conversions():
    def outcome(library):
        offsets = library._convert_indices_from_coo_to_csr(library.tensor([0, 0, 2, 3]), 5)
        entries = library._convert_indices_from_csr_to_coo(offsets, library.tensor([7, 8, 9, 1]), transpose=True)
        return offsets.tolist(), entries.tolist()

    assert outcome(rl) == outcome(torch)


@pytest.mark.parametrize("transposed", [False, True])
def test_convolution(transposed):
    def outcome(library):
        library.manual_seed(0)
        tensors = library.rand(2, 4, 9), library.rand(4, 2, 3), library.rand(4)
        return library.convolution(*tensors, [2], [1], [2], transposed, [int(transposed)], 2).flatten().tolist()

    assert outcome(rl) == pytest.approx(outcome(torch), rel=1e-5)


def test_no_family_of_operators_shows_at_the_top():
    assert not any(hasattr(rl, name) for name in ("sorting", "views", "base"))
