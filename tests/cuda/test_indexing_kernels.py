"""Each schedule of the kernels that gather, scatter, compact, scan, sort and pass messages, against NumPy."""

import numpy as np
import pytest

import rushlight as rl
from rushlight import geometric
from rushlight.nn import functional as F
from rushlight.ops import remembering
from rushlight.runtime.cuda import launch, transfers


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def waits(monkeypatch):
    """A list that grows each time the host waits to hear from a kernel."""
    calls, after = [], launch.Status.after
    monkeypatch.setattr(launch.Status, "after", lambda *arguments: calls.append(1) or after(*arguments))
    return calls


def gpu(array):
    return rl.tensor(array, device="cuda")


def shifted(array):
    """At an address that no vector can be read from."""
    return gpu(np.concatenate([array.ravel()[:1], array.ravel()]))[1:].view(array.shape)


def check(tensor, expected):
    assert tensor.is_cuda
    np.testing.assert_array_equal(tensor.detach().cpu().numpy(), expected)


def with_a_hub(random, rows, count):
    return np.where(random.random(count) < 0.7, 2, random.integers(rows, size=count))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "complex128"])
@pytest.mark.parametrize("place", [gpu, shifted])
def test_gathers(random, dtype, place):
    table, index = random.integers(3, size=(9, 5, 16)).astype(dtype), random.integers(-5, 5, (2, 70))
    check(place(table)[gpu(index[0]), gpu(index[1]).int()], table[index[0], index[1]])
    check(place(table)[..., gpu(index[0])], table[..., index[0]])
    check(place(table[..., :9].copy())[..., :8][gpu(index)], table[..., :8][index])


@pytest.mark.parametrize("count", [32, 33, 1056, 1057, 5000])
@pytest.mark.parametrize("features", [(), (3,), (2, 8)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_scatters_with_a_hot_row(random, count, features, dtype):
    index, source = with_a_hub(random, 300, count), random.integers(-9, 9, (count, *features)).astype(dtype)
    start = random.integers(9, size=(300, *features)).astype(dtype)
    sums, peaks, lasts = start.copy(), start.copy(), start.copy()
    np.add.at(sums, index, source)
    np.maximum.at(peaks, index, source)
    lasts[index] = source
    check(gpu(start).index_add_(0, gpu(index), gpu(source)), sums)
    check(shifted(start).index_add_(0, gpu(index), shifted(source)), sums)
    check(gpu(start).index_reduce(0, gpu(index), gpu(source), "amax"), peaks)
    check(gpu(start).index_copy(0, gpu(index), gpu(source)), lasts)


def test_the_last_of_many_repeats_wins_in_a_large_target(random):
    index, source, expected = with_a_hub(random, 9, 3000) * 10000, np.arange(3000), np.zeros(90000, "int64")
    expected[index] = source
    check(rl.zeros(90000, dtype=rl.int64, device="cuda").index_copy_(0, gpu(index), gpu(source)), expected)
    check(rl.zeros(90000, dtype=rl.bool, device="cuda").index_fill_(0, gpu(index), True), expected != 0)


@pytest.mark.parametrize("shape,dim", [((3, 2100), 1), ((70, 5), 0), ((2, 40, 3), 1)])
def test_each_line_of_a_scatter_keeps_its_own_order(random, shape, dim):
    index, source = rl.tensor(random.integers(9, size=shape)), rl.tensor(random.normal(size=shape))
    start = source.narrow(dim, 0, 9).mT.contiguous().mT
    for name in ("scatter", "scatter_add"):
        found = getattr(start.cuda(), name)(dim, index.cuda(), source.cuda())
        check(found, getattr(start, name)(dim, index, source).numpy())


def test_many_threads_each_take_their_own_repeats():
    index = rl.arange(33, device="cuda") % 2
    check(rl.zeros(2, 1 << 16, device="cuda").index_fill_(0, index[::2], 1)[:, -1], [1, 0])
    source = rl.arange(33.0, device="cuda")[:, None].expand(33, 1 << 16)
    check(rl.zeros(2, 1 << 16, device="cuda").index_add_(0, index, source)[:, -1], [272, 256])


def test_targets_past_32_bits(random):
    memory, index = rl.empty((1 << 33) + 1, dtype=rl.uint8, device="cuda"), gpu(np.arange(2100) % 3 << 32)
    memory.index_fill_(0, index, 1).index_add_(0, index[:300], gpu(np.uint8([1, 2, 0] * 100)))
    check(memory[index[:3]], [101, 201, 1])


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("dtype", [rl.float32, rl.int32])
def test_a_bad_index_changes_nothing_and_leaves_the_gpu_usable(count, dtype):
    target, index = rl.zeros(4, dtype=dtype, device="cuda"), rl.zeros(count, dtype=rl.int64, device="cuda")
    index[-1], ones = 1 << 40, target.new_ones(count)
    for call in (target.index_add_, target.index_copy_, target.index_add, lambda *given: target[index]):
        with pytest.raises(IndexError, match=f"index {1 << 40} is out of bounds"):
            call(0, index, ones)
    with pytest.raises(IndexError, match="destination index"):
        geometric.send_u_recv(target, index.flip(0), index)
    with pytest.raises(IndexError, match="source index"):
        geometric.send_u_recv(target, index, index * 0)
    check(target.index_add_(0, index * 0, ones), [count, 0, 0, 0])


def test_only_the_users_indices_are_waited_for(random, waits):
    x, index = gpu(random.normal(size=(50, 4))).requires_grad_(), gpu(random.integers(50, size=99))
    results = [x[index], x.index_add(0, index, F.embedding(index, x))]
    assert len(waits) == 3
    results += [x.sort(0).values, x.topk(2).values, x.max(1).values, x.cummax(0).values]
    sum(each.sum() for each in results).backward()
    assert len(waits) == 3
    scores = x[index].detach().requires_grad_()
    for _ in range(2):
        waits.clear()
        geometric.send_ue_recv(x, geometric.edge_softmax(scores, index), index, index, "mul").sum().backward()
    assert not waits


@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16])
def test_a_common_token_and_weighted_bags(random, dtype):
    index, grad = with_a_hub(random, 40, 3000), random.integers(-1, 2, (3000, 8))
    expected, weight = np.zeros((40, 8)), gpu(grad[:40]).to(dtype).requires_grad_()
    np.add.at(expected, index, grad)
    F.embedding(gpu(index), weight).backward(gpu(grad).to(dtype))
    check(weight.grad.float(), expected)
    found = F.embedding_bag(
        gpu(index), weight, gpu([0, 0, 2990]), mode="sum", per_sample_weights=gpu(grad[:, 0]).to(dtype)
    )
    rows = grad[index] * grad[:, :1]
    check(
        found.float(), rl.tensor(np.stack([rows[:0].sum(0), rows[:2990].sum(0), rows[2990:].sum(0)])).to(dtype).float()
    )


