import math

import emulated_gpus as gpus
import numpy as np

from cupy.cuda.memory import MemoryPool
from cupy.cuda.stream import get_current_stream


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        assert order == "C"
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        packed = [math.prod(shape[axis + 1 :]) * self.dtype.itemsize for axis in range(self.ndim)]
        self.strides = tuple(packed if strides is None else strides)
        self.data = MemoryPool().malloc(self.nbytes) if memptr is None else memptr


def _later(function, *arrays):
    """Queue a function of the arrays' contents, as NumPy arrays, on the current stream."""
    assert all(each.data.device_id == gpus.current.device for each in arrays), "an array is on another GPU"
    places = [
        (each.data.ptr, each.shape, [stride // each.dtype.itemsize for stride in each.strides], each.dtype)
        for each in arrays
    ]
    gpus.queue(get_current_stream().ptr).add(lambda: function(*[gpus.array_at(*place) for place in places]))
