"""What the recorded cases leave out, against NumPy, SciPy and plain Python."""

import itertools
import math
import threading

import numpy as np
import pytest
import scipy.special

import rushlight
from rushlight import npx, ones, tensor, zeros
from rushlight.autograd import gradcheck, gradgradcheck


def random(*shape, seed=0, grad=False):
    return tensor(np.random.default_rng([seed, *shape]).normal(size=shape), requires_grad=grad)


def assert_close(found, expected, tolerance=1e-9):
    expected = expected.detach().numpy() if isinstance(expected, rushlight.Tensor) else np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found.detach().numpy(), expected, rtol=tolerance, atol=tolerance)


def test_gamma_and_digamma_at_and_between_their_poles():
    points = tensor([-30.5, -3.5, -2.25, -1.5, -0.5, 1e-9, 0.5, 5, 20.5, 171.0], dtype=rushlight.float64)
    np.testing.assert_allclose(npx.gamma(points), scipy.special.gamma(points.numpy()), rtol=1e-12)
    (slopes,) = rushlight.autograd.grad(npx.digamma(points.requires_grad_()).sum(), points)
    np.testing.assert_allclose(slopes, scipy.special.polygamma(1, points.detach().numpy()), rtol=1e-13)
    poles = tensor([0.0, -0.0, -1, -2], dtype=rushlight.float64)
    np.testing.assert_array_equal(npx.gamma(poles), [math.inf, -math.inf, math.nan, math.nan])
    assert npx.digamma(poles).tolist() == [math.inf] * 4


@pytest.mark.parametrize(
    "function",
    [
        npx.gamma,
        npx.digamma,
        lambda x: npx.smooth_l1(x, 1.5),
        lambda x: npx.leaky_relu(x, act_type="selu"),
        lambda x: npx.softmax(x, tensor([0, 2, 9]), axis=0, use_length=True, temperature=2),
        lambda x: npx.gather_nd(x, tensor([[-1, 0, -1], [-2, 1, 1]])),
    ],
)
def test_two_orders_of_gradient(function):
    x = random(4, 3, grad=True)
    assert gradcheck(function, [x]) and gradgradcheck(function, [x])


def test_lengths_mask_any_layout_and_hide_what_is_not_finite():
    data, lengths = random(3, 2, 5).permute(2, 0, 1), tensor([0, 2.9, 7])
    expected = data.numpy().copy()
    expected[:, 0], expected[2:, 1], data[3, 1] = -1, -1, math.nan
    assert_close(npx.sequence_mask(data, lengths, True, -1), expected)
    logarithms = npx.log_softmax(data[..., 0], 0, lengths, use_length=True)
    assert_close(logarithms.exp().sum(0), [0, 1, 1])


def test_the_training_flag_nests_and_belongs_to_a_thread():
    seen = []
    with npx.train_mode():
        with pytest.raises(KeyError), npx.predict_mode():
            assert npx.dropout(ones(100)).sum() == 100
            raise KeyError
        worker = threading.Thread(target=lambda: seen.append(npx.is_training()))
        worker.start(), worker.join()
        assert set(npx.dropout(ones(100)).tolist()) == {0, 2}
        slopes = -npx.leaky_relu(-ones(100), act_type="rrelu")
    assert seen == [False] and not npx.is_training()
    assert 0.125 <= slopes.min() < 0.2 < slopes.max() <= 0.334


def test_dropout_shares_a_mask_along_axes_and_never_returns_its_input():
    x = ones(5, 64, requires_grad=True)
    dropped = npx.dropout(x, 0.75, "always", axes=(0,))
    dropped.sum().backward()
    assert set(dropped[0].tolist()) == {0, 4} and (dropped == dropped[0]).all() and x.grad.equal(dropped)
    assert npx.dropout(x).data_ptr() != x.data_ptr()


