"""Each way that a GPU has to multiply matrices, convolve and attend, against the CPU in float64."""

import threading

import numpy as np
import pytest

import rushlight as rl
from rushlight.kernels.cuda import matmul
from rushlight.kernels.cuda.attention import chunks, fused
from rushlight.nn.functional import scaled_dot_product_attention as attention
from rushlight.runtime import plans
from rushlight.runtime.cuda import cublas_lt, cudnn_graphs

TOLERANCES = {rl.float64: 1e-12, rl.float32: 2e-5, rl.float16: 3e-3, rl.bfloat16: 2e-2, rl.int64: 0}


@pytest.fixture(autouse=True)
def fresh_plans():
    """Tests here change the limits that planners read."""
    plans.clear()
    yield
    plans.clear()


@pytest.fixture
def fused_launches(monkeypatch):
    launches, launch = [], cudnn_graphs.Plan.__call__
    monkeypatch.setattr(cudnn_graphs.Plan, "__call__", lambda *given: launch(*given) or launches.append(given[0]))
    return launches


def drawn(*shape, dtype=rl.float32):
    values = np.random.default_rng(shape).standard_normal(shape)
    return rl.from_numpy(values * (1 if dtype.is_floating_point else 9)).to("cuda", dtype)


def error(found, expected):
    return ((found.cpu().double() - expected).abs().max() / expected.abs().max()).item()


def compare(function, *inputs):
    """The result and, for floats, the gradients."""
    dtype, outcomes = inputs[0].dtype, []
    for given in (inputs, [each.cpu().double() for each in inputs]):
        given = [each.detach().requires_grad_(dtype.is_floating_point) for each in given]
        result = function(*given)
        upstream = drawn(*result.shape, dtype=dtype).to(result)
        outcomes.append([result, *(rl.autograd.grad(result, given, upstream) if dtype.is_floating_point else [])])
    for found, expected in zip(*outcomes):
        assert found.is_cuda and found.dtype == dtype and found.shape == expected.shape
        assert error(found.detach(), expected.detach()) <= TOLERANCES[dtype]


