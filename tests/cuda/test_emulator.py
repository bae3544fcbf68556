"""The emulator has to notice the faults that a GPU would punish, or its passes mean nothing."""

from __future__ import annotations

import pytest

import rushlight as rl
from rushlight.codegen import Pointer, Span, float32, when
from rushlight.codegen.gpu import THREADS, barrier, from_lane, gpu_kernel, grid_thread, shared_array, thread
from rushlight.runtime.cuda.launch import prepare


@pytest.fixture(autouse=True)
def emulated(request):
    if request.config.getoption("--gpu") != "emulated":
        pytest.skip("these faults would ruin a real GPU's context")


@gpu_kernel
def faulty(data: Pointer, *, element, fault) -> None:
    if fault == "out of bounds":
        data[grid_thread() + 1] = 0
    elif fault == "misaligned":
        with when(grid_thread() == 0):
            data[Span(1, 4)] = 0
    elif fault == "race in global":
        data[thread()] += 1
    elif fault == "race in shared":
        cells = shared_array(element, THREADS)
        cells[thread()] = 1
        data[grid_thread()] = cells[thread() ^ 1]
    elif fault == "block parted":
        with when(thread() < 32):
            barrier()
    elif fault == "warp parted":
        with when(thread() < 16):
            data[grid_thread()] = from_lane(data[grid_thread()], 0)
    else:
        data[grid_thread()] = 0


@pytest.mark.parametrize(
    "fault",
    ["out of bounds", "misaligned", "race in global", "race in shared", "block parted", "warp parted", "host memory",
     "another GPU"],
)  # fmt: skip
def test_a_fault_is_found(fault):
    data = rl.zeros(2 * THREADS, device={"host memory": "cpu", "another GPU": "cuda:1"}.get(fault, "cuda"))
    prepare(faulty, rl.device("cuda:0"), 2, element=float32, fault=fault)(data.data_ptr())
    with pytest.raises(AssertionError, match=fault):
        rl.ones(1, device="cuda").item()