def pooled(line, taps, stride, pad, outputs, pool):
    padded = [None] * pad + list(line) + [None] * pad
    return [pool(padded[start * stride : start * stride + taps]) for start in range(outputs)]


@pytest.mark.parametrize(("size", "taps", "stride", "pad"), [(5, 2, 3, 1), (40, 3, 2, 2), (7, 3, 1, 0), (4, 4, 5, 3)])
def test_full_pooling_keeps_windows_in_the_padding(size, taps, stride, pad):
    data, outputs = random(1, 1, size, grad=True), math.ceil((size + 2 * pad - taps) / stride) + 1
    kinds = {
        "max": lambda window: max([-math.inf, *filter(None, window)]),
        "sum": lambda window: sum(filter(None, window)),
        "avg": lambda window: sum(filter(None, window)) / max(len(window), 1),
    }
    for kind, pool in kinds.items():
        expected = pooled(data.flatten().tolist(), taps, stride, pad, outputs, pool)
        assert_close(npx.pooling(data, (taps,), (stride,), (pad,), kind, "full"), [[expected]])
    assert gradcheck(lambda x: npx.pooling(x, (taps,), (stride,), (pad,), "avg", "full"), [data])


def test_other_poolings():
    line = tensor([[[1.0, 3, 3, -2, -7]]], dtype=rushlight.float64, requires_grad=True)
    same = npx.pooling(line, (3,), (2,), pooling_convention="same")
    (same.sum() + npx.pooling(line, global_pool=True).sum()).backward()
    assert same.tolist() == [[[3, 3, -7]]] and line.grad.tolist() == [[[0, 2, 1, 0, 1]]]
    assert_close(npx.pooling(line, (2,), (3,), pool_type="lp", p_value=3), np.cbrt([[[28, -351]]]))
    images = random(2, 3, 6, 5)
    last = npx.pooling(images.movedim(1, 3).contiguous(), (2, 3), layout="NHWC")
    assert_close(last.movedim(3, 1), npx.pooling(images, (2, 3)))


