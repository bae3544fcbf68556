"""The orthogonal and spectral factorisations, by cuSOLVER, which overwrites column-major copies.

A batch of small matrices goes to Jacobi's method in one call. Otherwise, or if that fails, they take turns.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight.codegen import Complex, Index, Pointer, Type, Value, int32, report, select, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.codegen.maths import isfinite
from rushlight.kernels.cuda import copy, pointwise
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.cuda.matrices import column_major, count_of, items, plan_band, transposed
from rushlight.kernels.formulas import Formula
from rushlight.kernels.operands import divide
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import cublas, cusolver, driver
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run, nothing
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_LARGEST_JACOBI = 32  # that cuSOLVER takes in a batch
_JACOBI_GROUP = 1 << 15  # keeps the length of the workspace within 32 bits


def _room(layout: Layout) -> Storage:
    return Storage.on(layout.device, layout.nbytes)


def _finite(value: Value) -> Value:
    for part in value.parts:  # the iterations might never end
        report(~isfinite(part))
    return value


def _refusing(info: Value) -> Value:
    report(info != 0)
    return info


def _conjugate(value: Value) -> Value:
    return value.conjugate()


def _plan_formula(function: Callable[[Value], Value], target: Layout, source: Layout) -> Run:
    return pointwise.plan(Formula(function, (source.dtype.element,)), [target], [source])


def _statuses(a: Layout) -> tuple[Layout, Run]:
    """The layout of each matrix's `info`, and a run that waits for them and tells whether any is a failure."""
    infos = a.new((count_of(a),), dtypes.int32)
    check = _plan_formula(_refusing, infos, infos)
    return infos, lambda address: check(address, address)


def _groups(a: Layout, *operands: tuple[int, Layout]) -> Iterator[tuple[int, list[int]]]:
    sizes = (min(_JACOBI_GROUP, rest) for rest in range(count_of(a), 0, -_JACOBI_GROUP))
    return zip(sizes, items(count_of(a), *operands, group=_JACOBI_GROUP))


def _suits_jacobi(a: Layout) -> bool:
    return count_of(a) > 1 and max(a.shape[-2:]) <= _LARGEST_JACOBI


def _job(wants_vectors: Any) -> int:
    return cusolver.CUSOLVER_EIG_MODE_VECTOR if wants_vectors else cusolver.CUSOLVER_EIG_MODE_NOVECTOR


def _plan_reflectors(packed: Layout, taus: Layout, a: Layout) -> Run:
    """`packed` is column-major, and may have more columns than `a`."""
    (rows, columns), geqrf = a.shape[-2:], cusolver.Routine("geqrf", packed)
    fill = copy.plan(packed.viewed(a.shape, packed.strides), a)

    def run(matrices: int, factors: int, source: int) -> None:
        fill(matrices, source)
        (work, length), info = geqrf.workspace(rows, columns, matrices, rows), Storage.on(a.device, int32.size)
        for matrix, tau in items(count_of(a), (matrices, packed), (factors, taus)):
            geqrf(rows, columns, matrix, rows, tau, work.address, length, info.address)

    return run


def _plan_geqrf(packed: Layout, taus: Layout, a: Layout) -> Run:
    wanted = [column_major(a), taus, a]
    return through_copies(_plan_reflectors(*wanted), [packed, taus, a], wanted)


def _plan_qr(q: Layout | None, r: Layout, a: Layout, mode: str) -> Run:
    (*batch, rows, columns), size = a.shape, r.shape[-2]
    packed, taus = column_major(a, max(columns, size)), a.new((*batch, min(rows, columns)))
    reflect, orgqr = _plan_reflectors(packed, taus, a), cusolver.Routine("orgqr", packed)
    take_r = plan_band(r, packed.viewed(r.shape, packed.strides), 0, columns)
    take_q, shape = q and copy.plan(q, packed.viewed(q.shape, packed.strides)), (rows, size, taus.shape[-1])

    def run(q: int, r: int, source: int) -> None:
        matrices, factors = _room(packed), _room(taus)
        reflect(matrices.address, factors.address, source)
        take_r(r, matrices.address)
        if take_q:
            work, length = orgqr.workspace(*shape, matrices.address, rows, factors.address)
            info = Storage.on(a.device, int32.size)
            for matrix, tau in items(count_of(a), (matrices.address, packed), (factors.address, taus)):
                orgqr(*shape, matrix, rows, tau, work.address, length, info.address)
            take_q(q, matrices.address)

    return run


