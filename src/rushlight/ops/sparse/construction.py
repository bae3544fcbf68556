"""Making sparse tensors from their indices and values, which are always checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from rushlight import ops
from rushlight.core.modes import Mode
from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.base import Sizes, as_sizes, finish_factory, function
from rushlight.ops.constructors import OLD_NAMES, tensortype
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr
from rushlight.ops.remembering import remembered
from rushlight.ops.sparse.entries import assembled, check_layout
from rushlight.ops.sparse.patterns import Pattern, from_keys
from rushlight.ops.sparse.tensor import SparseTensor, is_sparse, parts, sparse_form, sparse_method
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Shape


class check_sparse_tensor_invariants(Mode):
    """Set the default of `check_invariants`, which also refuses unsorted or repeated indices within a compressed row.

    It is a context manager and a decorator. The other invariants are checked whatever it says.
    """

    _enabled = False

    def __init__(self, enable: bool = True) -> None:
        self.state, self.outer = bool(enable), list[bool]()

    @staticmethod
    def is_enabled() -> bool:
        """Whether constructors make the checks by default."""
        return check_sparse_tensor_invariants._enabled

    @staticmethod
    def enable() -> None:
        """Turn the checks on."""
        check_sparse_tensor_invariants._enabled = True

    @staticmethod
    def disable() -> None:
        """Turn the checks off."""
        check_sparse_tensor_invariants._enabled = False

    def __enter__(self) -> None:
        self.outer.append(self.is_enabled())
        check_sparse_tensor_invariants._enabled = self.state

    def __exit__(self, *exception: object) -> None:
        check_sparse_tensor_invariants._enabled = self.outer.pop()

    def clone(self) -> Self:
        return type(self)(self.state)


def _dense(name: str, given: Any, dtype: Any, device: devices.DeviceLike) -> Tensor:
    if is_sparse(given):
        raise RuntimeError(f"{name} must be a dense tensor, but got one of layout {given.layout}")
    return ops.as_tensor(given, dtype, device)


def _indices(name: str, given: Any, ndim: int, device: devices.device) -> Tensor:
    indices = _dense(name, given, None, device).detach()
    if indices.ndim != ndim:
        raise RuntimeError(f"{name} must have {ndim} dimensions, but has shape {list(indices.shape)}")
    if indices.dtype is dtypes.int64 or (indices.dtype is dtypes.int32 and ndim == 1):
        return indices
    if indices.is_complex() or (
        indices.is_floating_point() and not ops.equal(indices.long().to(indices.dtype), indices)
    ):
        raise RuntimeError(f"{name} must hold whole numbers")
    return indices.long()


def _lengths_needed(indices: Tensor) -> list[int]:
    """For each row of indices, one more than its largest."""
    if not indices.numel() or indices.is_meta:
        return [0] * len(indices)
    for dim, lowest in enumerate(indices.amin(1).tolist()):
        if lowest < 0:
            raise RuntimeError(f"found the negative index {lowest}" + f" for dimension {dim}" * (len(indices) > 1))
    return [highest + 1 for highest in indices.amax(1).tolist()]


def _sparse_shape(size: Sequence[int] | None, needed: Sequence[int], count: int, values: Tensor) -> Shape:
    if values.shape[:1] != (count,):
        raise RuntimeError(f"there are indices for {count} entries, but the values have shape {list(values.shape)}")
    if size is None:
        return tuple(needed)
    size, dense = as_sizes([size]), values.shape[1:]
    if len(size) != len(needed) + len(dense) or size[len(needed) :] != dense:
        raise RuntimeError(
            f"size {list(size)} does not fit {len(needed)} sparse dimensions and values of shape {list(values.shape)}"
        )
    for dim, (length, least) in enumerate(zip(size, needed)):
        if 0 <= length < least:
            raise RuntimeError(f"the index {least - 1} is out of range for dimension {dim} of size {length}")
    return size[: len(needed)]


def _is_in_order(layout: formats.layout, shape: Shape, *stored: Tensor) -> bool:
    return stored[0].is_meta or Pattern(layout, shape, stored, False).is_in_order()


def _finished(name: str, pattern: Pattern, values: Tensor, requires_grad: bool, pin_memory: bool | None) -> Tensor:
    made = assembled(name, pattern, values, owns=True)
    return finish_factory(made, None, requires_grad and not made.requires_grad, pin_memory)


@function
def sparse_coo_tensor(
    indices: Any = None, values: Any = None, size: Sequence[int] | None = None, *, dtype: Any = None,
    device: devices.DeviceLike = None, pin_memory: bool = False, requires_grad: bool = False,
    check_invariants: bool | None = None, is_coalesced: bool | None = None,
) -> Tensor:  # fmt: skip
    """A tensor whose element at `indices[:, i]` is `values[i]`, summed where a place repeats, and zero elsewhere.

    Further dimensions of `values` stay dense. `size` defaults to the least that fits; given alone, it makes a tensor
    with no entries. Every invariant is checked, `is_coalesced=True` included, whatever `check_invariants` says.
    """
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("expected indices and values, or a size alone")
        made = nothing_stored(as_sizes([indices if size is None else size]), sparse_coo, dtype, device)
        return finish_factory(made, None, requires_grad, pin_memory)
    values = _dense("values", values, dtype, device)
    values, indices = values if values.ndim else values.view(1), _indices("indices", indices, 2, values.device)
    shape = _sparse_shape(size, remembered(_lengths_needed, indices), indices.shape[1], values)
    if is_coalesced and not remembered(_is_in_order, sparse_coo, shape, indices):
        raise RuntimeError("is_coalesced is set, but the indices are out of order or repeat")
    pattern = Pattern.listing(shape, indices, bool(is_coalesced))
    return _finished("SparseCooTensorWithDimsAndTensors", pattern, values, requires_grad, pin_memory)


def _check_offsets(offsets: Tensor, count: int) -> None:
    if not offsets.is_meta and (not len(offsets) or offsets[0] != 0 or offsets[-1] != count):
        raise RuntimeError(f"the compressed indices must start at 0 and end at the number of entries, {count}")
    if not offsets.is_meta and (offsets[1:] < offsets[:-1]).any():
        raise RuntimeError("the compressed indices must never fall")


@function
def sparse_compressed_tensor(
    compressed_indices: Any, plain_indices: Any, values: Any, size: Sequence[int] | None = None, *, dtype: Any = None,
    layout: formats.layout | None = None, device: devices.DeviceLike = None, pin_memory: bool = False,
    requires_grad: bool = False, check_invariants: bool | None = None,
) -> Tensor:  # fmt: skip
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    if layout is None or layout is sparse_coo or layout is formats.strided:
        raise RuntimeError(f"expected the layout sparse_csr or sparse_csc, but got {layout}")
    values = _dense("values", values, dtype, device)
    check_layout(layout, max(2, ops.as_tensor(compressed_indices).ndim + 1))
    offsets = _indices("the compressed indices", compressed_indices, 1, values.device)
    plain = _indices("the plain indices", plain_indices, 1, values.device)
    if offsets.dtype is not plain.dtype:
        raise RuntimeError(f"the indices must have one dtype, but got {offsets.dtype} and {plain.dtype}")
    remembered(_check_offsets, offsets, len(plain))
    needed, dim = [*remembered(_lengths_needed, plain[None])], int(layout is sparse_csc)
    needed.insert(dim, 0 if size is not None else len(offsets) - 1)
    shape = _sparse_shape(size, needed, len(plain), values)
    if len(offsets) != shape[dim] + 1:
        raise RuntimeError(f"size {list(shape)} needs {shape[dim] + 1} compressed indices, but got {len(offsets)}")
    in_order = remembered(_is_in_order, layout, shape, offsets, plain)
    if not in_order and (check_sparse_tensor_invariants.is_enabled() if check_invariants is None else check_invariants):
        raise RuntimeError("the plain indices must be sorted and distinct within each row or column")
    pattern = Pattern(layout, shape, [offsets, plain], in_order)
    return _finished("SparseCompressedTensor", pattern, values, requires_grad, pin_memory)


@function
def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """A matrix whose row `r` has the entries from `crow_indices[r]` up to `crow_indices[r + 1]`.

    The options are those of `sparse_compressed_tensor`.
    """
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **_of_layout(options, sparse_csr))


@function
def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """`sparse_csr_tensor` with columns for rows."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **_of_layout(options, sparse_csc))