@pytest.mark.parametrize("shape", [(0, 3), (1,), (15,), (2049,), (3, 7, 1001)])
@pytest.mark.parametrize("share", [0.01, 0.9])
def test_compaction(random, shape, share):
    mask = random.random(shape) < share
    check(gpu(mask).nonzero(), np.argwhere(mask))
    if mask.size:
        check(shifted(mask).nonzero(), np.argwhere(mask))
        check(gpu(mask).nonzero_static(size=mask.sum() // 2), np.argwhere(mask)[: mask.sum() // 2])


@pytest.mark.parametrize("shape", [(70, 3, 1), (9, 129, 1), (2, 1025, 3), (2, 20001, 1), (1, 5, 300), (2, 203, 9)])
def test_scans(random, shape):
    array = random.integers(-99, 99, shape).astype("float64")
    tensor = gpu(array).requires_grad_()
    check(tensor.cumsum(1), array.cumsum(1))
    check(rl.autograd.grad(tensor.cumsum(1), tensor, tensor)[0], array[:, ::-1].cumsum(1)[:, ::-1])
    check(tensor.cummax(1).indices, rl.tensor(array).cummax(1).indices.numpy())


@pytest.mark.parametrize("shape", [(40000, 1), (3000, 8)])
def test_a_running_sum_never_steps_backward_nor_moves_at_a_zero(random, shape):
    array = np.where(random.random(shape) < 0.5, 0, random.random(shape) ** 40)
    steps = np.diff(gpu(array).cumsum(0).cpu().numpy(), axis=0)
    assert (steps >= 0).all() and not steps[array[1:] == 0].any()


@pytest.mark.parametrize("shape", [(600, 1), (70, 9), (3, 513), (1, 2048), (2, 2049), (1, 4500)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
def test_sorting_is_stable(random, shape, dtype):
    array = (random.integers(-120, 120, shape) * {"int64": 3**35, "int8": 1}.get(dtype, 1e-6)).astype(dtype)
    if array.dtype.kind == "f":
        array[:, ::7], array[:, 1::11], array[:, 2::13] = np.nan, -0.0, np.inf
    check(gpu(array).argsort(), array.argsort(kind="stable"))
    if shape[0] > 1:
        check(gpu(array).argsort(descending=True), shape[1] - 1 - array[:, ::-1].argsort(kind="stable")[:, ::-1])


@pytest.mark.parametrize("length,k", [(100, 7), (2050, 1), (2050, 9), (8300, 512), (2500, 513)])
def test_the_first_ranks(random, length, k):
    array = random.integers(500, size=(2, length)).astype("float32")
    array[1, -2:] = 500
    check(gpu(array).topk(k).indices, (-array).argsort(kind="stable")[:, :k])
    check(gpu(array).kthvalue(k).indices, array.argsort(kind="stable")[:, k - 1])


@pytest.mark.parametrize("fold", ["sum", "max"])
def test_rows_at_the_lengths_of_pieces_and_groups(random, fold):
    counts = [0, 255, 256, 257, 0, 513, 1 << 16, 3, (1 << 17) + 300, (1 << 16) + 1, 1]
    ids = np.repeat(np.arange(len(counts)), counts)
    data = random.integers(1 << 30, size=len(ids))
    expected = [getattr(each, fold)(initial=0) for each in np.split(data, np.cumsum(counts)[:-1])]
    check(getattr(geometric, f"segment_{fold}")(gpu(data), gpu(ids)), expected)


def test_a_rows_bits_do_not_depend_on_the_other_rows(random):
    data, ids = gpu(random.normal(size=(1000, 4))).float(), gpu(np.repeat([0, 1], [77, 923]))
    assert rl.equal(geometric.segment_sum(data, ids)[1], geometric.segment_sum(data[77:], ids[77:])[1])


@pytest.mark.parametrize("features,weights", [((2, 64), (2, 1)), ((3, 8), (1, 8)), ((1100,), (1,)), ((5, 7), (1, 1))])
@pytest.mark.parametrize("place", [gpu, shifted])
def test_messages_and_their_gradients(random, features, weights, place):
    sources, targets = random.integers(6, size=30), with_a_hub(random, 6, 30)
    arrays = [random.integers(-3, 4, shape).astype("float32") for shape in ((6, *features), (30, *weights))]
    results = []
    for make in (place, rl.tensor):
        operands = [make(each).requires_grad_() for each in arrays]
        result = geometric.send_ue_recv(*operands, make(sources), make(targets), "mul")
        results.append([result, *rl.autograd.grad(result, operands, make(arrays[0]))])
    for found, expected in zip(*results):
        check(found, expected.detach().numpy())


@pytest.mark.parametrize("dtype,start", [("int64", 0), ("int32", 1), ("uint8", 1)])
def test_a_digest_sees_each_change(dtype, start):
    array = np.arange(5001).astype(dtype)
    changed, swapped = array.copy(), array.copy()
    changed[-1], swapped[[8, 16]] = 0, array[[16, 8]]
    first, again, *others = (
        remembering.digest(gpu(each)[start:].view(rl.uint8)).tolist() for each in (array, array, changed, swapped)
    )
    assert first == again and all(a != b for other in others for a, b in zip(first[0], other[0]))


def test_edges_are_sorted_again_after_each_kind_of_write():
    x, edges = gpu([1.0, 10, 100]), gpu([[0, 1], [2, 2]])
    for expected in ([0, 0, 11], [0, 0, 110]):
        check(geometric.send_u_recv(x, *edges), expected)
        edges.data[0].add_(1)
    edges[0] = 0
    address, ones = edges.data_ptr(), np.ones(2, "int64")
    check(geometric.send_u_recv(x, *edges), [0, 0, 2])
    transfers.copy(edges.device.index, None, ones.nbytes, address, ones.ctypes.data)
    check(geometric.send_u_recv(x, *edges), [0, 0, 20])


def test_a_replayed_graph_sees_new_indices_and_survives_bad_ones(random):
    x, index = gpu(np.arange(9.0)), gpu(random.integers(9, size=2100))

    def work():
        return geometric.send_u_recv(x, index, index), x.new_zeros(9).index_add_(0, index, x[index])

    work()
    with rl.cuda.graph(graph := rl.cuda.CUDAGraph()):
        results = work()
    index[5] = 1 << 40
    with pytest.raises(RuntimeError):
        graph.replay()
    index.copy_(gpu(new := random.integers(9, size=2100)))
    graph.replay()
    for each in results:
        check(each, np.bincount(new, new))


def test_edges_that_a_replayed_graph_writes_are_sorted_again():
    x, edges = gpu([1.0, 10, 100]), gpu([[0], [0]])
    with rl.cuda.graph(graph := rl.cuda.CUDAGraph()):
        edges += 1
    for expected in np.diag([1, 10, 100]):
        check(geometric.send_u_recv(x, *edges), expected)
        graph.replay()
