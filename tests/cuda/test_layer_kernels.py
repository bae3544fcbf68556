"""Each schedule of the softmax, loss, norm, pooling, resampling and detection kernels, against the CPU's results."""

import math

import numpy as np
import pytest

import rushlight as rl
from rushlight import npx
from rushlight.nn import functional as F

TOLERANCES = {rl.float64: 1e-11, rl.float32: 2e-5, rl.float16: 2e-3, rl.bfloat16: 1.6e-2}


def normal(*shape, dtype=rl.float32, seed=0):
    return rl.from_numpy(np.random.default_rng([seed, *shape]).normal(size=shape)).to(dtype)


def integers(high, *shape):
    return rl.from_numpy(np.random.default_rng(high).integers(high, size=shape))


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def results_on(device, function, operands, shift, learned):
    def placed(tensor):
        memory = rl.empty(tensor.numel() + shift, dtype=tensor.dtype, device=device)
        return memory.as_strided(tensor.shape, tensor.stride(), shift).copy_(tensor).detach()

    operands = [placed(each) for each in operands]
    leaves = [each.requires_grad_() for each in operands[:learned] if each.is_floating_point()]
    results = function(*operands)
    first, *others = [results] if isinstance(results, rl.Tensor) else results
    upstream = normal(*first.shape, dtype=first.dtype, seed=1).to(device)
    return [first, *others, *(rl.autograd.grad(first, leaves, upstream) if leaves else ())]


def compare(function, *operands, shift=0, learned=None):
    """The results, and the gradients of the first `learned` operands. A `shift` spoils the operands' alignment."""
    for found, expected in zip(*(results_on(device, function, operands, shift, learned) for device in ("cuda", "cpu"))):
        assert found.is_cuda and (found.dtype, found.shape) == (expected.dtype, expected.shape)
        tolerance = TOLERANCES.get(found.dtype, 0)
        found, expected = (each.detach().cpu().double().numpy() for each in (found, expected))
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * largest)


# Short and scalar, in registers, ragged in registers, looped, ragged and looped, in parts, and ragged in parts.
ROWS = [(300, 3), (5, 768), (9, 1001), (2, 8200), (9, 8203), (1, 70000), (2, 70001), (0, 8), (3, 0)]
COLUMNS = [(2, 5, 70), (3, 300, 2), (1, 2100, 33)]
LINES = [(shape, rl.float32) for shape in ROWS] + [(shape, rl.bfloat16) for shape in ROWS[1:7:2] + ROWS[4:5]]


@pytest.mark.parametrize("shape,dtype", LINES + [(shape, rl.float32) for shape in COLUMNS])
def test_softmax(shape, dtype):
    compare(lambda x: x.softmax(1), 3 * normal(*shape, dtype=dtype))


@pytest.mark.parametrize("shape", [(3, 64), (3, 9001), (1, 40000), (1, 2100, 3)])
def test_log_softmax_of_masked_and_unusual_lines(shape):
    x = normal(5, *shape[1:]) + 1000
    x[0, : shape[1] - 2], x[1], x[2, -1], x[3, 1] = -math.inf, -math.inf, math.nan, math.inf
    compare(lambda x: x.log_softmax(1), x)


def test_equal_scores_get_equal_chances():
    chances = integers(5, 2, 9000).float().cuda().softmax(1)
    assert len(set(chances[0].tolist())) == 5


@pytest.mark.parametrize("shape,dtype", [((3, 50257), rl.float32), ((3, 50257), rl.float16), ((40, 1000), rl.float32)])
def test_cross_entropy(shape, dtype):
    target = integers(shape[1], shape[0])
    target[:2] = rl.tensor([-100, shape[1] - 1])
    compare(F.cross_entropy, normal(*shape, dtype=dtype), target)


@pytest.mark.parametrize("shape", [(3, 40003), (600, 8), (2, 21, 50)])
def test_weighted_class_losses(shape):
    operands = normal(*shape), integers(shape[1], shape[0], *shape[2:]), normal(shape[1]).abs()
    compare(lambda *given: F.cross_entropy(*given, reduction="none", label_smoothing=0.2), *operands, learned=1)
    compare(lambda *given: F.nll_loss(*given, reduction="sum", ignore_index=1), *operands, learned=1)


def test_a_wrong_class_in_a_line_that_has_parts():
    with pytest.raises(IndexError, match="Target 70000 is out of bounds"):
        F.cross_entropy(normal(1, 70000).cuda(), rl.tensor([70000], device="cuda"))


@pytest.mark.parametrize("shape,dtype", [*LINES, ((700, 64), rl.float16)])
def test_layer_norm(shape, dtype):
    x, weight = normal(*shape, dtype=dtype), normal(shape[1], dtype=dtype)
    compare(lambda x, *parameters: F.layer_norm(x, shape[1:], *parameters), x + 3, weight, -weight)


