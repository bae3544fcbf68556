"""cuDNN's backend interface, computed by NumPy from the descriptors. The numbers are those of `cudnn_graph.h`.

It runs any graph, where cuDNN knows only some: `tests/cuda/test_real_libraries.py` asks the real one about ours. Its
heuristics begin with engines that must be passed over.
"""

import collections
import ctypes
import itertools
from types import SimpleNamespace

import emulated_gpus as gpus
import ml_dtypes
import numpy as np
from emulated_libraries import Refusal, read, write
from libcublas import as_tf32

BAD_PARAM, NOT_SUPPORTED = 2000, 3000
TENSOR_CORE, DOWN_CONVERT_INPUTS, NONDETERMINISTIC = 0, 1, 4
DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 4: np.int32, 9: ml_dtypes.bfloat16, 11: np.bool_}
C_TYPES = {2: ctypes.c_bool, 4: ctypes.c_float} | dict.fromkeys([0, 3, 6, 15], ctypes.c_int64)
POINTWISE = {
    **{0: np.add, 1: np.multiply, 6: np.divide, 9: np.subtract, 13: np.exp, 15: np.log, 303: np.greater_equal},
    601: lambda chosen, otherwise, condition: np.where(condition, chosen, otherwise),
}
# By kind of convolution: the attributes of its settings, images, filter and windows, and which of them is the result.
CONVOLUTIONS = {10: (702, 704, 703, 705, 705), 11: (714, 716, 715, 717, 715), 12: (708, 710, 709, 711, 710)}

Engine = collections.namedtuple("Engine", "notes declines", defaults=[None])
ENGINES = [
    Engine([NONDETERMINISTIC]),
    Engine([TENSOR_CORE, DOWN_CONVERT_INPUTS]),
    Engine([], "plan"),
    Engine([], "launch"),
    Engine([TENSOR_CORE]),
    Engine([]),
]

handles, descriptors, _numbers = [None], {}, itertools.count(1)
calls = collections.deque(maxlen=1000)


class Descriptor(dict):
    def __init__(self, kind):
        self.kind, self.is_final = kind, False

    def one(self, attribute, default=None):
        (value,) = self[attribute] if default is None else self.get(attribute, [default])
        return value


def cudnnGetVersion():
    return 91900


def cudnnGetErrorString(status):
    return {BAD_PARAM: b"CUDNN_STATUS_BAD_PARAM", NOT_SUPPORTED: b"CUDNN_STATUS_NOT_SUPPORTED"}[status]


def cudnnGetLastErrorString(message, max_size):
    write(message, ctypes.c_char, 0)


def cudnnCreate(handle):
    with gpus.lock:
        handles.append(SimpleNamespace(device=gpus.current.device, stream=0))
        write(handle, ctypes.c_void_p, len(handles) - 1)


def state_of(handle):
    assert handles[handle].device == gpus.current.device, "the handle is of another GPU than the current one"
    return handles[handle]


def cudnnSetStream(handle, streamId):
    gpus.queue(streamId)
    state_of(handle).stream = streamId


def cudnnBackendCreateDescriptor(descriptorType, descriptor):
    number = next(_numbers)
    descriptors[number] = Descriptor(descriptorType)
    write(descriptor, ctypes.c_void_p, number)


def cudnnBackendDestroyDescriptor(descriptor, table=descriptors):
    del table[descriptor]


def cudnnBackendSetAttribute(descriptor, attributeName, attributeType, elementCount, arrayOfElements):
    assert not descriptors[descriptor].is_final
    values = read(arrayOfElements, C_TYPES.get(attributeType, ctypes.c_int), elementCount)
    if attributeType == 15:
        values = [descriptors[each] for each in values]
        assert all(each.is_final for each in values)
    descriptors[descriptor][attributeName] = values


