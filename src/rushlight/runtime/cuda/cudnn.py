"""The descriptors of cuDNN 9's backend interface. Names are those of `cudnn_graph.h`, less their prefixes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.libraries import Handles, Library, result

# Each type's number, and its C type or its members.
TYPES: dict[str, tuple[int, Any]] = {
    "HANDLE": (0, ctypes.c_void_p),
    "DATA_TYPE": (1, {"FLOAT": 0, "DOUBLE": 1, "HALF": 2, "INT32": 4, "BFLOAT16": 9, "BOOLEAN": 11}),
    "BOOLEAN": (2, ctypes.c_bool),
    "INT64": (3, ctypes.c_int64),
    "FLOAT": (4, ctypes.c_float),
    "VOID_PTR": (6, ctypes.c_void_p),
    "CONVOLUTION_MODE": (7, {"CROSS_CORRELATION": 1}),
    "HEUR_MODE": (8, {"FALLBACK": 2, "A": 3}),
    "NUMERICAL_NOTE": (11, {"TENSOR_CORE": 0, "DOWN_CONVERT_INPUTS": 1, "NONDETERMINISTIC": 4}),
    "POINTWISE_MODE": (14, {
        "ADD": 0, "MUL": 1, "DIV": 6, "SUB": 9, "EXP": 13, "LOG": 15, "CMP_GE": 303, "GEN_INDEX": 501,
        "BINARY_SELECT": 601,
    }),
    "BACKEND_DESCRIPTOR": (15, ctypes.c_void_p),
    "REDUCTION_OPERATOR_TYPE": (18, {"ADD": 0, "MAX": 3}),
}  # fmt: skip


def _links(**numbers: int) -> dict[str, tuple[int, str]]:
    return {name: (number, "BACKEND_DESCRIPTOR") for name, number in numbers.items()}


def _integers(**numbers: int) -> dict[str, tuple[int, str]]:
    return {name: (number, "INT64") for name, number in numbers.items()}


# Each kind of descriptor's number, and its attributes' numbers and types.
KINDS: dict[str, tuple[int, dict[str, tuple[int, str]]]] = {
    "POINTWISE": (0, {"mode": (0, "POINTWISE_MODE"), "math_prec": (1, "DATA_TYPE"), "axis": (9, "INT64")}),
    "CONVOLUTION": (1, {
        "comp_type": (100, "DATA_TYPE"), "conv_mode": (101, "CONVOLUTION_MODE"),
        **_integers(dilations=102, filter_strides=103, post_paddings=104, pre_paddings=105, spatial_dims=106),
    }),
    "ENGINE": (2, {"numerical_note": (1303, "NUMERICAL_NOTE")}),
    "ENGINECFG": (3, _links(engine=300)),
    "ENGINEHEUR": (4, {"mode": (200, "HEUR_MODE"), **_links(operation_graph=201, results=202)}),
    "EXECUTION_PLAN": (5, {"handle": (400, "HANDLE"), **_links(engine_config=401), "workspace_size": (402, "INT64")}),
    "OPERATION_CONVOLUTION_FORWARD": (10, {
        "alpha": (700, "FLOAT"), "beta": (701, "FLOAT"), **_links(conv_desc=702, w=703, x=704, y=705),
    }),
    "OPERATION_CONVOLUTION_BACKWARD_FILTER": (11, {
        "alpha": (712, "FLOAT"), "beta": (713, "FLOAT"), **_links(conv_desc=714, dw=715, x=716, dy=717),
    }),
    "OPERATION_CONVOLUTION_BACKWARD_DATA": (12, {
        "alpha": (706, "FLOAT"), "beta": (707, "FLOAT"), **_links(conv_desc=708, w=709, dx=710, dy=711),
    }),
    "OPERATION_POINTWISE": (13, _links(pw_descriptor=750, xdesc=751, bdesc=752, ydesc=753, tdesc=758)),
    "OPERATIONGRAPH": (15, {"handle": (800, "HANDLE"), **_links(ops=801)}),
    "VARIANT_PACK": (16, {
        "unique_ids": (1000, "INT64"), "data_pointers": (1001, "VOID_PTR"), "workspace": (1003, "VOID_PTR"),
    }),
    "TENSOR": (17, {
        "data_type": (901, "DATA_TYPE"), "is_virtual": (907, "BOOLEAN"), "is_by_value": (908, "BOOLEAN"),
        **_integers(byte_alignment=900, dimensions=902, strides=903, unique_id=906),
    }),
    "MATMUL": (18, {"comp_type": (1500, "DATA_TYPE")}),
    "OPERATION_MATMUL": (19, _links(adesc=1520, bdesc=1521, cdesc=1522, desc=1523)),
    "REDUCTION": (21, {"operator": (1600, "REDUCTION_OPERATOR_TYPE"), "comp_type": (1601, "DATA_TYPE")}),
    "OPERATION_REDUCTION": (22, _links(xdesc=1610, ydesc=1611, desc=1612)),
    "OPERATION_RESHAPE": (31, _links(xdesc=2200, ydesc=2201)),
}  # fmt: skip


def explain(status: int) -> str:
    details = ctypes.create_string_buffer(1024)
    library.function("GetLastErrorString", "pz", None)(details, len(details))
    return f"{library.function('GetErrorString', 'i', ctypes.c_char_p)(status).decode()} {details.value.decode()}"


library: Library = Library(
    "cudnn",
    {
        "Create": "p",
        "SetStream": "pp",
        "BackendCreateDescriptor": "ip",
        "BackendDestroyDescriptor": "p",
        "BackendSetAttribute": "piilp",
        "BackendGetAttribute": "piilpp",
        "BackendFinalize": "p",
        "BackendExecute": "ppp",
    },
    explain,
)


@functools.cache
def version() -> int | None:
    """As in 91900 for 9.19.0, or None if cuDNN is not installed."""
    try:
        return library.function("GetVersion", "", ctypes.c_size_t)()
    except ImportError:
        return None


class _Handle:
    def __init__(self) -> None:
        self.address, self.stream = result(ctypes.c_void_p, library.Create), None


_handles = Handles(_Handle)


def handle(gpu: driver.Gpu) -> int:
    """This thread's handle, on the GPU's current stream."""
    stream, found = gpu.stream(), _handles.get(gpu.index)
    if found.stream is not stream:
        library.SetStream(found.address, stream.ptr)
        found.stream = stream
    return found.address


class Descriptor:
    """It is finalised with the attributes that it is made with. One without any is for cuDNN to fill in."""

    address = 0

    def __init__(self, kind: str, **attributes: Any) -> None:
        number, self._attributes = KINDS[kind]
        self._destroy = library.BackendDestroyDescriptor
        self.address = result(ctypes.c_void_p, library.BackendCreateDescriptor, number)
        self.parts: Any = attributes  # which cuDNN may refer to for as long as this lives
        for name, value in attributes.items():
            self._set(name, value if isinstance(value, (list, tuple)) else [value])
        if attributes:
            library.BackendFinalize(self.address)

    def __del__(self) -> None:
        if self.address:
            self._destroy(self.address)

    def _set(self, name: str, values: Sequence[Any]) -> None:
        attribute, type_name = self._attributes[name]
        type, element = TYPES[type_name]
        if isinstance(element, dict):
            values = [element[each] for each in values]
            element = ctypes.c_int
        elif type_name == "BACKEND_DESCRIPTOR":
            values = [each.address for each in values]
        library.BackendSetAttribute(self.address, attribute, type, len(values), (element * len(values))(*values))

    def _get(self, name: str, room: Any) -> int:
        """Fill an array, and return the number of values. Without an array, that is how many there are."""
        (attribute, type_name), count = self._attributes[name], ctypes.c_int64()
        wanted = 0 if room is None else len(room)
        library.BackendGetAttribute(self.address, attribute, TYPES[type_name][0], wanted, ctypes.byref(count), room)
        return count.value

    def integer(self, name: str) -> int:
        room = (ctypes.c_int64 * 1)()
        self._get(name, room)
        return room[0]

    def members(self, name: str) -> set[str]:
        """An attribute's members, of those that `TYPES` names."""
        room = (ctypes.c_int * self._get(name, None))()
        count = len(room) and self._get(name, room)
        found = list(room)[:count]
        return {member for member, number in TYPES[self._attributes[name][1]][1].items() if number in found}

    def descriptors(self, name: str, kind: str, count: int | None = None) -> list[Descriptor]:
        found = [Descriptor(kind) for _ in range(self._get(name, None) if count is None else count)]
        for each in found:
            each.parts = self
        return found and found[: self._get(name, (ctypes.c_void_p * len(found))(*(each.address for each in found)))]
