import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from records import Array, Case, Record, check_gradients, checking

import rushlight as rl

CUBE, MATRIX, EMPTY = Array(3, 5, 7), Array(19, 37), Array(2, 0, 3)


def replaced(array, where, values):
    array = array.copy()
    array[where] = values
    return array


def windows(array, dim, size, step):
    return np.lib.stride_tricks.sliding_window_view(array, size, dim)[(slice(None),) * dim + (slice(None, None, step),)]


def embedded(rows, offset=0):
    return np.stack([np.diag(row, offset) for row in rows])


RECORDS = [
    Record("reshape", np.reshape, [Case(CUBE, (5, -1)), Case(Array(), (1, 1)), Case(EMPTY, (0, 6))]),
    Record("ravel", np.ravel, [Case(CUBE), Case(Array())]),
    Record("unflatten", lambda x, dim, sizes: x.reshape(2, 3, 2), [Case(Array(2, 6), -1, (3, -1))]),
    Record("permute", np.transpose, [Case(CUBE, (2, 0, 1)), Case(Array(), ())]),
    Record("movedim", np.moveaxis, [Case(CUBE, (0, 1), (-1, 0)), Case(EMPTY, 0, 2)]),
    Record("adjoint", lambda x: x.conj().swapaxes(-1, -2), [Case(CUBE)], ("float32", "complex64")),
    Record("broadcast_to", np.broadcast_to, [Case(Array(3, 1), (2, 3, 4)), Case(Array(), (0,))]),
    Record("broadcast_tensors", np.broadcast_arrays, [Case(Array(3, 1), Array(4))]),
    Record("atleast_3d", np.atleast_3d, [Case(Array(3)), Case(Array(), Array(2, 3))]),
    Record("cat", np.concatenate, [Case([CUBE, Array(3, 2, 7)], 1), Case([EMPTY, Array(2, 1, 3)], -2)]),
    Record("stack", np.stack, [Case([CUBE, CUBE], -1), Case([Array(), Array()], 0)]),
    Record("hstack", np.hstack, [Case([Array(2, 3), Array(2, 1)]), Case([Array(3), Array()])]),
    Record("vstack", np.vstack, [Case([Array(2, 3), Array(3)])]),
    Record("dstack", np.dstack, [Case([Array(2, 3), Array(2, 3, 2)])]),
    Record("column_stack", np.column_stack, [Case([Array(2, 3), Array(2)])]),
    Record("tensor_split", np.array_split, [Case(CUBE, 3, 2), Case(CUBE, [1, 4, 2, 9], 1)]),
    Record("hsplit", np.hsplit, [Case(CUBE, 5), Case(Array(4), [1])]),
    Record("split", lambda x, n, dim: np.split(x, range(n, x.shape[dim], n), dim), [Case(CUBE, 2, 1)]),
    Record("unbind", lambda x, dim: list(np.moveaxis(x, dim, 0)), [Case(CUBE, 1)]),
    Record("unfold", windows, [Case(CUBE, 2, 3, 2), Case(MATRIX, 1, 5, 1), Case(MATRIX, 0, 2, 7)]),
    Record(
        "flip",
        np.flip,
        [Case(CUBE, (0, 2)), Case(MATRIX, (0,)), Case(Array(5, 3), (1,)), Case(EMPTY, (1,))],
        ("float32", "uint8", "complex128"),
    ),
    Record("roll", np.roll, [Case(CUBE, (1, -9, 2), (0, 2, 0)), Case(MATRIX, 40), Case(EMPTY, 1, 1)]),
    Record("rot90", np.rot90, [Case(CUBE, k, (2, 1)) for k in range(-1, 3)]),
    Record("tile", np.tile, [Case(CUBE, (2, 3)), Case(Array(), (2, 1)), Case(Array(3), (2, 0))]),
    Record("repeat_interleave", np.repeat, [Case(CUBE, 2, 1), Case(Array(2, 2), 3)]),
    Record(
        "repeat_interleave", np.repeat, [Case(CUBE, Array(7, low=0, high=4, dtype="int64"), 2)], meta=False
    ),
    Record("tril", np.tril, [Case(MATRIX, 2), Case(CUBE, -1), Case(EMPTY)], ("float32", "bool")),
    Record("triu", np.triu, [Case(MATRIX, -3), Case(Array(4, 1, 1)), Case(Array(2, 5, 1), -2)]),
    Record("diagonal", np.diagonal, [Case(CUBE, 1, 2, 0), Case(MATRIX, -4), Case(MATRIX, 50)]),
    Record("diag", np.diag, [Case(Array(4), -1), Case(MATRIX, 3)]),
    Record("diag_embed", embedded, [Case(Array(2, 3), 1)]),
    Record("trace", np.trace, [Case(MATRIX)]),
    Record("block_diag", scipy.linalg.block_diag, [Case(Array(2, 3), Array(2), Array())]),
    Record("meshgrid", np.meshgrid, [Case(Array(2), Array(3), Array(4), indexing=each) for each in ("xy", "ij")]),
    Record("cartesian_prod", lambda *xs: np.array([*itertools.product(*xs)]), [Case(Array(2), Array(3))]),
    Record("combinations", lambda x, r: np.array([*itertools.combinations(x, r)]), [Case(Array(5), 3)], meta=False),
    Record("vander", np.vander, [Case(Array(4), 3), Case(Array(3), increasing=True)]),
    Record("select_scatter", lambda x, v, *_: replaced(x, np.s_[:, 2], v), [Case(CUBE, Array(3, 7), 1, 2)]),
    Record(
        "slice_scatter", lambda x, v, *_: replaced(x, np.s_[:, 1:5:2], v), [Case(CUBE, Array(3, 2, 7), 1, 1, 5, 2)]
    ),
    Record("diagonal_scatter", lambda x, v: replaced(x, np.diag_indices(3), v), [Case(Array(3, 3), Array(3))]),
    Record("eye", np.eye, [Case(3, 5), Case(0)], order=0),
    Record("arange", np.arange, [Case(37), Case(5, -3, -2), Case(0.5, 3, 0.25), Case(0)], order=0),
    Record("linspace", np.linspace, [Case(-1, 3, 38), Case(2, 5, 1), Case(0, 1, 0), Case(1j, 2, 3)], order=0),
    Record("logspace", np.logspace, [Case(-1, 3, 9)], order=0),
    Record("tril_indices", lambda n, m, k: np.stack(np.tril_indices(n, k, m)), [Case(4, 5, -1)], order=0),
    *(
        Record(f"{name}_window", lambda n, periodic, kind=kind: scipy.signal.get_window(kind, n, periodic),
               [Case(9, True), Case(8, False), Case(1, True)], order=0)
        for name, kind in [("hann", "hann"), ("hamming", "hamming"), ("blackman", "blackman"),
                           ("bartlett", "bartlett"), ("kaiser", ("kaiser", 12))]
    ),
]  # fmt: skip

