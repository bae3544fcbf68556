import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl


def indices(*shape, below, low=0):
    return Array(*shape, low=low, high=below, dtype="int64")


def distinct(*shape):
    return Array(*shape, dtype="int64", high=1000, prepare=np.argsort)


def places(index, dim):
    grid = list(np.indices(index.shape))
    grid[dim] = index
    return tuple(grid)


def slices(index, dim):
    return (*[slice(None)] * dim, index)


def combined(x, where, values, how=None):
    x = x.copy()
    x.__setitem__(where, values) if how is None else how.at(x, where, values)
    return x


def reduced(x, where, values, reduce, include_self):
    how, neutral = {"prod": (np.multiply, 1), "amax": (np.maximum, -np.inf), "amin": (np.minimum, np.inf)}.get(
        reduce, (np.add, 0)
    )
    total = combined(x if include_self else combined(x, where, neutral), where, values, how)
    counts = combined(np.full(x.shape, int(include_self)), where, 1, np.add)
    return total / np.maximum(counts, 1) if reduce == "mean" else total


X, MASK = Array(5, 37), Array(5, 37, dtype="bool")
REDUCTIONS = [("prod", True), ("prod", False), ("mean", False), ("amax", True), ("amin", False)]
RECORDS = [
    Record(
        "gather",
        lambda x, dim, index: x[places(index, dim)],
        [Case(X, 1, indices(4, 50, below=37)), Case(X, 0, indices(9, 20, below=5)), Case(X, 1, indices(5, 0, below=1))],
    ),
    Record("index_select", lambda x, dim, i: x.take(i, dim), [Case(X, dim, indices(9, below=5)) for dim in (0, 1)]),
    Record("take", np.take, [Case(X, indices(3, 4, low=-185, below=185))]),
    Record("take_along_dim", np.take_along_axis, [Case(X, indices(1, 9, below=37), 1)]),
    Record("unravel_index", np.unravel_index, [Case(indices(9, below=60), (3, 4, 5))], order=0),
    Record(
        "scatter",
        lambda x, dim, index, src: combined(x, places(index, dim), src),
        [Case(X, 1, distinct(4, 20), Array(4, 20)), Case(X, 0, indices(3, 37, below=5), 2.5)],
    ),
    Record(
        "scatter_add",
        lambda x, dim, index, src: combined(x, places(index, dim), src[:4, :50], np.add),
        [Case(X, 1, indices(4, 50, below=37), Array(6, 51))],
    ),
    Record(
        "scatter_reduce",
        lambda x, dim, index, src, *how, include_self: reduced(x, places(index, dim), src, *how, include_self),
        [Case(X, 1, indices(4, 50, below=37), Array(4, 50), how, include_self=own) for how, own in REDUCTIONS],
    ),
    Record(
        "index_reduce",
        lambda x, dim, index, src, *how, include_self: reduced(x, slices(index, dim), src, *how, include_self),
        [Case(X, 0, indices(7, below=5), Array(7, 37), how, include_self=own) for how, own in REDUCTIONS[2:4]],
    ),
    Record(
        "index_add",
        lambda x, dim, index, src, alpha=1: combined(x, slices(index, dim), alpha * src, np.add),
        [Case(X, 0, indices(7, below=5), Array(7, 37)), Case(X, 1, indices(7, below=5), Array(5, 7), alpha=-2)],
    ),
    Record("index_copy", lambda x, dim, i, src: combined(x, i, src), [Case(X, 0, distinct(3), Array(3, 37))]),
    Record(
        "index_fill",
        lambda x, dim, i, value: combined(x, i, value),
        [Case(X, 0, indices(6, low=-5, below=5), value) for value in (7, Array())],
    ),
    Record(
        "index_put",
        lambda x, where, values, accumulate: combined(x, where, values, np.add),
        [Case(X, (indices(9, 1, below=5), indices(4, low=-9, below=9)), Array(4), True)],
    ),
    Record(
        "put",
        lambda x, index, src, accumulate: combined(x.ravel(), index, src, np.add).reshape(x.shape),
        [Case(X, indices(3, 9, low=-9, below=9), Array(3, 9), True)],
    ),
    Record(
        "nonzero",
        np.argwhere,
        [Case(Array(5, 37)), Case(Array(7, 101, 103)), Case(Array(40001)), Case(Array(2, 0)), Case(Array())],
        ("bool", "int32"),
        order=0,
        meta=False,
    ),
    Record("argwhere", np.argwhere, [Case(MASK)], order=0, meta=False),
    Record(
        "nonzero_static",
        lambda x, size: np.concatenate([np.argwhere(x), np.full((size, 2), -1)])[:size],
        [Case(MASK, size=size) for size in (200, 9, 0)],
        order=0,
    ),
    Record(
        "masked_select",
        lambda x, mask: x[np.broadcast_to(mask, x.shape)],
        [Case(X, Array(37, dtype="bool"))],
        meta=False,
    ),
    Record("masked_scatter", lambda x, mask, src: combined(x, mask, src[: mask.sum()]), [Case(X, MASK, Array(200))]),
]

