"""Each schedule of the pointwise, copy and reduction kernels, and the ways that data reaches a GPU."""

import copy
import pickle

import numpy as np
import pytest

import rushlight as rl


def pair(*shape, dtype="float32"):
    array = np.random.default_rng(len(shape)).uniform(-9, 9, shape).astype(dtype)
    return array, rl.from_numpy(array).cuda()


def check(tensor, expected, tolerance=0):
    assert tensor.is_cuda
    np.testing.assert_allclose(tensor.cpu().numpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("size", [1, 1024, 1027, (1 << 16) + 3])
def test_vectors_remainders_and_odd_addresses(dtype, size):
    array, tensor = pair(size + 1, dtype=dtype)
    for part in (slice(size), slice(1, None)):
        check(tensor[part] + tensor[part], array[part] + array[part])


@pytest.mark.parametrize("shape", [(7, 3, 16), (5, 4, 6), (3, 33, 70)])
def test_broadcasts_and_transposes(shape):
    array, tensor = pair(*shape)
    check(tensor * tensor[0, 0] + tensor[:, :, :1], array * array[0, 0] + array[:, :, :1])
    for order in ((0, 2, 1), (2, 1, 0), (1, 0, 2)):
        check(tensor.permute(order).contiguous(), array.transpose(order))
    check(tensor.flip(0, 2), array[::-1, :, ::-1])
    check(tensor.triu(1), np.triu(array, 1))


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 5, 7), (2, 300, 4), (1, 70000, 1), (9000, 1, 8), (4, 64, 260), (600, 3, 33), (0, 4, 4)]
)
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_reductions(shape, dims):
    array, tensor = pair(*shape)
    check(tensor.sum(dims), array.sum(dims, dtype="float64"), 1e-5)
    if array.size:
        check(tensor.var(dims, correction=0), array.var(dims, dtype="float64"), 1e-5)
        check(tensor.round().argmax(dims[0]), array.round().argmax(dims[0]))


def test_offsets_past_32_bits():
    memory = rl.empty((1 << 33) + 64, dtype=rl.uint8, device="cuda")
    far = memory.as_strided((3, 32), (1 << 32, 1))
    far.copy_(rl.arange(96).view(3, 32))
    check(memory[1 << 33 :][:32], np.arange(64, 96))
    check(far.sum(0), np.arange(96).reshape(3, 32).sum(0))
    check(far.t() + 1, np.arange(1, 97).reshape(3, 32).T)


@pytest.mark.parametrize("origin,goal", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda:0", "cuda:1")])
def test_copies_between_devices_convert_broadcast_and_stride(origin, goal):
    if "cuda:1" in goal and rl.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    values = rl.arange(24.0).view(4, 6)
    source = values.to(origin)
    assert source.t().to(goal).stride() == (1, 6)
    assert source[:, ::2].to(goal, rl.int16).tolist() == values[:, ::2].tolist()
    target = rl.zeros(4, 12, dtype=rl.float64, device=goal)
    target[:, ::2].copy_(source[1])
    target[:, 1::2].copy_(source[2, 3])
    assert target.tolist() == [[6, 15, 7, 15, 8, 15, 9, 15, 10, 15, 11, 15]] * 4


def test_a_host_scalar_joins_and_other_devices_do_not():
    x, scale = rl.ones(3, device="cuda", requires_grad=True), rl.tensor(2.5, dtype=rl.float64, requires_grad=True)
    (x * scale).sum().backward()
    assert (x.grad.tolist(), scale.grad.item(), scale.grad.device.type) == ([2.5] * 3, 3, "cpu")
    with pytest.raises(RuntimeError, match="same device.*cuda:0 and cpu"):
        x + rl.ones(3)
    with pytest.raises(RuntimeError, match="same device"):
        rl.ones(3).add_(x.detach()[0])
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        x.detach().numpy()


def test_a_reported_error_leaves_the_gpu_usable():
    x = rl.arange(4, device="cuda")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x // x
    assert (x // (x + 1)).tolist() == [0] * 4


def test_running_out_of_memory_leaves_the_gpu_usable():
    with pytest.raises(rl.OutOfMemoryError, match="CUDA out of memory"):
        rl.empty(1 << 42, device="cuda")
    assert repr(rl.ones(2, device="cuda")) == "tensor([1., 1.], device='cuda:0')"


def test_copying_and_pickling_keep_the_device():
    array, tensor = pair(5)
    check(copy.deepcopy(tensor), array)
    check(pickle.loads(pickle.dumps(tensor)), array)
