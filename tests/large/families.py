"""A case for every family of CPU kernels, where the `npx` operators do not already make one."""

import contextlib

import numpy as np
from large.checks import CASES, MANY, Operand, by_rows, case, impossible
from large.operators import ANCHORS, COLUMNS, NO_GRADIENT, ROWS, STATISTICS, floats, objects
from large.tensors import LENGTH, LIMIT, PLACES, blank, keep_only, noise, period, windows

import rushlight
from rushlight import geometric, linalg, npx
from rushlight.nn import functional
from rushlight.ops.recurrence import recur
from rushlight.ops.remembering import remembered

# The families that these cases of `npx` run past the limit.
COVERED = {
    "compact": "npx.nonzero",
    "ctc": "npx.ctc_loss",
    "layer_norm": "npx.layer_norm",
    "region_maxima": "npx.roi_pooling",
    "taps": "npx.image.resize",
    "sampling": "npx.random.normal_n",
}
assert set(COVERED.values()) <= set(CASES)

LONG = "as one line"

by_rows("pointwise: broadcast", lambda x, y: x + y, Operand(MANY, 1), Operand(1000), note="plus a row of 1000")
by_rows("copy: transposed", lambda x: x.t().contiguous(), Operand(MANY, 200), along=1)
by_rows("rearrange: triangles", lambda x: x.tril(), Operand(MANY, 32, 64))
by_rows("reduce: columns", lambda x: x.amax(0), Operand(200, MANY))
by_rows("scan: rows", lambda x: x.cumsum(1), ROWS)
by_rows("sort: partition", lambda x: x.kthvalue(400, 1), ROWS)
by_rows("sort: whole rows", lambda x: x.sort(1), Operand(MANY, 16))
impossible("sort: one long axis", "the int64 indices of one line of 2^32 elements take 34 GB")
by_rows("class_loss", lambda x, y: functional.cross_entropy(x, y.long(), reduction="none"), ROWS, COLUMNS)
by_rows("channel_norm", lambda x, *rest: functional.group_norm(x, 2, *rest), Operand(MANY, 4, 500), *[Operand(4)] * 2)
by_rows(
    "column_norm", npx.train_mode()(lambda *operands: npx.batch_norm(*operands, fix_gamma=False)),
    Operand(500, MANY), *STATISTICS, along=1, note="batch norm in training",
)  # fmt: skip
by_rows(
    "pooling: one long axis", lambda x: functional.max_pool1d(x.view(1, -1), 100).view(len(x), -1), ROWS, note=LONG
)  # fmt: skip
by_rows(
    "rows", lambda x: functional.embedding_bag(rushlight.arange(64 * len(x)).view(-1, 64), x.flatten(0, 1), mode="sum"),
    floats(MANY, 64, 1000), note="as the table of embedding_bag",
)  # fmt: skip


@case("reduce: one long axis")
def long_reductions():
    """uint8 [n]; the sum against NumPy's, and argmax at each place"""
    data = noise([LENGTH], "uint8", 0, 200, writable=windows())
    assert data.sum().item() == _sum_before(data.numpy(), LENGTH)
    for value, place in enumerate(PLACES[1:], 201):
        data.numpy()[place] = value
        assert data.argmax().item() == place


def _sum_before(array, stop, function=lambda values: values.astype(np.int64)):
    """A sum over the start of a tensor of noise, from one period of it."""
    repeats, rest = divmod(stop, period(array.itemsize))
    return repeats * function(array[: period(array.itemsize)]).sum() + function(array[:rest]).sum()


@case("rearrange: one long axis")
def long_flip():
    """uint8 [n]; flipped, against NumPy's"""
    keep_only(windows())
    data = noise([LENGTH], "uint8", 0, 256)
    flipped = data.flip(0)
    for part in windows():
        np.testing.assert_array_equal(flipped[part], data.numpy()[::-1][part])


@case("scan: one long axis")
def long_scan():
    """uint8 [n]; a cumulative sum that wraps, against NumPy's"""
    data = noise([LENGTH], "uint8", 0, 256)
    totals = data.cumsum(0, dtype=rushlight.uint8)
    for part in windows():
        expected = _sum_before(data.numpy(), part.start) + data.numpy()[part].cumsum(dtype=np.int64)
        np.testing.assert_array_equal(totals[part], expected % 256)


