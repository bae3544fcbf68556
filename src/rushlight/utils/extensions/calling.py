"""Calling C functions with tensors. The packages that `ffi.create_extension` writes call `exported` by name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes
from rushlight.utils.extensions import lending

_NOT_INTEGERS = {
    "float": dtypes.float32, "double": dtypes.float64, "_Bool": dtypes.bool,
    "_cffi_float_complex_t": dtypes.complex64, "_cffi_double_complex_t": dtypes.complex128,
}  # fmt: skip
_STRUCTURES = {f"RL{kind}Tensor" for kind in ("Float", "Double", "Long", "Int", "Short", "Char", "Byte", "Bool")}


def _dtype_of(ffi: Any, element: Any) -> dtypes.dtype | None:
    if element.cname in _NOT_INTEGERS:
        return _NOT_INTEGERS[element.cname]
    if element.kind != "primitive" or element.cname == "long double":
        return None
    return dtypes.BY_NAME[f"{'int' if int(ffi.cast(element, -1)) < 0 else 'uint'}{8 * ffi.sizeof(element)}"]


def _passed(ffi: Any, wanted: Any, given: Tensor, is_read_only: bool, held: list[Any]) -> Any:
    """A tensor as a pointer to its elements, or to a structure that describes it. `held` keeps that valid."""
    if wanted.kind != "pointer":
        return given.item()
    is_described = wanted.item.cname in _STRUCTURES
    pointer = dict(wanted.item.fields)["data"].type if is_described else wanted
    dtype, tensor = _dtype_of(ffi, pointer.item), lending.readable(given)
    if pointer.item.kind != "void" and dtype is not tensor.dtype:
        raise TypeError(f"{wanted.cname} takes {dtype or 'no tensor'}, but got {tensor.dtype}")
    if not tensor.is_contiguous():
        raise ValueError("the tensor must be contiguous: call contiguous() on it")
    if not is_read_only:
        lending.will_write(given)
    data = ffi.cast(pointer, tensor.data_ptr())
    if not is_described:
        return data
    held.append(sizes := ffi.new("int64_t[]", list(tensor.shape)))
    return ffi.new(wanted, {"data": data, "numel": tensor.numel(), "ndim": tensor.ndim, "sizes": sizes})


def _taking_tensors(ffi: Any, function: Any, read_only: Collection[int]) -> Callable[..., Any]:
    parameters = ffi.typeof(function).args

    def call(*args: Any) -> Any:
        arguments, held = list(args), list[Any]()
        for number, (wanted, given) in enumerate(zip(parameters, args)):
            if isinstance(given, Tensor):
                try:
                    arguments[number] = _passed(ffi, wanted, given, number in read_only, held)
                except (RuntimeError, TypeError, ValueError) as error:
                    raise type(error)(f"{function.__name__}(): argument {number + 1}: {error}") from None
        return function(*arguments)

    call.__name__, call.__qualname__, call.__doc__ = function.__name__, function.__name__, function.__doc__
    return call


def exported(ffi: Any, lib: Any, read_only: Mapping[str, Collection[int]]) -> dict[str, Any]:
    """A cffi library's members by name, with functions that take tensors."""
    members = {name: getattr(lib, name) for name in dir(lib)}
    for name, member in members.items():
        if callable(member) and not isinstance(member, ffi.CData):
            members[name] = _taking_tensors(ffi, member, read_only.get(name, ()))
    return members
