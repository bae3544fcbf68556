import pytest

import rushlight as rl
from rushlight.codegen import routines
from rushlight.runtime import allocator, plans


def test_blocks_are_aligned_and_reused():
    for size in (1, 1000, 100_000, 3_000_000):
        address = rl.empty(size).data_ptr()
        assert address % 64 == 0
        assert rl.empty(size).data_ptr() == address


def test_too_large_an_allocation_raises():
    with pytest.raises(RuntimeError, match=r"empty\(\): not enough memory"):
        rl.empty(1 << 50)
    with pytest.raises(RuntimeError, match="overflows"):
        rl.zeros(1 << 40, 1 << 40)
    with pytest.raises(RuntimeError, match="not enough memory"):
        rl.ones(1).expand(1 << 25, 1) + rl.ones(1).expand(1 << 25)


def test_kernels_plans_and_idle_memory_level_off(monkeypatch):
    def work(sizes):
        for size in sizes:
            (rl.ones(size, 300) * (size + 0.5)).sum(1)

    allocator.empty_cache()
    monkeypatch.setattr(plans, "_MOST_ENTRIES", 500)
    work(range(2, 1002, 50))
    kernels, live = len(routines.linked), allocator._heap.live
    work(range(2, 1002))
    assert len(routines.linked) == kernels
    assert sum(map(len, plans._filled.values())) <= 500
    assert allocator.idle_bytes() < live // 2 + (48 << 20)
    allocator.empty_cache()
    assert allocator.idle_bytes() == 0


def test_sizes_and_offsets_past_32_bits():
    assert rl.ones((), dtype=rl.int64).expand(65536, 32769).sum().item() == 2147549184
    memory = rl.empty(2**32 + 8, dtype=rl.uint8)  # only the pages that are touched become real
    memory[-1], memory[7] = 5, 3
    assert memory[rl.tensor([2**32 + 7, 7])].tolist() == [5, 3]
    assert (memory[7 :: 2**32] + 1).tolist() == [4, 6]
    wide = memory.view(rl.float32).as_strided((2, 2), (2**30, 1)).copy_(rl.tensor([[1.0, 2], [3, 4]]))
    assert (wide @ wide).tolist() == [[7, 10], [15, 22]]