def _check_convolution(operation):
    settings, *tensors = (operation.one(each) for each in CONVOLUTIONS[operation.kind][:4])
    (count, channels, *sizes), (filters, own_channels, *taps), windows = (each[902] for each in tensors)
    assert len({each.one(901) for each in tensors}) == 1 and settings.one(100) == (tensors[0].one(901) == 1)
    assert settings.one(101) == 1 and settings.one(106) == 2
    assert channels % own_channels == 0 and filters % (channels // own_channels) == 0
    sides = zip(sizes, taps, *(settings[each] for each in (102, 103, 104, 105)))
    assert windows == [
        count,
        filters,
        *((n + a + b - (k - 1) * gap - 1) // step + 1 for n, k, gap, step, a, b in sides),
    ]
    is_packed = [
        all(list(_packed(each[902], order)) == each[903] for each in tensors) for order in ((0, 1, 2, 3), (0, 2, 3, 1))
    ]
    if not any(is_packed) or any(np.prod(each[902]) >= 2**31 for each in tensors):
        raise Refusal(NOT_SUPPORTED)


def _packed(shape, order):
    return (int(np.prod([shape[inner] for inner in order[order.index(dim) + 1 :]])) for dim in range(len(shape)))


def cudnnBackendFinalize(descriptor):
    found = descriptors[descriptor]
    if found.kind == 17:
        assert len(found[902]) == len(found[903]) and min(*found[902], *found[903]) > 0
    elif found.kind == 13:
        assert len({len(found.one(each)[902]) for each in (751, 752, 753, 758) if each in found}) == 1
    elif found.kind in CONVOLUTIONS:
        _check_convolution(found)
    elif found.kind == 15:
        state_of(found.one(800))
    elif found.kind == 5:
        found.device = state_of(found.one(400)).device
        if found.one(401).engine.declines == "plan":
            raise Refusal(NOT_SUPPORTED)
    found.is_final = True


def cudnnBackendGetAttribute(
    descriptor, attributeName, attributeType, requestedElementCount, elementCount, arrayOfElements
):
    found = descriptors[descriptor]
    assert found.is_final
    assert (found.kind, attributeName, attributeType) in ((4, 202, 15), (3, 300, 15), (2, 1303, 11), (5, 402, 3))
    if attributeType == 15:
        values = ENGINES if found.kind == 4 else [found.engine]
        for engine, each in zip(values, read(arrayOfElements, ctypes.c_int64, requestedElementCount)):
            assert descriptors[each].kind == found.kind - 1
            graph = found.one(201) if found.kind == 4 else found.graph
            vars(descriptors[each]).update(engine=engine, graph=graph, is_final=True)
    else:
        values, type = found.engine.notes if found.kind == 2 else [4096], C_TYPES.get(attributeType, ctypes.c_int)
        for number, value in enumerate(values[:requestedElementCount]):
            write(arrayOfElements + number * ctypes.sizeof(type), type, value)
    write(elementCount, ctypes.c_int64, min(len(values), requestedElementCount or len(values)))


def _convolve(operation, value):
    """Each tap relates a strided slice of the padded images to the windows."""
    settings, *tensors, result = (operation.one(each) for each in CONVOLUTIONS[operation.kind])
    assert [operation.one({10: 700, 11: 712, 12: 706}[operation.kind] + each) for each in (0, 1)] == [1, 0]
    images, weight, windows = (np.zeros(each[902]) if each is result else value(each) for each in tensors)
    sizes, groups = images.shape[2:], images.shape[1] // weight.shape[1]
    images = np.pad(images, [(0, 0), (0, 0), *zip(settings[105], settings[104])])
    x, y = (each.reshape(len(each), groups, -1, *each.shape[2:]) for each in (images, windows))
    w = weight.reshape(groups, -1, *weight.shape[1:])
    for taps in np.ndindex(*weight.shape[2:]):
        sides = zip(taps, settings[102], settings[103], windows.shape[2:])
        met = x[(..., *(slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap, gap, step, count in sides))]
        tap = w[(..., *taps)]
        if result is tensors[1]:
            tap[...] = np.einsum("ngfhw,ngchw->gfc", y, met, optimize=True)
        else:
            target, matrix, source = (y, tap, met) if result is tensors[2] else (met, tap.swapaxes(1, 2), y)
            target += (matrix @ source.reshape(*source.shape[:3], -1)).reshape(target.shape)
    unpadded = x.reshape(images.shape)[(..., *(slice(pad, pad + size) for pad, size in zip(settings[105], sizes)))]
    return result, {10: y.reshape(windows.shape), 11: w.reshape(weight.shape), 12: unpadded}[operation.kind]


def _compute(operation, value):
    if operation.kind in CONVOLUTIONS:
        return _convolve(operation, value)
    if operation.kind == 13:
        settings, operands = (
            operation.one(750),
            [value(operation.one(each)) for each in (751, 752, 758) if each in operation],
        )
        if settings.one(0) == 501:
            return operation.one(753), np.indices(operands[0].shape)[settings.one(9)]
        return operation.one(753), POINTWISE[settings.one(0)](*operands)
    if operation.kind == 19:
        left, right = value(operation.one(1520)), value(operation.one(1521))
        return operation.one(1522), left @ np.repeat(right, left.shape[1] // right.shape[1], 1)
    if operation.kind == 22:
        source, result = value(operation.one(1610)), operation.one(1611)
        axes = tuple(dim for dim, size in enumerate(result[902]) if size != source.shape[dim])
        return result, {0: np.sum, 3: np.max}[operation.one(1612).one(1600)](source, axes, keepdims=True)
    source, result = operation.one(2200), operation.one(2201)
    assert all(result[each] == [*source[each][:2], *source[each][:1:-1]] for each in (902, 903)), "only transposes"
    return result, value(source).swapaxes(2, 3)


def cudnnBackendExecute(handle, executionPlan, variantPack):
    state, plan, pack = state_of(handle), descriptors[executionPlan], descriptors[variantPack]
    engine, operations = plan.one(401).engine, plan.one(401).graph[801]
    assert plan.is_final and pack.is_final and plan.device == state.device
    assert not {NONDETERMINISTIC, DOWN_CONVERT_INPUTS} & set(engine.notes)
    if engine.declines:
        raise Refusal(NOT_SUPPORTED)
    parts = [part for each in operations for values in each.values() for part in values if isinstance(part, Descriptor)]
    stored = {each.one(906): each for each in parts if each.kind == 17 and not each.one(907, False)}
    addresses, values = dict(zip(pack[1000], pack[1001], strict=True)), {}
    assert addresses.keys() == stored.keys()
    for number, tensor in stored.items():
        if tensor.one(908, False):
            values[number] = np.full(tensor[902], read(addresses[number], ctypes.c_float))
        else:
            assert gpus.device_of(addresses[number]) == state.device and addresses[number] % tensor.one(900) == 0
    calls.append(SimpleNamespace(kinds=[each.kind for each in operations], engine=engine))

    def memory(tensor):
        return gpus.array_at(addresses[tensor.one(906)], tensor[902], tensor[903], DTYPES[tensor.one(901)])

    def value(tensor):
        if tensor.one(906) in values:
            return values[tensor.one(906)]
        is_rounded = TENSOR_CORE in engine.notes and tensor.one(901) == 0 and len(operations) == 1
        return (as_tf32(memory(tensor)) if is_rounded else memory(tensor)).astype(np.float64)

    def run():
        gpus.memory_at(pack.one(1003), 4096)
        for operation in operations:
            tensor, result = _compute(operation, value)
            assert list(result.shape) == tensor[902]
            if tensor.one(906) in stored:
                memory(tensor)[...] = result
            else:
                values[tensor.one(906)] = result.astype(DTYPES[tensor.one(901)]).astype(np.float64)

    gpus.queue(state.stream).add(run)