test_record = checking(RECORDS)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.view(4), RuntimeError),
        (lambda x: x.t().view(6), RuntimeError),
        (lambda x: x.flip(0, 0), RuntimeError),
        (lambda x: x.roll(1, 2), IndexError),
        (lambda x: x.repeat(2), RuntimeError),
        (lambda x: x.unfold(1, 4, 1), RuntimeError),
        (lambda x: x.unfold(1, 2, 0), RuntimeError),
        (lambda x: x.as_strided((7,), (1,)), RuntimeError),
        (lambda x: x.narrow(1, 2, 2), RuntimeError),
        (lambda x: x[0].tril(), RuntimeError),
        (lambda x: x.repeat_interleave(rl.tensor([1, -1]), 0), RuntimeError),
        (lambda x: rl.cat([x, x.t()]), RuntimeError),
        (lambda x: rl.cat([x, 1]), TypeError),
        (lambda x: rl.arange(0, 1, -1), RuntimeError),
        (lambda x: x.size(2), IndexError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call(rl.ones(2, 3))


def test_repeated_views_keep_their_history_and_reread_tensor_sizes():
    x, size = rl.ones(6, requires_grad=True), rl.tensor(2)
    assert [x.view(2, 3).grad_fn.name() for _ in range(3)] == ["ViewBackward0"] * 3
    assert [x.view(size, -1).shape for _ in range(2)] == [(2, 3)] * 2
    assert x.view(size.fill_(3), -1).shape == (3, 2)


@pytest.mark.host
def test_repeated_copies_still_notice_overlap_and_history():
    for _ in range(2):
        rl.zeros(99).copy_(rl.ones(99))
        array = np.arange(100, dtype=np.float32)
        rl.from_numpy(array[1:]).copy_(rl.from_numpy(array[:-1]))
        assert array.tolist() == [0, *range(99)]
        assert rl.zeros(99).copy_(rl.ones(99, requires_grad=True)).requires_grad


def test_a_recorded_write_cannot_reach_outside_its_base():
    base = rl.zeros(100)[:2].detach()
    with pytest.raises(RuntimeError, match="outside"):
        base.as_strided((100,), (1,)).copy_(rl.ones(100, requires_grad=True))


def test_fill_diagonal_wraps_like_numpy():
    expected = np.zeros((8, 3))
    np.fill_diagonal(expected, 2, wrap=True)
    assert rl.zeros(8, 3).fill_diagonal_(2, wrap=True).tolist() == expected.tolist()


def test_ranges_of_large_integers_are_exact():
    assert rl.arange(2**53, 2**53 + 3).tolist() == [2**53, 2**53 + 1, 2**53 + 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.unfold(1, 3, 2),
        lambda x: x.tril().diagonal(1),
        lambda x: rl.cat(x.flip(1).roll(1, 0).split(2)[::-1]),
        lambda x: rl.nn.functional.pad(x, (2, 3), "reflect"),
        lambda x: x.as_strided((3, 4), (2, 1), 1),
    ],
)
def test_second_derivatives(change):
    check_gradients(lambda x: change(x) * change(x), [Array(4, 7).draw(np.random.default_rng(0), "float64")], order=2)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_flip_of_long_rows(dtype):
    values = (np.arange(3 * 20011) % 251).astype(dtype).reshape(3, -1)
    assert np.array_equal(rl.from_numpy(values).flip(1).numpy(), values[:, ::-1])