@case("softmax: one long axis")
def long_softmax():
    """float16 [n]; the logarithm, against NumPy's; forward and backward"""
    keep_only(windows())
    data, upstream = noise([LENGTH]), blank([LENGTH], "float16", writable=windows())
    values, upstream.numpy()[PLACES] = data.numpy(), 60_000
    normaliser = np.log(_sum_before(values, LENGTH, lambda each: np.exp(each.astype(float))))
    result = data.requires_grad_().log_softmax(0)
    (gradient,) = rushlight.autograd.grad(result, data, upstream)
    for part in windows():
        expected = values[part].astype(float) - normaliser
        np.testing.assert_allclose(result.detach()[part], expected, rtol=1e-3)
        slopes = upstream.numpy()[part] - np.exp(expected) * 60_000 * len(PLACES)
        np.testing.assert_allclose(gradient[part], slopes, rtol=0.02)


@case("index")
def long_indices():
    """float16 [n]; reading and writing through indices past 2^32; forward and backward"""
    keep_only(windows())
    data, places = noise([LENGTH], writable=windows()), rushlight.tensor(PLACES)
    values = rushlight.arange(3.0, 9).half()
    expected = data.numpy()[PLACES]
    read = data.requires_grad_()[places]
    np.testing.assert_array_equal(read.detach(), expected)
    (gradient,) = rushlight.autograd.grad(read, data, values)
    assert gradient.numpy()[PLACES].tolist() == values.tolist() and gradient.count_nonzero() == len(PLACES)
    data.detach()[places - LENGTH] = values
    assert data.detach().numpy()[PLACES].tolist() == values.tolist()


@case("search")
def search():
    """uint8 [n] as the sorted values, which step up at each place"""
    steps = rushlight.empty(LENGTH, dtype=rushlight.uint8)
    for value, (start, stop) in enumerate(zip(PLACES, [*PLACES[1:], LENGTH])):
        steps.numpy()[start:stop] = value
    assert rushlight.searchsorted(steps, rushlight.arange(len(PLACES) + 1).byte()).tolist() == [*PLACES, LENGTH]


@case("digest")
def digest():
    """uint8 [n] that NumPy shares; a write at each place is noticed"""
    data, calls = noise([LENGTH], "uint8", 0, 200, writable=windows()), []

    def derive(tensor):
        return calls.append(1) or len(calls)

    assert remembered(derive, data) == remembered(derive, data)
    for place in PLACES:
        before, data.numpy()[place] = len(calls), 255
        assert remembered(derive, data) == before + 1


# Products

by_rows("matmul: tiled", lambda x, weight: x @ weight, floats(MANY, 64), floats(64, 64))
by_rows("matmul: wide", lambda x, weight: weight @ x, floats(256, MANY), floats(24, 256), along=1, note="on the right")
by_rows("matmul: dots", lambda x, weight: x @ weight, Operand(MANY, 1000), Operand(1000))
by_rows(
    "matmul: tiny",
    lambda x, y: x @ y,
    Operand(MANY, 4, 4, dtype="int8", low=-5, high=5),
    Operand(4, 4, dtype="int8", low=-5, high=5),
)
by_rows(
    "convolution: one tall image",
    lambda x, weight: functional.conv2d(x.view(1, 1, -1, 1000), weight, stride=(1, 100)).view(len(x), -1),
    floats(MANY, 1000), floats(1, 1, 1, 3),
)  # fmt: skip
by_rows(
    "convolution: depthwise", lambda x, weight: functional.conv2d(x, weight, padding=1, groups=16),
    floats(MANY, 16, 16, 16), floats(16, 1, 3, 3),
)  # fmt: skip
by_rows(
    "convolution: Winograd", lambda x, weight: functional.conv2d(x, weight, padding=1),
    floats(MANY, 32, 32, 32), floats(32, 32, 3, 3),
)  # fmt: skip
by_rows(
    "attention", functional.scaled_dot_product_attention,
    floats(MANY, 1, 256, 128, low=-1, high=1), floats(MANY, 1, 2, 128), floats(MANY, 1, 2, 2), note="the queries",
)  # fmt: skip
by_rows(
    "recurrence", lambda fed, state, weight: recur(fed, state, state, weight, None, None, "lstm", False)[0],
    floats(32, MANY, 64), floats(MANY, 16), floats(64, 16, low=-0.2, high=0.2), along=1,
    note="an LSTM's gates",
)  # fmt: skip

# Linear algebra and Fourier transforms


def _diagonal(generator, count, size):
    return np.eye(size) * generator.uniform(1, 2, (count, 1, size))


