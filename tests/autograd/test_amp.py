import pytest

import rushlight as rl
from rushlight import amp, nn
from rushlight.core.modes import thread
from rushlight.nn import functional as F

pytestmark = pytest.mark.host  # tests/cuda has a GPU's autocast


def test_each_operator_gets_its_precision():
    x = rl.ones(2, 2)
    with rl.autocast("cpu"):
        narrow = x @ x
        assert rl.is_autocast_enabled("cpu") and not rl.is_autocast_enabled()
        assert {each.dtype for each in (narrow, F.linear(x, weight=x), narrow.relu(), narrow @ x)} == {rl.bfloat16}
        assert {each.dtype for each in (x + x, F.mse_loss(narrow, narrow), rl.mm(x, x, out=x * 1))} == {rl.float32}
        assert (x.double() @ x.double()).dtype is rl.float64
        with rl.autocast("cpu", enabled=False):
            assert (x @ x).dtype is rl.float32
        assert rl.autocast("cpu", rl.float16)(rl.mm)(x, x).dtype is rl.float16
        assert (x @ x).dtype is rl.bfloat16
    assert (x @ x).dtype is rl.float32 and not thread.interceptors["node"]


@pytest.mark.parametrize("backward_inside", [False, True])
def test_gradients_are_float32_and_close(backward_inside):
    rl.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 3))
    x, target, weight = rl.randn(5, 8), rl.tensor([0, 1, 2, 1, 0]), model[0].weight
    (exact,) = rl.autograd.grad(F.cross_entropy(model(x), target), weight)
    with rl.autocast("cpu"):
        loss = F.cross_entropy(model(x), target)
    with rl.autocast("cpu", enabled=backward_inside):
        loss.backward()
    rl.testing.assert_close(weight.grad, exact, rtol=0.05, atol=0.005)


def test_a_cached_cast_notices_writes_and_the_gradient_mode():
    weight = rl.ones(1, 1, requires_grad=True)
    with rl.autocast("cpu"):
        with rl.no_grad():
            assert (weight @ weight).item() == 1
        assert (weight @ weight).requires_grad
        weight.data.mul_(2)
        assert (weight @ weight).item() == 4


def test_a_gpu_program_stays_in_full_precision():
    with pytest.warns(UserWarning, match="Disabling"), rl.cuda.amp.autocast():
        assert rl.ones(1, 1).mm(rl.ones(1, 1)).dtype is rl.float32
    with pytest.warns(UserWarning, match="Disabling"):
        scaler = rl.cuda.amp.GradScaler()
    assert (scaler.scale(3), scaler.get_scale(), scaler.state_dict()) == (3, 1, {})


@pytest.mark.parametrize(
    ("cast", "expected"), [(None, (rl.bfloat16, True, True)), (rl.float32, (rl.float32, False, False))]
)
def test_custom_functions(cast, expected):
    class Probe(rl.autograd.Function):
        @staticmethod
        @amp.custom_fwd(device_type="cpu", cast_inputs=cast)
        def forward(ctx, x):
            seen.extend([x.dtype, rl.is_autocast_enabled("cpu")])
            return x * 1

        @staticmethod
        @amp.custom_bwd(device_type="cpu")
        def backward(ctx, gradient):
            seen.append(rl.is_autocast_enabled("cpu"))
            return gradient

    seen = []
    with rl.autocast("cpu"):
        y = Probe.apply(rl.ones(1, dtype=rl.bfloat16, requires_grad=True))
    y.backward()
    assert tuple(seen) == expected


def test_the_scaler_skips_overflows_and_adapts():
    weight, scaler, seen = rl.zeros(1, requires_grad=True), amp.GradScaler("cpu", 8.0, growth_interval=2), []
    optimizer = rl.optim.SGD([weight], lr=1)
    for slope in [1, 1, 1e38, 1]:
        optimizer.zero_grad()
        scaler.scale(weight * slope).backward()
        scaler.step(optimizer)
        with pytest.raises(RuntimeError, match="already been called"):
            scaler.unscale_(optimizer)
        scaler.update()
        seen.append((weight.item(), scaler.get_scale()))
    assert seen == [(-1, 8), (-2, 16), (-2, 8), (-3, 8)]
    resumed = amp.GradScaler("cpu")
    resumed.load_state_dict(scaler.state_dict())
    assert resumed.state_dict() == {
        "scale": 8, "growth_factor": 2, "backoff_factor": 0.5, "growth_interval": 2, "_growth_tracker": 1,
    }  # fmt: skip


def test_autocast_by_its_setters():
    x = rl.ones(2, 2)
    rl.set_autocast_enabled("cpu", True)
    try:
        assert (x @ x).dtype is rl.bfloat16
        with rl.autocast("cpu", enabled=False):
            assert (x @ x).dtype is rl.float32
            rl.set_autocast_enabled("cpu", True)
            rl.set_autocast_dtype("cpu", rl.float16)
            assert (x @ x).dtype is rl.float16
        assert (x @ x).dtype is rl.bfloat16
    finally:
        rl.set_autocast_enabled("cpu", False)
    assert (x @ x).dtype is rl.float32
