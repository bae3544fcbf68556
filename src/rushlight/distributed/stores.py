"""Tables of bytes that processes share: in memory, in a file, or behind a TCP port."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import socket
import socketserver
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from rushlight.distributed.errors import DistNetworkError, DistStoreError

__all__ = ["FileStore", "HashStore", "PrefixStore", "Store", "TCPStore"]

_DEFAULT_TIMEOUT = timedelta(minutes=5)
_LONGEST_NAP = 0.05

# Each byte of a value is one character, so that a table and a request are JSON as they stand.
_Table = dict[str, str]


def _text(value: str | bytes) -> str:
    if not isinstance(value, str | bytes | bytearray):
        raise TypeError(f"a store's values are str or bytes, but got {type(value).__name__}")
    return (value.encode() if isinstance(value, str) else value).decode("latin-1")


def _add(table: _Table, key: str, amount: int) -> int:
    table[key] = str(total := int(table.get(key, 0)) + amount)
    return total


def _compare_set(table: _Table, key: str, expected: str, desired: str) -> str:
    if table.get(key, "") == expected:
        table[key] = desired
    return table.get(key, expected)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "set": lambda table, key, value: table.update({key: value}),
    "append": lambda table, key, value: table.update({key: table.get(key, "") + value}),
    "get": dict.get,
    "has": dict.__contains__,
    "add": _add,
    "compare_set": _compare_set,
    "delete": lambda table, key: table.pop(key, None) is not None,
    "count": lambda table, key: len(table),
}


def _attempts(timeout: timedelta) -> Iterator[None]:
    """One try at once, and more, ever less often, until the time is up. A timeout of zero means never."""
    deadline, nap = time.monotonic() + timeout.total_seconds(), 0.0005
    yield
    while not timeout or time.monotonic() < deadline:
        time.sleep(nap := min(2 * nap, _LONGEST_NAP))
        yield


class Store:
    """What every store does. Keys are strings, values are given as text or bytes, and each call is atomic."""

    _timeout = _DEFAULT_TIMEOUT

    def _apply(self, operation: str, key: str, *arguments: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define this operation")

    def _call(self, operation: str, key: str, *arguments: Any) -> Any:
        if not isinstance(key, str):
            raise TypeError(f"a store's keys are str, but got {type(key).__name__}")
        return self._apply(operation, key, *arguments)

    @property
    def timeout(self) -> timedelta:
        """How long `get` and `wait` wait."""
        return self._timeout

    def set_timeout(self, timeout: timedelta) -> None:
        """Change `timeout`."""
        self._timeout = timeout

    def set(self, key: str, value: str | bytes) -> None:
        """Give a key a value, in place of any that it had."""
        self._call("set", key, _text(value))

    def append(self, key: str, value: str | bytes) -> None:
        """Add to the end of a key's value."""
        self._call("append", key, _text(value))

    def get(self, key: str) -> bytes:
        """A key's value, once it has one."""
        for _ in _attempts(self.timeout):
            if (value := self._call("get", key)) is not None:
                return value.encode("latin-1")
        raise DistStoreError(f"get: timed out after {self.timeout} waiting for the key {key!r}")

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        """`set` for each pair."""
        for key, value in list(zip(keys, values, strict=True)):
            self.set(key, value)

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        """`get` for each key."""
        return [self.get(key) for key in keys]

    def add(self, key: str, amount: int) -> int:
        """Add to a counter, which starts at 0, and return the sum."""
        if not isinstance(amount, int):
            raise TypeError(f"add: amount must be an int, but got {type(amount).__name__}")
        return self._call("add", key, amount)

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        """Set a key if it has the expected value (empty for a missing key), and return the value that it then has."""
        return self._call("compare_set", key, _text(expected_value), _text(desired_value)).encode("latin-1")

    def check(self, keys: Sequence[str]) -> bool:
        """Whether all the keys have values."""
        if isinstance(keys, str):
            raise TypeError(f"expected a list of keys, but got {keys!r}")
        return all(self._call("has", key) for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        """Return once all the keys have values."""
        timeout = self.timeout if timeout is None else timeout
        if not any(self.check(keys) for _ in _attempts(timeout)):
            raise DistStoreError(f"wait: timed out after {timeout} waiting for the keys {list(keys)}")

    def delete_key(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return self._call("delete", key)

    def num_keys(self) -> int:
        """The number of keys that have values."""
        return self._call("count", "")


class HashStore(Store):
    """A store for the threads of one process."""

    def __init__(self) -> None:
        self._table, self._lock = _Table(), threading.Lock()

    def _apply(self, operation: str, key: str, *arguments: Any) -> Any:
        with self._lock:
            return _OPERATIONS[operation](self._table, key, *arguments)


class PrefixStore(Store):
    """Another store, with `prefix/` before each key."""

    def __init__(self, prefix: str, store: Store) -> None:
        self._prefix, self.underlying_store, self._timeout = prefix, store, store.timeout

    def _apply(self, operation: str, key: str, *arguments: Any) -> Any:
        return self.underlying_store._apply(operation, f"{self._prefix}/{key}", *arguments)


@contextlib.contextmanager
def _locked(path: str) -> Iterator[dict[str, Any]]:
    """What a `FileStore`'s file holds. It is written back if the block changes it."""
    with open(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        before = file.read() or b'{"table": {}, "finished": 0}'
        if not before.startswith(b'{"table": ') or not before.endswith(b"}"):
            raise DistStoreError(f"FileStore: {path} holds something else. Give a new or empty file")
        yield (content := json.loads(before))
        if (after := json.dumps(content).encode()) != before:
            file.truncate(0)
            file.write(after)


def _leave_file(path: str, users: int, process: int) -> None:
    if users > 0 and process == os.getpid() and os.path.exists(path):
        with _locked(path) as content:
            content["finished"] += 1
            if content["finished"] >= users:
                os.remove(path)


class FileStore(Store):
    """A store in a file. With `world_size`, the last of that many users removes the file."""

    def __init__(self, file_name: str, world_size: int = -1) -> None:
        self.path = os.path.abspath(file_name)
        self.num_keys()  # so that a bad path is refused here
        weakref.finalize(self, _leave_file, self.path, world_size, os.getpid())

    def _apply(self, operation: str, key: str, *arguments: Any) -> Any:
        with _locked(self.path) as content:
            return _OPERATIONS[operation](content["table"], key, *arguments)


class _Conversation(socketserver.StreamRequestHandler):
    """A line of JSON asks for an operation, and another gives its result and error."""

    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            for line in self.rfile:
                try:
                    answer = [self.server.answer(*json.loads(line)), None]
                except (KeyError, TypeError, ValueError) as error:
                    answer = [None, str(error)]
                self.wfile.write(json.dumps(answer).encode() + b"\n")


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        super().__init__((host, port), _Conversation)
        self.entries, self.visits = HashStore(), HashStore()
        threading.Thread(target=self.serve_forever, args=[_LONGEST_NAP], name="TCPStore", daemon=True).start()

    def answer(self, operation: str, key: str, *arguments: Any) -> Any:
        return self.visits.add("", 1) if operation == "arrive" else self.entries._apply(operation, key, *arguments)

    def stop(self, process: int) -> None:
        if process == os.getpid():  # a forked child has no thread to wait for
            self.shutdown()
        self.server_close()


class TCPStore(Store):
    """A store that the process with `is_master` serves at `host_name`, to anyone who can reach it there.

    Port 0 picks a free one, which `port` then gives. With `world_size` and `wait_for_workers`, the master waits until
    that many stores, its own included, have connected.
    """

    def __init__(
        self, host_name: str, port: int, world_size: int | None = None, is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT, wait_for_workers: bool = True,
    ) -> None:  # fmt: skip
        self.host, self.port, self._timeout, self._lock = host_name, port, timeout, threading.Lock()
        if is_master:
            try:
                server = _Server(host_name, port)
            except OSError as error:
                raise DistNetworkError(f"TCPStore: cannot listen at {host_name}:{port}: {error.strerror}") from None
            self.port = server.server_address[1]
            weakref.finalize(self, server.stop, os.getpid())
        self._connect()
        self._apply("arrive", "")
        awaited = is_master and wait_for_workers and world_size
        if awaited and not any(server.visits.add("", 0) >= awaited for _ in _attempts(timeout)):
            raise DistStoreError(f"TCPStore: only {server.visits.add('', 0)} of {world_size} came within {timeout}")

    def _connect(self) -> None:
        for _ in _attempts(self.timeout):
            try:
                with socket.create_connection((self.host, self.port), self.timeout.total_seconds() or None) as line:
                    self._line, self._process = line.makefile("rwb"), os.getpid()
            except OSError as error:
                cause = error
            else:
                weakref.finalize(self, self._line.close)
                return
        raise DistNetworkError(f"TCPStore: cannot reach {self.host}:{self.port} within {self.timeout}: {cause}")

    def _apply(self, operation: str, key: str, *arguments: Any) -> Any:
        with self._lock:
            if self._process != os.getpid():  # a forked child would take its parent's answers
                self._connect()
            try:
                self._line.write(json.dumps([operation, key, *arguments]).encode() + b"\n")
                self._line.flush()
                result, error = json.loads(self._line.readline())
            except (OSError, ValueError):
                raise DistNetworkError(f"TCPStore: the master at {self.host}:{self.port} does not answer") from None
        if error is not None:
            raise ValueError(error)
        return result