def _of_layout(options: dict[str, Any], layout: formats.layout) -> dict[str, Any]:
    if options.get("layout") not in (None, layout):
        raise RuntimeError(f"the layout must be {layout}, but got {options['layout']}")
    return {**options, "layout": layout}


@sparse_method
def __reduce_ex__(input: Tensor, protocol: Any) -> Any:
    pattern, values = parts(input)
    stored = [each.clone() for each in pattern.stored]
    arguments = input.layout, stored, values, tuple(input.shape), pattern.canonical, input.requires_grad
    return rebuild, arguments, vars(input)


def rebuild(
    layout: formats.layout, stored: Sequence[Tensor], values: Tensor, size: Shape, in_order: bool, requires_grad: bool
) -> Tensor:
    """What `pickle` calls."""
    if layout is sparse_coo:
        return sparse_coo_tensor(stored[0], values, size, requires_grad=requires_grad, is_coalesced=in_order)
    return sparse_compressed_tensor(stored[0], stored[1], values, size, layout=layout, requires_grad=requires_grad)


def nothing_stored(
    shape: Sequence[int], layout: formats.layout, dtype: Any, device: devices.DeviceLike, sparse_dim: int | None = None
) -> Tensor:
    """A tensor of zeros, by default with every dimension sparse."""
    sparse_dim = len(shape) if sparse_dim is None else sparse_dim
    check_layout(layout, sparse_dim)
    values = ops.empty((0, *shape[sparse_dim:]), dtype=dtype, device=device)
    keys = ops.empty(0, dtype=dtypes.int64, device=values.device)
    return SparseTensor(from_keys(layout, tuple(shape[:sparse_dim]), keys), values, True)