@pytest.mark.parametrize(("stride", "target"), [(2, 8), (2, 7), (1, 5), (3, 12)])
def test_deconvolution_to_a_target_shape(stride, target):
    data, weight = random(1, 1, 4).float(), random(1, 1, 3).float()
    spread = np.zeros(3 * stride + 1)
    spread[::stride] = data.flatten()
    whole = np.convolve(spread, weight.flatten())
    found = npx.deconvolution(data, weight, kernel=(3,), stride=(stride,), target_shape=(target,), no_bias=True)
    assert_close(found[0, 0], whole[(len(whole) - target + 1) // 2 :][:target], 1e-5)


def test_convolution_with_channels_last():
    data, weight, settings = random(2, 3, 6, 5).float(), random(4, 3, 3, 2).float(), {"num_filter": 4, "no_bias": True}
    last = npx.convolution(data.movedim(1, 3), weight.movedim(1, 3), kernel=(3, 2), layout="NHWC", **settings)
    assert_close(last.movedim(3, 1), npx.convolution(data, weight, kernel=(3, 2), **settings), 1e-5)


def test_ctc_sums_over_every_alignment():
    logits, labels = random(4, 3, 3, grad=True), tensor([[1.0, 1, 0], [2, 1, 2], [0, 0, 0]])
    chances, totals = scipy.special.softmax(logits.detach().numpy(), 2), np.zeros(3)
    for path, sequence in itertools.product(itertools.product(range(3), repeat=4), range(3)):
        if [key for key, _ in itertools.groupby(path) if key] == list(filter(None, labels[sequence].tolist())):
            totals[sequence] += chances[range(4), sequence, path].prod()
    assert_close(npx.ctc_loss(logits + 1000, labels), -np.log(totals))
    assert_close(npx.ctc_loss(logits.half(), labels), -np.log(totals), 1e-2)
    assert_close(
        npx.ctc_loss(logits, labels + (labels == 0), tensor([2, 3, 0]), use_label_lengths=True), -np.log(totals)
    )
    assert gradcheck(lambda x: npx.ctc_loss(x, labels), [logits])
    assert npx.ctc_loss(logits[:2], labels)[0] == math.inf


@pytest.mark.parametrize("extras", [{}, {"lstm_state_clip_min": -99, "lstm_state_clip_max": 99}])
def test_an_lstm_stops_at_each_length(extras):
    settings = {"mode": "lstm", "state_size": 3, "num_layers": 2, "bidirectional": True, "state_outputs": True}
    data, parameters, states = random(4, 3, 2), random(2 * (12 * 4 + 6) + 2 * (12 * 6 + 6) + 96), random(2, 4, 3, 3)
    hidden, cell, lengths, settings["projection_size"] = states[0, ..., :2], states[1], [2, 4, 1], 2
    output, *last = npx.rnn(
        data, parameters, hidden, cell, tensor(lengths), use_sequence_length=True, **settings, **extras
    )
    for row, length in enumerate(lengths):
        alone = npx.rnn(data[:length, [row]], parameters, hidden[:, [row]], cell[:, [row]], **settings)
        for found, expected in zip([output[:length], *last], alone):
            assert_close(found[:, [row]], expected)
        assert not output[length:, row].any()


def test_an_lstm_clips_its_cell_before_the_output():
    settings = {"mode": "lstm", "state_size": 1, "num_layers": 1, "state_outputs": True}
    inputs = zeros(1, 2, 1), zeros(16), zeros(1, 2, 1), tensor([[[8.0], [math.nan]]])
    output, _, cell = npx.rnn(
        *inputs, **settings, lstm_state_clip_min=-1, lstm_state_clip_max=2, lstm_state_clip_nan=True
    )
    assert cell.flatten().tolist() == [2, -1]
    assert_close(output.flatten(), np.tanh([2, -1]) / 2, 1e-6)


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def test_objects_that_want_one_anchor_pair_up_by_falling_overlap():
    anchors = npx.multibox_prior(zeros(1, 1, 3, 7), (0.4, 0.6), (1, 2))
    corners = np.random.default_rng(0).uniform(0.2, 0.35, (9, 4)) + [0, 0, 0.3, 0.3]
    labels = tensor(np.c_[np.arange(9), corners][None]).float()
    table = np.array([[overlap(a, b) for b in corners] for a in anchors[0].numpy()])
    expected = np.zeros(63)
    for _ in range(9):
        anchor, number = np.unravel_index(table.argmax(), table.shape)
        expected[anchor], table[anchor], table[:, number] = number + 1, 0, 0
    logits = random(1, 10, 63).float()
    assert_close(npx.multibox_target(anchors, labels, logits, overlap_threshold=1)[2][0], expected)
    mined = npx.multibox_target(anchors, labels, logits, 1, -1, 0.5, minimum_negative_samples=7)[2]
    assert (mined == 0).sum() == 7 and (npx.multibox_target(anchors, labels[:, :0], logits)[2] == -1).all()


def test_suppressed_boxes_keep_their_place():
    anchors = tensor([[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0, 0.5, 0.375], [0, 0, 1, 1]]])
    chances = tensor([[[0.0] * 4, [0.5, 0.25, 0.75, math.nan]]])
    rows = npx.multibox_detection(chances, zeros(1, 16), anchors, nms_threshold=0.75)[0]
    assert rows[:, :2].tolist() == [[0, 0.75], [-1, 0.5], [0, 0.25], [-1, -1]] and rows[1, 2:].equal(anchors[0, 0])
    assert npx.multibox_detection(chances, zeros(1, 16), anchors, nms_threshold=0)[0, :3, 1].equal(chances[0, 1, :3])


def test_regions_outside_the_images_give_zeros():
    data = -rushlight.arange(1.0, 17).view(1, 1, 4, 4)
    rois = tensor([[0, 2.5, 2.5, 6, 6], [1, 0, 0, 3, 3], [-1, 0, 0, 3, 3], [0, -math.inf, 0, 1e30, 0]])
    found = npx.roi_pooling(data, rois, (1, 2), 1.0)
    assert found.flatten(1).tolist() == [[-16, 0], [0, 0], [0, 0], [-1, -1]]


def test_indices_that_are_floats_or_out_of_range():
    ids, table = tensor([-math.inf, -0.5, 1.9, 1e30]), rushlight.arange(3.0).view(3, 1)
    assert npx.embedding(ids, table, 3, 1).flatten().tolist() == [0, 0, 1, 2]
    assert npx.one_hot(ids, 2, dtype=np.uint8).tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]
    assert npx.index_update(zeros(3), tensor([1, 1]), tensor([4, 5])).tolist() == [0, 5, 0]
    assert npx.topk(tensor([[1.0, 5], [3, 2]]), None, 0).tolist() == [1, 2, 3, 0]


