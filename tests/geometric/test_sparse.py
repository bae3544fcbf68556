"""Sparse tensors against SciPy and dense NumPy arithmetic."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import rushlight as rl
from rushlight import nn, optim, sparse, tensor
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.ops import edges as edge_lists

FORMATS = ["coo", "csr", "csc"]
PLACES = [[2, 0, 2, 1, 2], [1, 3, 1, 0, 3]]  # out of order, and one is repeated


def random_matrix(rows, columns, count, format="coo", seed=0):
    random = np.random.default_rng(seed)
    places = (rows * random.random(count) ** 3).astype(int), random.integers(columns, size=count)
    return scipy.sparse.coo_array((random.normal(size=count), places), (rows, columns)).asformat(format)


def assert_holds(found, expected):
    expected = expected.toarray() if scipy.sparse.issparse(expected) else expected
    np.testing.assert_allclose(found.detach().to_dense().numpy(), expected, 1e-9, 1e-12, strict=True)


@pytest.mark.parametrize("format", FORMATS)
def test_conversions_agree_with_scipy(format):
    matrix = random_matrix(37, 23, 300, format)
    given = sparse.from_scipy(matrix)
    assert given.layout is getattr(rl, f"sparse_{format}") and sparse.to_scipy(given.cpu()).format == format
    assert_holds(given, sparse.to_scipy(given.cpu()))
    rows, columns = matrix.tocsr(), matrix.tocsc()
    for source in (given, tensor(matrix.toarray())):
        found = source.to_sparse_csr()
        assert (found.crow_indices().tolist(), found.col_indices().tolist()) == (list(rows.indptr), list(rows.indices))
        assert source.to_sparse_csc().row_indices().tolist() == list(columns.indices)
        listed = source.to_sparse().coalesce()
        np.testing.assert_array_equal(listed.indices(), rows.tocoo().coords)
        assert_holds(listed.values(), rows.data)


def test_scipy_matrices_as_they_come():
    for matrix in (
        scipy.sparse.lil_matrix(np.eye(3)),
        scipy.sparse.dia_array(np.eye(3)),
        scipy.sparse.csr_array((2, 0)),
    ):
        assert_holds(sparse.from_scipy(matrix), matrix)
    unsorted = scipy.sparse.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3]), (1, 2))
    assert_holds(sparse.from_scipy(unsorted).square(), np.array([[4.0, 25]]))


@pytest.mark.parametrize("format", FORMATS)
def test_arithmetic(format):
    first, second = (random_matrix(9, 7, 40, format, seed) for seed in (1, 2))
    a, b, dense = sparse.from_scipy(first), sparse.from_scipy(second), np.arange(63.0).reshape(9, 7)
    for found, expected in [
        (a + b, first + second), (a.sub(b, alpha=3), first - 3 * second), (a * b, first * second), (-a / 4, -first / 4),
        (a * tensor(dense), first * dense), (a.t(), first.T), (a.abs(), np.abs(first.toarray())),
        (a @ b.t(), first @ second.T), (rl.cat([a, b], 1), scipy.sparse.hstack([first, second])),
        (a.index_select(0, tensor([1, 0, 1])), first.toarray()[[1, 0, 1]]), (a[:, 2], first.toarray()[:, 2]),
        (sparse.sum(a, 0), first.sum(0)), (a.clone().mul_(2).add_(b).t_(), (2 * first + second).T),
    ]:  # fmt: skip
        assert found.layout is not rl.strided
        assert_holds(found, expected)
    assert_holds(tensor(dense) - a, dense - first)


@pytest.mark.parametrize("format", FORMATS)
def test_products_with_long_rows(format):
    matrix, random = random_matrix(50, 9000, 30000, format), np.random.default_rng(0)
    right, upstream = random.normal(size=(9000, 5)), random.normal(size=(50, 5))
    a, x = sparse.from_scipy(matrix).requires_grad_(), tensor(right, requires_grad=True)
    result = sparse.mm(a, x)
    result.backward(tensor(upstream))
    assert_holds(result, matrix @ right)
    assert_holds(x.grad, matrix.T @ upstream)
    assert a.grad.layout is a.layout
    assert_holds(a.grad, (upstream @ right.T) * (matrix.toarray() != 0))
    assert_holds(tensor(upstream.T) @ a, upstream.T @ matrix)


def test_hybrid_tensors():
    values, expected = np.arange(30.0).reshape(5, 2, 3), np.zeros((3, 4, 2, 3))
    np.add.at(expected, tuple(PLACES), values)
    given = rl.sparse_coo_tensor(PLACES, values)
    assert (given.sparse_dim(), given.dense_dim(), given.coalesce()._nnz()) == (2, 2, 4)
    assert_holds(given.permute(1, 0, 3, 2), expected.transpose(1, 0, 3, 2))
    assert_holds(sparse.sum(given, (0, 3)), expected.sum((0, 3)))
    assert_holds(given.to_sparse_csr(), expected)
    assert_holds(tensor(expected).to_sparse(1) + tensor(expected), 2 * expected)


@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_leaves_out_what_is_not_stored(dim):
    matrix = random_matrix(4, 5, 40).toarray()
    expected = scipy.special.softmax(np.where(matrix == 0, -np.inf, matrix), dim)
    assert_holds(sparse.softmax(tensor(matrix).to_sparse(), dim), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: sparse.mm(a, x),
        lambda a, x: a.to_sparse_csr() @ x,
        lambda a, x: sparse.mm(a.to_sparse_csr(), x, "amax"),
        lambda a, x: sparse.mm(a, a.t()) @ x[:3],
        lambda a, x: sparse.sampled_addmm(a, x[1:], x.t(), beta=2),
        lambda a, x: sparse.softmax(a * a, 1),
        lambda a, x: sparse.log_softmax(a.sin(), 0),
        lambda a, x: (a * x[:, 0] - a / 3)[2],
    ],
)
def test_gradients_of_two_orders(function):
    rl.manual_seed(0)
    operands = [rl.randn(shape, dtype=rl.float64, requires_grad=True) for shape in ((5,), (4, 2))]
    for check in (gradcheck, gradgradcheck):
        assert check(lambda values, x: function(rl.sparse_coo_tensor(PLACES, values), x).to_dense(), operands)


def test_a_matrix_is_sorted_once_and_every_write_is_seen(monkeypatch):
    calls, sort = [], edge_lists.sort_edges
    monkeypatch.setattr(edge_lists, "sort_edges", lambda *lists, rows: calls.append(rows) or sort(*lists, rows=rows))
    places, values, x = tensor(PLACES), rl.ones(5, requires_grad=True), rl.eye(4, requires_grad=True)
    for _ in range(3):
        sparse.mm(rl.sparse_coo_tensor(places, values.detach()), x).sum().backward()
    assert len(calls) == 2
    matrix = rl.sparse_coo_tensor(places, values.detach())
    matrix._indices()[1].zero_()
    matrix._values().mul_(2)
    assert (matrix @ x)[:, 0].tolist() == [2, 2, 6]
    matrix._indices()[1, 0] = 4
    for use in (lambda: matrix @ x, matrix.to_dense):
        with pytest.raises(IndexError, match="index 4"):
            use()


def test_backward_notices_a_change_to_the_matrix():
    matrix, x = rl.eye(2).to_sparse(), rl.ones(2, 2, requires_grad=True)
    result = matrix @ x
    matrix.mul_(2)
    with pytest.raises(RuntimeError, match="modified"):
        result.sum().backward()


def test_sizes_far_past_memory():
    size = 3_000_000_000
    huge = rl.sparse_coo_tensor([[size - 1, 5, size - 1], [size - 2, 7, size - 2]], [1.0, 2, 3], (size, size))
    found = (huge + huge.t()).coalesce()
    assert found.indices()[0].tolist() == [5, 7, size - 2, size - 1] and found.values().tolist() == [2, 2, 4, 4]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda given: pickle.loads(pickle.dumps(given))])
def test_a_layer_with_sparse_members(duplicate):
    layer = nn.Module()
    layer.weight, layer.adjacency = nn.Parameter(rl.eye(2).to_sparse()), nn.Buffer(rl.eye(2).to_sparse_csr())
    other = duplicate(layer).double()
    other.load_state_dict({name: each * 3 for name, each in layer.state_dict().items()})
    sparse.mm(other.weight, other.adjacency @ rl.ones(2, 1).double()).sum().backward()
    optim.SGD(other.parameters(), 0.5).step()
    assert_holds(other.weight, 1.5 * np.eye(2))
    assert_holds(layer.weight.double(), np.eye(2))


@pytest.mark.parametrize(
    ("name", "dense_name", "options"),
    [
        ("SGD", "SGD", {"momentum": 0.9}),
        ("Adagrad", "Adagrad", {"lr_decay": 0.1}),
        ("SparseAdam", "Adam", {"eps": 1e-30}),
    ],
)
def test_sparse_embedding_gradients_train_like_dense_ones(name, dense_name, options):
    def trained(name, is_sparse):
        layer = nn.Embedding.from_pretrained(rl.arange(18.0).double().view(6, 3), False, 1, sparse=is_sparse)
        optimizer = getattr(optim, name)(layer.parameters(), lr=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            layer(tensor([[4, 1], [0, 4]])).sin().sum().backward()
            assert layer.weight.grad.is_sparse == is_sparse
            optimizer.step()
        return layer.weight.detach()

    assert_holds(trained(name, True), trained(dense_name, False).numpy())


def test_optimizers_that_would_touch_every_row_refuse():
    layer = nn.Embedding(3, 2, sparse=True)
    layer(tensor([1])).sum().backward()
    for optimizer in (optim.Adam(layer.parameters()), optim.SGD(layer.parameters(), weight_decay=0.1)):
        with pytest.raises(RuntimeError, match="sparse gradients"):
            optimizer.step()


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("coo", ([[0, -1]], [1, 2]), "negative index -1"),
        ("coo", ([[0, 1], [3, 0]], [1, 2], (2, 3)), "index 3 is out of range for dimension 1 of size 3"),
        ("coo", ([[0, 1]], [1, 2, 3]), "indices for 2 entries"),
        ("coo", ([0, 1], [1, 2]), "must have 2 dimensions"),
        ("coo", ([[0.5]], [1]), "whole numbers"),
        ("coo", ([[0]], [[1, 2]], (2, 3)), "does not fit"),
        ("coo", ([[0]], [1], (-2,)), "negative"),
        ("csr", ([1, 2], [0, 1], [1, 2]), "start at 0"),
        ("csr", ([0, 3], [0, 1], [1, 2]), "end at the number of entries, 2"),
        ("csr", ([0, 2, 1, 2], [0, 1], [1, 2]), "never fall"),
        ("csr", ([0, 2], [0, 5], [1, 2], (1, 3)), "index 5 is out of range"),
        ("csc", ([0, 2], [0, 1], [1, 2], (2, 2)), "needs 3 compressed indices"),
        ("csr", ([[0, 1]], [[0]], [[1]]), "no batches"),
    ],
)
def test_malformed_tensors(name, arguments, text):
    with pytest.raises(RuntimeError, match=rf"sparse_{name}_tensor\(\): .*{text}"):
        getattr(rl, f"sparse_{name}_tensor")(*arguments)


def test_promises_of_order_are_checked():
    with pytest.raises(RuntimeError, match="out of order"):
        rl.sparse_coo_tensor([[1, 0]], [1, 2], is_coalesced=True)
    with sparse.check_sparse_tensor_invariants(), pytest.raises(RuntimeError, match="sorted and distinct"):
        rl.sparse_csr_tensor([0, 2], [1, 0], [1, 2])


def test_a_dense_operator_says_what_to_do():
    with pytest.raises(NotImplementedError, match=r"exp\(\): .*to_dense\(\)"):
        rl.eye(2).to_sparse().exp()


@pytest.mark.parametrize(("places", "expected"), [([0, 1, 2], [1, 2, 3]), ([2, 0, 2], [2, 4])])
def test_a_tensor_that_is_declared_coalesced_is_so(places, expected):
    declared = rl.sparse_coo_tensor([places], [1.0, 2.0, 3.0], (3,))
    assert declared._coalesced_(True) is declared and declared.values().tolist() == expected
    assert declared.indices().tolist() == [sorted(set(places))]
    assert not declared._coalesced_(False).is_coalesced()
