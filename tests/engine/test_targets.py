"""Choosing the instruction set."""

import pytest
from llvmlite import binding

from rushlight.codegen import targets


@pytest.mark.skipif(not binding.get_process_triple().startswith("x86_64"), reason="x86 has several instruction sets")
def test_the_target_follows_features_alone(monkeypatch):
    def best(features):
        monkeypatch.setattr(binding, "get_host_cpu_features", features)
        return targets.runnable_targets()[0].name

    def failing():
        raise RuntimeError("failed to get host cpu features.")

    everything = dict.fromkeys(targets.TARGETS["avx512"].requires, True)
    assert best(lambda: everything) == "avx512"
    assert best(lambda: {**everything, "avx512vl": False}) == "avx2"
    assert best(lambda: {**everything, "avx": False}) == "baseline"
    assert best(failing) == "baseline"


def test_an_instruction_set_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_ISA", "vax")
    with pytest.raises(RuntimeError, match="RUSHLIGHT_ISA is 'vax', but this machine runs only"):
        targets.host_target.__wrapped__()
