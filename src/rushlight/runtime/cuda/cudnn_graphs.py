"""Describing work to cuDNN as a graph of operations, and running the plans that it offers."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import cudnn, driver
from rushlight.runtime.cuda.cudnn import Descriptor
from rushlight.runtime.cuda.libraries import LibraryError
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Shape, broadcast_shapes, dense_strides
from rushlight.runtime.storage import Storage

DATA_TYPES = {dtypes.float32: "FLOAT", dtypes.float64: "DOUBLE", dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16"}
ALIGNMENT, LARGEST_SIZE = 16, 2**31 - 1
_REFUSALS = range(2000, 4000)  # the statuses BAD_PARAM and NOT_SUPPORTED, and their kinds


class Node(NamedTuple):
    """A tensor in a graph."""

    descriptor: Descriptor
    shape: Shape
    strides: Shape


class Graph:
    """Its plans take an address for each tensor that is not virtual, in the order that they were made."""

    def __init__(self, alignment: int = ALIGNMENT) -> None:
        self.alignment, self.count = alignment, 0
        self.operations: list[Descriptor] = []
        self.arguments: list[int] = []

    def tensor(self, shape: Sequence[int], strides: Sequence[int] | None, type: str, **flags: bool) -> Node:
        self.count += 1
        if not flags.get("is_virtual"):
            self.arguments.append(self.count)
        shape, strides = tuple(shape), tuple(strides or dense_strides(shape, range(len(shape))))
        facts = {"dimensions": shape, "strides": strides, "data_type": type, "byte_alignment": self.alignment}
        return Node(Descriptor("TENSOR", unique_id=self.count, **facts, **flags), shape, strides)

    def number(self) -> Node:
        """A float32 whose address is the host's."""
        return self.tensor((1, 1, 1, 1), None, "FLOAT", is_by_value=True)

    def virtual(self, shape: Sequence[int], type: str = "FLOAT", strides: Sequence[int] | None = None) -> Node:
        """An intermediate result, which is never stored."""
        return self.tensor(shape, strides, type, is_virtual=True)

    def add(self, kind: str, **attributes: Any) -> None:
        plain = {name: each.descriptor if isinstance(each, Node) else each for name, each in attributes.items()}
        self.operations.append(Descriptor(f"OPERATION_{kind}", **plain))

    def apply(self, mode: str, *operands: Node, out: Node | None = None, precision: str = "FLOAT", **more: int) -> Node:
        out = out or self.virtual(broadcast_shapes(*(each.shape for each in operands)))
        settings = Descriptor("POINTWISE", mode=mode, math_prec=precision, **more)
        self.add("POINTWISE", pw_descriptor=settings, ydesc=out, **dict(zip(("xdesc", "bdesc", "tdesc"), operands)))
        return out

    def multiply(self, left: Node, right: Node, out: Node | None = None) -> Node:
        out = out or self.virtual((*left.shape[:-1], right.shape[-1]))
        self.add("MATMUL", desc=Descriptor("MATMUL", comp_type="FLOAT"), adesc=left, bdesc=right, cdesc=out)
        return out

    def fold_rows(self, operator: str, source: Node) -> Node:
        out, settings = (
            self.virtual((*source.shape[:-1], 1)),
            Descriptor("REDUCTION", operator=operator, comp_type="FLOAT"),
        )
        self.add("REDUCTION", desc=settings, xdesc=source, ydesc=out)
        return out

    def transposed(self, source: Node, type: str) -> Node:
        out = self.virtual(swapped(source.shape), type, swapped(source.strides))
        self.add("RESHAPE", xdesc=source, ydesc=out)
        return out


def swapped(sizes: Sequence[int]) -> Shape:
    return (*sizes[:-2], sizes[-1], sizes[-2])


class Plan:
    """One engine's way to run a graph."""

    def __init__(self, device: devices.device, arguments: list[int], configuration: Descriptor) -> None:
        self.device, self.gpu, self.arguments = device, driver.gpu(device.index), arguments
        self.descriptor = Descriptor("EXECUTION_PLAN", handle=cudnn.handle(self.gpu), engine_config=configuration)
        self.workspace_bytes = self.descriptor.integer("workspace_size")
        self.lock = threading.Lock()  # not every engine may be launched by two threads at once

    def __call__(self, *addresses: int) -> None:
        room = Storage.on(self.device, self.workspace_bytes)
        pack = Descriptor("VARIANT_PACK", unique_ids=self.arguments, data_pointers=addresses, workspace=room.address)
        with self.lock:
            cudnn.library.BackendExecute(cudnn.handle(self.gpu), self.descriptor.address, pack.address)


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except LibraryError as error:
        if error.status not in _REFUSALS:
            raise


def plans(device: devices.device, build: Callable[[], Graph], exact: bool = False) -> Iterator[Plan]:
    """The plans that give the same bits each time, the likeliest to be fast first. `exact` ones do not use TF32."""
    unwanted = {"NONDETERMINISTIC", "DOWN_CONVERT_INPUTS", *["TENSOR_CORE"] * exact}
    for mode in ("A", "FALLBACK"):
        configurations = []
        with _unless_refused():
            graph = build()
            whole = Descriptor("OPERATIONGRAPH", ops=graph.operations, handle=cudnn.handle(driver.gpu(device.index)))
            configurations = Descriptor("ENGINEHEUR", operation_graph=whole, mode=mode).descriptors(
                "results", "ENGINECFG"
            )
        for each in configurations:
            if not each.descriptors("engine", "ENGINE", 1)[0].members("numerical_note") & unwanted:
                with contextlib.suppress(LibraryError):  # the heuristics list engines that then decline
                    yield Plan(device, graph.arguments, each)


def refuse(*arguments: Any) -> None:
    """A run that declines as an engine would."""
    raise LibraryError("cuDNN has no engine for this graph", _REFUSALS.start)


def first_working(candidates: Iterator[Run], fallback: Callable[[], Run]) -> Run:
    """An engine may decline even when it is launched, and then the next takes its place."""
    chosen, lock, fallback = next(candidates, None), threading.Lock(), functools.cache(fallback)

    def run(*arguments: Any) -> int | None:
        nonlocal chosen
        while (tried := chosen) is not None:
            try:
                return tried(*arguments)
            except LibraryError as error:
                if error.status not in _REFUSALS:
                    raise
            with lock:
                chosen = next(candidates, None) if chosen is tried else chosen
        return fallback()(*arguments)

    return run if chosen else fallback()


def by_speed(candidates: Iterable[Plan], addresses: Sequence[int]) -> list[Plan]:
    """Time the plans that work, each after a run to warm it up."""
    times = {}
    for plan in candidates:
        with _unless_refused():
            plan(*addresses)
            start = plan.gpu.stream().record()
            plan(*addresses)
            stop = plan.gpu.stream().record()
            stop.synchronize()
            times[plan] = plan.gpu.cupy.cuda.get_elapsed_time(start, stop)
    return sorted(times, key=times.__getitem__)
