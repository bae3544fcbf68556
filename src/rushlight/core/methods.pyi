# Written by tools/write_stubs.py from the operators' definitions. Do not edit.
# ruff: noqa
# fmt: off
import builtins
import collections.abc
import rushlight.ops.creation
import rushlight.ops.extremes
import rushlight.ops.formats
import rushlight.ops.generators
import rushlight.ops.memory
import rushlight.ops.norms
import rushlight.ops.rearranging
import rushlight.ops.reductions
import rushlight.ops.return_types
import rushlight.ops.shapes
import rushlight.ops.slicing
import rushlight.ops.stacking
import rushlight.ops.statistics
import rushlight.ops.storages
import rushlight.ops.views
import rushlight.runtime.devices
import rushlight.runtime.dtypes
import rushlight.runtime.layouts
import typing
from rushlight.core.tensor import Tensor

class TensorMethods:
    @builtins.property
    def H(self) -> Tensor:
        'The conjugate transpose of a matrix.'
    @builtins.property
    def T(self) -> Tensor:
        'A view with the dimensions reversed.'
    def __abs__(self) -> Tensor:
        ...
    def __add__(self, other: typing.Any) -> Tensor:
        ...
    def __and__(self, other: typing.Any) -> Tensor:
        ...
    def __array__(self, dtype: typing.Any = ..., copy: builtins.bool | None = ...) -> typing.Any:
        ...
    def __array_wrap__(self, array: typing.Any, context: typing.Any = ..., return_scalar: builtins.bool = ...) -> Tensor:
        "NumPy's functions of a tensor give a tensor. Booleans become uint8, as in PyTorch."
    def __bool__(self) -> builtins.bool:
        'Whether the only element is not zero.'
    def __complex__(self) -> builtins.complex:
        ...
    def __contains__(self, element: typing.Any) -> builtins.bool:
        ...
    @builtins.property
    def __cuda_array_interface__(self) -> builtins.dict[builtins.str, typing.Any]:
        "What CuPy, Numba and others share a GPU tensor's memory by."
    def __deepcopy__(self, memo: builtins.dict[builtins.int, typing.Any]) -> typing.Self:
        ' In place.'
    def __div__(self, other: typing.Any) -> Tensor:
        ...
    def __dlpack__(self, *, stream: typing.Any = ..., max_version: builtins.tuple[builtins.int, builtins.int] | None = ..., dl_device: builtins.tuple[builtins.int, builtins.int] | None = ..., copy: builtins.bool | None = ...) -> typing.Any:
        ...
    def __dlpack_device__(self) -> builtins.tuple[builtins.int, builtins.int]:
        ...
    def __eq__(self, other: typing.Any) -> Tensor:  # type: ignore[override]
        ...
    def __float__(self) -> builtins.float:
        ...
    def __floordiv__(self, other: typing.Any) -> Tensor:
        ...
    def __format__(self, format_spec: builtins.str) -> builtins.str:
        ...
    def __ge__(self, other: typing.Any) -> Tensor:
        ...
    def __getitem__(self, subscript: typing.Any) -> Tensor:
        'A plain position is seldom the same twice, so it has a short path that serves them all.'
    def __gt__(self, other: typing.Any) -> Tensor:
        ...
    def __iadd__(self, other: typing.Any) -> Tensor:
        ...
    def __iand__(self, other: typing.Any) -> Tensor:
        ...
    def __idiv__(self, other: typing.Any) -> Tensor:
        ...
    def __ifloordiv__(self, other: typing.Any) -> Tensor:
        ...
    def __ilshift__(self, other: typing.Any) -> Tensor:
        ...
    def __imod__(self, other: typing.Any) -> Tensor:
        ...
    def __imul__(self, other: typing.Any) -> Tensor:
        ...
    def __index__(self) -> builtins.int:
        ...
    def __int__(self) -> builtins.int:
        ...
    def __invert__(self) -> Tensor:
        ...
    def __ior__(self, other: typing.Any) -> Tensor:
        ...
    def __ipow__(self, other: typing.Any) -> Tensor:
        ...
    def __irshift__(self, other: typing.Any) -> Tensor:
        ...
    def __isub__(self, other: typing.Any) -> Tensor:
        ...
    def __iter__(self) -> collections.abc.Iterator[Tensor]:
        ...
    def __itruediv__(self, other: typing.Any) -> Tensor:
        ...
    def __ixor__(self, other: typing.Any) -> Tensor:
        ...
    def __le__(self, other: typing.Any) -> Tensor:
        ...
    def __len__(self) -> builtins.int:
        ...
    def __lshift__(self, other: typing.Any) -> Tensor:
        ...
    def __lt__(self, other: typing.Any) -> Tensor:
        ...
    def __matmul__(self, other: typing.Any) -> Tensor:
        ...
    def __mod__(self, other: typing.Any) -> Tensor:
        ...
    def __mul__(self, other: typing.Any) -> Tensor:
        ...
    def __ne__(self, other: typing.Any) -> Tensor:  # type: ignore[override]
        ...
    def __neg__(self) -> Tensor:
        ...
    def __new__(self, *args: typing.Any, device: rushlight.runtime.devices.DeviceLike = ..., size: typing.Any = ...) -> typing.Self:
        ' In place.'
    def __or__(self, other: typing.Any) -> Tensor:
        ...
    def __pos__(self) -> Tensor:
        ...
    def __pow__(self, other: typing.Any) -> Tensor:
        ...
    def __radd__(self, other: typing.Any) -> Tensor:
        ...
    def __rand__(self, other: typing.Any) -> Tensor:
        ...
    def __rdiv__(self, other: typing.Any) -> Tensor:
        ...
    def __reduce_ex__(self, protocol: typing.Any) -> typing.Any:
        ...
    def __repr__(self, *, tensor_contents: builtins.str | None = ...) -> builtins.str:
        ...
    def __reversed__(self) -> Tensor:
        ...
    def __rfloordiv__(self, other: typing.Any) -> Tensor:
        ...
    def __rlshift__(self, other: typing.Any) -> Tensor:
        ...
    def __rmatmul__(self, other: typing.Any) -> Tensor:
        ...
    def __rmod__(self, other: typing.Any) -> Tensor:
        ...
    def __rmul__(self, other: typing.Any) -> Tensor:
        ...
    def __ror__(self, other: typing.Any) -> Tensor:
        ...
    def __rpow__(self, other: typing.Any) -> Tensor:
        ...
    def __rrshift__(self, other: typing.Any) -> Tensor:
        ...
    def __rshift__(self, other: typing.Any) -> Tensor:
        ...
    def __rsub__(self, other: typing.Any) -> Tensor:
        ...
    def __rtruediv__(self, other: typing.Any) -> Tensor:
        ...
    def __rxor__(self, other: typing.Any) -> Tensor:
        ...
    def __setitem__(self, subscript: typing.Any, value: typing.Any) -> None:
        ...
    def __sub__(self, other: typing.Any) -> Tensor:
        ...
    def __truediv__(self, other: typing.Any) -> Tensor:
        ...
    def __xor__(self, other: typing.Any) -> Tensor:
        ...
    def _coalesced_(self, coalesced: builtins.bool) -> Tensor:
        'Set what `is_coalesced` says. Entries that would belie it are coalesced.'
    def _converted(self, layout: rushlight.runtime.layouts.Layout) -> Tensor:
        'A copy with exactly this layout.'
    def _indices(self) -> Tensor:
        '`indices`, coalesced or not.'
    def _nnz(self) -> builtins.int:
        'The number of stored entries.'
    def _restrided(self, layout: rushlight.runtime.layouts.Layout, shift: builtins.int = ...) -> Tensor:
        'A view with exactly this layout, `shift` bytes further on. The caller keeps it within the storage.'
    def _values(self) -> Tensor:
        '`values`, coalesced or not, without history.'
    def abs(self) -> Tensor:
        'The magnitude of each element.'
    def abs_(self) -> typing.Self:
        'The magnitude of each element. In place.'
    def absolute(self) -> Tensor:
        'The magnitude of each element.'
    def absolute_(self) -> typing.Self:
        'The magnitude of each element. In place.'
    def acos(self) -> Tensor:
        'The inverse cosine of each element.'
    def acos_(self) -> typing.Self:
        'The inverse cosine of each element. In place.'
    def acosh(self) -> Tensor:
        'The inverse hyperbolic cosine of each element.'
    def acosh_(self) -> typing.Self:
        'The inverse hyperbolic cosine of each element. In place.'
    def add(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> Tensor:
        '`input + alpha * other`.'
    def add_(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> typing.Self:
        '`input + alpha * other`. In place.'
    def addbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * input + alpha * (batch1 @ batch2).sum(0)`. With `beta=0` the values of `input` are not read.'
    def addbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> typing.Self:
        '`beta * input + alpha * (batch1 @ batch2).sum(0)`. With `beta=0` the values of `input` are not read. In place.'
    def addcdiv(self, tensor1: typing.Any, tensor2: Tensor, _tensor: Tensor | None = ..., *, value: builtins.complex = ...) -> Tensor:
        '`input + value * tensor1 / tensor2`.'
    def addcdiv_(self, tensor1: typing.Any, tensor2: Tensor, _tensor: Tensor | None = ..., *, value: builtins.complex = ...) -> typing.Self:
        '`input + value * tensor1 / tensor2`. In place.'
    def addcmul(self, tensor1: typing.Any, tensor2: Tensor, _tensor: Tensor | None = ..., *, value: builtins.complex = ...) -> Tensor:
        '`input + value * tensor1 * tensor2`.'
    def addcmul_(self, tensor1: typing.Any, tensor2: Tensor, _tensor: Tensor | None = ..., *, value: builtins.complex = ...) -> typing.Self:
        '`input + value * tensor1 * tensor2`. In place.'
    def addmm(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * input + alpha * (mat1 @ mat2)` for matrices.'
    def addmm_(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> typing.Self:
        '`beta * input + alpha * (mat1 @ mat2)` for matrices. In place.'
    def addmv(self, mat: Tensor, vec: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * input + alpha * (mat @ vec)`. With `beta=0` the values of `input` are not read.'
    def addmv_(self, mat: Tensor, vec: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> typing.Self:
        '`beta * input + alpha * (mat @ vec)`. With `beta=0` the values of `input` are not read. In place.'
    def addr(self, vec1: Tensor, vec2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * input + alpha * outer(vec1, vec2)`. With `beta=0` the values of `input` are not read.'
    def addr_(self, vec1: Tensor, vec2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> typing.Self:
        '`beta * input + alpha * outer(vec1, vec2)`. With `beta=0` the values of `input` are not read. In place.'
    def adjoint(self) -> Tensor:
        'The conjugate transpose of each matrix. It is a view unless the tensor is complex.'
    def all(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ...) -> Tensor:
        'Whether no element is zero. The result is boolean, or uint8 if the input is.'
    def allclose(self, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ...) -> builtins.bool:
        'Whether `isclose` holds everywhere.'
    def amax(self, dim: rushlight.ops.extremes.Dims = ..., keepdim: builtins.bool = ...) -> Tensor:
        'The largest element over the given dimensions, or over all. Ties share the gradient.'
    def amin(self, dim: rushlight.ops.extremes.Dims = ..., keepdim: builtins.bool = ...) -> Tensor:
        'The smallest element over the given dimensions, or over all. Ties share the gradient.'
    def aminmax(self, *, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        '`amin` and `amax`, as `min` and `max`.'
    def angle(self) -> Tensor:
        'The angle of each element in the complex plane, in radians.'
    def any(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ...) -> Tensor:
        'Whether some element is not zero. The result is boolean, or uint8 if the input is.'
    def apply_(self, callable: collections.abc.Callable[..., typing.Any]) -> Tensor:
        'Replace each element `x` by `callable(x)`, at the speed of Python.'
    def arccos(self) -> Tensor:
        'The inverse cosine of each element.'
    def arccos_(self) -> typing.Self:
        'The inverse cosine of each element. In place.'
    def arccosh(self) -> Tensor:
        'The inverse hyperbolic cosine of each element.'
    def arccosh_(self) -> typing.Self:
        'The inverse hyperbolic cosine of each element. In place.'
    def arcsin(self) -> Tensor:
        'The inverse sine of each element.'
    def arcsin_(self) -> typing.Self:
        'The inverse sine of each element. In place.'
    def arcsinh(self) -> Tensor:
        'The inverse hyperbolic sine of each element.'
    def arcsinh_(self) -> typing.Self:
        'The inverse hyperbolic sine of each element. In place.'
    def arctan(self) -> Tensor:
        'The inverse tangent of each element.'
    def arctan2(self, other: Tensor) -> Tensor:
        'The angle of the point whose coordinates are `(other, input)`.'
    def arctan2_(self, other: Tensor) -> typing.Self:
        'The angle of the point whose coordinates are `(other, input)`. In place.'
    def arctan_(self) -> typing.Self:
        'The inverse tangent of each element. In place.'
    def arctanh(self) -> Tensor:
        'The inverse hyperbolic tangent of each element.'
    def arctanh_(self) -> typing.Self:
        'The inverse hyperbolic tangent of each element. In place.'
    def argmax(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> Tensor:
        'The first index of the largest element along a dimension, or in the flattened tensor.'
    def argmin(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> Tensor:
        'The first index of the smallest element along a dimension, or in the flattened tensor.'
    def argsort(self, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool | None = ...) -> Tensor:
        'The indices that sort along a dimension. Equal elements keep their order, whatever `stable` says.'
    def argwhere(self) -> Tensor:
        'The coordinates of the elements that are not zero, a row for each.'
    def as_strided(self, size: collections.abc.Sequence[builtins.int], stride: collections.abc.Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> Tensor:
        "A view of the input's storage with the given shape, strides and offset."
    def as_strided_(self, size: collections.abc.Sequence[builtins.int], stride: collections.abc.Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> Tensor:
        'Give this tensor the layout of `as_strided`.'
    def as_strided_scatter(self, src: Tensor, size: collections.abc.Sequence[builtins.int], stride: collections.abc.Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> Tensor:
        'A copy of the input and its storage, with `src` at `as_strided(size, stride, storage_offset)`.'
    def as_subclass(self, cls: typing.Any) -> typing.Any:
        'The same memory and history as an instance of a subclass of `Tensor`.'
    def asin(self) -> Tensor:
        'The inverse sine of each element.'
    def asin_(self) -> typing.Self:
        'The inverse sine of each element. In place.'
    def asinh(self) -> Tensor:
        'The inverse hyperbolic sine of each element.'
    def asinh_(self) -> typing.Self:
        'The inverse hyperbolic sine of each element. In place.'
    def atan(self) -> Tensor:
        'The inverse tangent of each element.'
    def atan2(self, other: Tensor) -> Tensor:
        'The angle of the point whose coordinates are `(other, input)`.'
    def atan2_(self, other: Tensor) -> typing.Self:
        'The angle of the point whose coordinates are `(other, input)`. In place.'
    def atan_(self) -> typing.Self:
        'The inverse tangent of each element. In place.'
    def atanh(self) -> Tensor:
        'The inverse hyperbolic tangent of each element.'
    def atanh_(self) -> typing.Self:
        'The inverse hyperbolic tangent of each element. In place.'
    def baddbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * input + alpha * (batch1 @ batch2)` for batches of matrices.'
    def baddbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> typing.Self:
        '`beta * input + alpha * (batch1 @ batch2)` for batches of matrices. In place.'
    def bernoulli(self, p: builtins.float | None = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        "Ones and zeros, where the chance of a one is the input's element, or else `p`."
    def bernoulli_(self, p: Tensor | builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with ones at chance `p`, and otherwise zeros. A tensor of chances is broadcast.'
    def bfloat16(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(bfloat16)`.'
    def bincount(self, weights: Tensor | None = ..., minlength: builtins.int = ...) -> Tensor:
        'How often each integer from zero up occurs in a vector, or the sum of the weights where it does.'
    def bitwise_and(self, other: Tensor | builtins.complex) -> Tensor:
        '`input & other`.'
    def bitwise_and_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input & other`. In place.'
    def bitwise_left_shift(self, other: Tensor | builtins.complex) -> Tensor:
        '`input << other`. A negative or too large count shifts every bit out.'
    def bitwise_left_shift_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input << other`. A negative or too large count shifts every bit out. In place.'
    def bitwise_not(self) -> Tensor:
        '`~input`.'
    def bitwise_not_(self) -> typing.Self:
        '`~input`. In place.'
    def bitwise_or(self, other: Tensor | builtins.complex) -> Tensor:
        '`input | other`.'
    def bitwise_or_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input | other`. In place.'
    def bitwise_right_shift(self, other: Tensor | builtins.complex) -> Tensor:
        '`input >> other`. A negative or too large count shifts every bit out.'
    def bitwise_right_shift_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input >> other`. A negative or too large count shifts every bit out. In place.'
    def bitwise_xor(self, other: Tensor | builtins.complex) -> Tensor:
        '`input ^ other`.'
    def bitwise_xor_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input ^ other`. In place.'
    def bmm(self, mat2: Tensor) -> Tensor:
        'The products of two equally long batches of matrices.'
    def bool(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(bool)`.'
    def broadcast_to(self, size: collections.abc.Sequence[builtins.int]) -> Tensor:
        '`input.expand(size)`.'
    def byte(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(uint8)`.'
    def cauchy_(self, median: builtins.float = ..., sigma: builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with Cauchy variates.'
    def ccol_indices(self) -> Tensor:
        'Where each column of a CSC tensor starts among the entries, and where the last ends.'
    def cdouble(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(complex128)`.'
    def ceil(self) -> Tensor:
        'Round each element up.'
    def ceil_(self) -> typing.Self:
        'Round each element up. In place.'
    def cfloat(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(complex64)`.'
    def chalf(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(complex32)`.'
    def char(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(int8)`.'
    def cholesky(self, upper: builtins.bool = ...) -> Tensor:
        'The lower triangle `L` for which `input == L @ L.mH`, or with `upper` its adjoint.'
    def cholesky_inverse(self, upper: builtins.bool = ...) -> Tensor:
        'The inverse of a matrix, given its Cholesky factor.'
    def cholesky_solve(self, input2: Tensor, upper: builtins.bool = ...) -> Tensor:
        'The solution of `A @ X == input`, given the Cholesky factor `input2` of `A`.'
    def chunk(self, chunks: builtins.int, dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        '`split` into at most `chunks` pieces of one length, with a shorter last.'
    def clamp(self, min: Tensor | builtins.float | None = ..., max: Tensor | builtins.float | None = ...) -> Tensor:
        'Each element, moved into [min, max]. Where `min` is above `max`, the result is `max`.'
    def clamp_(self, min: Tensor | builtins.float | None = ..., max: Tensor | builtins.float | None = ...) -> typing.Self:
        'Each element, moved into [min, max]. Where `min` is above `max`, the result is `max`. In place.'
    def clamp_max(self, max: Tensor | builtins.float) -> Tensor:
        '`clamp` from above.'
    def clamp_max_(self, max: Tensor | builtins.float) -> typing.Self:
        '`clamp` from above. In place.'
    def clamp_min(self, min: Tensor | builtins.float) -> Tensor:
        '`clamp` from below.'
    def clamp_min_(self, min: Tensor | builtins.float) -> typing.Self:
        '`clamp` from below. In place.'
    def clip(self, min: Tensor | builtins.float | None = ..., max: Tensor | builtins.float | None = ...) -> Tensor:
        'Each element, moved into [min, max]. Where `min` is above `max`, the result is `max`.'
    def clip_(self, min: Tensor | builtins.float | None = ..., max: Tensor | builtins.float | None = ...) -> typing.Self:
        'Each element, moved into [min, max]. Where `min` is above `max`, the result is `max`. In place.'
    def clone(self, *, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        'A copy in new memory, through which gradients flow.'
    def coalesce(self) -> Tensor:
        'A COO tensor with its entries in order, and those at one place summed.'
    def col_indices(self) -> Tensor:
        'The column of each entry of a CSR tensor.'
    def conj(self) -> Tensor:
        'The complex conjugate of each element, computed at once. A real tensor is returned as it is.'
    def conj_physical(self) -> Tensor:
        'The same as `conj`.'
    def conj_physical_(self) -> typing.Self:
        'The same as `conj`. In place.'
    def contiguous(self, memory_format: rushlight.ops.formats.memory_format = ...) -> Tensor:
        'This tensor if it is packed in the given format, and otherwise a copy that is.'
    def copy_(self, src: Tensor | builtins.complex, non_blocking: builtins.bool = ...) -> Tensor:
        'Overwrite the elements with those of `src`, broadcast and converted.'
    def copysign(self, other: Tensor | builtins.complex) -> Tensor:
        'The magnitude of `input` with the sign of `other`.'
    def copysign_(self, other: Tensor | builtins.complex) -> typing.Self:
        'The magnitude of `input` with the sign of `other`. In place.'
    def corrcoef(self) -> Tensor:
        "Pearson's correlation of each pair of rows."
    def cos(self) -> Tensor:
        'The cosine of each element.'
    def cos_(self) -> typing.Self:
        'The cosine of each element. In place.'
    def cosh(self) -> Tensor:
        'The hyperbolic cosine of each element.'
    def cosh_(self) -> typing.Self:
        'The hyperbolic cosine of each element. In place.'
    def count_nonzero(self, dim: rushlight.ops.reductions.Dims = ...) -> Tensor:
        'How many elements are not zero, over the given dimensions or over all.'
    def cov(self, *, correction: builtins.int = ..., fweights: Tensor | None = ..., aweights: Tensor | None = ...) -> Tensor:
        'The covariance of each pair of rows. `fweights` repeats observations, and `aweights` gives their importance.'
    def cpu(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to("cpu")`.'
    def cross(self, other: Tensor, dim: builtins.int | None = ...) -> Tensor:
        'The cross product of the 3-vectors along `dim`, by default the first dimension of length 3.'
    def crow_indices(self) -> Tensor:
        'Where each row of a CSR tensor starts among the entries, and where the last ends.'
    def cuda(self, device: rushlight.runtime.devices.DeviceLike = ..., non_blocking: builtins.bool = ..., memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        'This tensor on a CUDA device.'
    def cummax(self, dim: builtins.int) -> rushlight.ops.return_types.NamedResult:
        'The largest `values` so far along a dimension, and the latest `indices` that hold them.'
    def cummin(self, dim: builtins.int) -> rushlight.ops.return_types.NamedResult:
        'The smallest `values` so far along a dimension, and the latest `indices` that hold them.'
    def cumprod(self, dim: builtins.int, *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The running product along a dimension. Integers and booleans give int64.'
    def cumprod_(self, dim: builtins.int, *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> typing.Self:
        'The running product along a dimension. Integers and booleans give int64. In place.'
    def cumsum(self, dim: builtins.int, *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The running sum along a dimension. Integers and booleans give int64.'
    def cumsum_(self, dim: builtins.int, *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> typing.Self:
        'The running sum along a dimension. Integers and booleans give int64. In place.'
    def data_ptr(self) -> builtins.int:
        'The address of the first element, or 0 if there is none.'
    def deg2rad(self) -> Tensor:
        'Degrees as radians.'
    def deg2rad_(self) -> typing.Self:
        'Degrees as radians. In place.'
    def dense_dim(self) -> builtins.int:
        'How many dimensions follow the sparse ones.'
    def dequantize(self) -> Tensor:
        'The float32 numbers that a quantized tensor stands for. Any other tensor is converted to float32.'
    def det(self) -> Tensor:
        'The determinant of each square matrix.'
    def diag(self, diagonal: builtins.int = ...) -> Tensor:
        'The matrix with a vector on the given diagonal, or a copy of that diagonal of a matrix.'
    def diag_embed(self, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> Tensor:
        "Square matrices along two new dimensions, which hold the input's last dimension on a diagonal."
    def diagflat(self, offset: builtins.int = ...) -> Tensor:
        "The matrix with all the input's elements on a diagonal."
    def diagonal(self, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> Tensor:
        'A view of the diagonal of two dimensions, as the last dimension. A positive `offset` is above the main one.'
    def diagonal_scatter(self, src: Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> Tensor:
        'A copy with `src` on a diagonal.'
    def diff(self, n: builtins.int = ..., dim: builtins.int = ..., prepend: Tensor | None = ..., append: Tensor | None = ...) -> Tensor:
        'Each element less the one before it along a dimension, `n` times over, after joining on the two ends.'
    def digamma(self) -> Tensor:
        'The derivative of `lgamma`.'
    def digamma_(self) -> typing.Self:
        'The derivative of `lgamma`. In place.'
    def dim(self) -> builtins.int:
        'The number of dimensions.'
    def dim_order(self, *, ambiguity_check: builtins.bool | builtins.list[rushlight.ops.formats.memory_format] = ...) -> builtins.tuple[builtins.int, ...]:
        'The dimensions, outermost in memory first.'
    def dist(self, other: Tensor, p: builtins.float = ...) -> Tensor:
        'The norm of order `p` of `input - other`.'
    def div(self, other: Tensor | builtins.complex, *, rounding_mode: builtins.str | None = ...) -> Tensor:
        '`input / other`, rounded down for the mode "floor" and toward zero for "trunc".'
    def div_(self, other: Tensor | builtins.complex, *, rounding_mode: builtins.str | None = ...) -> typing.Self:
        '`input / other`, rounded down for the mode "floor" and toward zero for "trunc". In place.'
    def divide(self, other: Tensor | builtins.complex, *, rounding_mode: builtins.str | None = ...) -> Tensor:
        '`input / other`, rounded down for the mode "floor" and toward zero for "trunc".'
    def divide_(self, other: Tensor | builtins.complex, *, rounding_mode: builtins.str | None = ...) -> typing.Self:
        '`input / other`, rounded down for the mode "floor" and toward zero for "trunc". In place.'
    def dot(self, tensor: Tensor) -> Tensor:
        "The sum of the products of two vectors' elements."
    def double(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(float64)`.'
    def dsplit(self, indices_or_sections: rushlight.ops.stacking.Sizes) -> builtins.tuple[Tensor, ...]:
        '`tensor_split` along dimension 2. Sections must be equal.'
    def element_size(self) -> builtins.int:
        'The bytes in one element.'
    def eq(self, other: Tensor | builtins.complex) -> Tensor:
        '`input == other`.'
    def eq_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input == other`. In place.'
    def equal(self, other: Tensor) -> builtins.bool:
        'Whether two tensors have the same shape and elements.'
    def erf(self) -> Tensor:
        'The error function of each element.'
    def erf_(self) -> typing.Self:
        'The error function of each element. In place.'
    def erfc(self) -> Tensor:
        '`1 - erf(input)`, accurate for large inputs.'
    def erfc_(self) -> typing.Self:
        '`1 - erf(input)`, accurate for large inputs. In place.'
    def erfinv(self) -> Tensor:
        'The inverse of `erf`.'
    def erfinv_(self) -> typing.Self:
        'The inverse of `erf`. In place.'
    def exp(self) -> Tensor:
        'e to the power of each element.'
    def exp2(self) -> Tensor:
        '2 to the power of each element.'
    def exp2_(self) -> typing.Self:
        '2 to the power of each element. In place.'
    def exp_(self) -> typing.Self:
        'e to the power of each element. In place.'
    def expand(self, *sizes: rushlight.ops.views.Sizes, size: rushlight.ops.views.Sizes | None = ...) -> Tensor:
        'A view that repeats dimensions of length 1, and may add some in front. A size of -1 keeps a length.'
    def expand_as(self, other: Tensor) -> Tensor:
        '`expand` to the shape of `other`.'
    def expm1(self) -> Tensor:
        '`exp(input) - 1`, accurate near zero.'
    def expm1_(self) -> typing.Self:
        '`exp(input) - 1`, accurate near zero. In place.'
    def exponential_(self, lambd: builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with exponential variates of rate `lambd`.'
    def fill_(self, value: Tensor | builtins.complex) -> Tensor:
        'Set every element to a number, or to the value of a 0-d tensor.'
    def fill_diagonal_(self, fill_value: builtins.complex, wrap: builtins.bool = ...) -> Tensor:
        'Set the main diagonal. With `wrap`, that of a tall matrix starts again after each square and one more row.'
    def fix(self) -> Tensor:
        'Round each element toward zero.'
    def fix_(self) -> typing.Self:
        'Round each element toward zero. In place.'
    def flatten(self, start_dim: builtins.int = ..., end_dim: builtins.int = ...) -> Tensor:
        'Merge a range of dimensions into one.'
    def flip(self, *axes: rushlight.ops.rearranging.Sizes, dims: rushlight.ops.rearranging.Sizes | None = ...) -> Tensor:
        'A copy with the given dimensions reversed.'
    def fliplr(self) -> Tensor:
        '`flip` along dimension 1.'
    def flipud(self) -> Tensor:
        '`flip` along dimension 0.'
    def float(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(float32)`.'
    def float_power(self, exponent: Tensor | builtins.complex) -> Tensor:
        '`input ** exponent` in float64 or complex128.'
    def float_power_(self, exponent: Tensor | builtins.complex) -> typing.Self:
        '`input ** exponent` in float64 or complex128. In place.'
    def floor(self) -> Tensor:
        'Round each element down.'
    def floor_(self) -> typing.Self:
        'Round each element down. In place.'
    def floor_divide(self, other: Tensor | builtins.complex) -> Tensor:
        '`input // other`, as in Python.'
    def floor_divide_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input // other`, as in Python. In place.'
    def fmax(self, other: Tensor) -> Tensor:
        '`maximum` that prefers a number to NaN.'
    def fmin(self, other: Tensor) -> Tensor:
        '`minimum` that prefers a number to NaN.'
    def fmod(self, other: Tensor | builtins.complex) -> Tensor:
        'The remainder of truncating division, as in C: it has the sign of `input`.'
    def fmod_(self, other: Tensor | builtins.complex) -> typing.Self:
        'The remainder of truncating division, as in C: it has the sign of `input`. In place.'
    def frac(self) -> Tensor:
        '`input - trunc(input)`.'
    def frac_(self) -> typing.Self:
        '`input - trunc(input)`. In place.'
    def frexp(self) -> rushlight.ops.return_types.NamedResult:
        'A mantissa of magnitude in [0.5, 1) and an int32 exponent, such that `input == mantissa * 2 ** exponent`.'
    def gather(self, dim: builtins.int, index: Tensor, *, sparse_grad: builtins.bool = ...) -> Tensor:
        'For each entry of `index`, the element at the same place but for that position along `dim`.'
    def gcd(self, other: Tensor) -> Tensor:
        'The greatest common divisor.'
    def gcd_(self, other: Tensor) -> typing.Self:
        'The greatest common divisor. In place.'
    def ge(self, other: Tensor | builtins.complex) -> Tensor:
        '`input >= other`.'
    def ge_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input >= other`. In place.'
    def geometric_(self, p: builtins.float, *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with the number of trials, each with chance `p`, up to and including the first success.'
    def geqrf(self) -> rushlight.ops.return_types.NamedResult:
        "The QR factorisation in LAPACK's form: `R` above the Householder vectors, and their factors `tau`."
    def ger(self, vec2: Tensor) -> Tensor:
        'The matrix of the products of each element of one vector with each of another.'
    def get_device(self) -> builtins.int:
        "The index of the tensor's accelerator, or -1 if it is on none."
    def greater(self, other: Tensor | builtins.complex) -> Tensor:
        '`input > other`.'
    def greater_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input > other`. In place.'
    def greater_equal(self, other: Tensor | builtins.complex) -> Tensor:
        '`input >= other`.'
    def greater_equal_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input >= other`. In place.'
    def gt(self, other: Tensor | builtins.complex) -> Tensor:
        '`input > other`.'
    def gt_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input > other`. In place.'
    def half(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(float16)`.'
    def hardshrink(self, lambd: builtins.float = ...) -> Tensor:
        '`input`, with zeros where its magnitude is at most `lambd`.'
    def heaviside(self, values: Tensor) -> Tensor:
        '0 below zero, 1 above it, and `values` at zero.'
    def heaviside_(self, values: Tensor) -> typing.Self:
        '0 below zero, 1 above it, and `values` at zero. In place.'
    def histc(self, bins: builtins.int = ..., min: builtins.float = ..., max: builtins.float = ...) -> Tensor:
        "The counts in `bins` equal bins from `min` to `max`, or over the data's range if those are equal."
    def histogram(self, bins: builtins.int | Tensor = ..., *, range: collections.abc.Sequence[builtins.float] | None = ..., weight: Tensor | None = ..., density: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        'The `hist` of all the elements and its `bin_edges`: `histogramdd` with one coordinate.'
    def hsplit(self, indices_or_sections: rushlight.ops.stacking.Sizes) -> builtins.tuple[Tensor, ...]:
        "`tensor_split` along dimension 1, or a vector's only one. Sections must be equal."
    def hypot(self, other: Tensor) -> Tensor:
        '`sqrt(input ** 2 + other ** 2)`, without overflow on the way.'
    def hypot_(self, other: Tensor) -> typing.Self:
        '`sqrt(input ** 2 + other ** 2)`, without overflow on the way. In place.'
    def i0(self) -> Tensor:
        'The modified Bessel function of the first kind, of order 0.'
    def i0_(self) -> typing.Self:
        'The modified Bessel function of the first kind, of order 0. In place.'
    def igamma(self, other: Tensor) -> Tensor:
        'The regularised lower incomplete gamma function of shape `input`, at `other`.'
    def igamma_(self, other: Tensor) -> typing.Self:
        'The regularised lower incomplete gamma function of shape `input`, at `other`. In place.'
    def igammac(self, other: Tensor) -> Tensor:
        '`1 - igamma(input, other)`, accurate where that is small.'
    def igammac_(self, other: Tensor) -> typing.Self:
        '`1 - igamma(input, other)`, accurate where that is small. In place.'
    @builtins.property
    def imag(self) -> Tensor:
        "A view of a complex tensor's imaginary parts."
    def index_add(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.complex = ...) -> Tensor:
        'A copy with each slice of `source`, times `alpha`, added to the slice along `dim` that `index` names.'
    def index_add_(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.complex = ...) -> typing.Self:
        'A copy with each slice of `source`, times `alpha`, added to the slice along `dim` that `index` names. In place.'
    def index_copy(self, dim: builtins.int, index: Tensor, source: Tensor) -> Tensor:
        'A copy in which each slice of `source` replaces the slice along `dim` that `index` names.'
    def index_copy_(self, dim: builtins.int, index: Tensor, source: Tensor) -> typing.Self:
        'A copy in which each slice of `source` replaces the slice along `dim` that `index` names. In place.'
    def index_fill(self, dim: builtins.int, index: Tensor, value: Tensor | builtins.complex) -> Tensor:
        'A copy with `value` throughout the slices along `dim` that `index` names.'
    def index_fill_(self, dim: builtins.int, index: Tensor, value: Tensor | builtins.complex) -> typing.Self:
        'A copy with `value` throughout the slices along `dim` that `index` names. In place.'
    def index_put(self, indices: collections.abc.Sequence[Tensor | None], values: Tensor, accumulate: builtins.bool = ...) -> Tensor:
        'A copy in which `values` replace, or are added to, the elements `input[indices]`. The last repeat wins.'
    def index_put_(self, indices: collections.abc.Sequence[Tensor | None], values: Tensor | builtins.complex, accumulate: builtins.bool = ...) -> Tensor:
        '`index_put`, in place.'
    def index_reduce(self, dim: builtins.int, index: Tensor, source: Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> Tensor:
        '`index_add` that combines by "prod", "mean", "amax" or "amin". Ties share the gradient.'
    def index_reduce_(self, dim: builtins.int, index: Tensor, source: Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> typing.Self:
        '`index_add` that combines by "prod", "mean", "amax" or "amin". Ties share the gradient. In place.'
    def index_select(self, dim: builtins.int, index: Tensor) -> Tensor:
        'The slices along `dim` that a vector of indices names.'
    def indices(self) -> Tensor:
        'The coordinates of a coalesced COO tensor, of shape `(sparse_dim, nnz)`.'
    def inner(self, other: Tensor) -> Tensor:
        'The sum of products over the last dimension of both tensors.'
    def int(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(int32)`.'
    def int_repr(self) -> Tensor:
        "A copy of a quantized tensor's integers."
    def inverse(self) -> Tensor:
        'The inverse of each square matrix.'
    def is_coalesced(self) -> builtins.bool:
        'Whether a COO tensor is known to hold each place once, in order.'
    def is_complex(self) -> builtins.bool:
        'Whether the dtype is complex.'
    def is_conj(self) -> builtins.bool:
        'False: conjugation is never left pending.'
    def is_contiguous(self, memory_format: rushlight.ops.formats.memory_format = ...) -> builtins.bool:
        'Whether the elements are packed in the given format.'
    @builtins.property
    def is_cpu(self) -> builtins.bool:
        'Whether the tensor is on the CPU.'
    @builtins.property
    def is_cuda(self) -> builtins.bool:
        'Whether the tensor is on a cuda device.'
    def is_floating_point(self) -> builtins.bool:
        'Whether the dtype is a real floating-point one.'
    @builtins.property
    def is_ipu(self) -> builtins.bool:
        'Whether the tensor is on a ipu device.'
    @builtins.property
    def is_meta(self) -> builtins.bool:
        'Whether the tensor is on the meta device, where it has a shape but no data.'
    @builtins.property
    def is_mkldnn(self) -> builtins.bool:
        'False for an ordinary strided tensor.'
    @builtins.property
    def is_mps(self) -> builtins.bool:
        'Whether the tensor is on a mps device.'
    @builtins.property
    def is_mtia(self) -> builtins.bool:
        'Whether the tensor is on a mtia device.'
    def is_neg(self) -> builtins.bool:
        'False: negation is never left pending.'
    @builtins.property
    def is_nested(self) -> builtins.bool:
        'False for an ordinary strided tensor.'
    def is_nonzero(self) -> builtins.bool:
        'Whether the only element is not zero.'
    def is_pinned(self) -> builtins.bool:
        'Whether the memory is page-locked.'
    @builtins.property
    def is_quantized(self) -> builtins.bool:
        'False for an ordinary strided tensor.'
    def is_same_size(self, other: Tensor) -> builtins.bool:
        'Whether the shapes are equal.'
    def is_set_to(self, tensor: Tensor) -> builtins.bool:
        'Whether both tensors are the same view of the same storage.'
    def is_shared(self) -> builtins.bool:
        'Whether other processes can share the storage.'
    def is_signed(self) -> builtins.bool:
        'Whether the dtype has negative values.'
    @builtins.property
    def is_sparse(self) -> builtins.bool:
        'False for an ordinary strided tensor.'
    @builtins.property
    def is_sparse_csr(self) -> builtins.bool:
        'False for an ordinary strided tensor.'
    @builtins.property
    def is_vulkan(self) -> builtins.bool:
        'Whether the tensor is on a vulkan device.'
    @builtins.property
    def is_xla(self) -> builtins.bool:
        'Whether the tensor is on a xla device.'
    @builtins.property
    def is_xpu(self) -> builtins.bool:
        'Whether the tensor is on a xpu device.'
    def isclose(self, other: Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ...) -> Tensor:
        'Whether `abs(input - other) <= atol + rtol * abs(other)`, element by element.'
    def isfinite(self) -> Tensor:
        'Whether each element is neither infinite nor NaN.'
    def isinf(self) -> Tensor:
        'Whether each element is infinite.'
    def isnan(self) -> Tensor:
        'Whether each element is NaN.'
    def isneginf(self) -> Tensor:
        'Whether each element is negative infinity.'
    def isposinf(self) -> Tensor:
        'Whether each element is positive infinity.'
    def isreal(self) -> Tensor:
        'Whether each element is without an imaginary part.'
    def istft(self, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: Tensor | None = ..., center: builtins.bool = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., length: builtins.int | None = ..., return_complex: builtins.bool = ...) -> Tensor:
        'The signal whose `stft` with the same settings is closest to `input`, cut or zero-filled to any `length`.'
    def item(self) -> typing.Any:
        'The only element, as a Python number.'
    @builtins.property
    def itemsize(self) -> builtins.int:
        'The bytes in one element.'
    def kron(self, other: Tensor) -> Tensor:
        'The Kronecker product: each element of `input` becomes a block that is its product with `other`.'
    def kthvalue(self, k: builtins.int, dim: builtins.int = ..., keepdim: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        'The `k`th smallest `values` along a dimension, counting from 1, and their `indices`.'
    @builtins.property
    def layout(self) -> rushlight.ops.formats.layout:
        'How the elements are stored.'
    def lcm(self, other: Tensor) -> Tensor:
        'The least common multiple.'
    def lcm_(self, other: Tensor) -> typing.Self:
        'The least common multiple. In place.'
    def ldexp(self, other: Tensor) -> Tensor:
        '`input * 2 ** other`.'
    def ldexp_(self, other: Tensor) -> typing.Self:
        '`input * 2 ** other`. In place.'
    def le(self, other: Tensor | builtins.complex) -> Tensor:
        '`input <= other`.'
    def le_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input <= other`. In place.'
    def lerp(self, end: Tensor, weight: Tensor | builtins.complex) -> Tensor:
        '`input + weight * (end - input)`.'
    def lerp_(self, end: Tensor, weight: Tensor | builtins.complex) -> typing.Self:
        '`input + weight * (end - input)`. In place.'
    def less(self, other: Tensor | builtins.complex) -> Tensor:
        '`input < other`.'
    def less_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input < other`. In place.'
    def less_equal(self, other: Tensor | builtins.complex) -> Tensor:
        '`input <= other`.'
    def less_equal_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input <= other`. In place.'
    def lgamma(self) -> Tensor:
        "The logarithm of the gamma function's magnitude."
    def lgamma_(self) -> typing.Self:
        "The logarithm of the gamma function's magnitude. In place."
    def log(self) -> Tensor:
        'The natural logarithm of each element.'
    def log10(self) -> Tensor:
        'The logarithm to base 10 of each element.'
    def log10_(self) -> typing.Self:
        'The logarithm to base 10 of each element. In place.'
    def log1p(self) -> Tensor:
        '`log(1 + input)`, accurate near zero.'
    def log1p_(self) -> typing.Self:
        '`log(1 + input)`, accurate near zero. In place.'
    def log2(self) -> Tensor:
        'The logarithm to base 2 of each element.'
    def log2_(self) -> typing.Self:
        'The logarithm to base 2 of each element. In place.'
    def log_(self) -> typing.Self:
        'The natural logarithm of each element. In place.'
    def log_normal_(self, mean: builtins.float = ..., std: builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with the exponentials of normal variates of this `mean` and `std`.'
    def log_softmax(self, dim: builtins.int, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The logarithm of `softmax`, which stays accurate where that underflows.'
    def logaddexp(self, other: Tensor) -> Tensor:
        '`log(exp(input) + exp(other))`, without overflow on the way.'
    def logaddexp2(self, other: Tensor) -> Tensor:
        '`log2(2 ** input + 2 ** other)`, without overflow on the way.'
    def logcumsumexp(self, dim: builtins.int) -> Tensor:
        '`log(cumsum(exp(input)))`, without overflow.'
    def logdet(self) -> Tensor:
        'The logarithm of the determinant, which is NaN where a real one is negative.'
    def logical_and(self, other: Tensor) -> Tensor:
        'Whether both elements are nonzero.'
    def logical_and_(self, other: Tensor) -> typing.Self:
        'Whether both elements are nonzero. In place.'
    def logical_not(self) -> Tensor:
        'Whether each element is zero.'
    def logical_not_(self) -> typing.Self:
        'Whether each element is zero. In place.'
    def logical_or(self, other: Tensor) -> Tensor:
        'Whether either element is nonzero.'
    def logical_or_(self, other: Tensor) -> typing.Self:
        'Whether either element is nonzero. In place.'
    def logical_xor(self, other: Tensor) -> Tensor:
        'Whether exactly one of the elements is nonzero.'
    def logical_xor_(self, other: Tensor) -> typing.Self:
        'Whether exactly one of the elements is nonzero. In place.'
    def logit(self, eps: builtins.float | None = ...) -> Tensor:
        'The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps].'
    def logit_(self, eps: builtins.float | None = ...) -> typing.Self:
        'The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps]. In place.'
    def logsumexp(self, dim: rushlight.ops.statistics.Dims, keepdim: builtins.bool = ...) -> Tensor:
        '`log(sum(exp(input)))` over the given dimensions, without overflow.'
    def long(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(int64)`.'
    def lt(self, other: Tensor | builtins.complex) -> Tensor:
        '`input < other`.'
    def lt_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input < other`. In place.'
    def lu(self, pivot: builtins.bool = ..., get_infos: builtins.bool = ...) -> builtins.tuple[Tensor, ...]:
        'The packed factors and the pivots, and `info` if asked: the older `linalg.lu_factor_ex`.'
    def lu_solve(self, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
        'The solution of `A @ X == input` from the factorisation of `A`: the older `linalg.lu_solve`.'
    @builtins.property
    def mH(self) -> Tensor:
        '`adjoint()`.'
    @builtins.property
    def mT(self) -> Tensor:
        'A view with the last two dimensions swapped.'
    def map2_(self, x: Tensor, y: Tensor, callable: collections.abc.Callable[..., typing.Any]) -> Tensor:
        '`map_` with two other tensors.'
    def map_(self, other: Tensor, callable: collections.abc.Callable[..., typing.Any]) -> Tensor:
        'Replace each element `x` by `callable(x, y)`, with `y` from `other`, at the speed of Python.'
    def masked_fill(self, mask: Tensor, value: Tensor | builtins.complex) -> Tensor:
        '`input` with `value` wherever the mask is true.'
    def masked_fill_(self, mask: Tensor, value: Tensor | builtins.complex) -> typing.Self:
        '`input` with `value` wherever the mask is true. In place.'
    def masked_scatter(self, mask: Tensor, source: Tensor) -> Tensor:
        'A copy in which the elements of `source`, in order, replace those where `mask` is true.'
    def masked_scatter_(self, mask: Tensor, source: Tensor) -> typing.Self:
        'A copy in which the elements of `source`, in order, replace those where `mask` is true. In place.'
    def masked_select(self, mask: Tensor) -> Tensor:
        'A vector of the elements where `mask` is true. The two broadcast.'
    def matmul(self, other: Tensor) -> Tensor:
        'The matrix product, over broadcast batches. A vector counts as a row on the left and a column on the right.'
    def matrix_exp(self) -> Tensor:
        'The sum of `input ** k / k!` over all matrix powers, by scaling and squaring.'
    def matrix_power(self, n: builtins.int) -> Tensor:
        'A square matrix multiplied by itself `n` times, or its inverse if `n` is negative.'
    def max(self, dim: builtins.int | Tensor | None = ..., keepdim: builtins.bool = ..., *, other: Tensor | None = ...) -> typing.Any:
        'The largest element; along `dim`, the largest `values` and their first `indices`; with a tensor, `maximum`.'
    def maximum(self, other: Tensor) -> Tensor:
        'The larger of each pair of elements, or NaN if either is.'
    def mean(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ..., *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The mean over the given dimensions, or over all.'
    def median(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> typing.Any:
        'The middle element (the lower of two), or NaN if there is one. Along `dim`, the `values` and their `indices`.'
    def min(self, dim: builtins.int | Tensor | None = ..., keepdim: builtins.bool = ..., *, other: Tensor | None = ...) -> typing.Any:
        'The smallest element; along `dim`, the smallest `values` and their first `indices`; with a tensor, `minimum`.'
    def minimum(self, other: Tensor) -> Tensor:
        'The smaller of each pair of elements, or NaN if either is.'
    def mm(self, mat2: Tensor) -> Tensor:
        'The product of two matrices.'
    def mode(self, dim: builtins.int = ..., keepdim: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        'The most frequent `values` along a dimension (the smallest of such), and the last `indices` that hold them.'
    def moveaxis(self, source: rushlight.ops.shapes.Sizes, destination: rushlight.ops.shapes.Sizes) -> Tensor:
        'A view with the `source` dimensions moved to `destination`, and the others in their old order.'
    def movedim(self, source: rushlight.ops.shapes.Sizes, destination: rushlight.ops.shapes.Sizes) -> Tensor:
        'A view with the `source` dimensions moved to `destination`, and the others in their old order.'
    def msort(self) -> Tensor:
        'The elements sorted along the first dimension.'
    def mul(self, other: Tensor | builtins.complex) -> Tensor:
        '`input * other`.'
    def mul_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input * other`. In place.'
    def multinomial(self, num_samples: builtins.int, replacement: builtins.bool = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Indices drawn in proportion to the weights in a vector, or in each row of a matrix.'
    def multiply(self, other: Tensor | builtins.complex) -> Tensor:
        '`input * other`.'
    def multiply_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input * other`. In place.'
    def mv(self, vec: Tensor) -> Tensor:
        'The product of a matrix and a vector.'
    def mvlgamma(self, p: builtins.int) -> Tensor:
        'The logarithm of the multivariate gamma function of dimension `p`, for elements above `(p - 1) / 2`.'
    def mvlgamma_(self, p: builtins.int) -> typing.Self:
        'The logarithm of the multivariate gamma function of dimension `p`, for elements above `(p - 1) / 2`. In place.'
    def nan_to_num(self, nan: builtins.float | None = ..., posinf: builtins.float | None = ..., neginf: builtins.float | None = ...) -> Tensor:
        'Replace NaN and the infinities; by default with zero and the extreme finite numbers.'
    def nan_to_num_(self, nan: builtins.float | None = ..., posinf: builtins.float | None = ..., neginf: builtins.float | None = ...) -> typing.Self:
        'Replace NaN and the infinities; by default with zero and the extreme finite numbers. In place.'
    def nanmean(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ..., *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        '`mean` of the elements that are not NaN.'
    def nanmedian(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> typing.Any:
        '`median` of the elements that are not NaN.'
    def nanquantile(self, q: Tensor | builtins.float, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ...) -> Tensor:
        '`quantile` of the elements that are not NaN.'
    def nansum(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ..., *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        '`sum` of the elements that are not NaN.'
    def narrow(self, dim: builtins.int, start: builtins.int | Tensor, length: builtins.int) -> Tensor:
        'A view of `length` positions from `start` along a dimension.'
    def narrow_copy(self, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
        'A contiguous copy of `narrow`.'
    @builtins.property
    def nbytes(self) -> builtins.int:
        'The bytes that the elements would take if packed.'
    def ndimension(self) -> builtins.int:
        'The number of dimensions.'
    def ne(self, other: Tensor | builtins.complex) -> Tensor:
        '`input != other`.'
    def ne_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input != other`. In place.'
    def neg(self) -> Tensor:
        '`-input`.'
    def neg_(self) -> typing.Self:
        '`-input`. In place.'
    def negative(self) -> Tensor:
        '`-input`.'
    def negative_(self) -> typing.Self:
        '`-input`. In place.'
    def nelement(self) -> builtins.int:
        'The number of elements.'
    def new(self, *args: typing.Any, device: rushlight.runtime.devices.DeviceLike = ..., size: typing.Any = ...) -> Tensor:
        "`Tensor(...)` with this tensor's dtype and device."
    def new_empty(self, *sizes: rushlight.ops.creation.Sizes, size: rushlight.ops.creation.Sizes | None = ..., **options: typing.Unpack[rushlight.ops.creation.Options]) -> Tensor:
        "`empty` with this tensor's dtype and device."
    def new_empty_strided(self, size: collections.abc.Sequence[builtins.int], stride: collections.abc.Sequence[builtins.int], **options: typing.Unpack[rushlight.ops.creation.Options]) -> Tensor:
        "`empty_strided` with this tensor's dtype and device."
    def new_full(self, size: collections.abc.Sequence[builtins.int], fill_value: Tensor | builtins.complex, **options: typing.Unpack[rushlight.ops.creation.Options]) -> Tensor:
        "`full` with this tensor's dtype and device."
    def new_ones(self, *sizes: rushlight.ops.creation.Sizes, size: rushlight.ops.creation.Sizes | None = ..., **options: typing.Unpack[rushlight.ops.creation.Options]) -> Tensor:
        "`ones` with this tensor's dtype and device."
    def new_tensor(self, data: typing.Any, *, dtype: rushlight.runtime.dtypes.dtype | None = ..., device: rushlight.runtime.devices.DeviceLike = ..., requires_grad: builtins.bool = ..., pin_memory: builtins.bool = ...) -> Tensor:
        "`tensor` with this tensor's dtype and device."
    def new_zeros(self, *sizes: rushlight.ops.creation.Sizes, size: rushlight.ops.creation.Sizes | None = ..., **options: typing.Unpack[rushlight.ops.creation.Options]) -> Tensor:
        "`zeros` with this tensor's dtype and device."
    def nextafter(self, other: Tensor) -> Tensor:
        'The floating-point number next to `input`, in the direction of `other`.'
    def nextafter_(self, other: Tensor) -> typing.Self:
        'The floating-point number next to `input`, in the direction of `other`. In place.'
    def nonzero(self, *, as_tuple: builtins.bool = ...) -> typing.Any:
        'The coordinates of the elements that are not zero, a row each; or, `as_tuple`, a vector per dimension.'
    def nonzero_static(self, *, size: builtins.int, fill_value: builtins.int = ...) -> Tensor:
        '`nonzero`, cut or padded with `fill_value` to `size` rows.'
    def norm(self, p: builtins.float | builtins.str | None = ..., dim: rushlight.ops.norms.Dims = ..., keepdim: builtins.bool = ..., dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The vector norm of order `p`, the Frobenius norm ("fro"), or the sum of a matrix\'s singular values ("nuc").'
    def normal_(self, mean: builtins.float = ..., std: builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ...) -> Tensor:
        'Fill with normal variates. Each part of a complex one has half the variance.'
    def not_equal(self, other: Tensor | builtins.complex) -> Tensor:
        '`input != other`.'
    def not_equal_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input != other`. In place.'
    def numel(self) -> builtins.int:
        'The number of elements.'
    def numpy(self, *, force: builtins.bool = ...) -> typing.Any:
        "A NumPy array that shares this tensor's memory. `force` allows a tensor with history, or on a GPU."
    def orgqr(self, input2: Tensor) -> Tensor:
        'The first columns of the product of the Householder reflectors in `input`, whose factors are `input2`.'
    def ormqr(self, input2: Tensor, input3: Tensor, left: builtins.bool = ..., transpose: builtins.bool = ...) -> Tensor:
        '`Q @ input3` or `input3 @ Q`, where `Q` is the whole product that `orgqr` describes, or its adjoint.'
    def outer(self, vec2: Tensor) -> Tensor:
        'The matrix of the products of each element of one vector with each of another.'
    def permute(self, *order: rushlight.ops.views.Sizes, dims: collections.abc.Sequence[builtins.int] | None = ...) -> Tensor:
        'A view with the dimensions in the given order.'
    def pin_memory(self) -> Tensor:
        'This tensor in page-locked memory, from which a `non_blocking` copy to a GPU returns at once.'
    def pinverse(self, rcond: builtins.float = ...) -> Tensor:
        'The Moore-Penrose pseudo-inverse. Singular values below `rcond` times the largest count as zero.'
    def polygamma(self, n: builtins.int) -> Tensor:
        'The `n`th derivative of `digamma`.'
    def polygamma_(self, n: builtins.int) -> typing.Self:
        'The `n`th derivative of `digamma`. In place.'
    def positive(self) -> Tensor:
        '`input` itself.'
    def pow(self, exponent: Tensor | builtins.complex) -> Tensor:
        '`input ** exponent`.'
    def pow_(self, exponent: Tensor | builtins.complex) -> typing.Self:
        '`input ** exponent`. In place.'
    def prelu(self, weight: Tensor) -> Tensor:
        '`input` above zero and `weight * input` below, with one weight in all or one for each channel.'
    def prod(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The product along a dimension, or of all elements. Integers and booleans give int64.'
    def put(self, index: Tensor, source: Tensor, accumulate: builtins.bool = ...) -> Tensor:
        'The inverse of `take`: a copy with `source` written or added at positions of the flattened tensor.'
    def put_(self, index: Tensor, source: Tensor, accumulate: builtins.bool = ...) -> typing.Self:
        'The inverse of `take`: a copy with `source` written or added at positions of the flattened tensor. In place.'
    def q_per_channel_axis(self) -> builtins.int:
        'The dimension whose indices are the channels.'
    def q_per_channel_scales(self) -> Tensor:
        'The scale of each channel.'
    def q_per_channel_zero_points(self) -> Tensor:
        'The zero point of each channel.'
    def q_scale(self) -> builtins.float:
        'The scale of a tensor that is quantized as a whole.'
    def q_zero_point(self) -> builtins.int:
        'The integer that stands for zero in a tensor that is quantized as a whole.'
    def qr(self, some: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        '`Q` with orthonormal columns and an upper triangle `R`, whose product is `input`: the older `linalg.qr`.'
    def quantile(self, q: Tensor | builtins.float, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ...) -> Tensor:
        'The values that fractions `q` of the elements lie below. A vector `q` adds a first dimension.'
    def rad2deg(self) -> Tensor:
        'Radians as degrees.'
    def rad2deg_(self) -> typing.Self:
        'Radians as degrees. In place.'
    def random_(self, *bounds: builtins.int | None, to: typing.Any = ..., generator: rushlight.ops.generators.Generator | None = ..., **bound: builtins.int) -> Tensor:
        'Fill with integers: `random_(to)` in [0, to), and `random_(from, to)` in [from, to).'
    def ravel(self) -> Tensor:
        'The elements as a contiguous vector: a view if they are contiguous already.'
    @builtins.property
    def real(self) -> Tensor:
        'A view of the real parts.'
    def reciprocal(self) -> Tensor:
        '`1 / input`.'
    def reciprocal_(self) -> typing.Self:
        '`1 / input`. In place.'
    def record_stream(self, stream: typing.Any) -> None:
        'Say that a stream other than the one it was made on uses this tensor, so that its memory outlasts that work.'
    def relu(self) -> Tensor:
        '`max(input, 0)`.'
    def relu_(self) -> typing.Self:
        '`max(input, 0)`. In place.'
    def remainder(self, other: Tensor | builtins.complex) -> Tensor:
        '`input % other`, as in Python: it has the sign of `other`.'
    def remainder_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input % other`, as in Python: it has the sign of `other`. In place.'
    def renorm(self, p: builtins.float, dim: builtins.int, maxnorm: builtins.float) -> Tensor:
        'Scale down each slice along `dim` whose norm of order `p` exceeds `maxnorm`.'
    def renorm_(self, p: builtins.float, dim: builtins.int, maxnorm: builtins.float) -> typing.Self:
        'Scale down each slice along `dim` whose norm of order `p` exceeds `maxnorm`. In place.'
    def repeat(self, *sizes: rushlight.ops.rearranging.Sizes, repeats: rushlight.ops.rearranging.Sizes | None = ...) -> Tensor:
        'Copies of this tensor side by side, the given number along each dimension. Extra counts add leading ones.'
    def repeat_interleave(self, repeats: Tensor | builtins.int | None = ..., dim: builtins.int | None = ..., *, output_size: builtins.int | None = ...) -> Tensor:
        'Repeat each position along `dim` (by default, each element) one count of times, or each its own count.'
    def reshape(self, *sizes: rushlight.ops.views.Sizes, shape: rushlight.ops.views.Sizes | None = ...) -> Tensor:
        'The same elements in another shape: a view if the strides allow, and otherwise a copy. One size may be -1.'
    def reshape_as(self, other: Tensor) -> Tensor:
        '`reshape` to the shape of `other`.'
    def resize(self, *sizes: rushlight.ops.shapes.Sizes) -> Tensor:
        'An old name for `reshape`.'
    def resize_(self, *sizes: rushlight.ops.memory.Sizes, size: rushlight.ops.memory.Sizes | None = ..., memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        'Read the same storage as a packed tensor of another shape. If that takes more, the new part is not set.'
    def resize_as(self, tensor: Tensor) -> Tensor:
        'An old name for `reshape_as`.'
    def resize_as_(self, the_template: Tensor, *, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`resize_` to the shape of another tensor.'
    def resolve_conj(self) -> Tensor:
        '`input` itself: conjugation is never left pending.'
    def resolve_neg(self) -> Tensor:
        '`input` itself: negation is never left pending.'
    def roll(self, shifts: rushlight.ops.rearranging.Sizes, dims: rushlight.ops.rearranging.Sizes | None = ...) -> Tensor:
        'A copy shifted along each dimension, wrapping around. With no dimensions it is shifted as if flattened.'
    def rot90(self, k: builtins.int = ..., dims: collections.abc.Sequence[builtins.int] = ...) -> Tensor:
        'A copy turned `k` quarter turns, from the first of two dimensions toward the second.'
    def round(self, *, decimals: builtins.int = ...) -> Tensor:
        'Round each element to the nearest number with so many decimals; at a tie, to the even one.'
    def round_(self, *, decimals: builtins.int = ...) -> typing.Self:
        'Round each element to the nearest number with so many decimals; at a tie, to the even one. In place.'
    def row_indices(self) -> Tensor:
        'The row of each entry of a CSC tensor.'
    def rsqrt(self) -> Tensor:
        '`1 / sqrt(input)`.'
    def rsqrt_(self) -> typing.Self:
        '`1 / sqrt(input)`. In place.'
    def scatter(self, dim: builtins.int, index: Tensor, src: Tensor | builtins.complex | None = ..., *, value: builtins.complex | None = ..., reduce: builtins.str | None = ...) -> Tensor:
        'The inverse of `gather`: a copy with `src` or `value` written at `index`. `reduce` may be "add" or "multiply".'
    def scatter_(self, dim: builtins.int, index: Tensor, src: Tensor | builtins.complex | None = ..., *, value: builtins.complex | None = ..., reduce: builtins.str | None = ...) -> typing.Self:
        'The inverse of `gather`: a copy with `src` or `value` written at `index`. `reduce` may be "add" or "multiply". In place.'
    def scatter_add(self, dim: builtins.int, index: Tensor, src: Tensor) -> Tensor:
        'A copy with `src` added at `index`, which is laid out as for `gather`.'
    def scatter_add_(self, dim: builtins.int, index: Tensor, src: Tensor) -> typing.Self:
        'A copy with `src` added at `index`, which is laid out as for `gather`. In place.'
    def scatter_reduce(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> Tensor:
        '`scatter` that combines by "sum", "prod", "mean", "amax" or "amin". Ties share the gradient.'
    def scatter_reduce_(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> typing.Self:
        '`scatter` that combines by "sum", "prod", "mean", "amax" or "amin". Ties share the gradient. In place.'
    def select(self, dim: builtins.int, index: builtins.int) -> Tensor:
        'A view of one position along a dimension, without that dimension.'
    def select_scatter(self, src: Tensor, dim: builtins.int, index: builtins.int) -> Tensor:
        'A copy with `src` at one position along a dimension.'
    def set_(self, source: Tensor | rushlight.ops.storages.TypedStorage | rushlight.ops.storages.UntypedStorage | None = ..., storage_offset: builtins.int = ..., size: collections.abc.Sequence[builtins.int] | None = ..., stride: collections.abc.Sequence[builtins.int] | None = ...) -> Tensor:
        'Make this tensor a view of a tensor or a storage: all of it, or the given part. With no source, make it empty.'
    def sgn(self) -> Tensor:
        '`sign`, extended to complex numbers as `x / abs(x)`.'
    def sgn_(self) -> typing.Self:
        '`sign`, extended to complex numbers as `x / abs(x)`. In place.'
    def share_memory_(self) -> Tensor:
        'Move the storage to memory that child processes share.'
    def short(self, memory_format: rushlight.ops.formats.memory_format | None = ...) -> Tensor:
        '`to(int16)`.'
    def sigmoid(self) -> Tensor:
        '`1 / (1 + exp(-input))`.'
    def sigmoid_(self) -> typing.Self:
        '`1 / (1 + exp(-input))`. In place.'
    def sign(self) -> Tensor:
        '-1, 0 or 1 by the sign of each element; 0 for NaN.'
    def sign_(self) -> typing.Self:
        '-1, 0 or 1 by the sign of each element; 0 for NaN. In place.'
    def signbit(self) -> Tensor:
        'Whether each element is negative, or negative zero.'
    def sin(self) -> Tensor:
        'The sine of each element.'
    def sin_(self) -> typing.Self:
        'The sine of each element. In place.'
    def sinc(self) -> Tensor:
        '`sin(pi x) / (pi x)`, and 1 at zero.'
    def sinc_(self) -> typing.Self:
        '`sin(pi x) / (pi x)`, and 1 at zero. In place.'
    def sinh(self) -> Tensor:
        'The hyperbolic sine of each element.'
    def sinh_(self) -> typing.Self:
        'The hyperbolic sine of each element. In place.'
    @typing.overload
    def size(self, dim: None = ...) -> rushlight.runtime.layouts.Size:
        'The shape, or the length of one dimension.'
    @typing.overload
    def size(self, dim: builtins.int) -> builtins.int:
        'The shape, or the length of one dimension.'
    def slice_scatter(self, src: Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ...) -> Tensor:
        'A copy with `src` at `start:end:step` along a dimension.'
    def slogdet(self) -> rushlight.ops.return_types.NamedResult:
        "The determinant's sign, and the logarithm of its magnitude."
    def smm(self, mat: Tensor) -> Tensor:
        'This sparse matrix times a dense one, as a COO tensor.'
    def softmax(self, dim: builtins.int, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        '`exp(x) / sum(exp(x))` along a dimension, after converting to `dtype` if one is given.'
    def sort(self, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool | None = ...) -> rushlight.ops.return_types.NamedResult:
        'The sorted `values` along a dimension and their `indices`. Ties keep their order, whatever `stable` says.'
    def sparse_dim(self) -> builtins.int:
        'How many leading dimensions are sparse.'
    def sparse_mask(self, mask: Tensor) -> Tensor:
        "This tensor's elements at the entries of a sparse `mask`, in that one's layout."
    def sparse_resize_(self, size: collections.abc.Sequence[builtins.int], sparse_dim: builtins.int, dense_dim: builtins.int) -> Tensor:
        "Change a COO tensor's shape. One that has entries can only grow."
    def sparse_resize_and_clear_(self, size: collections.abc.Sequence[builtins.int], sparse_dim: builtins.int, dense_dim: builtins.int) -> Tensor:
        "Drop a COO tensor's entries and change its shape."
    def split(self, split_size: rushlight.ops.slicing.Sizes, dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        'Views of consecutive pieces along a dimension: of the given lengths, or of one length with a shorter last.'
    def split_with_sizes(self, split_sizes: collections.abc.Sequence[builtins.int], dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        'Views of consecutive pieces of the given lengths along a dimension.'
    def sqrt(self) -> Tensor:
        'The square root of each element.'
    def sqrt_(self) -> typing.Self:
        'The square root of each element. In place.'
    def square(self) -> Tensor:
        '`input ** 2`.'
    def square_(self) -> typing.Self:
        '`input ** 2`. In place.'
    def squeeze(self, *dims: rushlight.ops.views.Sizes, dim: rushlight.ops.views.Dims = ...) -> Tensor:
        'Drop dimensions of length 1: all of them, or those among the given ones.'
    def squeeze_(self, *dims: rushlight.ops.views.Sizes, dim: rushlight.ops.views.Dims = ...) -> typing.Self:
        'Drop dimensions of length 1: all of them, or those among the given ones. In place.'
    def sspaddmm(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.complex = ..., alpha: builtins.complex = ...) -> Tensor:
        '`beta * self + alpha * mat1.smm(mat2)`, for a sparse `self`.'
    def std(self, dim: rushlight.ops.statistics.Dims = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ...) -> Tensor:
        'The square root of `var`. Where it is zero, so is its gradient.'
    def stft(self, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: Tensor | None = ..., center: builtins.bool = ..., pad_mode: builtins.str = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., return_complex: builtins.bool | None = ..., align_to_window: builtins.bool | None = ...) -> Tensor:
        'The transforms of overlapping, windowed frames of a signal or a batch of them, as [..., frequency, frame].'
    def storage(self) -> rushlight.ops.storages.TypedStorage:
        'All the memory that this tensor is a view of, as elements of its dtype.'
    def storage_offset(self) -> builtins.int:
        'How many elements into its storage this tensor starts.'
    def storage_type(self) -> typing.Any:
        "The storage type of this tensor's dtype, such as `FloatStorage`."
    @typing.overload
    def stride(self, dim: None = ...) -> builtins.tuple[builtins.int, ...]:
        'How many elements apart in memory neighbours are: along every dimension, or along one.'
    @typing.overload
    def stride(self, dim: builtins.int) -> builtins.int:
        'How many elements apart in memory neighbours are: along every dimension, or along one.'
    def sub(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> Tensor:
        '`input - alpha * other`.'
    def sub_(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> typing.Self:
        '`input - alpha * other`. In place.'
    def subtract(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> Tensor:
        '`input - alpha * other`.'
    def subtract_(self, other: Tensor | builtins.complex, _tensor: Tensor | None = ..., *, alpha: builtins.complex = ...) -> typing.Self:
        '`input - alpha * other`. In place.'
    def sum(self, dim: rushlight.ops.reductions.Dims = ..., keepdim: builtins.bool = ..., *, dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The sum over the given dimensions, or over all. Integers and booleans sum to int64.'
    def sum_to_size(self, *size: rushlight.ops.reductions.Sizes) -> Tensor:
        "Sum over the dimensions along which a tensor of shape `size` would be broadcast to this one's."
    def svd(self, some: builtins.bool = ..., compute_uv: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        '`U`, `S` and `V` with `input == U @ diag(S) @ V.mH`: the older `linalg.svd`. Vectors not computed are zeros.'
    def swapaxes(self, axis0: builtins.int, axis1: builtins.int) -> Tensor:
        "`transpose`, under NumPy's name."
    def swapaxes_(self, axis0: builtins.int, axis1: builtins.int) -> typing.Self:
        "`transpose`, under NumPy's name. In place."
    def swapdims(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        'A view with two dimensions swapped.'
    def swapdims_(self, dim0: builtins.int, dim1: builtins.int) -> typing.Self:
        'A view with two dimensions swapped. In place.'
    def t(self) -> Tensor:
        'A matrix transposed; a tensor of fewer dimensions as it is.'
    def t_(self) -> typing.Self:
        'A matrix transposed; a tensor of fewer dimensions as it is. In place.'
    def take(self, index: Tensor) -> Tensor:
        'The elements at the given positions of the flattened tensor, in the shape of `index`.'
    def take_along_dim(self, indices: Tensor, dim: builtins.int | None = ...) -> Tensor:
        '`gather` in which the other dimensions broadcast. Without `dim`, both tensors are flattened.'
    def tan(self) -> Tensor:
        'The tangent of each element.'
    def tan_(self) -> typing.Self:
        'The tangent of each element. In place.'
    def tanh(self) -> Tensor:
        'The hyperbolic tangent of each element.'
    def tanh_(self) -> typing.Self:
        'The hyperbolic tangent of each element. In place.'
    def tensor_split(self, indices_or_sections: Tensor | rushlight.ops.stacking.Sizes | None = ..., dim: builtins.int = ..., *, sections: builtins.int | None = ..., indices: collections.abc.Sequence[builtins.int] | None = ...) -> builtins.tuple[Tensor, ...]:
        'Views along a dimension: of a number of pieces that differ in length by at most 1, or cut at given indices.'
    def tile(self, *sizes: rushlight.ops.rearranging.Sizes, dims: rushlight.ops.rearranging.Sizes | None = ...) -> Tensor:
        '`repeat`, where missing leading counts are 1.'
    def to(self, *args: typing.Any, device: rushlight.runtime.devices.DeviceLike = ..., dtype: rushlight.runtime.dtypes.dtype | None = ..., non_blocking: builtins.bool = ..., copy: builtins.bool = ..., memory_format: rushlight.ops.formats.memory_format | None = ..., tensor: Tensor | None = ...) -> Tensor:
        'This tensor with another device, dtype or format: `to(dtype)`, `to(device, dtype)` or `to(other_tensor)`.'
    def to_dense(self, dtype: typing.Any = ..., *, masked_grad: builtins.bool | None = ...) -> Tensor:
        'This tensor in the strided layout. Unless `masked_grad` is False, only stored elements get a gradient.'
    def to_sparse(self, sparse_dim: builtins.int | None = ..., *, layout: rushlight.ops.formats.layout | None = ..., blocksize: typing.Any = ..., dense_dim: builtins.int | None = ...) -> Tensor:
        'This tensor in a sparse layout, by default COO. Dimensions after the first `sparse_dim` stay dense.'
    def to_sparse_coo(self) -> Tensor:
        'This tensor as a list of coordinates and values.'
    def to_sparse_csc(self, dense_dim: builtins.int | None = ...) -> Tensor:
        'This matrix with compressed columns.'
    def to_sparse_csr(self, dense_dim: builtins.int | None = ...) -> Tensor:
        'This matrix with compressed rows.'
    def tolist(self) -> typing.Any:
        'The elements as nested lists of Python numbers.'
    def topk(self, k: builtins.int, dim: builtins.int = ..., largest: builtins.bool = ..., sorted: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        'The `k` largest or smallest `values` along a dimension and their `indices`. They always come sorted.'
    def trace(self) -> Tensor:
        "The sum of a matrix's diagonal."
    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        'A view with two dimensions swapped.'
    def transpose_(self, dim0: builtins.int, dim1: builtins.int) -> typing.Self:
        'A view with two dimensions swapped. In place.'
    def triangular_solve(self, A: Tensor, upper: builtins.bool = ..., transpose: builtins.bool = ..., unitriangular: builtins.bool = ...) -> rushlight.ops.return_types.NamedResult:
        'The solution of `A @ X == input` (or of `A.mT`), and a copy of `A`: the older `linalg.solve_triangular`.'
    def tril(self, diagonal: builtins.int = ...) -> Tensor:
        'Each matrix with the elements above the given diagonal set to zero.'
    def tril_(self, diagonal: builtins.int = ...) -> typing.Self:
        'Each matrix with the elements above the given diagonal set to zero. In place.'
    def triu(self, diagonal: builtins.int = ...) -> Tensor:
        'Each matrix with the elements below the given diagonal set to zero.'
    def triu_(self, diagonal: builtins.int = ...) -> typing.Self:
        'Each matrix with the elements below the given diagonal set to zero. In place.'
    def true_divide(self, other: Tensor | builtins.complex) -> Tensor:
        '`input / other`.'
    def true_divide_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input / other`. In place.'
    def trunc(self) -> Tensor:
        'Round each element toward zero.'
    def trunc_(self) -> typing.Self:
        'Round each element toward zero. In place.'
    def type(self, dtype: typing.Any = ..., non_blocking: builtins.bool = ..., *, memory_format: rushlight.ops.formats.memory_format | None = ...) -> typing.Any:
        'This tensor converted to a dtype or tensor type. With no argument, its type\'s name: "torch.FloatTensor".'
    def type_as(self, other: Tensor) -> Tensor:
        'This tensor with the dtype and device of `other`.'
    def unbind(self, dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        'A view of each position along a dimension.'
    def unflatten(self, dim: builtins.int, sizes: collections.abc.Sequence[builtins.int]) -> Tensor:
        'A view with one dimension split into several, one of whose sizes may be -1.'
    def unfold(self, dimension: builtins.int, size: builtins.int, step: builtins.int) -> Tensor:
        'A view of the windows of `size` positions, `step` apart, along a dimension. They run along a new last one.'
    def uniform_(self, a: builtins.float = ..., to: builtins.float = ..., *, generator: rushlight.ops.generators.Generator | None = ..., **bound: builtins.float) -> Tensor:
        'Fill with numbers spread evenly over [a, to). The lower bound may also be given as `from`.'
    def unique(self, sorted: builtins.bool = ..., return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ...) -> typing.Any:
        'The distinct elements, or slices along `dim`, always sorted. No NaN equals another.'
    def unique_consecutive(self, return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ...) -> typing.Any:
        '`unique` without sorting: one element or slice for each run of equal ones.'
    def unsafe_chunk(self, chunks: builtins.int, dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        '`chunk`, whose pieces are always safe to write to.'
    def unsafe_split(self, split_size: builtins.int, dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        '`split`, whose pieces are always safe to write to.'
    def unsafe_split_with_sizes(self, split_sizes: collections.abc.Sequence[builtins.int], dim: builtins.int = ...) -> builtins.tuple[Tensor, ...]:
        '`split_with_sizes`, whose pieces are always safe to write to.'
    def unsqueeze(self, dim: builtins.int) -> Tensor:
        'Insert a dimension of length 1.'
    def unsqueeze_(self, dim: builtins.int) -> typing.Self:
        'Insert a dimension of length 1. In place.'
    def untyped_storage(self) -> rushlight.ops.storages.UntypedStorage:
        'All the bytes of the memory that this tensor is a view of.'
    def values(self) -> Tensor:
        'The stored values, with their history. A COO tensor must be coalesced.'
    def var(self, dim: rushlight.ops.statistics.Dims = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ...) -> Tensor:
        'The sum of squared deviations from the mean, divided by the count less `correction` (1 unless told).'
    def vdot(self, other: Tensor) -> Tensor:
        'The dot product of two vectors, of which the first is conjugated.'
    def view(self, *sizes: typing.Any, size: rushlight.ops.views.Sizes | None = ..., dtype: rushlight.runtime.dtypes.dtype | None = ...) -> Tensor:
        'The same memory in another shape, one of whose sizes may be -1, or as another dtype.'
    def view_as(self, other: Tensor) -> Tensor:
        '`view` with the shape of `other`.'
    def vsplit(self, indices_or_sections: rushlight.ops.stacking.Sizes) -> builtins.tuple[Tensor, ...]:
        '`tensor_split` along dimension 0. Sections must be equal.'
    def where(self, condition: Tensor, other: Tensor | builtins.complex) -> Tensor:
        'This tensor where the condition holds, and `other` elsewhere.'
    def xlogy(self, other: Tensor | builtins.complex) -> Tensor:
        '`input * log(other)`, and zero where `input` is zero.'
    def xlogy_(self, other: Tensor | builtins.complex) -> typing.Self:
        '`input * log(other)`, and zero where `input` is zero. In place.'
    def zero_(self) -> Tensor:
        'Set every element to zero.'