def test_addresses_that_do_not_suit_vectors():
    compare(lambda x: x.softmax(1), normal(3, 512), shift=1)
    compare(lambda x, weight: F.rms_norm(x, (512,), weight), normal(3, 512), normal(512), shift=1)
    compare(lambda x: F.batch_norm(x, None, None, training=True), normal(3, 4, 16), shift=1)
    compare(lambda x: F.max_pool2d(x, 2), channels_last(normal(2, 8, 4, 4)), shift=1)


@pytest.mark.parametrize(
    "shape,dtype",
    [
        ((4, 6, 7, 7), rl.float32),
        ((3, 2, 60, 60), rl.float32),
        ((9, 2, 64, 64), rl.float32),
        ((8, 8, 14, 14), rl.bfloat16),
        ((20, 2, 64, 64), rl.float16),
    ],
)
@pytest.mark.parametrize("arranged", [rl.clone, channels_last])
def test_batch_and_group_norm(shape, dtype, arranged):
    x, weight = arranged(normal(*shape, dtype=dtype) + 2), normal(shape[1])
    compare(lambda x, *parameters: F.batch_norm(x, None, None, *parameters, training=True), x, weight, -weight)
    if dtype is rl.float32:
        compare(lambda x, w, *given: F.batch_norm(x, *given, w), x, weight, -weight, weight.abs(), learned=2)
        compare(lambda x, *parameters: F.group_norm(x, 2, *parameters), x, weight, -weight)


@pytest.mark.parametrize("shape", [(1, 4, 200, 200), (0, 4, 3), (2, 4, 0)])
def test_groups_that_are_large_or_empty(shape):
    compare(lambda x, weight: F.group_norm(x, 2, weight), normal(*shape), normal(4), learned=2 if shape[2] else 1)


POOLS = [
    lambda x: F.max_pool2d(x, 3, 2, 1),
    lambda x: F.max_pool2d(x, (2, 3), (3, 1), 1, 2, ceil_mode=True, return_indices=True),
    lambda x: F.adaptive_max_pool2d(x, (4, 13), return_indices=True),
    lambda x: F.adaptive_max_pool2d(x, 1, return_indices=True),
    lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    lambda x: F.adaptive_avg_pool2d(x, (4, 13)),
]


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("channels,arranged", [(3, rl.clone), (4, rl.clone), (3, channels_last), (8, channels_last)])
def test_pooling_with_ties_and_nan(pool, channels, arranged):
    x = normal(2, channels, 10, 9).round()
    x[0, 0], x[1, 1, 2:4, 5] = -math.inf, math.nan
    compare(pool, arranged(x))


def test_pooling_of_narrow_floats_and_of_a_long_line():
    compare(POOLS[0], channels_last(normal(2, 16, 8, 8, dtype=rl.bfloat16)))
    compare(lambda x: F.max_pool1d(x, 40000, return_indices=True), normal(1, 2, 40000).round())


@pytest.mark.parametrize("shape,size", [((2, 4, 5, 8), (11, 12)), ((1, 3, 7, 900), (3, 1300))])
def test_resizing(shape, size):
    compare(lambda x: F.interpolate(x, size, mode="bicubic"), normal(*shape))


@pytest.mark.parametrize("channels,side", [(4, 5), (3, 30), (3, 0)])
def test_sampling_a_grid_that_leaves_the_image(channels, side):
    operands = normal(2, channels, 6, 7, dtype=rl.float64), normal(2, side, side, 2, dtype=rl.float64)
    compare(lambda x, grid: F.grid_sample(x, grid, align_corners=False), *operands)


@pytest.mark.parametrize("frames,labels,classes", [(9, 4, 5), (330, 270, 40)])
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc(frames, labels, classes, zero_infinity):
    def loss(scores, targets):
        lengths = [frames, frames - 1, 2], [labels, 0, 3]
        return F.ctc_loss(scores.log_softmax(2), targets, *lengths, reduction="none", zero_infinity=zero_infinity)

    compare(loss, normal(frames, 3, classes, dtype=rl.float64), 1 + integers(classes - 1, 3, labels))


def test_regions():
    regions = rl.cat([integers(3, 40, 1), integers(14, 40, 4) - 2], 1).float()
    compare(lambda x, regions: npx.roi_pooling(x, regions, (3, 2), 1), normal(2, 3, 9, 9).round(), regions, learned=1)


def test_more_anchors_and_boxes_than_a_block_has_threads():
    anchors = npx.multibox_prior(rl.zeros(1, 1, 12, 12), sizes=(0.2, 0.3), ratios=(1, 2))
    count, corners = anchors.shape[1], integers(4, 2, 12, 2) / 8
    labels = rl.cat([integers(3, 2, 12, 1), corners, corners + 0.25], 2)
    labels[1, 7:] = -1
    scores = normal(2, 4, count).softmax(1)
    compare(npx.multibox_target, anchors, labels, scores, learned=0)
    compare(npx.multibox_detection, scores, normal(2, 4 * count) / 4, anchors, learned=0)