def test_topk_refuses_indices_that_its_dtype_would_round():
    line = zeros(()).expand(2**24 + 2)
    with pytest.raises(ValueError, match=r"npx.topk\(\): float32 is exact only up to 16777216.*dtype='int64'"):
        npx.topk(line)
    assert npx.topk(rushlight.arange(2049.0), dtype="float16").tolist() == [2048]
    with pytest.raises(ValueError, match="uint8 is exact only up to 255"):
        npx.topk(zeros(257), ret_typ="both", dtype="uint8")


def test_slices_agree_with_python():
    bounds = [None, -9, -2, 0, 3, 9]
    for begin, end, step in itertools.product(bounds, bounds, [None, 2, -1, -3]):
        assert npx.slice(rushlight.arange(5), (begin,), (end,), (step,)).tolist() == list(range(5))[begin:end:step]


def test_out_name_and_autocast():
    out = zeros(2)
    assert npx.relu(tensor([-1.0, 2]), out=out, name="gate") is out and out.tolist() == [0, 2]
    with rushlight.autocast(out.device.type, rushlight.bfloat16):
        assert npx.fully_connected(ones(2, 3), ones(4, 3)).dtype is rushlight.bfloat16


def test_arguments_that_mxnet_drops_are_warned_of():
    with pytest.warns(UserWarning, match="no_bias=False") as caught:
        assert npx.fully_connected(ones(1, 2), ones(1, 2), ones(1), 1).item() == 2
    with pytest.warns(UserWarning, match="use_sequence_length=True"):
        assert npx.sequence_mask(ones(2, 1), zeros(1)).all()
    assert caught[0].filename == __file__


def test_devices_and_switches():
    with npx.cpu(1):
        assert npx.current_context() == npx.current_device() == npx.cpu_pinned() == zeros(1).device
    assert npx.gpu(1) == rushlight.device("cuda:1") and npx.num_gpus() == rushlight.cuda.device_count()
    npx.waitall()
    npx.set_np(dtype=True)
    try:
        assert npx.is_np_default_dtype() and ones(1).dtype is rushlight.float64
    finally:
        assert npx.set_np_default_dtype(False)
    assert ones(1).dtype is rushlight.float32 and npx.is_np_array() and npx.is_np_shape()


def test_dlpack_shares_memory():
    source = zeros(3)
    npx.from_dlpack(npx.to_dlpack_for_write(source))[1] = 7
    assert npx.from_dlpack(npx.to_dlpack_for_read(source)).tolist() == source.tolist() == [0, 7, 0]


IMAGES, GRU = ones(1, 2, 4, 4), {"mode": "gru", "state_size": 1, "num_layers": 1}


