import pytest

import rushlight as rl
from rushlight import library


@library.custom_op("lamp::weighted_sum", mutates_args=())
def weighted_sum(tensors, scale=2.0):
    return rl.from_numpy(sum(each.numpy(force=True) for each in tensors) * scale)


def keep_scale(ctx, inputs, output):
    ctx.scale = inputs[1]


library.register_fake("lamp::weighted_sum", lambda tensors, scale: rl.empty_like(tensors[0]))
weighted_sum.register_autograd(
    lambda ctx, grad: ([grad * ctx.scale if need else None for need in ctx.needs_input_grad[0]], None),
    setup_context=keep_scale,
)


def test_values_gradients_meta_and_compile():
    x, y = rl.ones(3, dtype=rl.float64, requires_grad=True), rl.ones(3, dtype=rl.float64)
    assert rl.ops.lamp.weighted_sum([x, y], scale=3.0).tolist() == [6] * 3
    assert rl.autograd.gradcheck(lambda x: weighted_sum([y, x, x * x]), x)
    assert weighted_sum([x.to("meta")]).is_meta
    assert rl.compile(lambda x: weighted_sum([x + 1]) + 1)(y).tolist() == [5] * 3


def test_what_was_not_registered_raises():
    bare = library.custom_op("lamp::bare", lambda x: x * 2, mutates_args=(), device_types="cpu")
    with pytest.raises(RuntimeError, match="lamp::bare has no gradient"):
        bare(rl.ones(1, requires_grad=True, device="cpu")).backward()
    with pytest.raises(NotImplementedError, match="meta"):
        bare(rl.ones(1, device="meta"))
    with pytest.raises(ValueError, match="rushlight's own"):
        library.custom_op("matmul::mine", abs, mutates_args=())