VIEWS = {
    "rows of one matrix": lambda a, b: a @ b[0, 0],
    "rows with gaps": lambda a, b: a[:, :, 1:] @ b[0, 0],
    "one row in each batch": lambda a, b: a[:, :, :1] @ b,
    "one row against one matrix": lambda a, b: a[:, :, :1] @ b[0, 0],
    "repeated rows": lambda a, b: a[:1, :1, :1].expand(2, 3, 4, 6) @ b[0, 0],
    "one left operand": lambda a, b: a[0, 0] @ b,
    "two batch strides": lambda a, b: a.transpose(0, 1) @ b.transpose(0, 1),
    "crossed broadcasts": lambda a, b: a[:1].mT @ b[:, :1].mT,
    "no contiguous side": lambda a, b: a[..., ::2, ::2] @ b[..., ::2, ::2],
    "overlapping rows": lambda a, b: a.flatten()[:20].unfold(0, 6, 2) @ b,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("limit", [{}, {"_WORTH_A_CALL": 0}, {"LARGEST_SIZE": 5}], ids=["copies", "calls", "too large"])
def test_batches_and_strides(view, limit, monkeypatch):
    for name, value in limit.items():
        monkeypatch.setattr(matmul, name, value)
    compare(view, drawn(2, 3, 5, 6), drawn(2, 3, 6, 5))


def test_a_stride_past_the_limit_is_copied_away(monkeypatch):
    monkeypatch.setattr(matmul, "LARGEST_SIZE", 9)
    compare(lambda a, b: a[:, :, :4] @ b, drawn(3, 5, 40), drawn(4, 3))


@pytest.mark.parametrize("dtype", [rl.float32, rl.float16], ids=str)
@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize(("columns", "offset", "fuses"), [(16, 0, True), (16, 1, False), (3, 0, None)])
def test_a_bias_is_added_as_the_product_is_stored(columns, offset, fuses, flips, dtype, monkeypatch):
    calls, call = [], cublas_lt.BiasedProduct.__call__
    monkeypatch.setattr(cublas_lt.BiasedProduct, "__call__", lambda *given: calls.append(call(*given)))
    rows, weight = drawn(2, 4, 24, dtype=dtype), drawn(columns, 24, dtype=dtype)
    rows, weight = (rows[0].repeat(2, 1).T.contiguous().T, weight.T.contiguous().T) if flips else (rows, weight)
    compare(rl.nn.functional.linear, rows, weight, drawn(20, dtype=dtype)[offset : offset + columns])
    assert fuses in (None, bool(calls))


def test_tf32_only_where_it_is_allowed(monkeypatch):
    left, right = drawn(128, 256), drawn(256, 128)
    expected, switches = left.cpu().double() @ right.cpu().double(), rl.backends.cuda.matmul
    assert error(left @ right, expected) < 5e-6
    monkeypatch.setattr(switches, "allow_tf32", True)
    assert (rl.get_float32_matmul_precision(), switches.fp32_precision) == ("high", "tf32")
    assert 2e-5 < error(left @ right, expected) < 2e-3
    rl.set_float32_matmul_precision("highest")
    assert not switches.allow_tf32 and error(left @ right, expected) < 5e-6


def test_handles_follow_threads_and_streams():
    left, results = drawn(8, 8), []
    images, weight = drawn(1, 2, 5, 5), drawn(2, 2, 1, 1)

    def work():
        with rl.cuda.stream(rl.cuda.Stream()):
            results.append((rl.cuda.current_blas_handle(), (left @ left).cpu(), rl.conv2d(images, weight).cpu()))

    rl.cuda.synchronize()
    work()
    for _ in range(2):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    handles, products, convolutions = zip(*results)
    assert handles[0] == rl.cuda.current_blas_handle() != handles[1] == handles[2]
    assert all(rl.equal(each, (left @ left).cpu()) for each in products)
    assert all(rl.equal(each, rl.conv2d(images, weight).cpu()) for each in convolutions)


def test_every_library_can_be_captured():
    images, weight, heads = drawn(2, 4, 6, 6), drawn(4, 4, 3, 3), drawn(1, 1, 128, 8, dtype=rl.float16)

    def work():
        products = images @ images, rl.addmm(images[0, 0, 0], images[0, 0], images[1, 0])
        return *products, rl.conv2d(images, weight), attention(heads, heads, heads), attention(*[images] * 3)

    work()
    with rl.cuda.graph(graph := rl.cuda.CUDAGraph()):
        results = work()
    images *= 2
    heads *= 2
    graph.replay()
    assert all(map(rl.equal, results, work()))


LAYERS = {
    "grouped": (lambda x, w, b: rl.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2), (5, 4, 7, 6), (6, 2, 3, 2), (6,)),
    "transposed": (lambda x, w, b: rl.conv_transpose2d(x, w, b, 2, 1, 1, 2), (5, 4, 3, 4), (4, 3, 3, 2), (6,)),
    "one dimension": (lambda x, w: rl.conv1d(x, w, None, 2, 3), (5, 3, 70), (2, 3, 4)),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("way", ["cudnn", "channels last", "odd address", "pieces", "benchmark", "disabled"])
@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16], ids=str)
def test_convolution(layer, way, dtype, fused_launches, monkeypatch):
    function, inputs = layer[0], [drawn(*shape, dtype=dtype) for shape in layer[1:]]
    if way == "channels last":
        inputs[0] = inputs[0].movedim(1, -1).contiguous().movedim(-1, 1)
    if way == "odd address":
        inputs[0] = rl.cat([inputs[0].flatten()[:1], inputs[0].flatten()])[1:].view_as(inputs[0])
    if way == "pieces":
        monkeypatch.setattr(cudnn_graphs, "LARGEST_SIZE", 2 * max(inputs[0][0].numel(), function(*inputs)[0].numel()))
        plans.clear()
        fused_launches.clear()
    with rl.backends.cudnn.flags(enabled=way != "disabled", benchmark=way == "benchmark", allow_tf32=False):
        compare(function, *inputs)
    assert len(fused_launches) in {"pieces": [9], "disabled": [0], "benchmark": range(9, 64)}.get(way, [3])


def test_convolution_of_integers():
    function, *shapes = LAYERS["grouped"]
    compare(function, *(drawn(*shape, dtype=rl.int64) for shape in shapes))


def test_convolution_without_an_engine_warns(monkeypatch):
    monkeypatch.setattr(cudnn_graphs, "plans", lambda *given: iter(()))
    with pytest.warns(UserWarning, match=r"\[1, 2, 5, 5\] and \[3, 2, 2, 2\] runs on a slow kernel"):
        compare(rl.conv2d, drawn(1, 2, 5, 5), drawn(3, 2, 2, 2))


def test_convolution_uses_tf32_unless_it_is_forbidden():
    images, weight = drawn(2, 64, 16, 16).contiguous(memory_format=rl.channels_last), drawn(64, 64, 1, 1)
    expected = rl.conv2d(images.cpu().double(), weight.cpu().double())
    assert rl.backends.cudnn.is_available() and rl.backends.cudnn.version() >= 90000
    assert error(rl.conv2d(images, weight), expected) < 5e-6
    with rl.backends.cudnn.flags(enabled=True):
        assert 2e-5 < error(rl.conv2d(images, weight), expected) < 2e-3


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(21, 21), (30, 11), (9, 37)])
@pytest.mark.parametrize("most", [10, 400, 1700])
def test_attention_in_chunks(most, queries, keys, causal, monkeypatch):
    monkeypatch.setattr(chunks, "MOST_SCORES", most)
    monkeypatch.setattr(chunks, "CAUSAL_ROWS", 8)
    mask, key_heads = drawn(2, 1, queries, keys) > -1, 1 if queries > keys else 2

    def attend(query, key, value):
        return attention(query.transpose(1, 2), key, value, mask.to(query.device), is_causal=causal)

    compare(attend, drawn(2, queries, 2, 4), drawn(2, key_heads, keys, 4), drawn(2, key_heads, keys, 3))


