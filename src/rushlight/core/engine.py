"""The backward pass: a loop over a heap of ready nodes, so a graph of any depth needs no recursion."""

from __future__ import annotations

import collections
import heapq
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight.core.methods import TensorMethods
from rushlight.core.modes import intercept, thread
from rushlight.core.nodes import AccumulateGrad, Edge, Gradients, Node
from rushlight.runtime.layouts import Layout

if TYPE_CHECKING:
    from rushlight.core.tensor import Tensor


class GradientEdge(NamedTuple):
    """A place in the graph, which can stand for the tensor there as an input or an output of `grad`."""

    node: Node
    output_nr: int


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Gradients | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Tensor | Gradients | None = None,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Add the gradients of `tensors`, weighed by `grad_tensors`, to the `.grad` of each leaf (or only of `inputs`)."""
    if grad_variables is not None:  # the older name
        if grad_tensors is not None:
            raise RuntimeError("backward: pass only one of grad_tensors and grad_variables")
        grad_tensors = grad_variables
    wanted = None
    if inputs is not None:
        inputs = _listed(inputs)
        wanted = _input_edges(inputs, "backward")
        for tensor in inputs:
            if not isinstance(tensor, GradientEdge):
                tensor.retain_grad()
    _Pass(retain_graph, create_graph, wanted, accumulates=True).run(_listed(tensors), grad_tensors)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Gradients | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs`, weighed by `grad_outputs`, with respect to `inputs`. No `.grad` changes.

    With `is_grads_batched`, the weights have one more leading dimension, and there is a pass for each of its entries.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported: use backward()")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: allow_unused must be True or unset when materialize_grads is True")
    inputs = _listed(inputs)
    wanted = _input_edges(inputs, "grad")
    if is_grads_batched:
        found = _batched(_listed(outputs), _listed(grad_outputs), retain_graph, create_graph, wanted)
    else:
        found = _Pass(retain_graph, create_graph, wanted, accumulates=False).run(_listed(outputs), grad_outputs)
    gradients = [found.get(edge) for edge in wanted]
    for number, (tensor, gradient) in enumerate(zip(inputs, gradients)):
        if gradient is None and materialize_grads:
            batch = _listed(grad_outputs)[0].shape[:1] if is_grads_batched else ()
            gradients[number] = tensor.new_zeros((*batch, *tensor.shape), requires_grad=create_graph)
        elif gradient is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {number} appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior."
            )
    return tuple(gradients)


def _batched(
    outputs: list[Tensor], weights: list[Any], retain: bool | None, create_graph: bool, wanted: list[Edge]
) -> dict[Edge, Any]:
    rows = list(zip(*[each.unbind() for each in weights], strict=True))
    passes: list[dict[Edge, Any]] = [
        _Pass(number < len(rows) or retain, create_graph, wanted, accumulates=False).run(outputs, row)
        for number, row in enumerate(rows, 1)
    ]
    batches = {}
    for edge, first in passes[0].items() if passes else ():
        if first is not None:
            batches[edge] = first.new_empty((len(passes), *first.shape))
            for number, found in enumerate(passes):
                batches[edge][number] = found[edge]
    return batches


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, (TensorMethods, GradientEdge)) else list(given)


def _input_edges(inputs: Tensor | Sequence[Tensor], caller: str) -> list[Edge]:
    edges = [_edge_of(tensor, f"{caller}: input {number}") for number, tensor in enumerate(_listed(inputs))]
    if not edges:
        raise RuntimeError(f"{caller}: `inputs` cannot be empty")
    return edges


def _edge_of(tensor: Any, role: str) -> Edge:
    if isinstance(tensor, GradientEdge):
        return tensor
    if not isinstance(tensor, TensorMethods):
        raise TypeError(f"{role} must be a Tensor, but got {type(tensor).__name__}")
    edge = tensor._edge()  # type: ignore[attr-defined]
    if edge is None:
        raise RuntimeError(f"{role} does not require grad and does not have a grad_fn")
    return edge


def _seed(root: Any, given: Any, number: int) -> Tensor:
    output: Any = root.node._layouts[root.output_nr] if isinstance(root, GradientEdge) else root._layout
    if given is None:
        if output.numel != 1 or output.dtype.is_complex or isinstance(root, GradientEdge):
            raise RuntimeError("grad can be implicitly created only for scalar outputs, and real ones")
        return root.new_ones(output.shape)
    if not isinstance(given, TensorMethods):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(given).__name__}")
    gradient: Any = given
    if gradient.shape != output.shape or gradient.dtype.is_complex != output.dtype.is_complex:
        raise RuntimeError(
            f"Mismatch in shape or kind: grad_output[{number}] is {gradient.dtype} of {gradient.shape}, "
            f"and output[{number}] is {output.dtype} of {output.size}"
        )
    return gradient


def _fitted(gradient: Tensor, layout: Layout, source: Node | None) -> Tensor:
    """Undo the broadcasting and promotion of the forward pass, so that no derivative has to."""
    own = gradient._layout
    if own.shape != layout.shape:
        sizes = zip(reversed(own.shape), reversed(layout.shape))
        if own.ndim < layout.ndim or any(wanted not in (1, size) for size, wanted in sizes):
            raise RuntimeError(
                f"Function {source and source.name()} returned an invalid gradient: got {list(own.shape)} but "
                f"expected a shape compatible with {list(layout.shape)}"
            )
        gradient = gradient.sum_to_size(layout.shape)
    if own.dtype is not layout.dtype or own.device is not layout.device:
        gradient = (gradient if layout.dtype.is_complex else gradient.real).to(layout.device, layout.dtype)
    return gradient


class _Pass:
    """One walk of the graph. With `wanted` edges, it runs only the nodes that lead to them."""

    def __init__(self, retain: bool | None, create_graph: bool, wanted: list[Edge] | None, accumulates: bool) -> None:
        self.retain, self.create_graph = create_graph if retain is None else retain, bool(create_graph)
        self.wanted, self.accumulates = None if wanted is None else set(wanted), accumulates
        self.pending: dict[Node, list[Tensor | None]] = {}
        self.waiting: dict[Node, int] = {}
        self.ready: list[tuple[float, int, Node]] = []
        self.arrival = itertools.count()
        self.leading: Collection[Node] = ()
        self.found: dict[Edge, Tensor | None] = {}
        self.callbacks: list[Callable[[], Any]] = []  # run when the walk has ended
        self.outer = thread.backward_pass  # the walk that this one is nested in, if any
        self.may_record = thread.recorder is None and not create_graph
        self.tape: Any = None
        self.recorder: Any = None
        self.order: list[Node] = []  # the nodes yet to run with the next one last, once a tape has asked
        self.plain = wanted is None and not thread.interceptors["node"]

    def run(self, outputs: list[Tensor], given: Any) -> dict[Edge, Tensor | None]:
        given = [None] * len(outputs) if given is None else _listed(given)
        if len(given) != len(outputs):
            raise RuntimeError(f"got {len(outputs)} tensors and {len(given)} gradients")
        roots = [_edge_of(output, f"element {number} of tensors") for number, output in enumerate(outputs)]
        if thread.recorder is not None:
            thread.recorder.settle()
        self._count_dependencies(roots)
        outer = thread.records_gradients, thread.backward_pass
        thread.records_gradients, thread.backward_pass = self.create_graph, self
        try:
            self._deliver(None, roots, [_seed(*pair, number) for number, pair in enumerate(zip(outputs, given))])
            while self.ready:
                node = heapq.heappop(self.ready)[2]
                if node._tape is not self.tape and node._tape is not ... and self.may_record:
                    self._record_on(None)
                    if node._tape is not None and self.plain and node._tape.sweep(self, node):
                        continue
                    self._record_on(node._tape)
                self._step(node)
            for callback in self.callbacks:
                callback()
        finally:
            thread.records_gradients, thread.backward_pass = outer
            self._record_on(None)
        return self.found

    def _record_on(self, tape: Any) -> None:
        """The nodes that a compiled function made are compiled in their turn."""
        recorder, self.recorder = self.recorder, None
        if recorder is not None:
            recorder.stop()
        self.tape, self.recorder = tape, tape and tape.start()

    def stretch_from(self, first: Node) -> list[Node]:
        """The nodes of one tape that run in a row, leaves aside. Empty if a node that would join the tape follows."""
        order = self.order = self.order or sorted(self.waiting, key=operator.attrgetter("_sequence"))
        while order and order[-1] is not first:
            order.pop()
        nodes = list(itertools.takewhile(lambda node: node._tape is first._tape, reversed(order)))
        return [] if len(nodes) < len(order) and order[-len(nodes) - 1]._tape is ... else nodes

    def run_apart(self, nodes: Sequence[Node], exits: Sequence[Edge]) -> list[Tensor | None]:
        """Run a stretch. The sum of its gradients for an edge that leaves it comes where that is first listed."""
        inner = _Pass(self.retain, False, None, self.accumulates)
        inner.pending = {node: self.pending.pop(node) for node in nodes if node in self.pending}
        inner.waiting = collections.defaultdict(int)  # the counts fall from zero, so no node gets ready
        for node in nodes:
            inner._step(node)
        self.pass_over(nodes)
        sums = {(node, number): each for node, own in inner.pending.items() for number, each in enumerate(own)}
        return [sums.pop(edge, None) for edge in exits]

    def pass_over(self, nodes: Sequence[Node]) -> None:
        """Leave a stretch as if it had run."""
        for node in nodes:
            self.pending.pop(node, None)
            if not self.retain:
                node._release()
        if self.ready:
            done = set(nodes)
            self.ready = sorted(each for each in self.ready if each[2] not in done)

    def leave_stretch(self, exits: Sequence[Edge], gradients: Gradients) -> None:
        """Hand on what a stretch has computed."""
        self._deliver(None, exits, gradients)

    def reaches(self, edge: Edge) -> bool:
        """Whether this walk is to compute the gradient at an edge's node."""
        return edge[0] in self.waiting and (self.wanted is None or edge in self.wanted or edge[0] in self.leading)

    def _count_dependencies(self, roots: Sequence[Edge]) -> None:
        waiting = self.waiting
        unvisited: list[Sequence[Edge | None]] = [roots]
        while unvisited:
            for edge in unvisited.pop():
                if edge is not None:
                    node = edge[0]
                    if node in waiting:
                        waiting[node] += 1
                    else:
                        waiting[node] = 1
                        unvisited.append(node._edges)
        if self.wanted is not None:
            self.leading = leading = set[Node]()
            for node in sorted(waiting, key=lambda node: node._sequence):
                if any(self._needs(node)):
                    leading.add(node)

    def _needs(self, node: Node) -> list[bool]:
        if self.wanted is None:
            return [edge is not None for edge in node._edges]
        return [edge is not None and (edge in self.wanted or edge[0] in self.leading) for edge in node._edges]

    def _step(self, node: Node) -> None:
        gradients, edges = self.pending.pop(node, None), node._edges
        if gradients is None:
            produced: Gradients = ()
        elif self.plain and node._hooks is None:
            produced = node._backward(gradients, [edge is not None for edge in edges] if edges else ())
            if not self.retain:
                node._release()
        else:
            produced = self._step_with_care(node, gradients)
        if edges:
            self._deliver(node, edges, produced)

    def _step_with_care(self, node: Node, gradients: list[Any]) -> Gradients:
        """With hooks, interceptors or chosen inputs."""
        needs = self._needs(node)
        if node._hooks is not None:
            self._run_result_hooks(node, gradients)
        if self.wanted is not None:
            numbers = [number for number in range(len(gradients)) if (node, number) in self.wanted]
            if not self.accumulates:
                self.found.update({(node, number): gradients[number] for number in numbers})
            if not (any(needs) or (self.accumulates and numbers and isinstance(node, AccumulateGrad))):
                return ()
        produced = self._call_intercepted(node, gradients, needs)
        if not self.retain:
            node._release()
        return [each if need else None for each, need in zip(produced, needs)]

    def _run_result_hooks(self, node: Node, gradients: list[Any]) -> None:
        hooks = node._own_hooks()
        for number, gradient in enumerate(gradients):
            if gradient is None:
                continue
            for hook in list(hooks.on_results.get(number, {}).values()):
                replacement = hook(gradient)
                if replacement is not None:
                    if not isinstance(replacement, TensorMethods):
                        raise TypeError(f"a gradient hook must return a Tensor or None, not {type(replacement)}")
                    if (replacement.shape, replacement.dtype) != (gradient.shape, gradient.dtype):  # type: ignore[attr-defined]
                        raise RuntimeError("a gradient hook has changed the size or the dtype of the gradient")
                    gradient = gradients[number] = replacement
            tensor = hooks.retained[number]() if number in hooks.retained else None
            if tensor is not None:
                tensor._grad = gradient.clone() if tensor._grad is None else tensor._grad + gradient

    def _call_intercepted(self, *arguments: Any) -> Gradients:
        if thread.interceptors["node"]:
            return intercept("node", self._call_intercepted, arguments, {})
        return self._call(*arguments)

    def _call(self, node: Node, gradients: list[Any], needs: Sequence[bool]) -> Gradients:
        hooks = node._hooks
        if hooks is None:
            return node._backward(gradients, needs)
        for hook in list(hooks.before.values()):
            gradients[:] = _replaced(gradients, hook(tuple(gradients)))
        produced = node._backward(gradients, needs)
        for hook in list(hooks.after.values()):
            # Hooks see what `next_functions` lists: the operands that are tensors.
            produced = [*produced, *[None] * (len(needs) - len(produced))]
            positions = node._tensor_positions()
            shown = tuple(produced[position] for position in positions)
            for position, gradient in zip(positions, _replaced(shown, hook(shown, tuple(gradients)))):
                produced[position] = gradient
        return produced

    def _deliver(self, source: Node | None, edges: Sequence[Edge | None], gradients: Gradients) -> None:
        pending, waiting = self.pending, self.waiting
        for edge, gradient in itertools.zip_longest(edges, gradients):
            if edge is None:
                continue
            node, number = edge
            if gradient is not None:
                layout: Any = node._layouts[number]
                if gradient._layout is not layout:
                    gradient = _fitted(gradient, layout, source)
                sums = pending.get(node)
                if sums is None:
                    sums = pending[node] = [None] * len(node._layouts)
                earlier = sums[number]
                sums[number] = gradient if earlier is None else earlier + gradient
            left = waiting[node] = waiting[node] - 1
            if not left:
                heapq.heappush(self.ready, (-node._sequence, next(self.arrival), node))


def _replaced(gradients: Gradients, replacement: Gradients | None) -> Gradients:
    if replacement is not None and len(replacement) != len(gradients):
        raise RuntimeError(f"a backward hook returned {len(replacement)} gradients, but {len(gradients)} were expected")
    return gradients if replacement is None else replacement
