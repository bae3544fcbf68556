import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, checking
from scipy.spatial import distance

import rushlight as rl

BOTH = ("float64", "complex128")


def cdist(x, y, p=2):
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, -1)


def cosine(x, y):
    return (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)


RECORDS = [
    Record(
        "einsum",
        np.einsum,
        [
            Case("bij,bjk->bik", Array(2, 3, 4), Array(2, 4, 5)),
            Case("bhqd,bkhd->kbqh", Array(2, 3, 4, 5), Array(2, 6, 3, 5)),
            Case("...ij,...j", Array(2, 1, 3, 4), Array(5, 4)),
            Case("iij,kj->ki", Array(3, 3, 2), Array(4, 2)),
            Case("ii", Array(3, 3)),
            Case("ba", Array(2, 3)),
            Case("i,j,->ji", Array(2), Array(3), Array()),
            Case("bi,bi->b", Array(3, 7), Array(1, 7)),
            Case("ij,jk->ik", Array(2, 1), Array(3, 4)),
            Case("ij,jk->ik", Array(2, 0), Array(0, 4)),
            Case("ab,cd,bc,dz->a", Array(2, 3), Array(4, 5), Array(3, 4), Array(5, 2)),
            Case(Array(2, 3, 4), [..., 0, 30], Array(4), [30], [0, ...]),
        ],
        ("float64",),
    ),
    Record(
        "tensordot",
        np.tensordot,
        [Case(Array(2, 3, 4), Array(3, 4, 5)), Case(Array(2, 3, 4), Array(4, 2), ([0, 2], [1, 0]))],
        ("float64", "int64"),
    ),
    Record("outer", np.outer, [Case(Array(3), Array(5)), Case(Array(0), Array(2))], BOTH),
    Record("inner", np.inner, [Case(Array(2, 3), Array(4, 5, 3)), Case(Array(), Array(2))], ("float64",)),
    Record("vdot", np.vdot, [Case(Array(9), Array(9))], BOTH),
    Record("kron", np.kron, [Case(Array(2, 3), Array(2, 1, 4)), Case(Array(), Array(0, 2))], ("float64",)),
    Record("cross", lambda x, y, dim: np.cross(x, y, axis=dim), [Case(Array(3, 5), Array(3, 1), 0)], ("float64",)),
    Record("addmv", lambda c, a, b, beta: beta * c + a @ b, [Case(Array(3), Array(3, 4), Array(4), beta=2)]),
    Record("addr", lambda c, a, b, alpha: c + alpha * np.outer(a, b), [Case(Array(3, 4), Array(3), Array(4), alpha=2)]),
    Record("addbmm", lambda c, a, b: c + (a @ b).sum(0), [Case(Array(3, 5), Array(2, 3, 4), Array(2, 4, 5))]),
    Record(
        "bilinear",
        lambda x, y, weight, bias: np.einsum("...i,oij,...j->...o", x, weight, y) + bias,
        [Case(Array(2, 6, 3), Array(2, 6, 4), Array(5, 3, 4), Array(5))],
        ("float64",),
    ),
    Record(
        "cdist",
        cdist,
        [*(Case(Array(2, 3, 9), Array(4, 9), p) for p in (2, 1, 0.5, 3, np.inf)), Case(Array(30, 3), Array(2, 3))],
        ("float64",),
        order=2,
    ),
    Record("pdist", distance.pdist, [Case(Array(5, 3)), Case(Array(1, 3))], ("float64",)),
    Record("pairwise_distance", lambda x, y: np.linalg.norm(x - y + 1e-6, axis=-1), [Case(Array(4, 3), Array(3))]),
    Record("cosine_similarity", cosine, [Case(Array(4, 7, 1), Array(1, 7, 3))], ("float64",), order=2),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("rows", [2, 30])
def test_coinciding_points_have_a_zero_gradient(rows):
    points = rl.ones(rows, 3, dtype=rl.float64, requires_grad=True)
    rl.cdist(points, points).sum().backward()
    assert_matches(points.grad, np.zeros((rows, 3)))


def test_a_zero_beta_does_not_read_the_input():
    assert rl.addr(rl.full((1, 1), np.nan), rl.ones(1), rl.ones(1), beta=0).item() == 1


@pytest.mark.parametrize("equation", ["ij", "ij,j,k", "ijk,j", "ii,i", "ij,i", "ij,j->ii", "ij,j->z", "i.j,j", "i1,j"])
def test_bad_equations(equation):
    with pytest.raises(RuntimeError, match="einsum"):
        rl.einsum(equation, rl.ones(2, 3), rl.ones(3))


def test_einsum_widens_integers_that_it_sums_alone():
    full = rl.full((2, 3), 200, dtype=rl.uint8)
    assert rl.einsum("ij,k->k", full, full[0]).tolist() == [1200 * 200] * 3
    assert rl.einsum("ij,jk->k", full, full.t()).tolist() == [1200 * 200] * 2
