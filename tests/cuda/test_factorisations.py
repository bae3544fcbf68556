"""The teams' kernels against the CPU's, and each way into cuSOLVER, cuBLAS and cuFFT against NumPy."""

import numpy as np
import pytest

import rushlight as rl
from rushlight import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]


def drawn(*shape, dtype="float64"):
    real, imag = np.random.default_rng(len(shape)).normal(size=(2, *shape))
    return rl.from_numpy((real + 1j * imag if "complex" in dtype else real).astype(dtype))


def check(found, expected):
    if not isinstance(found, rl.Tensor):
        for pair in zip(found, expected, strict=True):
            check(*pair)
        return
    assert found.is_cuda and found.shape == expected.shape
    found, expected = found.cpu().numpy(), np.asarray(expected)
    rounding = 0 if found.dtype.kind == "i" else 5000 * np.finfo(found.dtype).eps
    np.testing.assert_allclose(found, expected, 0, rounding * np.abs(expected).max(initial=1))


def agree(function, *operands):
    check(function(*(each.cuda() for each in operands)), function(*operands))


def identity(size):
    return rl.eye(size, dtype=rl.float32)


@pytest.fixture
def solver(request):
    if request.config.getoption("--gpu") != "emulated":
        pytest.skip("it looks inside the stand-in")
    import libcusolver

    libcusolver.calls.clear()
    return libcusolver


# Many teams in a block and a part-filled last one, a whole block, and the library.
SQUARES = [(70, 1, 1), (37, 3, 3), (2, 33, 33), (65, 65), (2, 1, 91, 91)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [*SQUARES, (9, 2, 7), (3, 40, 2), (130, 5), (2, 5, 130), (3, 0, 0), (70, 0)])
def test_lu(shape, dtype):
    agree(linalg.lu_factor_ex, drawn(*shape, dtype=dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [*SQUARES, (3, 0, 0)])
def test_cholesky_reads_one_triangle(shape, dtype):
    a = drawn(*shape, dtype=dtype)
    a = a @ a.mH + shape[-1] * identity(shape[-1])
    agree(linalg.cholesky_ex, a + rl.full_like(a, np.nan).triu(1))


@pytest.mark.parametrize("size", [5, 100])
def test_info_names_the_first_failure_of_each_matrix(size):
    a = identity(size).repeat(2, 1, 1)
    a[1, 2, 2] = a[1, 4, 4] = 0
    for function in (linalg.lu_factor_ex, linalg.cholesky_ex, linalg.ldl_factor_ex):
        assert function(a.cuda()).info.tolist() == [0, 3]


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("size", "columns"), [(3, 1), (6, 70), (130, 3)])
def test_triangular_solves_of_any_strides_and_broadcast_batches(size, columns, dtype, upper):
    a, b = drawn(2, 1, size, 2 * size, dtype=dtype) / size, drawn(2, size, columns, dtype=dtype)
    a[..., ::2] += 2 * identity(size)
    for arranged in (lambda a: a, lambda a: a.contiguous(), lambda a: a.contiguous().mT):
        for unit in (False, True):
            solve = lambda a, b: linalg.solve_triangular(arranged(a[..., ::2]), b, upper=upper, unitriangular=unit)  # noqa: B023, E731
            agree(solve, a, b)


@pytest.mark.parametrize(("dtype", "hermitian"), [("float64", False), ("complex128", False), ("complex128", True)])
@pytest.mark.parametrize("shape", [(37, 3, 3), (2, 35, 35)])
def test_ldl_where_the_teams_of_a_block_choose_different_pivots(shape, dtype, hermitian):
    a, b = drawn(*shape, dtype=dtype), drawn(shape[-1], 9, dtype=dtype)
    agree(lambda a: linalg.ldl_factor_ex(a, hermitian=hermitian), a)
    agree(lambda a, b: linalg.ldl_solve(*linalg.ldl_factor(a, hermitian=hermitian), b, hermitian=hermitian), a, b)


def check_orthonormal(columns):
    gram = columns.mH @ columns
    check(gram, identity(gram.shape[-1]).expand(gram.shape))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(5, 3), (3, 5), (4, 5, 3), (2, 2, 3, 5), (2, 33, 4), (2, 4, 33), (3, 1, 1), (2, 3, 0)]
)
def test_qr_and_svd(shape, dtype):
    a, size = drawn(*shape, dtype=dtype), min(shape[-2:])
    agree(linalg.svdvals, a)
    agree(lambda a: linalg.qr(a, "r").R.abs(), a)
    for full in (False, True):
        u, s, vh = linalg.svd(a.cuda(), full)
        check(u[..., :size] * s.unsqueeze(-2) @ vh[..., :size, :], a)
        q, r = linalg.qr(a.cuda(), "complete" if full else "reduced")
        check(q @ r, a)
        assert not r.tril(-1).any()
        for each in (u, vh.mH, q):
            check_orthonormal(each)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(6, 6), (3, 4, 4), (2, 33, 33)])
