import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F


def named(*shape):
    return Array(*shape, low=0, high=5, dtype="int64")


def bags(
    input, weight, offsets=None, mode="mean", per_sample_weights=None, padding_idx=None, include_last_offset=False
):
    rows = weight[input] * (1 if per_sample_weights is None else per_sample_weights[..., None])
    groups = zip(input, rows) if offsets is None else zip(np.split(input, offsets[1:]), np.split(rows, offsets[1:]))
    kept = [rows[names != padding_idx] for names, rows in groups][: -1 if include_last_offset else None]
    return np.array([getattr(np, mode)(each, 0) if len(each) else np.zeros(weight.shape[1]) for each in kept])


TABLE, OFFSETS = Array(5, 37), Array(4, dtype="int64", prepare=lambda _: np.array([0, 3, 3, 7]))
RECORDS = [
    Record(
        "nn.functional.embedding",
        lambda input, weight: weight[input],
        [Case(named(3, 4), TABLE), Case(named(), TABLE), Case(named(0), TABLE)],
    ),
    Record(
        "nn.functional.one_hot",
        lambda x, n: np.eye(n, dtype=int)[x],
        [Case(named(3, 4), 7), Case(named(0), 2)],
        order=0,
    ),
    Record(
        "nn.functional.embedding_bag",
        bags,
        [
            Case(named(9), TABLE, OFFSETS, mode="sum", per_sample_weights=Array(9)),
            Case(named(3, 600), TABLE),
            Case(named(9), TABLE, OFFSETS, mode="max"),
            Case(named(9), TABLE, OFFSETS, padding_idx=2, include_last_offset=True),
        ],
    ),
]

test_record = checking(RECORDS)


def test_second_derivatives():
    def both(table, scales):
        input = rl.tensor([[0, 2], [2, 2]])
        return F.embedding(input, table) ** 2, F.embedding_bag(input, table, mode="sum", per_sample_weights=scales) ** 2

    random = np.random.default_rng(0)
    check_gradients(both, [Array(3, 4).draw(random, "float64"), Array(2, 2).draw(random, "float64")], order=2)


def test_padding_and_frequency_shape_the_gradient():
    layer = nn.Embedding(4, 2, padding_idx=-3, scale_grad_by_freq=True)
    assert layer.weight[1].tolist() == [0, 0]
    (layer(rl.tensor([0, 1, 0, 2])) * rl.tensor([[1.0], [2], [3], [4]])).sum().backward()
    assert layer.weight.grad[:, 0].tolist() == [2, 0, 4, 0]
    assert repr(layer) == "Embedding(4, 2, padding_idx=1, scale_grad_by_freq=True)"


def test_max_norm_shortens_only_the_named_rows():
    layer = nn.Embedding.from_pretrained(rl.tensor([[3.0, 4], [6, 8], [0, 0.5]]), freeze=False, max_norm=1)
    layer(rl.tensor([0, 0, 2])).sum().backward()
    assert_matches(layer.weight, np.array([[0.6, 0.8], [6, 8], [0, 0.5]]))


def test_the_gradient_adds_in_order_on_any_number_of_threads():
    random, before = np.random.default_rng(0), rl.get_num_threads()
    index, grad = random.integers(0, 50, 3000), random.standard_normal((3000, 37)).astype("float32")
    expected = np.zeros((50, 37), "float32")
    np.add.at(expected, index, grad)
    try:
        for threads in (1, 3):
            rl.set_num_threads(threads)
            weight = rl.zeros(50, 37, requires_grad=True)
            F.embedding(rl.from_numpy(index), weight).backward(rl.from_numpy(grad))
            np.testing.assert_array_equal(weight.grad.numpy(), expected)
    finally:
        rl.set_num_threads(before)


def test_a_narrow_gradient_does_not_stall():
    weight = rl.zeros(1, 2, dtype=rl.bfloat16, requires_grad=True)
    F.embedding(rl.zeros(1024, dtype=rl.int64), weight).sum().backward()
    assert weight.grad.tolist() == [[1024, 1024]]


def test_a_pretrained_bag_is_frozen():
    layer = nn.EmbeddingBag.from_pretrained(rl.tensor([[1.0], [3]]), mode="sum")
    assert not layer.weight.requires_grad
    assert layer(rl.tensor([[0, 1, 1]])).tolist() == [[7]]
    assert repr(layer) == "EmbeddingBag(2, 1, mode='sum')"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda table: F.embedding(rl.tensor([-1]), table), IndexError, r"embedding\(\): index -1"),
        (lambda table: F.embedding(rl.ones(1), table), RuntimeError, "int64 or int32"),
        (lambda table: F.embedding_bag(rl.tensor([[0, 3]]), table), RuntimeError, "out of range"),
        (lambda table: F.embedding_bag(rl.tensor([0, 1]), table, rl.tensor([0, 3])), RuntimeError, "offsets must"),
        (lambda table: F.one_hot(rl.tensor([3]), 3), RuntimeError, "out of bounds"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(rl.ones(3, 2))
