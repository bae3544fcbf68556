"""Faults that users of other frameworks and JITs have reported, where no family's own tests look for them."""

import os
import platform
import sys

import numpy as np
import pytest
from compiling import compiled
from processes import run

import rushlight as rl
from rushlight.nn import functional as F

linux = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about the process")


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    return compiled if request.param == "compiled" else lambda function: function


def test_overlapping_writes(mode):
    assert mode(lambda a: a.add_(a.t()))(rl.arange(4).view(2, 2)).tolist() == [[0, 3], [3, 6]]
    assert mode(lambda a: a[1:].sub_(a[:-1]))(rl.arange(99) ** 2).tolist() == list(range(1, 197, 2))
    with pytest.raises(RuntimeError, match="single memory location"):
        mode(lambda a: a.expand(3).cos_())(single := rl.tensor(0.5))
    assert single.item() == 0.5


def test_a_write_through_a_view_gives_its_base_the_right_gradient(mode):
    def total(x, weight):
        y = x * 1
        y[0].mul_(3)
        return (y @ weight).sum()

    x = rl.ones(2, 2, requires_grad=True)
    mode(total)(x, rl.tensor([[1.0, 2], [3, 4]])).backward()
    assert x.grad.tolist() == [[9, 21], [3, 7]]


@pytest.mark.parametrize("values", [[1, rl.nan], [rl.nan, 1]])
def test_nan_survives_comparisons(mode, values):
    largest, least, *others = mode(lambda x: (x.max(), x.min(), x.relu(), x.clamp(0, 2)))(rl.tensor(values))
    np.testing.assert_equal([each.tolist() for each in (largest, least, *others)], [rl.nan, rl.nan, values, values])


def test_nan_gives_one_result_at_every_position_and_length(mode):
    shrink = mode(F.hardshrink)
    for length in range(1, 71):
        result = shrink(x := rl.full((length,), rl.nan, requires_grad=True))
        result.backward(rl.ones(length))
        assert np.isnan(result.tolist()).all() and x.grad.tolist() == [1] * length


def test_fused_formulas_are_not_simplified():
    assert np.isnan(compiled(lambda x: 1 + 0 * x)(rl.tensor([rl.nan, rl.inf] * 20)).tolist()).all()
    largest = rl.full((40,), rl.finfo(rl.float32).max)
    assert compiled(lambda x: (x * x).abs().sqrt())(largest).tolist() == [rl.inf] * 40


def test_a_long_mean_does_not_stall_in_either_memory_order(mode):
    ones = rl.ones(2**26)
    for columns in (ones.view(-1, 2), ones.view(2, -1).t()):
        assert mode(lambda x: x.mean(0))(columns).tolist() == mode(lambda x: x.mean(1))(columns.t()).tolist() == [1, 1]


def test_layer_norm_far_from_zero(mode):
    norm = mode(lambda x: F.layer_norm(x * 1, x.shape[1:]))
    assert not norm(rl.full((2, 256), 1234.0)).numpy().any()
    values = (np.random.default_rng(0).normal(size=(5, 4)) + 2000).astype(np.float32)
    np.testing.assert_allclose(norm(rl.tensor(values)).numpy().var(1), 1, atol=2e-3)


def test_a_fully_masked_query(mode):
    x = rl.linspace(-1, 1, 24).view(1, 2, 3, 4).requires_grad_()
    result = mode(lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask))(x, rl.arange(3).view(3, 1) != 0)
    result[:, :, 1:].sum().backward()
    assert not result[:, :, 0].detach().numpy().any() and np.isfinite(x.grad.numpy()).all()


