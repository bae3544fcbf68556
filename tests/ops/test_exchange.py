import gc
import weakref

import numpy as np
import pytest

import rushlight as rl
from rushlight.runtime.dtypes import BY_NAME


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        ([True, False], rl.bool, [True, False]),
        ([[1, True], (2, 3)], rl.int64, [[1, 1], [2, 3]]),
        ([1, 2.5], rl.float32, [1, 2.5]),
        ([1, 2j], rl.complex64, [1, 2j]),
        ([[]], rl.float32, [[]]),
        (range(2), rl.int64, [0, 1]),
        ([np.float64(0.1), 1.0], rl.float64, [0.1, 1]),
        ([np.int32(1), np.int8(2)], rl.int32, [1, 2]),
        ([np.ones(2, np.float16), [1, 2]], rl.float16, [[1, 1], [1, 2]]),
        ([rl.tensor(1, dtype=rl.int8), rl.tensor([2], dtype=rl.int8)], rl.int8, [1, 2]),
        (np.arange(3, dtype=">i2")[::-1], rl.int16, [2, 1, 0]),
        ([2**53 + 1], rl.int64, [2**53 + 1]),
    ],
)
def test_tensor_infers_the_dtype(data, dtype, values):
    made = rl.tensor(data)
    assert (made.dtype, made.tolist()) == (dtype, values)


@pytest.mark.parametrize(("value", "dtype"), [(16800001, rl.int32), (2**53 + 1, rl.int64), (2**64 - 1, rl.uint64)])
def test_integers_never_pass_through_floats(value, dtype):
    assert rl.tensor([0.0, value], dtype=dtype).tolist() == [0, value]
    assert rl.full((), value, dtype=dtype).item() == rl.zeros(1, dtype=dtype).fill_(value).item() == value


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1, 2], [3]], None, ValueError),
        ([[1, 2], 3], None, TypeError),
        ([1, [2]], None, TypeError),
        ([2**63], None, ValueError),
        ([300], rl.uint8, RuntimeError),
        ([float("nan")], rl.int64, RuntimeError),
        ([1j], rl.float32, TypeError),
        (["a"], None, ValueError),
        (None, None, RuntimeError),
        ([rl.ones(2)], None, ValueError),
    ],
)
def test_tensor_refuses(data, dtype, error):
    with pytest.raises(error, match="tensor"):
        rl.tensor(data, dtype=dtype)


@pytest.mark.host
def test_what_shares_memory_and_what_copies():
    array = np.zeros(2, np.float32)
    shared = [rl.from_numpy(array), rl.as_tensor(array), rl.asarray(array), rl.from_dlpack(array)]
    shared.append(rl.frombuffer(array, dtype=rl.float32))
    copies = [rl.tensor(array), rl.asarray(array, copy=True), rl.as_tensor(array, dtype=rl.float64)]
    array[1] = 5
    assert [each.tolist() for each in shared + copies] == [[0, 5]] * 5 + [[0, 0]] * 3
    with pytest.raises(ValueError, match="alias"):
        rl.asarray(array, dtype=rl.float64, copy=False)


def test_frombuffer_stays_inside_the_buffer():
    assert rl.frombuffer(bytearray(b"\1\2\3\4"), dtype=rl.uint8, count=2, offset=1).tolist() == [2, 3]
    for options in ({"count": 3}, {"offset": 1}, {"offset": -4}, {"offset": 8}):
        with pytest.raises(ValueError, match="buffer"):
            rl.frombuffer(bytearray(8), dtype=rl.int32, **options)


def test_numpy_functions_of_a_tensor_give_tensors():
    result = np.sqrt(rl.tensor([4.0, 9]))
    assert isinstance(result, rl.Tensor)
    assert result.tolist() == [2, 3]


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_dlpack_keeps_dtype_strides_and_address(dtype):
    source = rl.empty(3, 4, dtype=dtype).t()[1:]
    for received in (rl.from_dlpack(source), rl.from_dlpack(rl.to_dlpack(source))):
        assert (received.dtype, received.stride(), received.data_ptr()) == (dtype, (1, 4), source.data_ptr())
        assert not received._storage.readonly


@pytest.mark.host
def test_dlpack_holds_memory_for_exactly_as_long_as_it_is_used():
    source = rl.arange(4.0)
    memory, array, unused = weakref.ref(source._storage), np.from_dlpack(source), rl.to_dlpack(source)
    del source, unused
    gc.collect()
    assert memory() is not None
    assert array.tolist() == [0, 1, 2, 3]
    del array
    assert memory() is None


def test_dlpack_refusals():
    capsule = rl.to_dlpack(rl.ones(2))
    rl.from_dlpack(capsule)
    with pytest.raises(RuntimeError, match="consumed"):
        rl.from_dlpack(capsule)
    with pytest.raises(BufferError):
        rl.ones(2, requires_grad=True).__dlpack__()
    with pytest.raises(RuntimeError, match="read-only"):
        rl.from_dlpack(np.frombuffer(b"abcd", np.uint8)).zero_()


def test_membership():
    assert 2 in rl.tensor([[1, 2]])
    assert 3 not in rl.tensor([[1, 2]])


def test_asarray_shares_a_slice_of_a_storage():
    storage = rl.tensor([1.0, 2.0, 3.0]).untyped_storage()
    rl.asarray(storage[4:], dtype=rl.uint8).view(rl.float32).mul_(10)
    assert rl.asarray(storage).view(rl.float32).tolist() == [1, 20, 30]
