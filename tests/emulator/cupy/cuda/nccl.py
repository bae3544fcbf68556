"""NCCL between processes, through files. What a rank sends leaves at once, as its GPU would run beside the host."""

import collections
import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import emulated_gpus as gpus
import numpy as np

available = True
NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN, NCCL_AVG = range(5)
NCCL_INT8, NCCL_UINT8, NCCL_INT32, NCCL_UINT32, NCCL_INT64, NCCL_UINT64 = range(6)
NCCL_FLOAT16, NCCL_FLOAT32, NCCL_FLOAT64, NCCL_BFLOAT16 = range(6, 10)
_DTYPES = ("i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
_REDUCTIONS = (np.sum, np.prod, np.max, np.min, np.mean)

_group = None


def get_version():
    return 22803


def get_unique_id():
    return tempfile.mkdtemp(prefix="nccl").encode()


def groupStart():
    global _group
    assert _group is None
    _group = [], []


def groupEnd():
    global _group
    (sends, receives), _group = _group, None
    for queue, *work in sends:
        queue.add(*work)
        queue.run()
    for queue, *work in receives:
        queue.add(*work)


def _array(address, count, datatype):
    assert gpus.device_of(address) == gpus.current.device
    return lambda: gpus.array_at(address, (count,), (1,), _DTYPES[datatype])


class NcclCommunicator:
    def __init__(self, ndev, commId, rank, config=None):
        self._size, self._folder, self._rank, self._device = ndev, Path(commId.decode()), rank, gpus.current.device
        self._counts = collections.Counter()

    def _path(self, *ends):
        self._counts[ends] += 1
        return self._folder / "-".join(map(str, [*ends, self._counts[ends]]))

    def _put(self, source, peer):
        path = self._path(self._rank, peer)
        path.with_suffix(".partial").write_bytes(source().tobytes())
        path.with_suffix(".partial").rename(path)

    def _take(self, peer, like):
        path, deadline = self._path(peer, self._rank), time.monotonic() + 300
        while not path.exists():
            assert time.monotonic() < deadline, "the ranks did not make the same calls"
            time.sleep(0.002)
        content = np.frombuffer(path.read_bytes(), like.dtype)
        assert content.shape == like.shape
        return content

    def _queue(self, stream):
        assert self._device == gpus.current.device
        return gpus.queue(stream)

    def send(self, sendbuf, count, datatype, peer, stream):
        _group[0].append((self._queue(stream), self._put, _array(sendbuf, count, datatype), peer))

    def recv(self, recvbuf, count, datatype, peer, stream):
        target = _array(recvbuf, count, datatype)
        _group[1].append((self._queue(stream), lambda: np.copyto(target(), self._take(peer, target()))))

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        queue, source, target = self._queue(stream), _array(sendbuf, count, datatype), _array(recvbuf, count, datatype)
        for peer in set(range(self._size)) - {self._rank}:
            queue.add(self._put, source, peer)
        queue.run()

        def reduce():
            terms = [source() if peer == self._rank else self._take(peer, source()) for peer in range(self._size)]
            target()[:] = _REDUCTIONS[op](terms, 0)

        queue.add(reduce)

    def destroy(self):
        (self._folder / f"done-{self._rank}").touch()
        with contextlib.suppress(OSError):
            if len(list(self._folder.glob("done-*"))) == self._size:
                shutil.rmtree(self._folder)