test_record = checking(RECORDS)

ALL, ROWS = slice(None), np.array([True, False, True])
SUBSCRIPTS = [
    (1,), (-1, 2, 0), (slice(1, 9), ALL, slice(None, None, 2)), (slice(2, 1),), (..., -2), (None, 1, ..., None), (),
    ([2, 0],), (ALL, [[0], [3]], [1, -2]), ([0, 2], ALL, [1, 4]), (..., [4, 0]), ([0, 1], None, [3, 2]), ([],),
    (ROWS,), (ROWS, ALL, [0, 3]), (ALL, np.arange(20).reshape(4, 5) % 3 == 0), (np.arange(60).reshape(3, 4, 5) > 40,),
    (True,), (ALL, False), (np.int32(1), np.array([2, 1], "int16")), (range(2),), (np.array(1),),
]  # fmt: skip


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=range(len(SUBSCRIPTS)))
def test_subscripts_read_and_write_as_in_numpy(subscript):
    values = np.arange(60.0).reshape(3, 4, 5)
    assert_matches(rl.tensor(values)[subscript], values[subscript])
    for new in (-1.0, np.array(-values[subscript])):
        x = rl.tensor(values)
        x[subscript] = new if isinstance(new, float) else rl.tensor(new)
        assert_matches(x, combined(values, subscript, new))

    def rewritten(x, y):
        x = x.clone()
        x[subscript] = y[subscript] * x[subscript].clone()
        return x

    check_gradients(rewritten, [rl.tensor(values / 60), rl.tensor(1 - values / 60)])


def test_an_integer_is_applied_before_the_index_tensors():
    assert rl.ones(2, 3, 4)[0, :, rl.tensor([1, 2])].shape == (3, 2)


def test_a_write_reads_its_operands_as_they_were():
    x = rl.tensor([1, 2, 0])
    x[x] = x
    assert x.tolist() == [0, 1, 2]


def test_the_last_repeat_wins_and_sums_keep_their_order():
    random, before = np.random.default_rng(0), rl.get_num_threads()
    index, source = random.integers(0, 3, 400), random.standard_normal((400, 300)).astype("float32")
    rl.set_num_threads(3)
    try:
        for name, how in (("index_add", np.add), ("index_copy", None)):
            found = getattr(rl.zeros(3, 300), name)(0, rl.from_numpy(index), rl.from_numpy(source))
            np.testing.assert_array_equal(found.numpy(), combined(np.zeros((3, 300), "float32"), index, source, how))
    finally:
        rl.set_num_threads(before)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("width", [3, 37])