@pytest.mark.parametrize("dtype", [rl.int32, rl.int64], ids=str)
def test_integer_division(mode, dtype):
    divide, least = mode(lambda a, b: [a // b, a % b, a.div(b, rounding_mode="trunc"), a.fmod(b)]), rl.iinfo(dtype).min
    results = divide(rl.tensor([-7, least] * 9, dtype=dtype), rl.tensor([2, -1] * 9, dtype=dtype))
    assert [each.tolist() for each in results] == [[-4, least] * 9, [1, 0] * 9, [-3, least] * 9, [-1, 0] * 9]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(rl.ones(18, dtype=dtype), rl.arange(18, dtype=dtype))


def test_large_integers_and_empty_tensors(mode):
    assert mode(lambda x: x + (2**53 + 1))(rl.zeros(2, dtype=rl.int64)).tolist() == [2**53 + 1] * 2
    over_none, of_none = mode(lambda x: (x.mean(1), x.mean(2)))(rl.ones(2, 0, 4))
    np.testing.assert_equal(over_none.numpy(), np.full((2, 4), np.nan))
    assert of_none.shape == (2, 0) and mode(rl.mm)(rl.ones(2, 0), rl.ones(0, 3)).tolist() == [[0] * 3] * 2


INDEXING = {
    "subscript": lambda x, index: x[index],
    "gather": lambda x, index: x.gather(0, index),
    "scatter": lambda x, index: x.scatter(0, index, 2.0),
    "embedding": lambda x, index: F.embedding(index, x.view(3, 1)),
}


@pytest.mark.parametrize("use", INDEXING.values(), ids=INDEXING)
def test_an_index_out_of_range(mode, use):
    with pytest.raises((IndexError, RuntimeError), match="index 10 is out of"):
        mode(lambda x, index: use(x, index) + 1)(rl.ones(3), rl.tensor([10]))


def test_many_floats_scattered_into_few_slots_give_the_same_bits(mode):
    random = np.random.default_rng(0)
    index, values = rl.tensor(random.integers(0, 3, 10**5)), rl.tensor(random.normal(size=10**5), dtype=rl.float32)
    add = mode(lambda index, values: rl.zeros(3).index_add(0, index, values))
    (sums,) = {tuple(add(index, values).tolist()) for _ in range(20)}
    np.testing.assert_allclose(sums, np.bincount(index.numpy(), values.numpy()), atol=0.01)


def test_an_adaptive_pool_whose_size_does_not_divide_exports():
    pytest.importorskip("onnxruntime")
    pool, image = rl.nn.AdaptiveAvgPool2d(7), rl.linspace(-1, 1, 288).view(1, 2, 12, 12).sin()
    rl.testing.assert_close(rl.onnx.export(pool, (image,))(image)[0], pool(image))


def test_threads_race_to_compile_into_an_empty_cache(tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print(*ThreadPoolExecutor(4).map(lambda n: (rl.ones(300_000) * n).sum().item(), range(4)))
    """
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path, OMP_NUM_THREADS=2) == "0.0 300000.0 600000.0 900000.0"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86 has several instruction sets")
def test_a_target_without_f16c_shares_a_cache_but_no_kernel_with_the_best(tmp_path):
    code = "print(rl.tensor([0.1, 65520.0] * 20).half().float().tolist()[-2:])"
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path, RUSHLIGHT_ISA="") == "[0.0999755859375, inf]"
    kernels = len(os.listdir(tmp_path))
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path, RUSHLIGHT_ISA="baseline") == "[0.0999755859375, inf]"
    assert len(os.listdir(tmp_path)) == 2 * kernels


@linux
def test_resident_memory_levels_off_over_many_shapes_and_scalars():
    code = """
        import resource
        for start in (1, 1001, 2001):
            for size in range(start, start + 1000):
                (rl.ones(size % 1000 + 2, 40 + size // 1000) * (size + 0.5)).sum(1)
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    """
    first, _, last = map(int, run(code).split())
    assert last - first < 32  # megabytes, which are plans: their number is bounded


@linux
def test_a_process_that_is_pinned_to_one_core_uses_one_thread():
    code = "print(rl.get_num_threads(), rl.ones(1 << 20).sum().item())"
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert run(code, OMP_NUM_THREADS="") == "1 1048576.0"
    finally:
        os.sched_setaffinity(0, allowed)


@linux
def test_a_process_that_may_not_make_code_gets_an_error():
    code = """
        import ctypes, llvmlite.binding
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
            print("cannot forbid")
        else:
            try:
                rl.ones(3)
            except RuntimeError as error:
                print(error)
    """
    if (said := run(code)) == "cannot forbid":
        pytest.skip("Linux before 6.3 cannot forbid it")
    assert "executable memory" in said
