import numpy as np
import pytest
import scipy.linalg
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl
from rushlight import linalg

BOTH = ("float64", "complex128")


def regular(*shape):
    """Well conditioned, and with rows in an order that needs pivoting."""
    return Array(*shape, low=-1, high=1, prepare=lambda a: a + shape[-1] * np.eye(shape[-1])[::-1])


def triangle(*shape):
    return Array(*shape, low=-1, high=1, prepare=lambda a: a / max(shape[-1], 1) + 2 * np.eye(shape[-1]))


def batched(function, signature):
    return np.vectorize(function, signature=signature)


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    a = np.triu(a) if upper else np.tril(a)
    a = np.where(np.eye(a.shape[-1]), 1, a) if unitriangular else a
    return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)


def solve(a, b, left=True):
    return np.linalg.solve(a, b) if left else b @ np.linalg.inv(a)


def drawn(array, dtype, seed=0):
    return array.draw(np.random.default_rng(seed), dtype)


SQUARES = [Case(regular(2, 5, 5)), Case(regular(1, 1)), Case(Array(0, 3, 3)), Case(Array(2, 0, 0))]
RECTANGLES = [Case(Array(2, 5, 3)), Case(Array(3, 6)), Case(Array(4, 4))]
ORDERS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]

RECORDS = [
    Record("linalg.det", np.linalg.det, SQUARES, BOTH, order=2),
    Record("linalg.slogdet", lambda a: tuple(np.linalg.slogdet(a)), SQUARES, BOTH, order=2),
    Record("linalg.inv", np.linalg.inv, [*SQUARES, Case(regular(77, 77))], ("float32", *BOTH), order=2),
    Record(
        "linalg.solve",
        solve,
        [
            Case(regular(2, 1, 5, 5), Array(3, 5, 2)),
            Case(regular(2, 5, 5), Array(5)),
            Case(regular(4, 4), Array(2, 3, 4), left=False),
        ],
        BOTH,
        order=2,
    ),
    Record(
        "linalg.solve_triangular",
        solve_triangular,
        [
            Case(triangle(2, 1, 7, 7), Array(3, 7, 2), upper=True),
            Case(triangle(31, 31), Array(31, 131), upper=False),
            Case(triangle(2, 4, 4), Array(3, 4), upper=True, left=False, unitriangular=True),
            Case(triangle(3, 3), Array(3, 0), upper=False),
        ],
        ("float32", *BOTH),
        order=2,
    ),
    Record("linalg.lu", batched(scipy.linalg.lu, "(m,n)->(m,m),(m,k),(k,n)"), RECTANGLES, ("float64",), order=2),
    Record("linalg.qr", lambda a: tuple(np.linalg.qr(a)), RECTANGLES, BOTH, order=2),
    Record("linalg.svdvals", np.linalg.svdvals, RECTANGLES, BOTH, order=2),
    Record("linalg.pinv", np.linalg.pinv, RECTANGLES, BOTH, order=2),
    Record(
        "linalg.matrix_rank",
        np.linalg.matrix_rank,
        [Case(Array(2, 5, 2, dtype="float64", prepare=lambda a: a @ a.mT))],
        order=0,
    ),
    Record("linalg.matrix_power", np.linalg.matrix_power, [Case(regular(2, 3, 3), n) for n in (5, 1, 0, -2)], BOTH),
    Record(
        "linalg.matrix_exp",
        scipy.linalg.expm,
        [Case(Array(3, 4, 4, prepare=lambda a: a * np.array([1e-3, 1, 3])[:, None, None])), Case(Array(2, 1, 1))],
        BOTH,
        order=2,
    ),
    Record(
        "linalg.matrix_norm",
        lambda a, order, dim: np.linalg.norm(a, order, dim),
        [Case(Array(3, 2, 4), order, (2, 0)) for order in ORDERS],
        ("float64",),
    ),
    Record(
        "linalg.norm", np.linalg.norm, [Case(Array(2, 3, 4)), Case(Array(5), 1), Case(Array(3, 4), 1)], ("float64",)
    ),
    Record("linalg.cond", np.linalg.cond, [Case(regular(2, 3, 3), order) for order in ORDERS], ("float64",)),
    Record("linalg.multi_dot", np.linalg.multi_dot, [Case([Array(3), Array(3, 9), Array(9, 2), Array(2, 5)])], BOTH),
    Record("linalg.tensorinv", np.linalg.tensorinv, [Case(Array(2, 3, 6))], ("float64",)),
    Record("linalg.tensorsolve", np.linalg.tensorsolve, [Case(Array(6, 2, 3), Array(2, 3), (0,))], ("float64",)),
    Record("linalg.vander", lambda x, N: np.vander(x, N, increasing=True), [Case(Array(3), N=5)], ("float64",)),
    Record("linalg.vecdot", np.vecdot, [Case(Array(2, 1, 9), Array(3, 9))], BOTH, order=2),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("shape", [(2, 61, 53), (53, 61), (3, 0), (0, 2, 2)])
def test_factors_multiply_back(shape, dtype):
    a = drawn(Array(*shape), dtype)
    p, lower, upper = linalg.lu(a)
    assert_matches(p @ lower @ upper, a)
    u, s, vh = linalg.svd(a, full_matrices=False)
    assert_matches(u * s.unsqueeze(-2) @ vh, a)
    q, r = linalg.qr(a, "complete")
    assert_matches(q @ r, a)
    assert_matches(rl.ormqr(*rl.geqrf(a), r), a)


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(upper, dtype):
    a = drawn(regular(2, 37, 37), dtype)
    a = a @ a.mH
    factor = linalg.cholesky(a.triu() if upper else a.tril(), upper=upper)
    assert_matches(factor, np.linalg.cholesky(a.numpy(), upper=upper))
    assert_matches(rl.cholesky_inverse(factor, upper), np.linalg.inv(a.numpy()))


@pytest.mark.parametrize(("dtype", "hermitian"), [("float64", False), ("complex128", False), ("complex128", True)])
def test_ldl_solves_indefinite_systems(dtype, hermitian):
    a, b = drawn(Array(3, 19, 19), dtype), drawn(Array(19, 5), dtype)
    a = a + (a.mH if hermitian else a.mT)
    factors, pivots = linalg.ldl_factor(a.tril(), hermitian=hermitian)
    assert (pivots < 0).any()
    assert_matches(linalg.ldl_solve(factors, pivots, b, hermitian=hermitian), np.linalg.solve(a.numpy(), b.numpy()))


def phase_free_svd(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * s.sqrt() @ vh, u.abs()


def phase_free_eig(a, factor):
    values, vectors = factor(a)
    return values, vectors.abs()


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (phase_free_svd, (5, 3)),
        (phase_free_svd, (3, 5)),
        (lambda a: phase_free_eig(a + a.mH, linalg.eigh), (2, 4, 4)),
        (lambda a: phase_free_eig(a, linalg.eig), (4, 4)),
        (lambda a: linalg.cholesky(a @ a.mH), (2, 3, 5)),
        (lambda a: rl.cholesky_solve(a[:, 3:], a[:, :3].triu() + 3 * rl.eye(3), upper=True), (3, 5)),
        (lambda a: linalg.lu(a)[1:], (3, 5)),
        (lambda a: linalg.qr(a), (3, 5)),
        (lambda a: linalg.pinv(a[:, :2] @ a[:2]), (4, 4)),
        (lambda a: linalg.slogdet(a), (3, 3)),
        (lambda a: linalg.solve(a[:, :3], a[:, 3:]), (3, 5)),
        (lambda a: linalg.householder_product(a, a[0]), (4, 3)),
    ],
)
def test_gradients(function, shape, dtype):
    check_gradients(function, [drawn(Array(*shape), dtype)], order=2, tolerance=1e-5)