def _plan_direct_svd(u: Layout | None, s: Layout, vh: Layout | None, a: Layout) -> Run:
    (rows, columns), packed, (infos, fails) = a.shape[-2:], column_major(a), _statuses(a)
    wanted = [u and column_major(u), s, vh and column_major(vh)]
    gesvd, fill = cusolver.Routine("gesvd", u or a), _plan_formula(_finite, packed, a)
    job = ord("N" if u is None else "A" if u.shape[-1] > columns else "S")

    def run(u: int, s: int, vh: int, source: int) -> int | None:
        matrices, statuses = _room(packed), _room(infos)
        if fill(matrices.address, source):
            return 1
        work, length = gesvd.workspace(rows, columns)
        operands = (matrices.address, packed), (statuses.address, infos), *zip((u, s, vh), wanted)
        for matrix, info, left, values, right in items(count_of(a), *operands):
            results = values, left, rows, right, columns
            gesvd(job, job, rows, columns, matrix, rows, *results, work.address, length, None, info)
        return fails(statuses.address)

    return through_copies(run, [u, s, vh, a], [*wanted, a], outputs=3)


def _plan_jacobi_svd(u: Layout | None, s: Layout, vh: Layout | None, a: Layout) -> Run:
    """It needs room for all the vectors, wanted or not, and gives `v`."""
    (*batch, rows, columns), packed, (infos, fails) = a.shape, column_major(a), _statuses(a)
    held = packed, column_major(a, rows), a.new((*batch, columns, columns)), infos
    gesvdj, fill = cusolver.Routine("gesvdjBatched", a), _plan_formula(_finite, packed, a)
    take_u = u and copy.plan(u, held[1].viewed(u.shape, held[1].strides))
    take_vh = vh and _plan_formula(_conjugate, vh, held[2])

    def run(u: int, values: int, vh: int, source: int) -> int | None:
        buffers = [_room(each) for each in held]
        matrices, lefts, rights, statuses = addresses = [each.address for each in buffers]
        if fill(matrices, source):
            return 1
        for count, (matrix, left, right, info, own) in _groups(a, *zip(addresses, held), (values, s)):
            arguments = _job(take_u), rows, columns, matrix, rows, own, left, rows, right, columns
            with cusolver.settings("GesvdjInfo") as settings:
                work, length = gesvdj.workspace(*arguments, after=(settings, count))
                gesvdj(*arguments, work.address, length, info, settings, count)
        if take_u and take_vh:
            take_u(u, lefts)
            take_vh(vh, rights)
        return fails(statuses)

    return run


def _with_second_try(first: Run, second: Run) -> Run:
    return lambda *addresses: first(*addresses) and second(*addresses)


def _plan_svd(u: Layout | None, s: Layout, vh: Layout | None, a: Layout, vectors: bool, full: bool) -> Run:
    if a.shape[-2] < a.shape[-1]:  # cuSOLVER takes only tall matrices
        run = _plan_svd(vh and transposed(vh), s, u and transposed(u), transposed(a), vectors, full)
        return lambda u, s, vh, a: run(vh, s, u, a)
    direct = _plan_direct_svd(u, s, vh, a)
    return _with_second_try(_plan_jacobi_svd(u, s, vh, a), direct) if _suits_jacobi(a) else direct


def _plan_eigh(w: Layout, v: Layout | None, a: Layout, vectors: bool, triangle: str) -> Run:
    size, packed, (infos, fails) = a.shape[-1], column_major(a), _statuses(a)
    form = _job(vectors), cublas.CUBLAS_FILL_MODE_UPPER if triangle == "U" else cublas.CUBLAS_FILL_MODE_LOWER, size
    syevd, syevj = cusolver.Routine("syevd", a), cusolver.Routine("syevjBatched", a)
    fill, take = copy.plan(packed, a), v and copy.plan(v, packed)

    def direct(*operands: tuple[int, Layout]) -> None:
        work, length = syevd.workspace(*form, operands[0][0], size, operands[1][0])
        for matrix, values, info in items(count_of(a), *operands):
            syevd(*form, matrix, size, values, work.address, length, info)

    def jacobi(*operands: tuple[int, Layout]) -> None:
        for count, (matrix, values, info) in _groups(a, *operands):
            with cusolver.settings("SyevjInfo") as settings:
                work, length = syevj.workspace(*form, matrix, size, values, after=(settings, count))
                syevj(*form, matrix, size, values, work.address, length, info, settings, count)

    def by(method: Callable[..., None]) -> Run:
        def run(values: int, vectors: int, source: int) -> int | None:
            matrices, statuses = _room(packed), _room(infos)
            fill(matrices.address, source)
            method((matrices.address, packed), (values, w), (statuses.address, infos))
            if take:
                take(vectors, matrices.address)
            return fails(statuses.address)

        return run

    return _with_second_try(by(jacobi), by(direct)) if _suits_jacobi(a) else by(direct)


