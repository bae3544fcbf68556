"""The thread pool. Its workers wait in compiled code: they spin briefly, then sleep.

Each thread starts on its own share of the tasks, which keeps neighbouring operators' data in one core's cache, and
then takes what the others have not reached. The caller never waits for a worker that has not begun.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import os
from pathlib import Path

from rushlight.codegen import (
    Index,
    Indices,
    Pointer,
    Value,
    Variable,
    at_most,
    branches,
    index,
    int32,
    int64,
    leave,
    local_array,
    loop,
    repeat_while,
    subroutine,
    when,
)
from rushlight.codegen.system import atomic_load, atomic_update, call_c, compare_and_swap, pause
from rushlight.runtime import plans

MOST_THREADS = 1024

# The pool's words. Those of each thread follow, a cache line pair apart.
_THREADS, _STARTED, _WORKER_ENTRY, _BUSY, _ENTRY, _ARGUMENTS, _TEAM, _STATUS, _CALLER_CORE = range(9)
_SEAT_WORDS = 32
_MAILBOX, _BELL, _NUMBER, _NEXT_TASK, _LAST_TASK = 0, 1, 2, 16, 17
_IDLE, _POSTED, _RUNNING, _ASLEEP = range(4)

# About a millisecond, which covers the Python between two operators.
_SPINS = 1 << 14
_KNOWS_CORES, _MASK_WORDS = hasattr(os, "sched_setaffinity"), 16


def _seat(pool: Pointer, thread: Value) -> Pointer:
    return pool + (thread + 1) * _SEAT_WORDS


def _spin(spins: Variable) -> None:
    pause()
    spins.value += 1
    with when(spins.value & 255 == 0):
        call_c("sched_yield", int32)  # on a crowded machine, the thread being waited for may need this core


def _core() -> Value:
    return call_c("sched_getcpu", int32).to(int64)


def _step_aside(core: Value) -> None:
    """When no core is idle, Linux wakes a worker on its caller's and leaves it there. It moves, but stays unpinned."""
    with when((_core() == core) & (core >= 0) & (core < 64 * _MASK_WORDS)):
        mask = local_array(int64, _MASK_WORDS)
        with when(call_c("sched_getaffinity", int32, 0, 8 * _MASK_WORDS, mask) == 0):
            word = mask[core >> 6]
            for allowed in (word & ~(index(1) << (core & 63)), word):
                mask[core >> 6] = allowed
                call_c("sched_setaffinity", int32, 0, 8 * _MASK_WORDS, mask)


def _take_tasks(pool: Pointer, thread: Value) -> None:
    team = pool[_TEAM]
    for distance in loop(team):
        seat = _seat(pool, (thread + distance) % team)
        number = Variable(atomic_update("add", seat + _NEXT_TASK, 1))
        for _ in repeat_while(lambda: number.value < seat[_LAST_TASK]):  # noqa: B023
            status = call_c(pool[_ENTRY], int64, pool[_ARGUMENTS], number.value, thread)
            with when(status != 0):
                atomic_update("max", pool + _STATUS, status)
            number.value = atomic_update("add", seat + _NEXT_TASK, 1)


@subroutine
def _work(seat: Indices) -> None:
    thread = seat[_NUMBER]
    pool, spins = seat - (thread + 1) * _SEAT_WORDS, Variable(0)
    for _ in repeat_while(lambda: index(0) == 0):
        _spin(spins)
        with when(atomic_load(seat + _MAILBOX) == _POSTED):
            if _KNOWS_CORES:
                _step_aside(pool[_CALLER_CORE])
            with when(compare_and_swap(seat + _MAILBOX, _POSTED, _RUNNING)):
                _take_tasks(pool, thread)
                atomic_update("xchg", seat + _MAILBOX, _IDLE)
                spins.value = 0
        with when(spins.value > _SPINS), when(compare_and_swap(seat + _MAILBOX, _IDLE, _ASLEEP)):
            call_c("PyThread_acquire_lock", int32, seat[_BELL], index(1).to(int32))
            spins.value = 0


