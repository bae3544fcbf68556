"""Collectives on GPUs. They are queued on a stream of the group's own, so neither the host nor other work waits."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rushlight import cuda
from rushlight.core.modes import thread
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor
from rushlight.cuda.nccl import library
from rushlight.distributed.schedules import ReduceOp
from rushlight.distributed.work import Message, Rounds, Work
from rushlight.futures import Future
from rushlight.runtime import devices

_OPERATIONS = {
    ReduceOp.SUM: "NCCL_SUM", ReduceOp.AVG: "NCCL_AVG", ReduceOp.PRODUCT: "NCCL_PROD", ReduceOp.MIN: "NCCL_MIN",
    ReduceOp.MAX: "NCCL_MAX",
}  # fmt: skip
_DTYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "bfloat16", "float32", "float64")


def _address(tensor: Tensor) -> int:
    return tensor._storage.address + tensor._offset


class _StreamFuture(Future[Any]):
    """Its value is there at once. Taking it makes the current stream wait for the work."""

    event: cuda.Event

    def value(self) -> Any:
        self.event.wait(cuda.current_stream(self.event.device))
        return super().value()

    def wait(self) -> Any:
        return self.value()


class StreamWork(Work):
    """A collective that has been queued on a GPU."""

    def __init__(self, results: list[Tensor], event: cuda.Event) -> None:
        self._future, self._event, self._sender = _StreamFuture(), event, -1  # type: ignore[assignment]
        self._future.event = event  # type: ignore[attr-defined]
        self._future.set_result(results)

    def is_completed(self) -> bool:
        """Whether the GPU has finished it."""
        return self._event.query()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Make the current stream wait for it. The host goes on, and so there can be no `timeout`."""
        if timeout:
            raise NotImplementedError("wait(): the nccl backend takes no timeout")
        self._future.value()
        return True


class Line:
    """A group's connection among one GPU of each rank. Making it is a collective of the MPI `line`."""

    def __init__(self, line: Any, device: devices.device) -> None:
        self.device, self._stream, self._nccl = device, cuda.Stream(device), library()
        name = line.bcast(self._nccl.get_unique_id() if line.rank == 0 else None)
        with self._stream:
            self._communicator = self._nccl.NcclCommunicator(line.size, name, line.rank)

    @staticmethod
    def reduces(op: ReduceOp, tensor: Tensor) -> bool:
        return op in _OPERATIONS and tensor.dtype.name in _DTYPES

    def all_reduce(self, op: ReduceOp, tensor: Tensor) -> Rounds:
        """NCCL's own, which suits the links between the GPUs. It takes no rounds of ours."""
        yield from ()
        if tensor.numel():
            kinds = getattr(self._nccl, f"NCCL_{tensor.dtype.name.upper()}"), getattr(self._nccl, _OPERATIONS[op])
            address = _address(tensor)
            self._communicator.allReduce(address, address, tensor.numel(), *kinds, self._stream._active().ptr)
            note_write(tensor)

    def _exchange(self, messages: Sequence[Message]) -> None:
        handle = self._stream._active().ptr
        self._nccl.groupStart()
        try:
            for is_incoming, peer, tensor in messages:
                if tensor.numel():
                    move = self._communicator.recv if is_incoming else self._communicator.send
                    move(_address(tensor), tensor.nbytes, self._nccl.NCCL_UINT8, peer, handle)
                if is_incoming:
                    note_write(tensor)
        finally:
            self._nccl.groupEnd()

    def run(self, rounds: Rounds, used: Sequence[Tensor], results: list[Tensor]) -> StreamWork:
        """Queue all the rounds, after what the current stream has yet to do to the tensors that are `used`."""
        for each in used:
            each._storage.settle()
        self._stream.wait_stream(cuda.current_stream(self.device))
        recorder, thread.recorder = thread.recorder, None
        try:
            with self._stream:
                for messages in rounds:
                    self._exchange(messages)
        finally:
            thread.recorder = recorder
        for each in (*used, *results):
            each.record_stream(self._stream)
        return StreamWork(results, self._stream.record_event())

    def close(self) -> None:
        self._stream.synchronize()
        self._communicator.destroy()