def test_determinant_of_a_singular_matrix_has_a_gradient():
    a = rl.tensor([[1.0, 2], [2, 4]], dtype=rl.float64, requires_grad=True)
    linalg.det(a).backward()
    assert_matches(a.grad, np.array([[4, -2], [-2, 1]]))


@pytest.mark.parametrize("driver", ["gels", "gelsy", "gelsd"])
@pytest.mark.parametrize("shape", [(7, 3), (3, 7)])
def test_least_squares(shape, driver):
    a, b = drawn(Array(*shape), "float64"), drawn(Array(shape[0], 2), "float64", seed=1)
    found, expected = linalg.lstsq(a, b, driver=driver), np.linalg.lstsq(a.numpy(), b.numpy())
    assert_matches(found.solution, expected[0])
    if driver == "gelsd":
        assert_matches(tuple(found), expected)


def test_failures_name_the_matrix():
    a = rl.stack([rl.eye(3), rl.ones(3, 3)])
    for function in (linalg.inv, linalg.cholesky, linalg.lu_factor, linalg.ldl_factor):
        with pytest.raises(linalg.LinAlgError, match="Batch element 1"):
            function(a)
    for function in (linalg.inv_ex, linalg.cholesky_ex, linalg.lu_factor_ex, linalg.ldl_factor_ex):
        assert function(a).info.tolist() == [0, 2]
    with pytest.raises(linalg.LinAlgError):
        linalg.svd(rl.full((2, 2), np.inf))


@pytest.mark.parametrize("pivots", [[0, 1], [1, 3], [2, -2], [-2, 2]])
@pytest.mark.parametrize("function", [linalg.lu_solve, linalg.ldl_solve])
def test_wild_pivots_are_refused(function, pivots):
    with pytest.raises(RuntimeError, match="pivots"):
        function(rl.eye(2), rl.tensor(pivots, dtype=rl.int32), rl.ones(2, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(rl.ones(2, 3)), "square"),
        (lambda: linalg.det(rl.ones(2, 2, dtype=rl.int64)), "int64"),
        (lambda: linalg.solve(rl.eye(2), rl.ones(3, 1)), "AX = B"),
        (lambda: linalg.solve_triangular(rl.eye(2), rl.ones(2, 1).double(), upper=True), "one dtype"),
        (lambda: linalg.matrix_norm(rl.eye(2), 3), "order"),
        (lambda: linalg.qr(rl.ones(3, 2, requires_grad=True), "r").R.sum().backward(), "derivative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.parametrize("shape", [(2, 30, 12), (12, 30)])
def test_low_rank_matrices_are_recovered(shape):
    a = drawn(Array(*shape[:-1], 3), "float64") @ drawn(Array(3, shape[-1]), "float64")
    for function, expected in ((rl.svd_lowrank, a), (rl.pca_lowrank, a - a.mean(-2, keepdim=True))):
        u, s, v = function(a, 4)
        assert_matches(u * s.unsqueeze(-2) @ v.mT, expected)
