"""Ask the real cuDNN for its engines for an H100, which it can choose from a description of one. It prints JSON.

The arguments are the family and, for attention, a library to stand in for the driver's: without one, cuDNN offers no
engine that it must compile.
"""

import ctypes
import json
import sys

import rushlight as rl
from rushlight.kernels.cuda.attention import fused
from rushlight.kernels.cuda.convolution import engines
from rushlight.kernels.formulas import Window
from rushlight.runtime.cuda import cudnn, cudnn_graphs, driver
from rushlight.runtime.layouts import Layout, dense_strides

H100 = {
    "deviceName": "NVIDIA H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
    "maxGridSize": [2**31 - 1, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "warpSize": 32, "regsPerBlock": 65536,
    "multiProcessorCount": 132, "smCountOrigin": 0, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
    "oversizedSharedMemoryPerBlock": 0, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "isTccDriver": 0,
    "supportCoopLaunch": 1, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "memoryBusWidth": 5120,
    "l2CacheSize": 50 << 20, "totalGlobalMem": 80 << 30,
}  # fmt: skip
# The images', the weight's and the windows' shapes, and the window.
LAYERS = {
    "strided": ((32, 64, 56, 56), (128, 64, 3, 3), (32, 128, 28, 28), Window((2, 2), (1, 1), (1, 1), 1)),
    "stem": ((32, 3, 224, 224), (64, 3, 7, 7), (32, 64, 112, 112), Window((2, 2), (3, 3), (1, 1), 1)),
    "pointwise": ((32, 256, 14, 14), (1024, 256, 1, 1), (32, 1024, 14, 14), Window((1, 1), (0, 0), (1, 1), 1)),
    "depthwise": ((8, 96, 28, 28), (96, 1, 3, 3), (8, 96, 28, 28), Window((1, 1), (1, 1), (1, 1), 96)),
    "odd": ((5, 4, 7, 6), (6, 2, 3, 2), (5, 6, 4, 8), Window((2, 1), (1, 2), (1, 2), 2)),
    "one dimension": ((5, 3, 70, 1), (2, 3, 4, 1), (5, 2, 37, 1), Window((2, 1), (3, 0), (1, 1), 1)),
}


def describe_the_gpu_instead():
    cudnn.TYPES["CHAR"] = 24, ctypes.c_char
    cudnn.KINDS["DEVICEPROP"] = 38, {"json": (2702, "CHAR")}
    numbers = {"ENGINEHEUR": 204, "EXECUTION_PLAN": 407}
    text = json.dumps(H100 | {"cudnnVersion": cudnn.version()})
    gpu, initialise = cudnn.Descriptor("DEVICEPROP", json=[*text.encode(), 0]), cudnn.Descriptor.__init__
    for kind, number in numbers.items():
        cudnn.KINDS[kind][1]["gpu"] = number, "BACKEND_DESCRIPTOR"

    def described(self, kind, handle=None, **attributes):
        initialise(self, kind, **attributes, **({"gpu": gpu} if kind in numbers else {}))

    cudnn.Descriptor.__init__, cudnn.handle, driver.gpu = described, lambda gpu: None, lambda index: None


def convolutions():
    """Each goes as far as a finished plan and its arguments."""
    for name, (*shapes, window) in LAYERS.items():
        for dtype in (rl.float16, rl.bfloat16, rl.float32, "exact", rl.float64):
            rl.backends.cudnn.allow_tf32 = dtype != "exact"
            element = rl.float32 if dtype == "exact" else dtype
            for order, alignment in (((0, 1, 2, 3), 16), ((0, 2, 3, 1), 16), ((0, 1, 2, 3), element.itemsize)):
                layouts = [Layout(each, dense_strides(each, order), element, rl.device("meta")) for each in shapes]
                for result in range(3):
                    plan = next(engines.candidates(layouts, window, result, alignment), None)
                    if plan:
                        cudnn.Descriptor(
                            "VARIANT_PACK", unique_ids=plan.arguments, data_pointers=[256] * 3, workspace=0
                        )
                    yield f"{name} {dtype} {order} {alignment} {result}", plan is not None


def is_offered(build, problem):
    """A finished plan would be compiled and loaded into a GPU, so this stops at the engines that accept the graph."""
    return any(cudnn_graphs.plans(rl.device("meta"), lambda: build(problem)))


def attentions():
    cudnn_graphs.Plan = lambda *given: True
    for type, batch, heads, shared, queries, keys, width in (
        ("BFLOAT16", 16, 12, 12, 1024, 1024, 64),
        ("HALF", 2, 4, 2, 130, 141, 128),
        ("HALF", 1, 1, 1, 300, 128, 8),
    ):
        query, key, own_key = (
            ((batch, count, length, width), (count * length * width, width, count * width, 1))
            for count, length in ((heads, queries), (shared, keys), (heads, keys))
        )
        statistics = (batch, heads, queries, 1), (heads * queries, queries, 1, 1)
        forward = query, statistics, query, key, key
        backward = query, own_key, own_key, query, query, statistics, query, own_key, own_key
        for causal in (False, True):
            for build, tensors in ((fused.forward, forward), (fused.backward, backward)):
                yield f"{build.__name__} {query[0]} {causal}", is_offered(build, fused.Problem(tensors, type, causal))
    modes = cudnn.TYPES["POINTWISE_MODE"][1]
    modes["EXP"] = modes["LOG"]
    yield "a wrong graph is refused", not is_offered(fused.backward, fused.Problem(backward, type, causal))


if __name__ == "__main__":
    for library in sys.argv[2:]:
        ctypes.CDLL(library)
    describe_the_gpu_instead()
    print(json.dumps(dict({"convolution": convolutions, "attention": attentions}[sys.argv[1]]())))
