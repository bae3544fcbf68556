"""Handing a request to a worker and a batch back, through shared memory that is used again and again.

Copying in and out costs less than the page faults of fresh shared memory, and a batch that is kept holds no descriptor.
"""

from __future__ import annotations

import ctypes
import pickle
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.multiprocessing.reductions import reduce_tensor
from rushlight.runtime import devices
from rushlight.runtime.sharing import NamelessFile
from rushlight.runtime.storage import Storage

_START = 8  # of the pickle, after a word that tells where the buffers' sizes are


def _storage_of(buffer: Any) -> Storage:
    return buffer.storage


class _Pickler(pickle.Pickler):
    def reducer_override(self, given: Any) -> Any:
        if type(given) is Storage and given.device is devices.cpu:
            return _storage_of, (pickle.PickleBuffer(given.memory()),)
        if type(given) is not Tensor:
            return NotImplemented
        if given.is_leaf and 2 * given.nbytes < given._storage.nbytes:  # a row must not bring its whole dataset
            part = given.detach().clone().requires_grad_(given.requires_grad)
            vars(part).update(vars(given))
            return reduce_tensor(part)
        return reduce_tensor(given)


class Mailbox:
    """Holds one object. The two processes must take turns."""

    def __init__(self) -> None:
        self.file = NamelessFile()

    def put(self, content: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        with open(self.file.descriptor, "r+b", closefd=False) as stream:
            stream.seek(_START)
            _Pickler(stream, 5, buffer_callback=buffers.append).dump(content)
            end = stream.tell()
            pickle.dump([each.raw().nbytes for each in buffers], stream)
            stream.writelines(each.raw() for each in buffers)
            stream.seek(0)
            stream.write(end.to_bytes(_START))

    def get(self) -> Any:
        buffers = []
        with open(self.file.descriptor, "rb", closefd=False) as stream:
            stream.seek(0)
            stream.seek(int.from_bytes(stream.read(_START)))
            for size in pickle.load(stream):
                storage = Storage(size)
                buffer: Any = (ctypes.c_char * size).from_address(storage.address)
                buffer.storage = storage
                stream.readinto(buffer)
                buffers.append(buffer)
            stream.seek(_START)
            return pickle.load(stream, buffers=buffers)