@gpu_kernel
def unpack_pairs(
    total: Index, size: Index, vectors: Pointer, values: Pointer, packed: Pointer, *, element: Type
) -> None:
    """A real matrix's two conjugate eigenvectors come as the first one's real and imaginary parts."""
    with when(grid_thread() < total):
        line, column = divide(grid_thread(), size)
        matrix, row = divide(line, size)
        side = values[matrix * size + column].imag
        real = packed.cast(element.component) + ((matrix * size + column) * size + row - select(side < 0, size, 0))
        imaginary = real[select((side < 0) | (side > 0), size, 0)]
        vectors[grid_thread()] = Complex(real[0], select(side < 0, -imaginary, select(side > 0, imaginary, 0)))


def _plan_eigenvectors(v: Layout, packed: Layout) -> Run:
    if not packed.dtype.is_complex:
        return prepare(unpack_pairs, v.device, blocks_for(v.numel), v.numel, v.shape[-1], element=v.dtype.element)
    move = copy.plan(v, packed)
    return lambda target, values, source: move(target, source)


def _plan_eig(w: Layout, v: Layout | None, a: Layout, vectors: bool) -> Run:
    size, packed, (infos, fails), gpu = a.shape[-1], column_major(a), _statuses(a), driver.gpu(a.device.index)
    fill, own_type, complex_type = (
        _plan_formula(_finite, packed, a),
        *(cusolver.DATA_TYPES[each.dtype] for each in (a, w)),
    )
    take = _plan_eigenvectors(v, packed) if v else nothing

    def run(values: int, target: int, source: int) -> int | None:
        matrices, found, statuses = _room(packed), _room(packed), _room(infos)
        if fill(matrices.address, source):
            return 1
        with cusolver.settings("Params") as settings:
            form = cusolver.handle(gpu), settings, _job(False), _job(vectors), size

            def arguments(matrix: int, own: int, right: int) -> tuple[int, ...]:
                return *form, own_type, matrix, size, complex_type, own, *(own_type, right, size) * 2, own_type

            on_gpu, on_host = ctypes.c_size_t(), ctypes.c_size_t()
            first = arguments(matrices.address, values, found.address)
            cusolver.library.DnXgeev_bufferSize(*first, ctypes.byref(on_gpu), ctypes.byref(on_host))
            work, host_work = Storage.on(a.device, max(on_gpu.value, 1)), Storage(max(on_host.value, 1))
            operands = (matrices.address, packed), (values, w), (found.address, packed), (statuses.address, infos)
            for *own, info in items(count_of(a), *operands):
                cusolver.library.DnXgeev(
                    *arguments(*own), work.address, on_gpu.value, host_work.address, on_host.value, info
                )
                gpu.stream().synchronize()  # the host's workspace is in use until then
        return fails(statuses.address) or take(target, values, found.address)

    return run


_PLANNERS: dict[str, Callable[..., Run]] = {
    "qr": _plan_qr,
    "geqrf": _plan_geqrf,
    "svd": _plan_svd,
    "eigh": _plan_eigh,
    "eig": _plan_eig,
}


def plan(routine: str, outputs: Sequence[Layout | None], a: Layout, **options: Any) -> Run:
    """The run takes the outputs' addresses and then the operand's. It returns 1 if the routine fails."""
    if a.numel:
        return _PLANNERS[routine](*outputs, a, **options)
    # The only result with elements is a whole basis, and any will do.
    ((number, basis),) = [(number, each) for number, each in enumerate(outputs) if each and each.numel]
    identity = plan_band(basis, int, 0, 0)
    return lambda *addresses: identity(addresses[number], 1)
