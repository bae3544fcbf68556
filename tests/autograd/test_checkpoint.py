import weakref

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def gradients(run, autocast=False):
    rl.manual_seed(0)
    layers = nn.Sequential(*(each for _ in range(3) for each in (nn.Linear(5, 5), nn.Tanh(), nn.Dropout(0.3))))
    input = rl.randn(4, 5, requires_grad=True)
    with rl.autocast("cpu", enabled=autocast):
        output = run(layers, input)
    (output.float() * rl.randn(4, 5)).sum().backward()
    return [each.tolist() for each in (input.grad, *(weight.grad for weight in layers.parameters()), rl.rand(3))]


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_same_gradients_and_random_numbers(reentrant, autocast):
    def nested(layers, input):
        return checkpoint(lambda x: checkpoint_sequential(layers, 4, x, reentrant), input, use_reentrant=reentrant)

    assert gradients(nested, autocast) == gradients(lambda layers, input: layers(input), autocast)


def test_keeps_only_inputs_and_runs_once_more():
    made = []

    def stretch(x, *, scale):
        hidden = x.exp()
        made.append(weakref.ref(hidden))
        return (hidden * scale).sin().cos()

    x = rl.tensor([0.1, 0.2], requires_grad=True)
    result = checkpoint(stretch, x, scale=x).sum()
    assert [each() for each in made] == [None]
    result.backward()
    assert [each() for each in made] == [None, None]
    assert x.grad.tolist() == rl.autograd.grad(stretch(x, scale=x).sum(), x)[0].tolist()


def test_second_derivatives():
    x = rl.tensor([0.3, -0.7], dtype=rl.float64, requires_grad=True)
    assert rl.autograd.gradgradcheck(lambda x: checkpoint(lambda y: (y * y).exp().sin(), x), x)


def test_a_changed_input_is_refused():
    x = rl.ones(2, requires_grad=True) * 1
    result = checkpoint(lambda x: (x + 1).sin(), x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("second", [lambda x: x[:1].sin(), lambda x: x + 1])
def test_a_function_that_changes_is_refused(second):
    runs = [second, rl.sin]
    result = checkpoint(lambda x: runs.pop()(x), rl.ones(2, requires_grad=True))
    with pytest.raises(CheckpointError, match="ran again"):
        result.sum().backward()


def test_reentrant_refuses_grad():
    x = rl.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        rl.autograd.grad(checkpoint(rl.sin, x, use_reentrant=True).sum(), x)


@pytest.mark.host
def test_a_deep_transformer_keeps_a_third_of_the_memory_at_most():
    def step(apply):
        rl.manual_seed(0)
        layers.zero_grad()
        with rl.profiler.profile(profile_memory=True) as profile:
            result = apply(inputs)
        result.sin().sum().backward()
        return profile.total_average().self_cpu_memory_usage, [each.grad for each in layers.parameters()]

    layers, inputs = (
        rl.nn.Sequential(*(rl.nn.TransformerEncoderLayer(16, 2, 64) for _ in range(24))),
        rl.randn(9, 2, 16),
    )
    (whole, wanted), (kept, found) = step(layers), step(lambda x: checkpoint_sequential(layers, 8, x))
    assert 0 < 3 * kept < whole
    rl.testing.assert_close(found, wanted, rtol=0, atol=0)
