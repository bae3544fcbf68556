"""Writes whose target shares memory with something else."""

import numpy as np
import pytest

import rushlight as rl


def test_an_output_that_overlaps_an_input_gets_the_out_of_place_answer():
    square = rl.arange(4).view(2, 2)
    square += square.t()
    assert square.tolist() == [[0, 3], [3, 6]]
    values = rl.arange(100_000) ** 2
    values[1:].sub_(values[:-1])
    assert values.tolist() == [0, *range(1, 199_999, 2)]
    matrix = rl.arange(4.0).view(2, 2)
    assert rl.mm(matrix, matrix, out=matrix).tolist() == [[2, 3], [6, 11]]


def test_overlap_through_numpy_is_seen_too():
    array = np.arange(100.0)
    rl.from_numpy(array[1:]).copy_(rl.from_numpy(array[:-1]))
    assert array.tolist() == [0, *range(99)]


def test_an_output_that_overlaps_itself_is_refused_untouched():
    repeated = rl.tensor(0.5).expand(3)
    with pytest.raises(RuntimeError, match="single memory location"):
        repeated.cos_()
    assert repeated.tolist() == [0.5] * 3


def test_a_result_does_not_see_a_later_write():
    source = rl.tensor([1, 2])
    result = source + 10
    source[:1] = 9
    assert result.tolist() == [11, 12]


def test_a_strided_out_leaves_its_surroundings_alone():
    memory = rl.zeros(4, 9)
    rl.add(rl.ones(4, 2), 1, out=memory[1::2, 1::2].t())
    rl.mm(rl.ones(2, 3), rl.ones(3, 4), out=memory[::2, 1::2])
    assert memory.tolist() == [[0, 3] * 4 + [0], [0, 2] * 4 + [0]] * 2


def test_writes_to_views_of_meta_tensors():
    tensor = rl.empty(4, 4, device="meta")
    assert tensor[1:].add_(tensor[:-1]).is_meta


def test_backward_refuses_a_saved_tensor_whose_data_changed_shape():
    images, weight = rl.ones(1, 8, 5, 5, requires_grad=True), rl.ones(4, 8, 3, 3)
    result = rl.conv2d(images, weight).sum()
    weight.data = rl.ones(1, 1, 1, 1)
    with pytest.raises(RuntimeError, match=r"shape \[4, 8, 3, 3\] that ConvolutionBackward0 saved has become"):
        result.backward()


def test_a_repeated_call_keeps_every_check():
    for _ in range(2):  # the second time, the plans exist and the short paths run
        target, other, leaf = rl.ones(3), rl.ones(3), rl.ones(3, requires_grad=True)
        product = (leaf * target).sum()
        assert target.add_(other).tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()
        with pytest.raises(RuntimeError, match="leaf Variable"):
            leaf.add_(other)
        rl.add(target.add_(leaf), leaf.neg()).exp().sum().backward()
        assert leaf.grad.tolist() == [0, 0, 0]
        whole = rl.arange(4.0)
        assert whole[1:].add_(whole[:-1]).tolist() == [1, 3, 5]
        assert rl.add(2, other).tolist() == [3, 3, 3]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64", "complex64"])
def test_stepped_reads_and_writes_touch_only_their_elements(dtype):
    source, target = (np.arange(450) % 7).astype(dtype), np.ones(300, dtype)
    expected = target.copy()
    expected[1::2] *= source[::3]
    rl.from_numpy(target)[1::2].mul_(rl.from_numpy(source)[::3])
    assert np.array_equal(target, expected)
