"""Noticing attention that a program spells out: a product, scales and masks, softmax, dropout, and another product.

Each of those calls is recorded as usual, and then the last one's result is overwritten by the fused kernel's. They are
dead code from then on, unless autograd holds the weights. It lets go of them when the recording runs, if nothing else
could tell: the last product's node then becomes the fused kernel's.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.core.modes import no_grad, thread
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import _add, _mul
from rushlight.ops.choices import _masked_fill, _where
from rushlight.ops.division import _div
from rushlight.ops.dropout import _dropout
from rushlight.ops.fused_attention import literal_attention
from rushlight.ops.matmul import _matmul
from rushlight.ops.softmaxes import _softmax
from rushlight.runtime import devices, dtypes

# Where among each primitive's operands the scores may stand.
STEPS: dict[Primitive, tuple[int, ...]] = {
    _matmul: (0,),
    _mul: (0, 1),
    _div: (0,),
    _add: (0, 1),
    _masked_fill: (1,),
    _where: (1, 2),
    _softmax: (0,),
    _dropout: (0,),
}

# The kernel has its queries across the lanes, and holds a block of them for the whole width.
_FEWEST_QUERIES, _WIDEST = 16, 256
# A scale must not turn a fill into zero, which stands for no fill, nor overflow where the program's order would not.
_LEAST_FACTOR = 1e-6
# The times that backward would have read or written something of the weights' size.
_BACKWARD_PASSES = 8


def _state(tensor: Tensor) -> tuple[Any, ...]:
    return tensor._layout, tensor._offset, weakref.ref(tensor._storage), tensor._storage.writes


class Scores(NamedTuple):
    """What a pending tensor holds, for as long as it is in this `state` and its sources are in theirs."""

    state: tuple[Any, ...]
    sources: tuple[tuple[Tensor, tuple[Any, ...]], ...]  # the query, the transposed key, and then each mask
    steps: tuple[tuple[Primitive, int], ...] = ()  # each call since the product, and where it took the scores
    scale: float = 1.0
    fills: tuple[tuple[bool, float], ...] = ()  # for each mask unless they are added: where it fills, and with what
    is_weights: bool = False
    dropout: tuple[float, int] = (0.0, 0)


def _advanced(scores: Scores, primitive: Primitive, position: int, operands: Sequence[Any]) -> Scores | None:
    """The scores after one more call, if the kernel can do that too."""
    if scores.is_weights or primitive is _dropout:
        if primitive is not _dropout or not scores.is_weights or scores.dropout[0] or not operands[2]:
            return None
        return scores._replace(dropout=(operands[2] / 2**32, operands[3] << 32 | operands[4]))
    if primitive is _softmax:
        return scores._replace(is_weights=True)
    is_added = len(scores.sources) > 2 + len(scores.fills)
    other = operands[1 - position] if len(operands) == 2 else operands[3 - position]
    if primitive is _add:
        if scores.fills or not isinstance(other, Tensor) or other._layout.dtype is not scores.state[0].dtype:
            return None
        return scores._replace(sources=(*scores.sources, (other, _state(other))))
    if is_added or type(other) not in (int, float) or not abs(other) > _LEAST_FACTOR:
        return None
    if primitive in (_masked_fill, _where):
        mask, fill = operands[0], (primitive is _masked_fill or position == 2, float(other))
        return scores._replace(sources=(*scores.sources, (mask, _state(mask))), fills=(*scores.fills, fill))
    factor = 1 / other if primitive is _div else other
    if not all(_LEAST_FACTOR < abs(each) < 1 / _LEAST_FACTOR for each in (factor, scores.scale * factor)):
        return None
    return scores._replace(scale=scores.scale * factor, fills=tuple((at, by * factor) for at, by in scores.fills))


def _mask(scores: Scores, is_saved: bool) -> Tensor | None:
    """All the masks as one. Backward reads it, which eager mode's does not, so it must be safe from later writes."""
    (query, _), _, *masks = scores.sources
    if not masks:
        return None
    if scores.fills:
        whole = query.new_zeros(1)
        for (mask, _), (where, fill) in zip(masks, scores.fills):
            whole = _where(mask, fill, whole) if where else _where(mask, whole, fill)
        return whole
    whole = masks[0][0].clone() if is_saved else masks[0][0]
    for mask, _ in masks[1:]:
        whole = whole + mask
    return whole if whole.ndim else whole.view(1)


def _bypassed(node: Any, steps: Sequence[tuple[Primitive, int]]) -> list[Any] | None:
    """The edges from the last product's node back to the first's, if no gradient leaves them on the way."""
    edges: list[Any] = []
    for (_, position), (before, _) in zip(reversed(steps), reversed([(_matmul, 0), *steps[:-1]])):
        edge = node._edges[position]
        if edge is None or not isinstance(edge[0], Call) or edge[0]._primitive is not before:
            return None
        if edges and sum(map(bool, node._edges)) > 1:
            return None
        edges.append(edge)
        node = edge[0]
    return edges


