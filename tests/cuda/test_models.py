"""The GPU benchmark's programs, made small, give the CPU's results."""

import importlib
from pathlib import Path

import pytest

import rushlight as rl

SIZES = {
    "resnet50": {"batch": 4, "size": 32, "width": 8, "depths": (2, 1)},
    "gpt2": {"batch": 2, "length": 16, "width": 32, "heads": 2, "depth": 2, "vocabulary": 101},
}


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("gpu")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", SIZES)
def test_training_under_autocast_follows_the_cpu(benchmark, name, compiled):
    build = getattr(benchmark.gpu_models, name)
    step = benchmark.step_of(rl, build, compiled, **SIZES[name])
    rl.manual_seed(0)
    model, inputs, targets = build(rl, **SIZES[name])
    optimizer, found, expected = rl.optim.AdamW(model.parameters(), 1e-4), [], []
    for _ in range(4):
        optimizer.zero_grad()
        (loss := rl.nn.functional.cross_entropy(model(inputs), targets)).backward()
        optimizer.step()
        expected.append(loss.item())
        found.append(step().item())
    assert found == pytest.approx(expected, rel=5e-3)
    assert found[0] - found[-1] == pytest.approx(expected[0] - expected[-1], rel=0.25)


def test_the_other_programs_run(benchmark):
    for _, call in benchmark.memory_bound(8, 64, rl.bfloat16).values():
        assert call().is_cuda
    assert benchmark.message_passing(rl, 10, 50, 4)().shape == (10, 4)
