"""Nested containers as a flat list of leaves and a `TreeSpec` that puts them back."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from rushlight.core.trees import Opened, mapped

Context: TypeAlias = Any
PyTree: TypeAlias = Any
IsLeaf: TypeAlias = Callable[[Any], bool] | None


class SequenceKey(NamedTuple):
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


class MappingKey(NamedTuple):
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"


class GetAttrKey(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[list[Any], Context]]
    unflatten_fn: Callable[[Iterable[Any], Context], Any]
    flatten_with_keys_fn: Callable[[Any], tuple[list[tuple[Any, Any]], Context]] | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: Callable[..., Any],
    unflatten_fn: Callable[..., Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Callable[..., Any] | None = None,
) -> None:
    """Treat instances of a class as containers. The keywords about dumping serve `treespec_dumps`, which is lacking."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


def _dict_flatten(node: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(node.values()), list(node)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values))


def _dict_flatten_with_keys(node: dict[Any, Any]) -> tuple[list[tuple[Any, Any]], Context]:
    return [(MappingKey(key), value) for key, value in node.items()], list(node)


def _numbered(node: Any) -> tuple[list[tuple[Any, Any]], Context]:
    return [(SequenceKey(number), each) for number, each in enumerate(node)], None


def _register(cls: Any, context: Callable[[Any], Context], unflatten: Callable[..., Any], keyed: Any) -> None:
    def flatten(node: Any) -> tuple[list[Any], Context]:
        return list(node.values() if isinstance(node, dict) else node), context(node)

    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=lambda node: (keyed(node)[0], context(node)))


def _by_field(node: Any) -> tuple[list[tuple[Any, Any]], Context]:
    return (list(zip(map(GetAttrKey, node._fields), node)), None) if hasattr(node, "_fields") else _numbered(node)


_register(tuple, lambda node: None, lambda values, _: tuple(values), _numbered)
_register(list, lambda node: None, lambda values, _: list(values), _numbered)
_register(deque, lambda node: node.maxlen, deque, _numbered)
_register(NamedTuple, type, lambda values, cls: cls._make(values) if hasattr(cls, "_make") else cls(values), _by_field)
_register(dict, list, _dict_unflatten, _dict_flatten_with_keys)
_register(OrderedDict, list, lambda values, keys: OrderedDict(zip(keys, values)), _dict_flatten_with_keys)
_register(
    defaultdict,
    lambda node: [node.default_factory, list(node)],
    lambda values, context: defaultdict(context[0], zip(context[1], values)),
    _dict_flatten_with_keys,
)


def _definition(tree: PyTree, is_leaf: IsLeaf) -> NodeDef | None:
    if is_leaf is not None and is_leaf(tree):
        return None
    is_named = isinstance(tree, tuple) and (hasattr(tree, "_fields") or hasattr(tree, "n_fields"))
    return SUPPORTED_NODES.get(type(tree)) or (SUPPORTED_NODES[NamedTuple] if is_named else None)


class TreeSpec:
    """The structure of a tree. A leaf has no `type`."""

    def __init__(self, type: Any = None, context: Context = None, children_specs: Iterable[TreeSpec] = ()) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_leaves: int = 1 if type is None else sum(each.num_leaves for each in self.children_specs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return "*" if self.type is None else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"the tree {self} has {self.num_leaves} leaves, but got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        return SUPPORTED_NODES[self.type].unflatten_fn(
            [each._build(leaves) for each in self.children_specs], self.context
        )

    def flatten_up_to(self, tree: PyTree) -> list[Any]:
        """The parts of a tree that stand where this one has leaves. Plain dictionaries may differ in order."""
        if self.type is None:
            return [tree]
        if self.type is dict and type(tree) is dict and tree.keys() == set(self.context):
            tree = {key: tree[key] for key in self.context}
        node = _definition(tree, None)
        children, context = node.flatten_fn(tree) if node and node.type is self.type else (None, None)
        if children is None or (len(children), context) != (self.num_children, self.context):
            raise ValueError(f"expected a tree like {self}, but got {tree_structure(tree)}")
        return [part for spec, child in zip(self.children_specs, children) for part in spec.flatten_up_to(child)]


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves and the structure. None is a leaf."""
    leaves: list[Any] = []

    def opening(tree: PyTree) -> Opened:
        if (node := _definition(tree, is_leaf)) is None:
            return None
        children, context = node.flatten_fn(tree)
        return children, lambda specs: TreeSpec(node.type, context, specs)

    def note(leaf: Any) -> TreeSpec:
        leaves.append(leaf)
        return TreeSpec()

    return leaves, mapped(note, tree, opening)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in order."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The structure alone."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func` of each leaf, and of what stands in its place in the other trees."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` for its effects. It returns the tree that it was given."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(chosen: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` for the leaves of some types, or that a predicate picks."""
    picks = chosen if callable(chosen) and not isinstance(chosen, type) else lambda leaf: isinstance(leaf, chosen)
    return tree_map(lambda leaf: func(leaf) if picks(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf meets the predicate."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf meets the predicate."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[tuple[Any, ...], Any]]:
    """Each leaf after the keys that lead to it."""

    def opening(tree: PyTree) -> Opened:
        if (node := _definition(tree, is_leaf)) is None:
            return None
        if node.flatten_with_keys_fn is None:
            raise ValueError(f"{node.type} was registered without a flatten_with_keys_fn")
        children, _ = node.flatten_with_keys_fn(tree)
        return [child for _, child in children], lambda found: [
            ((key, *path), leaf) for (key, _), own in zip(children, found) for path, leaf in own
        ]

    return mapped(lambda leaf: [((), leaf)], tree, opening)


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """`tree_leaves_with_path`, and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def keystr(kp: Iterable[Any]) -> str:
    """A path as Python would write it."""
    return "".join(map(str, kp))