def _start_workers(pool: Pointer, team: Value) -> None:
    """A worker that cannot be started is no loss: the others take its share."""
    for thread in loop(pool[_STARTED] + 1, team):
        seat = _seat(pool, thread)
        seat[_NUMBER], seat[_BELL] = thread, call_c("PyThread_allocate_lock", int64)
        with when(seat[_BELL] != 0):
            call_c("PyThread_acquire_lock", int32, seat[_BELL], index(1).to(int32))
            call_c("PyThread_start_new_thread", int64, pool[_WORKER_ENTRY], seat)
        pool[_STARTED] = thread


@subroutine
def run_tasks(pool: Indices, entry: Index, arguments: Indices) -> Value:
    """Run a launch's tasks and return the highest status."""
    tasks = arguments[0]
    team, owner = at_most(at_most(tasks, arguments[1]), pool[_THREADS]), Variable(0)
    with when(team > 1):
        owner.value = compare_and_swap(pool + _BUSY, 0, 1).to(int64)
    with when(owner.value == 0):  # a small launch, or another Python thread has the workers
        highest = Variable(0)
        for number in loop(tasks):
            status = call_c(entry, int64, arguments, number, 0)
            with when(status > highest.value):
                highest.value = status
        leave(highest.value)

    _start_workers(pool, team)
    if _KNOWS_CORES:
        pool[_CALLER_CORE] = _core()
    pool[_ENTRY], pool[_ARGUMENTS], pool[_TEAM], pool[_STATUS] = entry, arguments.address, team, 0
    for thread in loop(team):
        seat = _seat(pool, thread)
        seat[_NEXT_TASK], seat[_LAST_TASK] = tasks * thread // team, tasks * (thread + 1) // team
    for thread in loop(1, team):
        with when(atomic_update("xchg", _seat(pool, thread) + _MAILBOX, _POSTED) == _ASLEEP):
            call_c("PyThread_release_lock", int32, _seat(pool, thread)[_BELL])
    _take_tasks(pool, index(0))
    for thread in loop(1, team):
        mailbox, spins = _seat(pool, thread) + _MAILBOX, Variable(0)
        for withdrawn in branches(compare_and_swap(mailbox, _POSTED, _IDLE)):
            if not withdrawn:
                for _ in repeat_while(lambda: atomic_load(mailbox) == _RUNNING):  # noqa: B023
                    _spin(spins)
    status = pool[_STATUS]
    atomic_update("xchg", pool + _BUSY, 0)
    return status


def _quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that the container allows, under either version of control groups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            allowed, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if allowed > 0:
            return allowed / period
    return math.inf


def available_cores() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _quota(), MOST_THREADS))


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MOST_THREADS)
    return available_cores()


_BYTES = 8 * _SEAT_WORDS * (MOST_THREADS + 2)
_state = (ctypes.c_int64 * (_BYTES // 8)).from_buffer(mmap.mmap(-1, _BYTES, mmap.MAP_PRIVATE))
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_state))  # workers read it until the process ends
_state[_THREADS] = _default_threads()


def address() -> int:
    """The pool's words, ready for `run_tasks`."""
    _state[_WORKER_ENTRY] = _work.compile().address
    return ctypes.addressof(_state)


def get_num_threads() -> int:
    """The number of threads that an operator may use."""
    return _state[_THREADS]


def set_num_threads(threads: int, /) -> None:
    """Set the number of threads that an operator may use. Results have the same bits at any count."""
    if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
        raise RuntimeError(f"set_num_threads expects a positive integer up to {MOST_THREADS}, but got {threads!r}")
    _state[_THREADS] = threads
    plans.clear()


def _forget_workers() -> None:
    """A forked child has no workers. Its first parallel launch starts new ones."""
    ctypes.memset(ctypes.addressof(_state) + 8 * _BUSY, 0, 8 * (_SEAT_WORDS * (_state[_STARTED] + 3) - _BUSY))
    _state[_STARTED] = 0


os.register_at_fork(after_in_child=_forget_workers)
