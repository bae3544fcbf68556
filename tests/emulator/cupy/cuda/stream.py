import threading
import time
import weakref

import emulated_gpus as gpus

from cupy.cuda import graph

events = weakref.WeakValueDictionary()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._queue, self._mark, self._time, self._device = None, 0, None, gpus.current.device
        self.ptr, events[id(self)] = id(self), self

    def record(self, stream=None):
        assert self._device == gpus.current.device, "the event is of another GPU than the current one"
        self._queue = gpus.queue((stream or get_current_stream()).ptr)
        self._queue.add(lambda: setattr(self, "_time", time.perf_counter()))
        self._mark = self._queue.mark()

    @property
    def done(self):
        """Each look lets the stream take one step, so that a loop of them ends."""
        if self._queue is None or self._queue.finished >= self._mark:
            return True
        self._queue.run(self._queue.finished + 1)
        return False

    def synchronize(self):
        if self._queue is not None:
            self._queue.run(self._mark)

    def _hold_up(self, queue):
        if self._queue is not None:
            queue.add(self._queue.run, self._mark)


def get_elapsed_time(start_event, end_event):
    assert start_event.done and end_event.done, "cudaErrorNotReady"
    return (end_event._time - start_event._time) * 1000


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        assert null or non_blocking, "a stream that waits for the default one is not emulated"
        self.ptr, self.device_id = (0, -1) if null else (gpus.new_stream(), gpus.current.device)
        self.priority = priority or 0

    def _queue(self):
        return gpus.queues[self.ptr] if self.ptr else gpus.queue(0)

    def use(self):
        gpus.queue(self.ptr)
        _current.streams[gpus.current.device] = self
        return self

    @property
    def done(self):
        queue = self._queue()
        was_done = not queue.work
        queue.run(queue.finished + 1)
        return was_done

    def synchronize(self):
        self._queue().wait()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        event._hold_up(self._queue())

    def begin_capture(self, mode=None):
        if not self.ptr:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._queue().captured = []

    def end_capture(self):
        queue = self._queue()
        work, queue.captured = queue.captured, None
        return graph.Graph(work)


Stream.null = Stream(null=True)


class _Thread(threading.local):
    def __init__(self):
        self.streams = [Stream.null] * gpus.COUNT


_current = _Thread()


def get_current_stream(device_id=-1):
    return _current.streams[gpus.current.device if device_id == -1 else device_id]