@pytest.mark.parametrize(
    ("name", "arguments", "settings", "error", "cause"),
    [
        ("relu", [[1.0]], {}, TypeError, "'data' must be a Tensor, not list"),
        ("relu", [ones(2)], {"out": ones(3)}, ValueError, "out must match"),
        ("activation", [ones(2), "swish"], {}, ValueError, "must be one of 'relu'"),
        ("leaky_relu", [ones(2)], {"act_type": "prelu"}, ValueError, "gamma must be given"),
        ("cast", [ones(2), "float"], {}, TypeError, "not a dtype"),
        ("constraint_check", [ones(2) > 1, "too small"], {}, ValueError, "too small"),
        ("batch_dot", [ones(1, 2, 2), ones(3, 2, 2)], {}, ValueError, "equal batches"),
        ("batch_norm", [IMAGES, ones(2), ones(3), ones(2), ones(2)], {}, ValueError, r"beta must have shape \[2\]"),
        ("convolution", [IMAGES, ones(3, 2, 1, 1)], {"no_bias": True}, ValueError, "num_filter is 1"),
        ("convolution", [IMAGES, ones(1, 2, 1, 1)], {"kernel": (3, 3)}, ValueError, "kernel is"),
        ("convolution", [IMAGES, ones(1, 2, 1, 1)], {}, ValueError, "no bias was given"),
        ("ctc_loss", [ones(3, 1, 3), tensor([[3]])], {}, ValueError, "labels must be from 1 to 2"),
        ("ctc_loss", [ones(3, 1, 3), tensor([[1]]), tensor([4]), None, True], {}, ValueError, "from 0 to 3"),
        ("ctc_loss", [ones(3, 1, 3), tensor([[1]]), tensor([2])], {}, ValueError, "use_ flag"),
        ("embedding", [tensor([math.nan]), ones(2, 2)], {}, ValueError, "NaN"),
        ("embedding", [ones(1), ones(2, 2), 3, 2], {}, ValueError, r"weight must have shape \[3, 2\]"),
        ("gather_nd", [ones(2), tensor([[2]])], {}, IndexError, "index 2 is out of bounds"),
        ("gather_nd", [ones(2), zeros(2, 1)], {}, IndexError, "1 to 1 coordinates"),
        ("index_add", [ones(2), tensor([[-1]]), ones(1)], {}, IndexError, "index -1 is out of bounds"),
        ("multibox_detection", [ones(1, 2, 3), ones(1, 8), ones(1, 3, 4)], {}, ValueError, "loc_pred must have"),
        ("multibox_target", [ones(1, 3, 4), ones(1, 1, 4), ones(1, 2, 3)], {}, ValueError, "label must have"),
        ("norm", [ones(2), 3], {}, ValueError, "ord must be one of 1, 2"),
        ("pick", [ones(2, 3), ones(3)], {}, ValueError, r"index must have shape \[2\]"),
        ("pooling", [IMAGES, (5, 5)], {}, ValueError, "does not fit"),
        ("pooling", [IMAGES, (2, 2)], {"pool_type": "lp"}, ValueError, "p_value"),
        ("reshape", [ones(2, 3), (-3, -2)], {}, ValueError, "size 2"),
        ("reshape", [ones(2, 3), (-6, 4, -1, -2)], {}, ValueError, "product is 2"),
        ("reshape", [ones(2, 3), (-2, -5)], {}, ValueError, "more axes"),
        ("rnn", [ones(2, 1, 1), ones(11), ones(1, 1, 1)], GRU, ValueError, r"parameters must have shape \[12\]"),
        ("softmax", [ones(2, 3), ones(2)], {}, ValueError, "use_length"),
        ("gpu_memory_info", [99], {}, RuntimeError, "no GPU 99"),
        ("reset_np", [], {}, NotImplementedError, "no legacy mode"),
        ("set_np", [False], {}, NotImplementedError, "no legacy mode"),
    ],
)
def test_bad_input_names_the_operator_and_the_cause(name, arguments, settings, error, cause):
    with pytest.raises(error, match=rf"^npx\.{name}\(\): .*{cause}"):
        getattr(npx, name)(*arguments, **settings)
