"""The profiler and `bottleneck`."""

import gzip
import json
import subprocess
import sys

import pytest

import rushlight as rl
from rushlight import autograd, nn
from rushlight.core.modes import thread
from rushlight.nn import functional as F
from rushlight.ops.base import FLOATS, Pointwise
from rushlight.profiler import profile, record_function


def test_the_profiler_counts_and_nests(tmp_path):
    x = rl.ones(2, requires_grad=True)
    with autograd.profiler.profile(record_shapes=True) as profile, autograd.profiler.record_function("block"):
        x.exp().exp().sum().backward()
    events = {event.key: event for event in profile.key_averages()}
    assert (events["exp"].count, events["ExpBackward0"].count, events["block"].count) == (2, 2, 1)
    assert profile.self_cpu_time_total == pytest.approx(events["block"].cpu_time_total)
    assert profile.function_events[1].input_shapes == [[2]]
    assert profile.key_averages().table("cpu_time_total", row_limit=1).splitlines()[3].split()[0] == "block"
    profile.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(each["cat"] == "cpu_op" for each in trace) == profile.total_average().count
    assert not thread.interceptors["node"]


def test_the_profiler_follows_its_schedule(tmp_path):
    def ready(profile):
        cycles.append([event.name for event in profile.events()])
        rl.profiler.tensorboard_trace_handler(tmp_path)(profile)

    cycles, schedule = [], rl.profiler.schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1)
    with rl.profiler.profile(schedule=schedule, on_trace_ready=ready) as profile:
        for step in range(14):
            with rl.profiler.record_function(str(step)):
                pass
            profile.step()
    assert cycles == [["3", "4"], ["7", "8"]] and len(list(tmp_path.iterdir())) == 2


def by_name(profiled):
    return {event.key: event for event in profiled.key_averages()}


def ones(*shape):
    return rl.ones(shape, requires_grad=True)


@pytest.mark.parametrize(
    ("function", "multiply_adds"),
    [
        (lambda: F.linear(ones(2, 3, 5), ones(7, 5)), 2 * 3 * 5 * 7),
        (lambda: F.conv2d(ones(2, 4, 6, 6), ones(8, 2, 3, 3), groups=2), 2 * 8 * 4 * 4 * 2 * 9),
        (lambda: F.conv_transpose2d(ones(2, 4, 6, 6), ones(4, 3, 2, 2), stride=2), 2 * 4 * 36 * 3 * 4),
        (lambda: F.scaled_dot_product_attention(ones(2, 3, 40, 8), *ones(2, 2, 3, 50, 8)), 6 * 40 * 50 * 16),
        (lambda: F.scaled_dot_product_attention(*ones(3, 2, 3, 40, 8), is_causal=True), 6 * 820 * 16),
        (lambda: nn.LSTM(3, 5)(ones(7, 2, 3))[0], 7 * 2 * 20 * (3 + 5)),
    ],
)
def test_flops_forward_and_backward(function, multiply_adds):
    with profile(with_flops=True) as forward:
        result = function()
    with profile(with_flops=True) as backward:
        result.sum().backward()
    assert (forward.total_average().flops, backward.total_average().flops) == (2 * multiply_adds, 4 * multiply_adds)
    assert "GFLOP/s" in forward.key_averages().table("flops")


@pytest.mark.host
def test_memory_is_what_was_made_less_what_was_freed():
    x, sparse = rl.ones(256), rl.eye(2).to_sparse()
    with profile(profile_memory=True) as profiled:
        with record_function("block"):
            kept = (x + 1).exp().view(16, 16).mul_(2), rl.empty(512)
        del kept
    own = {name: event.self_cpu_memory_usage for name, event in by_name(profiled).items()}
    assert own == {"block": -1024, "add": 1024, "exp": 1024, "view": 0, "mul_": 0, "empty": 2048, "[memory]": -3072}
    assert by_name(profiled)["block"].cpu_memory_usage == 3072
    assert "2.00 KB" in profiled.key_averages().table("self_cpu_memory_usage", row_limit=1)
    with profile(profile_memory=True, with_flops=True, record_shapes=True):
        assert (sparse * 2 @ rl.eye(2)).sum() == 4


def test_compile_time_is_shown_apart(tmp_path):
    fresh, x = Pointwise("fresh", lambda x: x * 1.234567, None, accepts=FLOATS), rl.ones(3)
    with profile() as profiled:
        for name in ("first", "second"):
            with record_function(name):
                fresh(x)
    first, second = profiled.events()
    assert first.compile_time == pytest.approx(profiled.events().compile_time) and second.compile_time == 0
    assert first.cpu_time_total + first.compile_time == pytest.approx(first.end - first.start)
    assert "counted apart" in profiled.key_averages().table(sort_by="cuda_time_total")
    profiled.export_chrome_trace(tmp_path / "trace.json.gz")
    trace = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))
    assert {each["cat"] for each in trace["traceEvents"]} == {
        "cpu_op",
        "compile",
    }


@pytest.mark.host
def test_a_compiled_function_shows_its_kernels():
    function, x = rl.compile(lambda x: (x @ x).relu(), fullgraph=True), rl.ones(64, 64)
    with profile(with_flops=True, profile_memory=True) as profiled:
        result = function(x)
    fused = by_name(profiled)["compiled: matmul + relu"]
    assert fused.flops == profiled.total_average().flops == 2 * 64**3
    assert fused.self_cpu_memory_usage == profiled.total_average().self_cpu_memory_usage == result.nbytes


def test_stacks(tmp_path):
    with profile(with_stack=True) as profiled:
        rl.ones(1)
        rl.ones(1)
    assert len(profiled.key_averages(group_by_stack_n=1)) == 2 * len(profiled.key_averages()) == 2
    profiled.export_stacks(tmp_path / "stacks")
    assert (tmp_path / "stacks").read_text().count("test_stacks;ones ") == 2


def test_a_step_may_end_inside_a_block():
    with profile(schedule=rl.profiler.schedule(wait=0, warmup=0, active=1)) as profiled, record_function("all"):
        profiled.step()
        rl.ones(1)
    assert [event.name for event in profiled.events()] == ["ones"]


def test_bottleneck_runs_a_script_once_and_reports_both_times(tmp_path):
    script = (
        "import sys, torch\ndef work():\n    print(sys.argv[1:], torch.eye(2).cumsum(0).max())\nwork()\nsys.exit(3)"
    )
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "rushlight.utils.bottleneck", tmp_path / "script.py", "--flag"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("['--flag'] tensor(1.)")) == (3, 1)
    assert "script.py:2(work)" in done.stdout and " cumsum " in done.stdout