@sparse_form(ops.zeros_like, ops.empty_like)
def zeros_like(input: Tensor, *, layout: formats.layout | None = None, **options: Any) -> Tensor:
    options.update(dtype=options.get("dtype") or input.dtype, device=options.get("device") or input.device)
    if options.pop("memory_format", None) not in (None, formats.preserve_format):
        raise RuntimeError("a memory format applies only to strided tensors")
    if layout not in (None, input.layout):
        return ops.zeros(input.shape, layout=layout, **options)
    made = nothing_stored(input.shape, input.layout, options["dtype"], options["device"], input.sparse_dim())
    return finish_factory(made, None, options.get("requires_grad", False), options.get("pin_memory"))


class sparsetensortype(tensortype):
    """`FloatTensor(indices, values, size)` and `FloatTensor(*sizes)` make COO tensors of one dtype."""

    layout, is_sparse = sparse_coo, True

    def __call__(cls, *args: Any, device: devices.DeviceLike = None, size: Sizes | None = None) -> Tensor:
        if args and isinstance(args[0], Tensor):
            if len(args) < 2 or getattr(args[1], "dtype", None) is not cls.dtype:
                raise TypeError(f"sparse.{cls.__name__}(): expected indices, and values of dtype {cls.dtype}")
            return sparse_coo_tensor(*args, **{} if size is None else {"size": size}, device=device)
        return nothing_stored(as_sizes(args or [0 if size is None else size]), sparse_coo, cls.dtype, device)

    def __repr__(cls) -> str:
        return f"<class 'torch.sparse.{cls.__name__}'>"


def tensor_type(dtype: dtypes.dtype) -> Any:
    members = {"dtype": dtype, "__doc__": f"COO tensors of {dtype.name}.", "__module__": "rushlight.sparse"}
    return sparsetensortype(f"{OLD_NAMES[dtype]}Tensor", (), members)