def test_eigenvalues(shape, dtype):
    a = drawn(*shape, dtype=dtype)
    values, vectors = linalg.eig(a.cuda())
    check(a.cuda().to(values.dtype) @ vectors, (vectors * values.unsqueeze(-2)).cpu())
    check(vectors.norm(dim=-2), np.ones(shape[:-1]))
    agree(lambda a: linalg.eigvals(a).abs().sort()[0], a)
    a = a + a.mH
    for triangle, half in (("L", a.tril()), ("U", a.triu())):
        values, vectors = linalg.eigh(half.cuda(), triangle)
        check(vectors * values.unsqueeze(-2) @ vectors.mH, a)
        check(linalg.eigvalsh(half.cuda(), triangle), np.linalg.eigvalsh(a.numpy()))


def test_a_batch_of_small_matrices_goes_in_groups(solver, monkeypatch):
    monkeypatch.setattr("rushlight.kernels.cuda.lapack._JACOBI_GROUP", 4)
    for function in (linalg.svdvals, linalg.eigvalsh):
        agree(function, drawn(9, 3, 3))
    assert list(solver.calls) == ["gesvdjBatched"] * 3 + ["syevjBatched"] * 3


def test_what_jacobi_fails_on_is_done_again(solver, monkeypatch):
    monkeypatch.setattr(solver, "sweeps_suffice", False)
    for function in (linalg.svdvals, linalg.eigvalsh):
        agree(function, drawn(2, 3, 3))
    assert list(solver.calls) == ["gesvdjBatched", "gesvd", "gesvd", "syevjBatched", "syevd", "syevd"]


@pytest.mark.parametrize("function", [linalg.svd, linalg.eig])
@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_iterations_never_see_what_is_not_finite(function, shape):
    a = drawn(*shape, dtype="complex64").cuda()
    a[..., 1, 2] = complex(0, np.inf)
    with pytest.raises(linalg.LinAlgError):
        function(a)


def test_a_matrix_past_the_librarys_sizes_is_refused():
    from rushlight.runtime.cuda import cusolver

    with pytest.raises(RuntimeError, match=r"under 2\*\*31 elements"):
        cusolver.Routine("getrf", rl.ones(1, 1, device="cuda").expand(1 << 16, 1 << 15)._layout)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dims", [(4,), (1,), (3, 0), (0, 2, 4), (4, 0, 1, 2), (0, 1, 2, 3, 4)])
def test_fourier_transforms_of_any_dimensions_leave_their_input_alone(dims, dtype):
    real, imag = drawn(2, 3, 4, 2, 5, 6, dtype=dtype)
    for name in ("fftn", "ifftn", "rfftn", "irfftn"):
        signal = real if name == "rfftn" else rl.complex(real, imag)
        for extra in (0, 1):
            moved, sizes = signal.cuda(), [signal.shape[dim] + extra for dim in dims]
            check(getattr(rl.fft, name)(moved, sizes, dims), getattr(np.fft, name)(signal.numpy(), sizes, dims))
            assert moved.cpu().equal(signal)


@pytest.mark.parametrize("length", [1, 2, 3, 8])
def test_real_signals_at_odd_addresses(length):
    signal = drawn(length + 1, dtype="float32")
    spectrum = rl.fft.rfft(signal.cuda()[1:])
    check(spectrum, np.fft.rfft(signal[1:].numpy()))
    check(rl.fft.irfft(spectrum, length), signal[1:])


def test_the_libraries_follow_the_current_gpu_and_stream():
    a, device = drawn(70, 70), rl.device("cuda", rl.cuda.device_count() - 1)
    for function in (linalg.inv, linalg.svdvals, rl.fft.rfft2):
        check(function(a.to(device)), function(a))
        with rl.cuda.stream(rl.cuda.Stream()):
            agree(function, a)


def test_a_graph_holds_a_transform_and_refuses_cusolver():
    from rushlight.runtime.cuda import cufft

    a, graph = drawn(70, 70).cuda(), rl.cuda.CUDAGraph()
    rl.fft.rfft2(a), linalg.lu_factor_ex(a)
    with rl.cuda.graph(graph):
        spectrum = rl.fft.rfft2(a)
        with pytest.raises(RuntimeError, match="CUDA graph"):
            linalg.lu_factor_ex(a)
    cufft.transform.cache_clear()
    a += 1
    graph.replay()
    check(spectrum, np.fft.rfft2(a.cpu().numpy()))


@pytest.mark.parametrize("size", [5, 70])
def test_compiled_again_and_again(size):
    def program(a):
        lower = linalg.cholesky_ex(a @ a.mT + rl.eye(size, device=a.device)).L
        return rl.fft.irfft(rl.fft.rfft(linalg.solve_triangular(lower, a, upper=False)) * 2, size)

    compiled, a = rl.compile(program), drawn(size, size).cuda()
    for _ in range(4):
        a += 1
        check(compiled(a), program(a.cpu()))
