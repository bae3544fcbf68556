"""PyTorch's gather and scatter idiom under `compile`, against the same code run eagerly and against NumPy."""

import gc

import numpy as np
import pytest

import rushlight as rl
from rushlight import geometric, tensor
from rushlight.graph.gpu_program import GpuProgram
from rushlight.graph.program import Program
from rushlight.ops import fused_messages

NODES, EDGES, WIDTH = 50, 5000, 12


@pytest.fixture
def largest(monkeypatch):
    """For each program that runs, the most elements that one of its steps writes."""
    found, kind = [], Program if rl.empty(0).is_cpu else GpuProgram
    run = kind.run

    def noting(program, *arguments):
        found.append(max(each.layout.numel for launch in program.launches for each in launch.step.writes()))
        return run(program, *arguments)

    monkeypatch.setattr(kind, "run", noting)
    return found


def compiled(function):
    return rl.compile(function, options={"always_record": True})


def operands(dtype=rl.float64, learnt=False):
    random = np.random.default_rng(0)
    x, weight = tensor(random.normal(size=(NODES, WIDTH))), tensor(random.uniform(1, 2, (EDGES, 1)))
    edges = tensor((NODES * random.random((2, EDGES)) ** 6).astype(np.int64))
    return x.to(dtype).requires_grad_(), weight.to(dtype).requires_grad_(learnt), edges[0], edges[1]


def outcome(function, **options):
    x, weight, sources, targets = operands(**options)
    result = function(x, weight, sources, targets)
    result.backward(tensor(np.random.default_rng(1).normal(size=result.shape)).to(result.dtype))
    return result, x.grad, weight.grad


def summed(x, weight, sources, targets):
    return rl.zeros_like(x).index_add_(0, targets, x.index_select(0, sources) * weight)


def scaled_in_place(x, weight, sources, targets):
    messages = x[sources]
    messages *= weight
    return x.new_zeros(70, WIDTH).index_add_(0, targets, messages, alpha=-0.5)


def expanded(index):
    return index.unsqueeze(1).expand(-1, WIDTH)


def with_loops(x, weight, sources, targets):
    loops = rl.arange(NODES)
    sources, targets = rl.cat([sources, loops]), rl.cat([targets, loops])
    scale = x.new_zeros(NODES).index_add_(0, targets, x.new_ones(len(targets))).rsqrt()
    messages = (scale[sources] * scale[targets]).view(-1, 1) * x.index_select(0, sources)
    return rl.zeros_like(x).scatter_add_(0, targets.view(-1, 1).expand_as(messages), messages).relu()


FUSED = [
    summed,
    scaled_in_place,
    with_loops,
    lambda x, w, s, t: rl.zeros_like(x).index_add(0, t, x[s]),
    lambda x, w, s, t: rl.full_like(x, 2.5).index_add_(0, t.int(), x[s - NODES] / w),
    lambda x, w, s, t: x.index_add(0, t, x[s] * (w > 1.5) + x[0].detach()),
    lambda x, w, s, t: (x * 2).index_put_((t - NODES,), w - x[s], accumulate=True),
    lambda x, w, s, t: rl.zeros_like(x).scatter_add(0, expanded(t), x.gather(0, expanded(s))),
    lambda x, w, s, t: x.new_zeros(WIDTH, NODES).t().index_add_(0, t, x.t().contiguous().t()[s]),
    lambda x, w, s, t: x.new_zeros(NODES, 3, 4).index_add_(0, t, x.view(-1, 3, 4)[s] * w.expand(-1, 3)[..., None]),
    lambda x, w, s, t: summed(summed(x, w, s, t).sin(), w, t, s),
]


@pytest.mark.parametrize("function", FUSED)
def test_no_tensor_has_a_row_per_edge(function, largest):
    rl.testing.assert_close(outcome(compiled(function)), outcome(function))
    assert len(largest) >= 2 and max(largest) < 2 * EDGES


def test_against_numpy():
    x, weight, sources, targets = (each.detach().numpy() for each in operands())
    expected = np.zeros_like(x)
    np.add.at(expected, targets, x[sources] * weight)
    np.testing.assert_allclose(compiled(summed)(*operands()).detach().numpy(), expected)


def test_a_learnt_weight_keeps_only_the_gathered_rows(largest):
    rl.testing.assert_close(outcome(compiled(summed), learnt=True), outcome(summed, learnt=True))
    assert largest[0] == EDGES * WIDTH and max(largest[1:]) == EDGES


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, s, t: geometric.send_ue_recv(x * 2, geometric.edge_softmax(w, t), s, t, "mul", "max").relu(),
        lambda x, w, s, t: geometric.send_u_recv(x, s + 0, t.flip(0), "mean") + w.sum(),
        lambda x, w, s, t: rl.sparse.mm(rl.sparse_coo_tensor(rl.stack([t, s]), w[:, 0], (NODES, NODES)) * 2, x.sin()),
    ],
)
def test_graph_operators_and_sparse_tensors_compile(function):
    rl.testing.assert_close(outcome(compiled(function), learnt=True), outcome(function, learnt=True))


