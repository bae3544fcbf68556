"""Message passing against recorded results of PaddlePaddle 3.3.1, and against NumPy with a row per edge."""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import pytest

import rushlight
from rushlight import geometric
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.core.modes import intercepting
from rushlight.ops import edges as edge_lists
from rushlight.ops import remembering
from rushlight.ops.messages import gather_and_sum
from rushlight.runtime import plans

FIXTURES = Path(__file__).parent / "fixtures"
OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
tensor = rushlight.tensor


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def sorts(monkeypatch):
    """A list that grows with each sort."""
    calls, sort = [], edge_lists.sort_edges
    monkeypatch.setattr(edge_lists, "sort_edges", lambda *lists, rows: calls.append(rows) or sort(*lists, rows=rows))
    return calls


def reduced(messages, targets, rows, fold):
    result = np.zeros((rows, *messages.shape[1:]), messages.dtype)
    for row in np.unique(targets):
        result[row] = getattr(np, fold)(messages[targets == row], 0)
    return result


def skewed(random, rows, edges):
    """Rows of every length, from none to several times what one task takes."""
    return (rows * random.random(edges) ** 6).astype(np.int64) * 7 % rows


@pytest.mark.parametrize("case", json.loads((FIXTURES / "cases.json").read_text()), ids=lambda case: case["id"])
def test_recorded_cases(case):
    with np.load(FIXTURES / "arrays.npz") as arrays:
        inputs = [tensor(arrays[name]) for name in case["inputs"]]
        for each, name in zip(inputs, case["grads"]):
            each.requires_grad_(name is not None)
        result = getattr(geometric, case["op"])(*inputs, **case["kwargs"])
        pairs = [(result, case["outputs"][0])]
        if case["grads"]:
            result.backward(tensor(arrays[case["grad_outputs"][0]]))
            pairs += [(each.grad, name) for each, name in zip(inputs, case["grads"]) if name]
        for found, name in pairs:
            if found.is_floating_point():
                np.testing.assert_allclose(found.detach().numpy(), arrays[name], 1e-4, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(found.numpy(), arrays[name], strict=True)


@pytest.mark.parametrize(
    ("features", "fold"), [((), "sum"), ((3,), "min"), ((37,), "mean"), ((5, 30), "max"), ((700,), "sum")]
)
def test_long_rows_and_awkward_widths(random, features, fold):
    x, sources, targets = (
        random.normal(size=(900, *features)),
        random.integers(900, size=15000),
        skewed(random, 3000, 15000),
    )
    found = geometric.send_u_recv(tensor(x).float(), tensor(sources), tensor(targets), fold, 3000)
    np.testing.assert_allclose(found.numpy(), reduced(x[sources], targets, 3000, fold), 1e-4, 2e-4)


@pytest.mark.parametrize("length", [2047, 2048, 2049, 4096, 4097])
def test_rows_at_the_length_where_they_are_cut(length):
    counts = np.array([0, length, 1, length, length, 0, 0, 5])
    ids = np.repeat(np.arange(8), counts)
    data = np.arange(len(ids))
    assert geometric.segment_sum(tensor(data), tensor(ids)).tolist() == reduced(data, ids, 8, "sum").tolist()


def test_the_same_bits_at_any_thread_count(random):
    x, weight = rushlight.randn(500, 37, requires_grad=True), rushlight.randn(70000, requires_grad=True)
    lists, results, threads = (skewed(random, 500, 70000), skewed(random, 500, 70000)), [], rushlight.get_num_threads()
    for count in (1, 3, threads):
        rushlight.set_num_threads(count)
        result = geometric.send_ue_recv(x, weight, *map(tensor, lists), "mul")
        results.append([result, *rushlight.autograd.grad(result, (x, weight), result)])
    assert all(rushlight.equal(a, b) for other in results[1:] for a, b in zip(results[0], other))
    expected = (results[0][0].detach().numpy()[lists[1]] * x.detach().numpy()[lists[0]]).sum(1)
    np.testing.assert_allclose(results[0][2].numpy(), expected, 1e-3, 1e-2)


@pytest.mark.parametrize(
    ("first", "second", "operation", "fold"),
    [((2, 3), (2, 1), "mul", "mean"), ((1, 3), (2, 1), "div", "max"), ((2, 3), (3,), "sub", "sum")],
)
def test_broadcasting_and_gradients_of_two_orders(random, first, second, operation, fold):
    x, y = random.normal(size=(4, *first)), random.uniform(1, 2, (7, *second))
    sources, targets = random.integers(4, size=(2, 7))

    def passed(x, y):
        return geometric.send_ue_recv(x, y, tensor(sources), tensor(targets), operation, fold)

    operands = [tensor(each, requires_grad=True) for each in (x, y)]
    messages = OPERATIONS[operation](x[sources], y if y.ndim == 3 else y[:, None])
    np.testing.assert_allclose(passed(*operands).detach().numpy(), reduced(messages, targets, 4, fold))
    assert gradcheck(passed, operands) and gradgradcheck(passed, operands)


def test_complex_gradients(random):
    operands = [rushlight.randn(*shape, dtype=rushlight.cdouble, requires_grad=True) for shape in ((3, 2), (5,))]
    sources, targets = tensor(random.integers(3, size=(2, 5)))
    assert gradcheck(lambda x, weight: gather_and_sum(x, sources, targets, weight, 4), operands)


def test_strided_operands_and_indices(random):
    x, pairs = tensor(random.normal(size=(6, 9))).float().t()[::2], tensor(random.integers(5, size=(40, 2))).int()
    found = geometric.send_u_recv(x, pairs[:, :1], pairs[:, 1], out_size=tensor([8]))
    np.testing.assert_allclose(found.numpy(), reduced(x.numpy()[pairs[:, 0]], pairs[:, 1].numpy(), 8, "sum"), 1e-5)


def test_edge_softmax(random):
    scores, targets = random.normal(size=(9, 2)) + 1000, np.array([4, 0, 0, 4, 2, 0, 4, 4, 0])
    powers = np.exp(scores - 1000)
    operand = tensor(scores, requires_grad=True)
    found = geometric.edge_softmax(operand, tensor(targets))
    np.testing.assert_allclose(found.detach().numpy(), powers / reduced(powers, targets, 5, "sum")[targets])
    for check in (gradcheck, gradgradcheck):
        assert check(lambda scores: geometric.edge_softmax(scores, tensor(targets), 7), [operand])


def test_narrow_floats_add_in_float32_and_find_their_extremes():
    zeros = rushlight.zeros(70000, dtype=rushlight.int64)
    x = rushlight.ones(1, 2, dtype=rushlight.float16, requires_grad=True)
    mean = geometric.send_u_recv(x, zeros, zeros, "mean")
    assert mean.tolist() == [[1, 1]] and rushlight.autograd.grad(mean.sum(), x)[0].tolist() == [[1, 1]]
    x, weight = tensor([[1.1], [0.5]]).bfloat16().requires_grad_(), tensor([1.3, 1.3]).bfloat16()
    geometric.send_ue_recv(x, weight, tensor([0, 1]), tensor([0, 0]), "mul", "max").sum().backward()
    assert x.grad.tolist() == [[weight[0].item()], [0]]


def test_integers():
    ids = tensor([0, 0, 0, 1, 1])
    assert geometric.segment_mean(tensor([100, 120, 111, -3, -4], dtype=rushlight.int8), ids).tolist() == [110, -3]
    x, edges = tensor([-7, -(2**63)]), tensor([0, 1])
    assert geometric.send_uv(x, tensor([2, -1]), edges, edges, "div").tolist() == [[-3], [-(2**63)]]
    with pytest.raises(RuntimeError, match="divisor of zero"):
        geometric.send_uv(x, tensor([2, 0]), edges, edges, "div")


def test_nan_and_infinity_survive_a_maximum():
    found = geometric.segment_max(tensor([1, np.nan, 2, -np.inf]), tensor([0, 0, 0, 2]))
    np.testing.assert_array_equal(found.numpy(), [np.nan, 0, -np.inf])


def test_nothing_to_pass():
    none, x = rushlight.zeros(0, dtype=rushlight.int64), rushlight.ones(2, 3, requires_grad=True)
    result = geometric.send_u_recv(x, none, none, "max", 4)
    assert result.tolist() == [[0] * 3] * 4 and not rushlight.autograd.grad(result.sum(), x)[0].any()
    assert geometric.segment_sum(x[:0], none).shape == geometric.edge_softmax(x[:0], none).shape == (0, 3)
    weight, loop = rushlight.ones(1, requires_grad=True), tensor([1])
    assert rushlight.autograd.grad(geometric.send_ue_recv(x[:, :0], weight, loop, loop, "mul").sum(), weight)[0] == 0
    assert geometric.send_u_recv(x.to("meta"), loop.to("meta"), loop.to("meta"), out_size=9).shape == (9, 3)


def test_wide_entries(monkeypatch, random):
    monkeypatch.setattr(edge_lists, "NARROW_LIMIT", 0)
    plans.clear()
    x, (sources, targets) = random.normal(size=9), random.integers(9, size=(2, 50))
    assert edge_lists.Edges(tensor(sources), tensor(targets), 9, 9).grouped()[1].dtype is rushlight.int64
    found = geometric.send_u_recv(tensor(x), tensor(sources), tensor(targets))
    np.testing.assert_allclose(found.numpy(), reduced(x[sources], targets, 9, "sum"))
    plans.clear()


@pytest.mark.host
def test_rows_past_four_billion_elements(tmp_path):
    memory = np.memmap(tmp_path / "holes", np.int8, "w+", shape=(5 << 10, 1 << 20))
    memory[[0, 2100, 5119], :3] = [[1], [2], [4]]
    x = rushlight.from_numpy(memory)[:, :3]
    assert geometric.send_u_recv(x, tensor([0, 2100, 5119]), tensor([1, 1, 1]), out_size=2).tolist()[1] == [7] * 3
    assert geometric.send_uv(x, x, tensor([5119]), tensor([2100])).tolist() == [[6] * 3]


@pytest.mark.host
def test_edges_are_sorted_once_until_they_are_written(sorts):
    x, edges = tensor([1.0, 10, 100], requires_grad=True), tensor([[0, 1], [2, 2]])
    for _ in range(3):
        geometric.send_u_recv(x, edges[0], edges[1]).sum().backward()
    assert len(sorts) == 2
    writes = [lambda: edges.data[0].add_(1), lambda: edges.numpy().fill(0), lambda: np.put(edges.numpy(), 0, 2)]
    for write, expected in zip(writes, ([0, 0, 110], [2, 0, 0], [101, 0, 0])):
        write()
        assert geometric.send_u_recv(x, edges[0], edges[1]).tolist() == expected


@pytest.mark.host
def test_numpy_edges_are_sorted_once_and_every_change_is_seen(sorts, random):
    edges, x = random.integers(100, size=(2, 40001)), rushlight.arange(100)

    def passed():
        return geometric.send_u_recv(x, rushlight.from_numpy(edges[0]), rushlight.from_numpy(edges[1])).tolist()

    assert passed() == passed() and len(sorts) == 1
    for position in (0, 511, 512, 20000, 40000):
        edges[0, position] = (edges[0, position] + 1) % 100
        assert passed() == np.bincount(edges[1], edges[0], 100).tolist()
    edges[0, :1024] = np.roll(edges[0, :1024], 512)
    assert passed() == np.bincount(edges[1], edges[0], 100).tolist()


@pytest.mark.parametrize("dying", [0, 1])
@pytest.mark.parametrize("make", [tensor, lambda values: rushlight.from_numpy(np.array(values))])
def test_sorted_edges_die_with_either_list(dying, make):
    gc.collect()
    lists, tables = [make([0, 1]), make([1, 1])], len(remembering._tables)
    kept = weakref.ref(edge_lists.Edges(*lists, 2, 2).grouped()[1])
    assert kept() is not None
    del lists[dying]
    assert kept() is None and len(remembering._tables) == tables


def test_a_trace_sees_the_sort():
    x, edges, seen = rushlight.ones(2), tensor([0, 1]), []
    geometric.send_u_recv(x, edges, edges)
    with intercepting("primitive", lambda callee, args, kwargs: seen.append(callee.name) or callee(*args, **kwargs)):
        geometric.send_u_recv(x, edges, edges)
    assert seen == ["sort_edges", "message_sum"]


X, GOOD = rushlight.ones(3, 2), tensor([0, 1, 2])


@pytest.mark.parametrize(
    ("name", "arguments", "error", "text"),
    [
        ("send_u_recv", (X, tensor([0, 3, 1]), GOOD), IndexError, "source index 3 at position 1 is out of range for 3"),
        ("send_u_recv", (X, GOOD, tensor([0, 1, -1])), IndexError, "destination index -1 at position 2"),
        ("send_u_recv", (X, GOOD, GOOD, "sum", 2), IndexError, "destination index 2 .* for 2 rows"),
        ("send_u_recv", (X[:0], GOOD, GOOD), IndexError, "out of range for 0 rows"),
        ("send_u_recv", (X, GOOD[:2], GOOD), ValueError, "2 source indices but 3 destination"),
        ("send_u_recv", (X, GOOD.float(), GOOD), TypeError, "int64 or int32"),
        ("send_u_recv", (X, GOOD.expand(2, 3), GOOD), ValueError, "must be a vector"),
        ("send_u_recv", (X, [0, 1, 2], GOOD), TypeError, "'src_index' must be Tensor"),
        ("send_u_recv", (X[0, 0], GOOD, GOOD), ValueError, "0-d"),
        ("graph_send_recv", (X, GOOD, GOOD, "prod"), ValueError, "pool_type must be one of"),
        ("send_ue_recv", (X, X[:2], GOOD, GOOD), ValueError, "each of the 3 edges, but got 2"),
        ("send_ue_recv", (X, X.double(), GOOD, GOOD), TypeError, "one dtype"),
        ("send_ue_recv", (X, rushlight.ones(3, 5), GOOD, GOOD), RuntimeError, "do not broadcast"),
        ("send_uv", (X, X, GOOD, GOOD, "pow"), ValueError, "message_op must be one of"),
        ("send_uv", (X, X[:2], GOOD, GOOD), IndexError, "destination index 2"),
        ("send_uv", (X, X, GOOD - 1, GOOD), IndexError, "source index -1"),
        ("segment_sum", (X, tensor([0, 2, 1])), ValueError, "sorted, but 1 at position 2 follows 2"),
        ("segment_max", (X, tensor([-1, 0, 1])), ValueError, "not be negative"),
        ("segment_min", (X, GOOD[:2]), ValueError, "2 segment ids, but data has 3 rows"),
        ("edge_softmax", (X, GOOD - 1), IndexError, "index -1"),
        ("edge_softmax", (GOOD, GOOD), TypeError, "floating-point"),
    ],
)
def test_bad_input(name, arguments, error, text):
    with pytest.raises(error, match=rf"{name}\(\): .*{text}"):
        getattr(geometric, name)(*arguments)
