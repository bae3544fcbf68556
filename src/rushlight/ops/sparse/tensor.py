"""The sparse tensor, and how operators reach their sparse forms.

Its layout has no strides and its storage no address: asking for them raises `NotStridedError`. So no dense kernel
can run on it, and dense operators test nothing. An operator's wrapper catches the error and calls `redirect`, which
runs the sparse form if there is one.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from rushlight.core.modes import thread
from rushlight.core.nodes import AccumulateGrad, Gradients, Node, next_sequence
from rushlight.core.saved import FREED, Saved, check_recordable_write, note_write
from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.constructors import OLD_NAMES
from rushlight.ops.sparse.patterns import Pattern
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, NotStridedError
from rushlight.runtime.storage import Storage

Form = TypeVar("Form", bound=Callable[..., Any])

_forms: dict[Any, Callable[..., Any]] = {}


def sparse_form(*operators: Any) -> Callable[[Form], Form]:
    """Make a function the form of these operators for calls that have a sparse argument."""

    def register(form: Form) -> Form:
        _forms.update(dict.fromkeys(operators, form))
        return form

    return register


def sparse_method(form: Form) -> Form:
    """Override a method whose dense form has no wrapper to redirect it."""
    setattr(SparseTensor, form.__name__, form)
    return form


def is_sparse(value: Any) -> bool:
    """Whether this is a tensor of any sparse layout."""
    return isinstance(value, SparseTensor)


class SparseOperandError(NotStridedError):
    def redirect(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if operator not in _forms:
            raise self
        out = kwargs.get("out")
        try:
            result = _forms[operator](*args, **{name: value for name, value in kwargs.items() if name != "out"})
            if out is not None and records(result, out):
                raise RuntimeError("functions with out=... arguments don't support automatic differentiation")
            if out is None:
                return result
            if out.layout is not result.layout:
                raise RuntimeError(f"expected out to have layout {result.layout}, but it has {out.layout}")
            return overwrite(out, result) if is_sparse(out) else out.resize_(result.shape).copy_(result)
        except Exception as error:
            raise error from None


def refuse(*ignored: Any) -> NoReturn:
    raise SparseOperandError("this is not supported for sparse tensors: convert with to_dense() first")


class SparseLayout(Layout):
    """A shape, dtype and device. No plan is ever made for one."""

    __slots__ = ()
    strides = contiguous = dense = nbytes = bin = property(refuse)

    def __new__(cls, shape: tuple[int, ...], dtype: dtypes.dtype, device: devices.device) -> SparseLayout:
        self, model = object.__new__(cls), Layout(shape, (0,) * len(shape), dtype, device)
        for name in ("shape", "size", "ndim", "numel", "dtype", "device"):
            setattr(self, name, getattr(model, name))
        return self

    def like(self, dtype: dtypes.dtype | None = None, device: devices.device | None = None) -> Layout:
        return Layout(self.shape, None, dtype or self.dtype, device or self.device)


# Equal layouts are one object, as dense ones are, so that tables keyed by layout do not grow with every tensor.
_layout_of = functools.lru_cache(1024)(SparseLayout)


class Entries(Storage):
    """What a sparse tensor shares with its detached aliases. `values` has a row for each entry, and no history.

    Unless it `owns` its pattern, other tensors or a cache may hold it too, so users are given a copy of the indices.
    """

    address = nbytes = property(refuse)

    def __init__(self, pattern: Pattern, values: Tensor, owns: bool = False) -> None:
        self.pattern, self.values, self.owns, self.changes = pattern, values, owns, 0

    def __del__(self) -> None:
        """It has no memory of its own."""

    @property
    def version(self) -> int:
        return self.changes + self.values._version

    @version.setter
    def version(self, count: int) -> None:
        self.changes = count - self.values._version


class SparseTensor(Tensor):
    """A tensor in the COO, CSR or CSC layout. Dimensions after the sparse ones are dense."""

    _storage: Entries
    _offset = nbytes = property(refuse)
    untyped_storage = storage = data_ptr = refuse

    def __new__(cls, pattern: Pattern, values: Tensor, owns: bool = False) -> SparseTensor:
        self = object.__new__(cls)
        self._node = self._base = self._grad = None
        self._hold(Entries(pattern, values.detach(), owns))
        return self

    def __init__(self, *ignored: Any) -> None:
        """`__new__` has done the work."""

    def _hold(self, entries: Entries) -> None:
        values = entries.values._layout
        self._layout = _layout_of((*entries.pattern.shape, *values.shape[1:]), values.dtype, values.device)
        self._storage = self._counter = entries
        if isinstance(self._node, AccumulateGrad):
            self._node._layouts = (self._layout,)

    @property
    def layout(self) -> formats.layout:
        return self._storage.pattern.layout

    @property
    def T(self) -> Tensor:
        return self.permute(*range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    @property
    def is_sparse(self) -> bool:
        return self.layout is formats.sparse_coo

    @property
    def is_sparse_csr(self) -> bool:
        return self.layout is formats.sparse_csr

    def is_contiguous(self, memory_format: Any = None) -> bool:
        return False

    def type(self, dtype: Any = None, non_blocking: bool = False, *, memory_format: Any = None) -> Any:
        if dtype is None:
            return f"torch.sparse.{OLD_NAMES[self.dtype]}Tensor"
        dtype = dtype.replace("sparse.", "") if isinstance(dtype, str) else dtype
        return super().type(dtype, non_blocking, memory_format=memory_format)

    def detach(self) -> Tensor:
        alias = object.__new__(SparseTensor)
        alias._node = alias._base = alias._grad = None
        alias._layout, alias._storage, alias._counter = self._layout, self._storage, self._storage
        return alias

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, SparseTensor) or source.layout is not self.layout:
            raise RuntimeError(f"the data of a {self.layout} tensor can be set only to another of that layout")
        if self.requires_grad and source.dtype.kind < dtypes.FLOATING:
            raise RuntimeError("data set to a tensor that requires gradients must be floating point or complex dtype")
        self._hold(source._storage)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if not self.is_leaf:
            raise RuntimeError("only leaf tensors support deepcopy, but this one has a grad_fn: detach() or clone() it")
        made = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        made._grad = copy.deepcopy(self._grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made


def parts(input: Any) -> tuple[Pattern, Tensor]:
    """The pattern and the values as they are stored, outside autograd."""
    if not isinstance(input, SparseTensor):
        found = input.layout if isinstance(input, Tensor) else type(input).__name__
        raise RuntimeError(f"expected a sparse tensor, but got {found}")
    return input._storage.pattern, input._storage.values


def records(*tensors: Any) -> bool:
    """Whether an operator on these is recorded for backward."""
    return thread.records_gradients and any(isinstance(each, Tensor) and each.requires_grad for each in tensors)


class Step(Node):
    """The history of a result. `pull(gradient, *saved)` gives the inputs' gradients. Each may have any layout.

    It `samples` if every way back picks from a gradient only the result's entries, so that no others are needed.
    """

    def __init__(
        self,
        name: str,
        result: Tensor,
        inputs: Sequence[Tensor],
        pull: Callable[..., Gradients],
        saved: Sequence[Tensor],
    ) -> None:
        self._name, self._edges, self._layouts = name, [each._edge() for each in inputs], (result._layout,)
        self._pull: Any = pull
        self.samples = is_sparse(result) and all(getattr(edge[0], "samples", False) for edge in self._edges if edge)
        self._saved, self._sequence = [Saved(each) for each in saved], next_sequence()

    def name(self) -> str:
        return f"{self._name}Backward0"

    def _release(self) -> None:
        if self._saved:
            self._saved, self._pull = [], None

    def _backward(self, gradients: list[Tensor | None], needs: Sequence[bool]) -> Gradients:
        if self._pull is None:
            raise RuntimeError(FREED)
        return self._pull(gradients[0], *[each.unpack(self) for each in self._saved])


def derived(
    name: str, result: Tensor, inputs: Sequence[Tensor], pull: Callable[..., Gradients], saved: Sequence[Tensor] = ()
) -> Tensor:
    """Give a fresh result a `Step`, if any input has a history."""
    if records(*inputs) and result.dtype.kind >= dtypes.FLOATING:
        result._node, result._result_number, result._base = Step(name, result, inputs, pull, saved), 0, None
    return result


def overwrite(target: Any, result: Tensor) -> Tensor:
    """Give a sparse tensor the contents and history of a result, which must not be used again."""
    if not is_sparse(target) or not is_sparse(result):
        raise SparseOperandError(f"a {result.layout} result cannot be written into a {target.layout} tensor")
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")
    result, entries = result.to(target.dtype), target._storage
    pattern, values = parts(result)
    recorded = records(target, result)
    if recorded:
        check_recordable_write(target)
    if result.shape == target.shape and pattern is entries.pattern and not recorded:
        entries.values.copy_(values)
        return target
    version = entries.version
    if result.shape == target.shape and result.device is target.device:
        entries.pattern, entries.values, entries.owns = pattern, values, False
    else:  # aliases keep the old shape, and so the old entries
        target._hold(Entries(pattern, values))
    target._storage.version = version
    note_write(target)
    if recorded:
        target._set_history(result._node, 0)
    return target


def snapshot(input: Any) -> Tensor:
    """A sparse tensor as it is now, with its history, which later in-place operators leave alone."""
    if not is_sparse(input):
        return input
    made = SparseTensor(*parts(input))
    if input._node is not None:
        made._node, made._result_number = input._node, input._result_number
    return made


def in_place_form(operator: Any, compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Derive the sparse form of an in-place method."""

    def form(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = compute(*[snapshot(each) for each in (input, *args)], **kwargs)
        if result.shape != input.shape:
            raise RuntimeError(f"output with shape {list(input.shape)} doesn't match the shape {list(result.shape)}")
        if is_sparse(input):
            return overwrite(input, result)
        if not dtypes.can_cast(result.dtype, input.dtype):
            raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {input.dtype}")
        return input.copy_(result.to_dense())

    return sparse_form(operator)(form)