def test_a_failed_call_leaves_no_sorting_behind():
    x, _, sources, targets = operands()
    with pytest.raises(IndexError):
        compiled(lambda: geometric.send_u_recv(x, sources, targets)[sources + NODES])()
    rl.testing.assert_close(geometric.send_u_recv(x, sources, targets), summed(x, 1, sources, targets))


def test_a_product_of_both_ends(largest):
    def scores(x, weight, sources, targets):
        return (x[sources] * x[:40][targets % 40]).sum(1)

    with rl.no_grad():
        rl.testing.assert_close(compiled(scores)(*operands()), scores(*operands()))
    assert largest == [EDGES]
    rl.testing.assert_close(outcome(compiled(scores)), outcome(scores))


@pytest.mark.parametrize(("dtype", "tolerance"), [(rl.float32, 1e-5), (rl.bfloat16, 2e-2)])
def test_narrower_floats(dtype, tolerance):
    for found, exact in zip(outcome(compiled(summed), dtype=dtype, learnt=True), outcome(summed, learnt=True)):
        assert found.dtype is dtype and (found - exact).abs().max() <= tolerance * exact.abs().max()


def writes_rows_between(x, weight, sources, targets):
    messages = x[sources]
    x.mul_(3)
    return rl.zeros_like(x).index_add_(0, targets, messages)


def writes_weight_between(x, weight, sources, targets):
    messages = x[sources] * weight
    weight.zero_()
    return rl.zeros_like(x).index_add_(0, targets, messages)


def writes_part_of_the_messages(x, weight, sources, targets):
    messages = x[sources]
    messages[:, 2] = 1
    return rl.zeros_like(x).index_add_(0, targets, messages)


def writes_the_list_between(x, weight, sources, targets):
    messages = x[sources]
    sources.copy_(targets)
    return rl.zeros_like(x).index_add_(0, sources, messages)


def reads_the_fill_and_keeps_the_messages(x, weight, sources, targets):
    total, messages = rl.ones_like(x), x[sources] * weight
    return total + 1, total.index_add_(0, targets, messages), messages


@pytest.mark.parametrize(
    "function",
    [
        writes_rows_between,
        writes_weight_between,
        writes_part_of_the_messages,
        writes_the_list_between,
        reads_the_fill_and_keeps_the_messages,
        lambda x, w, s, t: x.index_add_(0, t, x[s]),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t, x[s] - x[t]),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t, x.float()[s] * w),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t, (x.float()[s] * 0.1).double()),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t[1:], x[s][1:]),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t[:1], x[s[:1]]),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(0, t[:0], x[s[:0]]),
        lambda x, w, s, t: rl.zeros_like(x).index_put_((t,), x[s[:1]], accumulate=True),
        lambda x, w, s, t: rl.zeros_like(x).scatter_add_(0, (t[:, None] + rl.arange(WIDTH)) % NODES, x[s]),
        lambda x, w, s, t: rl.zeros_like(x).scatter_add_(0, t[:, None].expand(-1, 9), x[s, :9]),
        lambda x, w, s, t: rl.zeros_like(x).index_copy_(0, t, x[s]),
        lambda x, w, s, t: rl.zeros_like(x).index_add_(1, t % WIDTH, x.index_select(1, s % WIDTH)),
        lambda x, w, s, t: (x.view(-1, 3, 4)[s] * w[..., None]).sum(1),
        lambda x, w, s, t: x[s].sum(0),
    ],
)
@rl.no_grad()
def test_near_misses_and_writes_keep_their_meaning(function):
    mine, theirs = operands(), operands()
    rl.testing.assert_close((compiled(function)(*mine), mine), (function(*theirs), theirs))


def test_lists_are_sorted_until_they_repeat_and_every_change_is_seen(monkeypatch):
    sorts, lower = [], fused_messages.sort_edges.lower

    def counting(*arguments, **attributes):
        run = lower(*arguments, **attributes)
        return lambda *addresses: sorts.append(1) or run(*addresses)

    monkeypatch.setattr(fused_messages.sort_edges, "lower", counting)
    function, (x, weight, sources, targets) = compiled(summed), [each.detach() for each in operands()]
    gc.collect()
    sources[0] = 49  # no other test has these lists
    for _ in range(5):
        function(x, weight, sources.clone(), targets)
    assert len(sorts) == 2
    for changed in (sources, targets):
        changed.data[-1] += 1
        rl.testing.assert_close(function(x, weight, sources.clone(), targets), summed(x, weight, sources, targets))


@pytest.mark.parametrize(
    ("which", "index", "name"), [(2, -1, "index_select"), (2, 50, "index_select"), (3, 50, "index_add_")]
)
def test_a_bad_index_names_its_operator_and_leaves_the_target(which, index, name):
    arguments, total = [each.detach() for each in operands()], rl.ones(NODES, WIDTH).double()
    arguments[which][4000] = index
    with pytest.raises(IndexError, match=rf"{name}\(\): index {index} is out of bounds for dimension 0 with size 50"):
        compiled(lambda x, w, s, t: total.index_add_(0, t, x.index_select(0, s)))(*arguments)
    assert (total == 1).all()
