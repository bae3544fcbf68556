import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def per_channel(values, x):
    return np.reshape(values, (-1, *[1] * (x.ndim - 2)))


def layer_norm(x, shape, weight=1, bias=0):
    return standardised(x, tuple(range(-len(shape), 0))) * weight + bias


def batch_norm(x, mean, variance, weight=1, bias=0, training=False):
    if training:
        normal = standardised(x, (0, *range(2, x.ndim)))
    else:
        normal = (x - per_channel(mean, x)) / np.sqrt(per_channel(variance, x) + 1e-5)
    return normal * per_channel(weight, x) + per_channel(bias, x)


def group_norm(x, groups, weight=1, bias=0):
    normal = standardised(x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups), 2).reshape(x.shape)
    return normal * per_channel(weight, x) + per_channel(bias, x)


def local_response_norm(x, size, alpha):
    windows = [x[:, max(0, channel - size // 2) : channel + (size + 1) // 2] for channel in range(x.shape[1])]
    return x / (1 + alpha * np.stack([(each**2).sum(1) for each in windows], 1) / size) ** 0.75


def running(channels):
    return Array(channels, dtype="float64"), Array(channels, low=0.5, dtype="float64")


RECORDS = [
    Record(
        "nn.functional.layer_norm",
        layer_norm,
        [
            Case(Array(5, 37), [37], Array(37), Array(37)),
            Case(Array(700, 5, 7), [5, 7], Array(5, 7), Array(5, 7)),
            Case(Array(0, 3), [3], Array(3), Array(3)),
        ],
        ("float32", "float16"),
    ),
    Record("layer_norm", layer_norm, [Case(Array(3, 5), [5])], order=2),
    Record(
        "nn.functional.rms_norm",
        lambda x, shape, weight, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight,
        [Case(Array(5, 37), [37], Array(37), 0.1)],
        order=2,
    ),
    Record(
        "nn.functional.batch_norm",
        batch_norm,
        [
            Case(Array(3, 5, 7, 7), None, None, Array(5), Array(5), True),
            Case(Array(9, 21), None, None, Array(21), Array(21), True),
            Case(Array(2, 3, 4), None, None, training=True),
            Case(Array(0, 3, 4), None, None, Array(3), Array(3), True),
        ],
        order=2,
    ),
    Record(
        "batch_norm",
        lambda x, weight, bias, mean, variance, *_: batch_norm(x, mean, variance, weight, bias),
        [Case(Array(3, 5, *area), Array(5), Array(5), *running(5), False, 0.1, 1e-5) for area in ([19], [])],
        ("float64",),
        order=2,
    ),
    Record(
        "nn.functional.group_norm",
        group_norm,
        [Case(Array(3, 6, 5, 7), 2, Array(6), Array(6)), Case(Array(2, 12), 3), Case(Array(0, 4, 3), 2, Array(4))],
        order=2,
    ),
    Record("nn.functional.instance_norm", lambda x: standardised(x, 2), [Case(Array(2, 3, 19))]),
    Record("nn.functional.local_response_norm", local_response_norm, [Case(Array(2, 7, 5), n, 0.5) for n in (2, 3)]),
]

test_record = checking(RECORDS)

NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape[1:]),
    "planes": lambda x: F.batch_norm(x[None], None, None, training=True)[0],
    "columns": lambda x: F.batch_norm(x.t(), None, None, training=True).t(),
    "group": lambda x: F.group_norm(x[:, None], 1)[:, 0],
}


@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
def test_variance_does_not_cancel(norm):
    assert not norm(rl.full((5, 256), 1234.0)).any()
    values = (np.random.default_rng(0).normal(size=(5, 4)) + 2000).astype(np.float32)
    np.testing.assert_allclose(norm(rl.tensor(values)).numpy(), standardised(values.astype(float), 1), atol=1e-3)


@pytest.mark.parametrize(
    "norm",
    [lambda x, *affine: F.batch_norm(x, None, None, *affine, True), lambda x, *affine: F.group_norm(x, 3, *affine)],
    ids=["batch", "group"],
)
def test_channels_last_stays_so(norm):
    random = np.random.default_rng(0)
    plain, *affine = (rl.tensor(random.normal(size=shape) + 100) for shape in [(2, 21, 3, 5), 21, 21])
    x = plain.contiguous(memory_format=rl.channels_last)
    assert norm(x, *affine).stride() == x.stride()
    assert_matches(norm(x, *affine), norm(plain, *affine))
    check_gradients(norm, [x, *affine], tolerance=1e-5)


@pytest.mark.parametrize(("momentum", "shares"), [(0.1, (0.81, 0.09, 0.1)), (None, (0, 0.5, 0.5))])
def test_running_statistics(momentum, shares):
    layer, batches = nn.BatchNorm1d(3, momentum=momentum), np.random.default_rng(0).normal(size=(2, 4, 3, 5))
    for batch in batches:
        layer(rl.tensor(batch).float())
    assert_matches(layer.running_mean, shares[1:] @ batches.mean((1, 3)))
    assert_matches(layer.running_var, shares[0] + shares[1:] @ batches.var((1, 3), ddof=1))
    assert layer.num_batches_tracked.item() == 2


def test_backward_uses_the_statistics_that_forward_did():
    layer, x = nn.BatchNorm1d(1).eval(), rl.arange(6.0).view(2, 1, 3).requires_grad_()
    result = layer(x)
    layer.train()(x)
    result.sum().backward()
    assert_matches(x.grad, np.ones((2, 1, 3)))


def test_same_bits_at_any_thread_count():
    values, before, found = np.random.default_rng(0).normal(size=(3000, 37)), rl.get_num_threads(), []
    for threads in (1, 3):
        rl.set_num_threads(threads)
        x, layer = rl.tensor(values).float().requires_grad_(), nn.LayerNorm(37)
        loss = F.cross_entropy(layer(x), rl.zeros(3000, dtype=rl.int64))
        found.append([each.detach().numpy() for each in (loss, *rl.autograd.grad(loss, [x, layer.weight]))])
    rl.set_num_threads(before)
    np.testing.assert_equal(*found)


def test_bad_input():
    x = rl.ones(2, 4, 3)
    with pytest.raises(RuntimeError, match=r"layer_norm\(\).*normalized_shape=\[4\]"):
        F.layer_norm(x, [4])
    with pytest.raises(RuntimeError, match=r"bias of shape \[2\]"):
        F.layer_norm(x, [3], None, rl.ones(2))
    with pytest.raises(RuntimeError, match="mixed dtype"):
        F.layer_norm(x, [3], rl.ones(3).double())
    with pytest.raises(RuntimeError, match="running_mean should contain 4"):
        F.batch_norm(x, rl.ones(3), rl.ones(3))
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        nn.BatchNorm1d(4)(rl.ones(1, 4))
    with pytest.raises(ValueError, match="expected 4D input"):
        nn.BatchNorm2d(4)(x)
    with pytest.raises(RuntimeError, match="divisible"):
        F.group_norm(x, 3)


def test_weight_replaced_before_backward():
    layer = nn.LayerNorm(40)
    result = layer(rl.ones(2, 40))
    layer.weight.data = rl.ones(1)
    with pytest.raises(RuntimeError, match=r"has become a .* of shape \[1\]"):
        result.sum().backward()


@pytest.mark.parametrize("width", [5, 77, 2500])
def test_layer_and_rms_norm_of_rows_that_float32_sums_would_spoil(width):
    rows = np.random.default_rng(0).standard_normal((5, width)) * [[1], [1e25], [1e-25], [1], [1]]
    rows[3, 0] = 1e4
    rows[4] += 1e3
    given = rl.tensor(rows, dtype=rl.float32)
    rows = given.double().numpy()
    expected = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
    found = rl.nn.functional.layer_norm(given, [width], eps=0).numpy()
    np.testing.assert_allclose(found[:4], expected[:4], rtol=2e-6, atol=2e-6)
    np.testing.assert_allclose(found[4], expected[4], atol=2e-4)
    expected = rows / np.sqrt(np.square(rows).mean(1, keepdims=True))
    np.testing.assert_allclose(rl.nn.functional.rms_norm(given, [width], eps=0).numpy(), expected, rtol=2e-6)
