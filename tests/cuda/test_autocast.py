import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional
from rushlight.utils.checkpoint import checkpoint


@pytest.mark.parametrize("narrow", [rl.float16, rl.bfloat16])
def test_products_are_narrow_and_sums_wide(narrow):
    x, host = rl.randn(8, 8, device="cuda"), rl.randn(8, 8)
    with rl.autocast("cuda", narrow):
        y = x @ x
        assert rl.is_autocast_enabled() and not rl.is_autocast_enabled("cpu")
        assert (y.dtype, y.relu().dtype, (host @ host).dtype) == (narrow, narrow, rl.float32)
        wide = y.sum(), y.exp(), y**2, y.softmax(0), functional.layer_norm(y, (8,)), rl.dot(y[0], x[0])
        assert {each.dtype for each in wide} == {rl.float32}
        with rl.autocast("cpu"), rl.autocast("cuda", enabled=False):
            assert ((x @ x).dtype, (host @ host).dtype) == (rl.float32, rl.bfloat16)
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            functional.binary_cross_entropy(y.sigmoid(), y.sigmoid())
    rl.testing.assert_close(y.float(), x @ x, atol=0.1, rtol=0.05)


def test_a_checkpoint_is_run_again_with_its_casts():
    layer, x = nn.Linear(8, 8).cuda(), rl.randn(4, 8, device="cuda")
    with rl.autocast("cuda"):
        losses = checkpoint(lambda x: layer(x).tanh(), x, use_reentrant=False).sum(), layer(x).tanh().sum()
    rl.testing.assert_close(*(rl.autograd.grad(each, layer.weight) for each in losses))


def test_the_scaler_skips_steps_that_overflow():
    layer, x = nn.Linear(8, 8).cuda(), rl.ones(4, 8, device="cuda")
    optimizer, scaler = rl.optim.SGD(layer.parameters(), 0.5), rl.amp.GradScaler(init_scale=2.0**15)
    before = layer.bias.detach().clone()
    for _ in range(3):
        optimizer.zero_grad()
        with rl.autocast("cuda"):
            loss = layer(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 2.0**13
    rl.testing.assert_close(layer.bias.detach(), before - 2)