DOMINANT = floats(
    MANY,
    32,
    32,
    make=lambda generator, count: _diagonal(generator, count, 32) + generator.uniform(0, 0.01, (count, 32, 32)),
)
by_rows(
    "elimination: triangular solve", lambda a, b: linalg.solve_triangular(a, b, upper=True, unitriangular=True),
    floats(MANY, 128, 128, low=-0.1, high=0.1, fixed=True), floats(MANY, 128, 1),
)  # fmt: skip
by_rows("elimination: LU", linalg.lu_factor, DOMINANT)
# Threads factor in place, so they may spoil each other's matrices where the result overwrites itself.
by_rows("elimination: Cholesky", linalg.cholesky_ex, DOMINANT)
by_rows("indefinite", linalg.ldl_factor, DOMINANT, backward=NO_GRADIENT)
by_rows(
    "lapack", linalg.eigvalsh, Operand(MANY, 32, 32, dtype="float64", make=lambda *given: _diagonal(*given, 32)),
    note="eigenvalues", backward="NumPy allocates 34 GB for the eigenvectors",
)  # fmt: skip
by_rows("butterflies", rushlight.fft.rfft, floats(MANY, 256), note="rfft")
by_rows("fourier", rushlight.fft.rfft, floats(MANY, 1 << 15), note="rfft by NumPy")

# Graphs


def _within_groups(function, x, *others):
    """Each row of `x` is a graph of several nodes, which all send to its first."""
    sources = rushlight.arange(x.shape[0] * x.shape[1])
    flat = (each.flatten(0, 1) for each in (x, *others))
    return function(*flat, sources, sources // x.shape[1], len(x)).unflatten(0, (len(x), -1))


NODES = Operand(MANY, 16, 250)
by_rows(
    "messages: send_u_recv", lambda x: _within_groups(lambda x, s, t, n: geometric.send_u_recv(x, s, t, "sum", n), x),
    NODES, note="nodes",
)  # fmt: skip
by_rows(
    "messages: send_ue_recv",
    lambda y, x: _within_groups(lambda y, x, s, t, n: geometric.send_ue_recv(x, y, s, t, "mul", "max", n), y, x),
    NODES, Operand(MANY, 16, 1), note="edges",
)  # fmt: skip
by_rows(
    "messages: send_uv",
    lambda x, y: _within_groups(lambda x, s, t, n: geometric.send_uv(x, y, s, t, "mul"), x),
    Operand(MANY, 16, 1), Operand(MANY, 250), note="to edges [16 n, 250]",
)  # fmt: skip
by_rows(
    "messages: edge_softmax", lambda x: _within_groups(lambda x, s, t, n: geometric.edge_softmax(x, t, n), x), NODES
)
impossible("grouping: sorting edges", "the sorted list of 2^32 edges takes at least 34 GB")


@case("grouping: segments")
def segments():
    """float16 [n] and as many sorted ids; the maximum and the sum's gradient of segments across 2^32"""
    keep_only(windows())
    data, ids = noise([LENGTH], writable=windows()), blank([LENGTH], "int32", writable=[slice(LIMIT - 6000, LENGTH)])
    ids.numpy()[LIMIT - 6000 :] = 1 + np.arange(LENGTH - LIMIT + 6000) // 4000
    data.numpy()[LIMIT // 2] = 3
    tail = [data.numpy()[start : start + 4000].max() for start in range(LIMIT - 6000, LENGTH, 4000)]
    assert geometric.segment_max(data, ids).tolist() == [3, *tail]
    totals = geometric.segment_sum(data.requires_grad_(), ids)
    (gradient,) = rushlight.autograd.grad(totals, data, rushlight.arange(len(totals)).half() + 1)
    assert all(gradient[part].equal(ids[part].half() + 1) for part in windows())


by_rows(
    "multibox", lambda labels, logits: npx.multibox_target(ANCHORS, labels, logits),
    floats(MANY, 1024, 5, make=lambda *given: objects(*given, room=1024)), Operand(MANY, 2, 32),
    note="labels", backward=NO_GRADIENT,
)  # fmt: skip

# Kernels that `compile` makes


def _in_one_kernel(function):
    def run(*operands):
        results, operands = [], [each.clone() for each in operands]  # memory that NumPy sees would cut the recording
        with contextlib.redirect_stdout(None):
            explanation = rushlight.explain(lambda: results.append(function(*operands)))
        assert len(explanation.kernels) == 1 or len(operands[0]) < 100, explanation.text
        return results[0]

    return run


by_rows("pointwise: fused", _in_one_kernel(lambda x: (x * 2 + 1).relu()), ROWS, note="under compile")
by_rows(
    "row_stages", _in_one_kernel(lambda x: x - x.square().mean(1, keepdim=True)), floats(MANY, 1000, fixed=True),
    note="under compile",
)  # fmt: skip
by_rows(
    "epilogue", _in_one_kernel(lambda x, weight, other: (x @ weight).relu() + other),
    floats(MANY, 32, fixed=True), floats(32, 512, fixed=True), floats(MANY, 512, fixed=True),
    note="to [n, 512], under compile",
)  # fmt: skip
