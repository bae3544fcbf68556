"""What `compile` does differently on a GPU. The tests in `tests/compile` run there too."""

import pytest
from compiling import assert_same, compiled, explained

import rushlight as rl
from rushlight.runtime.cuda.graphs import Graph


@pytest.fixture
def replays(monkeypatch, request):
    if request.config.getoption("--gpu") == "emulated":
        monkeypatch.setattr("cupy.cuda.memory.PooledMemory.idle", {})
    calls, replay = [], Graph.replay
    monkeypatch.setattr(Graph, "replay", lambda self: calls.append(self) or replay(self))
    return calls


def layers(x, weight, scale):
    for _ in range(3):
        x = (x @ weight).tanh() * scale
    return x


def test_a_steady_loop_is_replayed_with_each_call_s_values(replays):
    fast, weight, x = compiled(layers), rl.randn(8, 8, device="cuda"), rl.empty(4, 8, device="cuda")
    for scale in (2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0, 0.0, 0.0, 0.0, -0.0):
        x.normal_()
        found, expected = fast(x, weight, scale).cpu(), layers(x, weight, scale).cpu()
        rl.testing.assert_close(found, expected)
        assert rl.equal(found.signbit(), expected.signbit())
    assert len(replays) > len(set(replays)) > 0


def test_an_error_stops_the_writes_after_it(replays):
    def step(table, index, weight, total):
        total += layers(layers(table, weight, 1.0)[index], weight, 1.0).sum()

    fast, index, total = compiled(step), rl.zeros(2, dtype=rl.int64, device="cuda"), rl.zeros((), device="cuda")
    arguments = rl.randn(4, 8, device="cuda"), index, rl.randn(8, 8, device="cuda"), total
    for _ in range(5):
        fast(*arguments)
    before = total.item()
    index.fill_(4)
    with pytest.raises(IndexError, match="out of bounds"):
        fast(*arguments)
    assert replays and total.item() == before


def test_steps_that_need_the_host_still_run():
    def mixed(x, weight):
        return rl.fft.rfft(layers(x, weight, rl.tensor(2.0) + 1)).abs().sort().values.cpu().exp().cuda() + 1

    assert_same(mixed, rl.randn(4, 8, device="cuda"), rl.randn(8, 8, device="cuda"), calls=5)


def test_the_profiler_names_each_kernel():
    x = rl.randn(8, 8, device="cuda")
    with rl.profiler.profile(activities=[rl.profiler.ProfilerActivity.CUDA]) as profiled:
        compiled(layers)(x, x, 2.0)
    assert {each.key: each.count for each in profiled.key_averages()}["compiled: tanh + mul"] == 3


def test_streams_inside_a_compiled_function():
    side = rl.cuda.Stream()

    def forked(x):
        y = x + 1
        side.wait_stream(rl.cuda.current_stream())
        with rl.cuda.stream(side):
            z = y.cpu().cuda() * 2
        rl.cuda.current_stream().wait_stream(side)
        z.record_stream(rl.cuda.current_stream())
        return z + y

    assert_same(forked, rl.randn(100, device="cuda"))


@pytest.mark.parametrize("shape", [(3, 8), (70, 33), (2, 3, 1000), (2, 20000)])
def test_a_row_goes_through_its_stages_in_one_kernel(shape):
    def normalised(x):
        y = (x - x.amax(-1, keepdim=True)).exp()
        return y / y.sum(-1, keepdim=True) * y.square().mean(-1, keepdim=True).rsqrt()

    x = rl.randn(shape, device="cuda", requires_grad=True)
    assert_same(normalised, x)
    assert len(explained(normalised, x.detach()).kernels) == 1
