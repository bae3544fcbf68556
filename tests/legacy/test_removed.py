"""The removed functions, against the LAPACK routines that they were named after, and NumPy's transforms."""

import numpy as np
import pytest
from scipy.linalg import lapack

import rushlight as rl

RANDOM = np.random.default_rng(0)
SQUARE, RIGHT = RANDOM.normal(size=(5, 5)), RANDOM.normal(size=(5, 2))
POSITIVE = SQUARE @ SQUARE.T + np.eye(5)
A, B, P = map(rl.tensor, (SQUARE, RIGHT, POSITIVE))


def close(result, expected):
    np.testing.assert_allclose(result.detach().numpy(), expected, 1e-9, 1e-9, strict=False)
    assert result.shape == np.shape(expected)


def test_lu():
    factors, pivots, solution, _ = lapack.dgesv(SQUARE, RIGHT)
    close(B.gesv(A).solution, solution)
    close(rl.gesv(B[:, 0], A)[1], factors)
    batch, order = A[None].btrifact()
    close(order, [pivots + 1])
    close(rl.btrisolve(B[None], batch, order), [solution])
    close(B[None, :, 0].btrisolve(batch, order), [solution[:, 0]])
    permutation, lower, upper = rl.btriunpack(batch, order)
    close(permutation @ lower @ upper, [SQUARE])
    assert rl.btriunpack(batch, order, unpack_pivots=False)[0] is None
    rl.btrifact(rl.zeros(1, 2, 2), info := rl.IntTensor())
    assert info.tolist() == rl.zeros(1, 2, 2).btrifact_with_info()[2].tolist() == [1]


@pytest.mark.parametrize("upper", [True, False])
def test_triangles(upper):
    options = {} if upper else {"upper": False}
    close(factor := P.potrf(**options), lapack.dpotrf(POSITIVE, lower=not upper)[0])
    close(factor.potri(**options), np.linalg.inv(POSITIVE))
    close(B.potrs(factor, **options), np.linalg.solve(POSITIVE, RIGHT))
    close(B.trtrs(A, upper, transpose=True)[0], lapack.dtrtrs(SQUARE, RIGHT, lower=not upper, trans=1)[0])
    values, vectors = A.symeig(eigenvectors=True, **options)
    close(values, np.linalg.eigvalsh(SQUARE, "U" if upper else "L"))
    close(rl.symeig(A, **options).eigenvalues, values)
    assert rl.symeig(A).eigenvectors.numel() == 0 and vectors.shape == (5, 5)


@pytest.mark.parametrize("rank", [5, 2])
def test_pivoted_cholesky(rank):
    matrix = SQUARE[:, :rank] @ SQUARE[:, :rank].T
    expected, pivots, *_ = lapack.dpstrf(matrix)
    factor, order = rl.tensor(np.triu(matrix)).pstrf()
    close(order[:rank], pivots[:rank] - 1)
    close(factor[:rank], np.triu(expected)[:rank])
    lower, order = rl.pstrf(rl.tensor(matrix), upper=False)
    close(lower @ lower.T, matrix[order.tolist()][:, order.tolist()])
    with pytest.raises(RuntimeError, match="pstrf.*not positive semidefinite"):
        rl.pstrf(rl.tensor(matrix - 100 * np.eye(5)))


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (5, 5), (3, 5)])
def test_least_squares(rows, columns):
    padded = np.vstack([RIGHT[:rows], np.zeros((5 - rows, 2))])
    factors, solution, _ = lapack.dgels(SQUARE[:rows, :columns], padded)
    result = rl.gels(B[:rows], A[:rows, :columns])
    close(result.solution[:columns], solution[:columns])
    close(result.solution[columns:].square().sum(0), np.square(solution[columns:]).sum(0))
    close(result.QR.abs(), abs(factors))


def test_eigenvectors_in_real_columns():
    real, imaginary, _, expected, _ = lapack.dgeev(SQUARE)
    values, vectors = A.eig(True)
    assert imaginary.any()
    close(values, np.stack([real, imaginary], 1))
    close(vectors, expected)
    close(rl.eig(A).eigenvalues, values)


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("normalized", [False, True])
def test_fourier_transforms_of_pairs(dims, normalized):
    def pairs(array):
        return np.stack([array.real, array.imag], -1)

    signal, options = (
        RANDOM.normal(size=(2, 3, 4, 5)),
        {"axes": range(-dims, 0), "norm": "ortho" if normalized else None},
    )
    waves = signal + 1j * signal[::-1]
    close(rl.fft(rl.tensor(pairs(waves)), dims, normalized), pairs(np.fft.fftn(waves, **options)))
    close(rl.ifft(rl.tensor(pairs(waves)), dims, normalized), pairs(np.fft.ifftn(waves, **options)))
    for onesided, transform in ((True, np.fft.rfftn), (False, np.fft.fftn)):
        close(spectrum := rl.rfft(rl.tensor(signal), dims, normalized, onesided), pairs(transform(signal, **options)))
        close(rl.irfft(spectrum, dims, normalized, onesided, signal.shape[-dims:]), signal)
    with pytest.raises(RuntimeError, match="irfft.*does not have a spectrum"):
        rl.irfft(spectrum, dims, signal_sizes=[3] * dims)


def test_gradients_flow():
    assert rl.autograd.gradcheck(
        lambda b, a: rl.gesv(b, a)[0], (B.clone().requires_grad_(), A.clone().requires_grad_())
    )


def test_sparse_methods_and_the_rest():
    sparse = A.relu().to_sparse()
    for product in (sparse.spmm(B), sparse.hspmm(B).toDense(), sparse.sspmm(B).toDense()):
        close(product, SQUARE.clip(0) @ RIGHT)
    close(rl.sparse.DoubleTensor.spadd(sparse, A), SQUARE.clip(0) + SQUARE)
    assert rl.sparse.DoubleTensor().resizeAs_(sparse).shape == (5, 5)
    close(A.index(A > 0), SQUARE[SQUARE > 0])
    assert isinstance(empty := rl.FloatStorage(3).new(), rl.FloatStorage) and not len(empty)
    with rl.cuda.device_ctx_manager(-1), pytest.raises(AssertionError, match="CUDA is not available"):
        rl.cuda.device(0).__enter__()


def test_no_tensor_has_a_gpu_type():
    assert not isinstance(A, rl.cuda.DoubleTensor)
    with pytest.raises(RuntimeError, match="cuda device is not available"):
        rl.cuda.FloatTensor(2, 3)
    with pytest.raises(RuntimeError, match="cuda device is not available"):
        A.type(rl.cuda.FloatTensor)
