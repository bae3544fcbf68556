from cupy.cuda import driver, memory, runtime
from cupy.cuda.stream import Event, Stream, get_current_stream, get_elapsed_time

__all__ = ["Event", "Stream", "driver", "get_current_stream", "get_elapsed_time", "memory", "runtime"]