def test_threads_that_own_rows_keep_the_order_of_their_entries(threads, width):
    random, before = np.random.default_rng(0), rl.get_num_threads()
    first, second = random.integers(-7, 7, 20_000), random.integers(0, 5, 20_000)
    source, expected = random.standard_normal((20_000, width)).astype("float32"), np.zeros((7, 5, width), "float32")
    np.add.at(expected, (first, second), source)
    indices, values = (rl.tensor(first), rl.tensor(second)), rl.tensor(source)
    rl.set_num_threads(threads)
    try:
        for target in (rl.zeros(7, 5, width), rl.zeros(width, 5, 9).permute(2, 1, 0)[1:8]):
            np.testing.assert_array_equal(target.index_put_(indices, values, accumulate=True).numpy(), expected)
            assert target.index_put(indices, rl.tensor(2.0)).eq(2).all()
        indices[1][-1] = 5
        for write in (target.index_put, target.index_put_):
            with pytest.raises(IndexError, match="index 5 is out of bounds"):
                write(indices, values)
        np.testing.assert_array_equal(target.numpy(), expected)
    finally:
        rl.set_num_threads(before)


def test_scattered_products_have_every_derivative_at_zeros():
    operands = [rl.tensor(each, dtype=rl.float64) for each in ([0, 2, 3], [0, 1.5, 0, 0, -2])]
    check_gradients(lambda x, y: x.scatter_reduce(0, rl.tensor([0, 1, 0, 1, 0]), y, "prod"), operands, order=3)


@pytest.mark.parametrize(("include_self", "expected"), [(True, [1, 1, 0]), (False, [1.5, 1.5, 0])])
def test_ties_share_a_scattered_maximum(include_self, expected):
    source = rl.tensor([1.0, 1, 0], requires_grad=True)
    (3 * rl.ones(1).scatter_reduce(0, rl.tensor([0, 0, 0]), source, "amax", include_self=include_self)).backward()
    assert source.grad.tolist() == expected


WRITES = {
    "setitem": lambda x, i: x.__setitem__(i, 5),
    "index_add_": lambda x, i: x.index_add_(0, i, x.new_ones(2, x.shape[1])),
    "index_fill_": lambda x, i: x.index_fill_(0, i, 5),
}
READS = {
    "getitem": lambda x, i: x[i],
    "index_select": lambda x, i: x.index_select(0, i),
    "embedding": lambda x, i: rl.nn.functional.embedding(i, x),
}


@pytest.mark.parametrize("name", WRITES | READS)
@pytest.mark.parametrize("width", [4, 0])
@pytest.mark.parametrize("wrong", [3, -4, 2**32, -(2**63)])
def test_an_index_out_of_range_raises_and_changes_nothing(name, width, wrong):
    x = rl.zeros(3, width)
    with pytest.raises(IndexError, match=f"index {wrong} is out of bounds for dimension 0 with size 3"):
        (WRITES | READS)[name](x, rl.tensor([0, wrong]))
    assert not x.numpy().any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.gather(1, rl.tensor([[3]])), RuntimeError, r"gather\(\): index 3 is out of bounds"),
        (lambda x: x.scatter(1, rl.tensor([[-1]]), 1.0), RuntimeError, "index -1 is out of bounds"),
        (lambda x: x.gather(1, rl.zeros(3, 1).long()), RuntimeError, "no larger than"),
        (lambda x: x.scatter(1, rl.zeros(2, 2).long(), rl.ones(2, 1)), RuntimeError, "no larger than src"),
        (lambda x: x.index_add(0, rl.tensor([0]), rl.ones(1, 1)), RuntimeError, "source of shape"),
        (lambda x: x.masked_scatter(x == 0, rl.ones(5)), RuntimeError, "only 5"),
        (lambda x: x[:0][[0]], IndexError, "size 0"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[..., [0], [0], [0]], IndexError, "too many indices"),
        (lambda x: x[rl.ones(3).bool()], IndexError, "shape of the mask"),
        (lambda x: x.__setitem__(rl.ones(1).bool(), 1), IndexError, "shape of the mask"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "could not be broadcast"),
        (lambda x: x[rl.ones(1)], IndexError, "int64 or int32"),
        (lambda x: x[1.5], IndexError, "valid indices"),
        (lambda x: x[::-1], ValueError, "greater than zero"),
        (lambda x: x.__setitem__(0, None), TypeError, "NoneType"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(rl.zeros(2, 3))