class Site(NamedTuple):
    """One use of the fused kernel. With autograd: the last product's `node`, the `edges` behind it, and its heir."""

    number: int
    weights: weakref.ref[Any]
    node: Any = None
    edges: Sequence[Any] = ()
    heir: Any = None

    def is_private(self) -> bool:
        """Whether nothing but the last product can reach the weights or any node between the two products."""
        if self.node._hooks is not None or self.node._kept is None:
            return False
        # Each count has one for this call. The weights are saved, and they and an edge refer to their node.
        counts = [sys.getrefcount(self.node._kept[0].tensor), *(sys.getrefcount(edge[0]) for edge in self.edges)]
        return counts == [2, 3, *[2] * (len(self.edges) - 1)] and not any(edge[0]._hooks for edge in self.edges)


class Spotter:
    """Follows the calls of one run of a function. `declined` numbers the sites whose weights an earlier run kept."""

    def __init__(self, declined: set[int]) -> None:
        self.declined, self.count = declined, 0
        self.scores: dict[int, Scores] = {}  # by slot
        self.sites: list[Site] = []

    def follow(
        self, primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any], result: Any, writes: int = 0
    ) -> None:
        """Note a call that has been recorded, and whose result is about to count `writes` more writes."""
        found = None
        for position in STEPS[primitive] if self.scores else ():
            operand = operands[position]
            scores = self.scores.get(getattr(operand._storage, "slot", -1)) if isinstance(operand, Tensor) else None
            if scores is None or scores.state != _state(operand):
                continue
            scores = scores._replace(steps=(*scores.steps, (primitive, position)))
            if primitive is _matmul:
                if scores.is_weights and operands[2] is None and not any(attributes["flips"]):
                    return self._fuse(scores, operand, operands[1], result)
            elif result._layout is operand._layout and attributes.get("dim", -1) in (-1, operand.ndim - 1):
                found = _advanced(scores, primitive, position, operands)
                break
        if primitive is _matmul and operands[2] is None and not any(attributes["flips"]):
            own, width = result._layout, operands[0]._layout.shape[-1]
            suits = own.dtype in (dtypes.float32, dtypes.float64) and own.device is devices.cpu and own.numel
            if suits and own.shape[-2] >= _FEWEST_QUERIES and 0 < width <= _WIDEST:
                found = Scores((), tuple((each, _state(each)) for each in operands[:2]))
        if found is not None:
            *place, count = _state(result)
            self.scores[result._storage.slot] = found._replace(state=(*place, count + writes))

    def _fuse(self, scores: Scores, weights: Tensor, value: Any, result: Any) -> None:
        self.count += 1
        (query, _), (key, _), *_ = scores.sources
        node, batch, edges = result._node, result.shape[:-2], []
        if self.count in self.declined or any(_state(each) != state for each, state in scores.sources):
            return
        if weights.shape[:-2] != batch or not 0 < value.shape[-1] <= _WIDEST:
            return
        if node is not None:
            edges = _bypassed(node, scores.steps) or []
            # With a frozen operand the kernel would save more than the products do, and compute more.
            inputs = [query._edge(), key._edge(), None]
            if not edges or edges[-1][0]._edges != inputs or not all([*inputs[:2], node._edges[1]]):
                return
            if thread.saving_hooks is not None:
                return
        with no_grad():
            mask = _mask(scores, node is not None)
        outer, thread.records_gradients = thread.records_gradients, node is not None
        try:
            heads = [
                each if each.shape[:-2] == batch else each.expand(*batch, -1, -1) for each in (query, key.mT, value)
            ]
            attributes: dict[str, Any] = {"drops": scores.dropout[0] > 0, "fills": bool(scores.fills)}
            fused = literal_attention(*heads, mask, scores.scale, *scores.dropout, **attributes)[0]
            thread.records_gradients = False
            result.data.copy_(fused)
        finally:
            thread.records_gradients = outer
        self.sites.append(Site(self.count, weakref.ref(weights._storage), node, edges, fused._node))

    def settle(self) -> int:
        """Hand over the nodes that can be. Returns the bytes that backward then has no need to move."""
        self.scores.clear()
        saved = 0
        while self.sites:
            site = self.sites.pop()
            if site.node is not None and site.is_private():
                saved += _BACKWARD_PASSES * site.node.layouts[0].nbytes
                site.node.become(site.heir)
            number, weights = site[:2]
            del site
            if weights() is not None:
                self.declined.add(number)
        return saved