def test_dropout_does_not_depend_on_the_chunks(monkeypatch):
    inputs, results = [drawn(3, 20, size).requires_grad_() for size in (4, 4, 5)], []
    for most in (1 << 20, 200):
        monkeypatch.setattr(chunks, "MOST_SCORES", most)
        plans.clear()
        rl.manual_seed(0)
        result = attention(*inputs, dropout_p=0.4, is_causal=True)
        results.append([result, *rl.autograd.grad(result, inputs, result)])
    rl.testing.assert_close(*results)


def test_a_block_shares_a_long_row():
    compare(attention, drawn(2, 4), drawn(4100, 4), drawn(4100, 2))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("shapes", "workspace", "launches"),
    [
        ([(2, 2, 130, 16), (2, 2, 140, 16), (2, 2, 140, 8)], 1 << 30, 2),
        ([(2, 4, 128, 8), (2, 2, 128, 8), (2, 2, 128, 8)], 1 << 30, 2),
        ([(3, 128, 8), (1, 128, 8), (1, 128, 8)], 1 << 30, 2),
        ([(4, 2, 128, 8)] * 3, 128 << 10, 3),
        ([(2, 4, 128, 8)] * 3, 64 << 10, 5),
    ],
    ids=["plain", "grouped", "shared", "cut batch", "cut heads"],
)
def test_fused_attention(shapes, workspace, launches, causal, fused_launches, monkeypatch):
    monkeypatch.setattr(fused, "MOST_WORKSPACE", workspace)
    inputs = [drawn(*shape, dtype=rl.bfloat16).roll(number, -2) for number, shape in enumerate(shapes)]
    inputs[0] = inputs[0].transpose(-2, -3).contiguous().transpose(-2, -3)
    compare(lambda *given: attention(*given, is_causal=causal, enable_gqa=True), *inputs)
    assert len(fused_launches) == launches


@pytest.mark.parametrize("is_forward_fused", [False, True])
def test_the_two_passes_may_go_different_ways(is_forward_fused, fused_launches):
    inputs = [drawn(2, 128, 8, dtype=rl.float16).roll(number, 1).requires_grad_() for number in range(3)]
    exact = [each.detach().cpu().double().requires_grad_() for each in inputs]
    ways = rl.nn.attention.SDPBackend.MATH, rl.nn.attention.SDPBackend.FLASH_ATTENTION
    with rl.nn.attention.sdpa_kernel(ways[is_forward_fused]):
        result = attention(*inputs)
    with rl.nn.attention.sdpa_kernel(ways[not is_forward_fused]):
        found = rl.autograd.grad(result, inputs, inputs[0])
    assert max(map(error, found, rl.autograd.grad(attention(*exact), exact, exact[0]))) < 3e-3
    assert len(fused_launches) == 1


@pytest.mark.parametrize(("offset", "scale"), [(1, 0.3), (0, -0.3)])
def test_what_the_fused_kernels_cannot_take(offset, scale, fused_launches):
    heads = drawn(128 * 8 + 1, dtype=rl.float16)[offset:][: 128 * 8].view(1, 128, 8)
    compare(lambda x: attention(x, x, x, scale=scale), heads)
    assert not fused_launches


def lstm(input, weight):
    state = input.new_zeros(input.shape[1], 2)
    return rl.ops.recurrence.recur(input, state, state, weight, None, None, "lstm", False)[0]


EMPTY = {
    "no queries": (attention, (2, 0, 4), (2, 3, 4), (2, 3, 5)),
    "no heads": (attention, (0, 2, 4), (0, 3, 4), (0, 3, 5)),
    "no images": (rl.conv2d, (0, 2, 4, 4), (3, 2, 2, 2), (3,)),
    "no channels": (rl.conv2d, (2, 0, 4, 4), (3, 0, 2, 2), (3,)),
    "no rows": (rl.nn.functional.linear, (0, 4), (3, 4), (3,)),
    "no sequences": (lstm, (3, 0, 8), (8, 2)),
}


@pytest.mark.parametrize("case", EMPTY.values(), ids=EMPTY)
def test_empty_operands(case):
    outcomes = []
    for device in ("cuda", "cpu"):
        inputs = [drawn(*shape).to(device).requires_grad_() for shape in case[1:]]
        result = case[0](*inputs)
        outcomes.append([each.cpu() for each in (result, *rl.autograd.grad(result.sum(), inputs))])
    rl.testing.assert_close(*outcomes)
