"""The `cuda` module, pinned memory and exchange with other libraries."""

import multiprocessing
import types

import pytest

import rushlight as rl
from rushlight.utils.data import DataLoader

two_gpus = pytest.mark.skipif(rl.cuda.device_count() < 2, reason="needs two GPUs")


def test_what_there_is():
    assert rl.cuda.is_available() and rl.accelerator.current_accelerator() == rl.device("cuda")
    assert rl.cuda.get_device_capability() >= (7, 5) and rl.cuda.get_device_name("cuda:0")
    assert rl.cuda.get_device_properties(0).total_memory >= rl.cuda.mem_get_info()[0] > 0
    assert rl.version.cuda.startswith("13.") and rl.get_device_module() is rl.cuda
    made = rl.cuda.FloatTensor([1, 2])
    assert (made.type(), made.device, made.tolist()) == ("torch.cuda.FloatTensor", rl.device("cuda:0"), [1, 2])
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        rl.ones(1, device="cuda:99")
    with pytest.raises(ValueError, match="Expected a cuda device"):
        rl.cuda.synchronize("cpu")


@two_gpus
def test_cuda_means_the_current_gpu_however_often_it_is_said():
    x = rl.ones(2)
    for index in (0, 0, 0, 1, 1, 1, 0):
        with rl.cuda.device(index):
            places = x.to("cuda"), x.cuda(), rl.zeros(2, device="cuda"), rl.ones_like(x, device="cuda")
            assert {each.get_device() for each in places} == {index} == {rl.cuda.current_device()}
    with rl.cuda.device_of(x.cuda(1)):
        assert rl.cuda.current_device() == 1
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        x.cuda(0) + x.cuda(1)


def test_memory_statistics():
    rl.cuda.reset_peak_memory_stats()
    before = rl.cuda.memory_allocated()
    x = rl.empty(1 << 20, device="cuda")
    assert rl.cuda.memory_reserved() >= rl.cuda.memory_allocated() == before + (4 << 20)
    del x
    rl.cuda.empty_cache()
    assert (rl.cuda.memory_allocated(), rl.cuda.max_memory_allocated()) == (before, before + (4 << 20))


def test_streams_wait_for_each_other():
    side, x = rl.cuda.Stream(), rl.ones(1000, device="cuda")
    side.wait_stream(rl.cuda.current_stream())
    with rl.cuda.stream(side):
        assert rl.cuda.current_stream() == side
        y = x * 3
    assert rl.cuda.current_stream() == rl.cuda.default_stream() != side
    rl.cuda.current_stream().wait_stream(side)
    assert y.sum().item() == 3000


def test_memory_outlasts_a_stream_that_it_is_recorded_on():
    side, x = rl.cuda.Stream(), rl.ones(1000, device="cuda")
    side.wait_stream(rl.cuda.current_stream())
    with side:
        y = x * 3
    x.record_stream(side)
    del x
    assert rl.zeros(1000, device="cuda").sum().item() == 0
    side.synchronize()
    assert side.query() and y.sum().item() == 3000


def test_events():
    start, end, untimed = rl.cuda.Event(enable_timing=True), rl.cuda.Event(enable_timing=True), rl.cuda.Event()
    start.record()
    rl.ones(1000, device="cuda").exp()
    rl.cuda.current_stream().record_event(end).synchronize()
    assert end.query() and start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(untimed)
    assert len(rl.cuda.Event(interprocess=True).ipc_handle()) == 64


def test_ranges_nest():
    with rl.cuda.nvtx.range("step {}", 1):
        rl.cuda.nvtx.mark("here")
        assert (rl.cuda.nvtx.range_push("inner"), rl.cuda.nvtx.range_pop()) == (1, 1)


def test_pinned_memory_outlasts_a_copy_that_does_not_block():
    moved = [rl.full((100,), float(number), pin_memory=True).cuda(non_blocking=True) for number in range(4)]
    assert [each.sum().item() for each in moved] == [0, 100, 200, 300]
    back = rl.zeros(100).pin_memory()
    assert back.is_pinned() and back.pin_memory() is back and not back.clone().is_pinned()
    back.copy_(moved[1], non_blocking=True)
    rl.cuda.synchronize()
    assert back.sum() == 100
    with pytest.raises(RuntimeError, match="cannot pin"):
        moved[0].pin_memory()


def test_a_blocking_copy_has_read_its_source():
    source = rl.ones(100).pin_memory()
    moved = source.cuda()
    source.zero_()
    assert moved.sum().item() == 100


def test_a_loader_pins():
    (batch,) = DataLoader([{"x": rl.ones(2), "name": "a"}] * 2, batch_size=2, pin_memory=True)
    assert batch["x"].is_pinned() and batch["name"] == ["a", "a"]


@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16])
def test_dlpack_shares(dtype):
    x = rl.zeros(3, 4, dtype=dtype, device="cuda")
    assert x.__dlpack_device__() == (2, 0)
    side = rl.cuda.Stream()
    x += 1
    capsule = x[1:, ::2].__dlpack__(stream=side.cuda_stream)
    with side:
        assert rl.from_dlpack(capsule).mul_(5).sum().item() == 20
    assert rl.from_dlpack(x.t()).data_ptr() == x.data_ptr() and x.sum().item() == 28
    assert rl.from_dlpack(x.__dlpack__(dl_device=(1, 0))).is_cpu


def test_the_array_interface_shares():
    x = rl.arange(6.0, device="cuda").view(2, 3).t()
    foreign = types.SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    rl.tensor(foreign).zero_()
    rl.as_tensor(foreign).add_(1)
    assert x.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert not hasattr(rl.ones(1), "__cuda_array_interface__")


def test_storages():
    x = rl.arange(4.0, device="cuda")
    storage = x.untyped_storage()
    assert storage.is_cuda and storage.cpu().tolist() == storage.tolist() == storage.clone().tolist()
    assert storage[4:8].device == x.device and x.resize_(1000)[:4].tolist() == [0, 1, 2, 3]


def test_a_graph_replays_on_new_values():
    x, graph = rl.ones(100, device="cuda"), rl.cuda.CUDAGraph()
    with rl.cuda.graph(graph):
        assert rl.cuda.is_current_stream_capturing()
        y = (x * 2 + 1).sum()
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert y.item() == 100 * (2 * value + 1)


def test_a_graph_reports_bad_data_and_refuses_the_host():
    x, graph = rl.ones(4, dtype=rl.int64, device="cuda"), rl.cuda.CUDAGraph()
    with rl.cuda.graph(graph):
        y = 6 // x
        with pytest.raises(RuntimeError, match="being captured"):
            y.tolist()
    x.zero_()
    with pytest.raises(RuntimeError, match="bad data"):
        graph.replay()
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [3] * 4


def use_a_gpu(x):
    for use in (lambda: x + 1, lambda: rl.ones(1, device="cuda")):
        with pytest.raises(RuntimeError, match="forked subprocess"):
            use()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_spawn():
    child = multiprocessing.get_context("fork").Process(target=use_a_gpu, args=[rl.ones(1, device="cuda") + 1])
    child.start()
    child.join()
    assert child.exitcode == 0
