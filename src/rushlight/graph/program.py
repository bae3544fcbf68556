"""A recording made ready to run: improved, lowered, and with its temporaries placed in one arena."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rushlight.core.modes import thread
from rushlight.core.reuse import prepared_form
from rushlight.core.tensor import wrap
from rushlight.graph.loops import Loop
from rushlight.graph.nodes import Access, Buffer, Node, Operand, Overwrites, Step, described, users
from rushlight.graph.passes.arena import place
from rushlight.graph.passes.dead_code import drop_dead
from rushlight.graph.passes.decomposition import decompose
from rushlight.graph.passes.epilogues import Finished, attach_epilogues
from rushlight.graph.passes.formats import choose_formats
from rushlight.graph.passes.fusion import fuse_loops
from rushlight.graph.passes.messages import fuse_messages
from rushlight.graph.passes.renaming import rename
from rushlight.graph.passes.rows import Rows, fuse_rows
from rushlight.kernels import Kernels
from rushlight.runtime.launch import Preparable, Run
from rushlight.runtime.storage import Storage

_PASSES = (
    drop_dead,
    fuse_messages,
    decompose,
    rename,
    drop_dead,
    choose_formats,
    fuse_loops,
    fuse_rows,
    attach_epilogues,
)

# What recording adds to each call and to each launch, as the bytes that a kernel moves in that time.
_CALL_BYTES, _LAUNCH_BYTES = 512 << 10, 256 << 10
_BATCH_BYTES = 4 << 20

# A run adds two addresses to those of the slots, and two arguments to those that were recorded.
_NOWHERE, _ARENA = _ZERO, _NONE = -2, -1

# How to find one argument of a kernel: the slot to add the address of, if any, an argument, and a constant.
Recipe = tuple[int | None, int, int]


class Launch(NamedTuple):
    step: Step
    run: Any
    recipes: list[Recipe]
    epilogue: Any  # a function of the last `bound` arguments, which gives the run's last
    bound: int
    reused: Any  # an input that the run would rather have prepared
    made: list[Any]  # the buffers that Python holds, and that need memory now
    spent: list[int]  # the slots of inputs that are not read again


def _traffic(steps: Sequence[Step]) -> int:
    """The bytes that the steps move. An image that a convolution has to transpose counts twice."""
    total = 0
    for step in steps:
        node = step.node if isinstance(step, Finished) else step
        transposes = isinstance(node, Node) and node.primitive.any_format
        for each in {each.buffer: each.layout for each in step.accesses()}.values():
            total += each.nbytes * (2 if transposes and each.contiguous else 1)
    return total


def _lower(node: Node) -> Run:
    outputs, operands = described(node.outputs), described(node.operands)
    if not any(each.numel for each in outputs if each):
        return node.primitive._plan(operands, node.attributes, outputs[0] if node.in_place else None).run
    return node.primitive.lower(Kernels(next(node.writes()).layout.device), outputs, *operands, **node.attributes)


class Program:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.calls, before = len(nodes), _traffic(nodes)
        self.device = next(nodes[0].writes()).layout.device
        steps: Sequence[Step] = nodes
        for improve in _PASSES:
            steps = improve(steps)
        self.gain = before - _traffic(steps) - self.calls * _CALL_BYTES - len(steps) * _LAUNCH_BYTES
        touching, overwritten = users(steps), Overwrites(steps).positions
        self.places, self.arena_bytes = place(touching)
        self.inputs = [each.slot for each in touching if each.is_input]
        self.launches = [self._launch(step) for step in steps]
        for buffer, positions in touching.items():
            if buffer.is_input:
                self.launches[positions[-1]].spent.append(buffer.slot)  # type: ignore[arg-type]
            elif buffer.slot is not None:
                self.launches[positions[0]].made.append(buffer)
        for number, launch in enumerate(self.launches):
            # A write is counted when it is recorded, so what is prepared before it runs would pass for current.
            if launch.reused and (not launch.reused.buffer.is_input or launch.reused.buffer in overwritten):
                self.launches[number] = launch._replace(reused=None)
        self.batches = _batched(self.launches)

    def _launch(self, step: Step) -> Launch:
        arguments: list[Operand] = [*step.outputs, *step.operands]
        epilogue, bound, private = None, 0, dict[Buffer, int]()
        if isinstance(step, Finished):
            (run, epilogue), last = step.lower(), [*step.loop.outputs, *step.loop.operands]
            arguments, bound = [*step.node.outputs, *step.node.operands, *last], len(last)
        elif isinstance(step, Rows):
            (run, private), arguments = step.lower(), step.arguments()
        else:
            run = step.lower() if isinstance(step, Loop) else _lower(step)  # type: ignore[arg-type]
        reused = arguments[run.position] if isinstance(run, Preparable) else None
        return Launch(step, run, [self._recipe(each, private) for each in arguments], epilogue, bound, reused, [], [])

    def _recipe(self, operand: Operand, private: dict[Buffer, int]) -> Recipe:
        if not isinstance(operand, Access):
            return None, _NONE if operand is None else operand.position, 0
        buffer, position = operand.buffer, _ZERO if operand.offset is None else operand.offset.position
        if buffer.slot is not None:
            return buffer.slot, position, operand.shift
        slot, start = (_NOWHERE, private[buffer]) if buffer in private else (_ARENA, self.places[buffer])
        return slot, position, start + operand.shift

    def run(self, storages: list[Any], arguments: list[Any]) -> None:
        """A kernel drives Python out of the cache, so the arguments of a batch of launches are all worked out first.

        Results take their memory, and inputs are let go, a batch at a time.
        """
        arena = Storage(self.arena_bytes)
        addresses = [0] * (len(storages) + 1) + [arena.address]
        for slot in self.inputs:
            addresses[slot] = vars(storages[slot])["address"]  # type: ignore[index]
        arguments += 0, None
        batches: Iterable[list[Launch]] = self.batches
        if thread.profiler is not None:
            batches = ([each] for each in thread.profiler._time_launches(self.launches, storages))
        for batch in batches:
            calls, prepared = [], list[Any]()
            for step, run, recipes, epilogue, bound, reused, made, _ in batch:
                for buffer in made:
                    pool, fields = buffer.layout.bin, storages[buffer.slot].__dict__
                    addresses[buffer.slot] = fields["address"] = pool.take()
                    fields["release"] = pool.give
                given = [
                    arguments[at] if slot is None else addresses[slot] + arguments[at] + shift
                    for slot, at, shift in recipes
                ]
                if bound:
                    given[-bound:] = [epilogue(*given[-bound:])]
                if reused is not None:
                    slot, position = reused.buffer.slot, run.position
                    operand = wrap(storages[slot], reused.layout, given[position] - addresses[slot])
                    form = prepared_form(run, operand, given[position])
                    run = run.plain if form is None else run.prepared
                    if form is not None:
                        prepared.append(form)  # alive until it is used
                        given[position] = form.address
                calls.append((step, run, given))
            for step, run, given in calls:
                if status := run(*given):
                    raise failure(step, status, given)
            for launch in batch:
                for slot in launch.spent:
                    storages[slot] = None


def _batched(launches: Sequence[Launch]) -> list[list[Launch]]:
    """Each batch makes a small share of the results, so the peak of memory is near that of eager mode."""
    sizes = [sum(buffer.layout.nbytes for buffer in each.made) for each in launches]
    room, batches, taken = max(_BATCH_BYTES, sum(sizes) // 8), [list[Launch]()], 0
    for launch, size in zip(launches, sizes):
        if taken + size > room and batches[-1]:
            batches.append([])
            taken = 0
        batches[-1].append(launch)
        taken += size
    return batches


def failure(node: Any, status: int, given: list[Any]) -> Exception:
    operands = [
        wrap(Storage.borrowing(value, each.layout.nbytes, None, device=each.layout.device), each.layout)
        if isinstance(each, Access)
        else value
        for each, value in zip(node.operands, given[len(node.outputs) :])
    ]
    error, (origin,) = node.primitive.failure(status, operands, node.attributes), node.origins
    # The error surfaces later than its cause, perhaps inside another operator, so it says where that was.
    error.args = (f"{origin.operator}(): {error.args[0]} (at {origin.place})",)
    vars(error)["_is_named"] = True
    return error
