"""`jit.trace` and `jit.script`. The reference is the model itself, on inputs other than the example."""

import io
import json
import math

import numpy as np
import pytest
from model_files import records

import rushlight as rl
from rushlight import jit, nn
from rushlight.core.trees import leaves
from rushlight.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::rushlight.jit.TracerWarning")


def reloaded(module):
    return jit.load(io.BytesIO(module.save_to_buffer()))


def same(found, wanted):
    rl.testing.assert_close(leaves(found), leaves(wanted), equal_nan=True)


def convnet():
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.places = nn.Linear(6, 18), nn.Parameter(rl.randn(9, 6))
        self.register_buffer("mask", rl.ones(9, 9).tril() == 0)
        self.unregistered = rl.randn(6)

    def forward(self, x):
        batch, length, width = x.shape
        x = x + self.places[:length] * self.unregistered
        q, k, v = (each.view(x.shape[:2] + (2, width // 2)).transpose(1, 2) for each in self.project(x).split(width, 2))
        scores = (q @ k.mT / math.sqrt(q.size(-1))).masked_fill(self.mask[:length, :length], -math.inf)
        return (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, -1, width) @ self.places.T


SEQUENCES = [(2, 5, 6), (3, 7, 6)]
MODELS = {
    "convnet": (convnet, [(2, 2, 6, 6), (3, 2, 9, 8)]),
    "attention": (Attention, SEQUENCES),
    "lstm": (lambda: nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True), SEQUENCES),
    "gru": (lambda: nn.GRU(6, 4), SEQUENCES),
    "transformer": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, activation="gelu"), 2),
        SEQUENCES,
    ),
    "others": (lambda: nn.Sequential(nn.Upsample(scale_factor=2), nn.SiLU(), nn.ReflectionPad1d(1)), SEQUENCES),
}


@pytest.mark.parametrize("convert", ["trace", "script"])
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_same_outputs_and_gradients_at_other_sizes(name, convert):
    make, shapes = MODELS[name]
    model, (example, other) = make().eval(), (rl.randn(shape, requires_grad=True) for shape in shapes)
    module = reloaded(
        jit.trace(model, example) if convert == "trace" else jit.script(model, example_inputs=[(example,)])
    )
    same(module(other), model(other))
    assert list(module.state_dict()) == list(model.state_dict()) and not module.training
    same(
        *(rl.autograd.grad(leaves(each(other))[0].sin().sum(), [other, *each.parameters()]) for each in (module, model))
    )


def writes(x):
    y = rl.zeros(x.size(0) + 1, 3)
    y[1:, 0] = x[:, 1]
    y[0] += 2
    y.T[2].add_(1)
    y.unsqueeze_(0)
    return y, F.relu(x.clone(), inplace=True), rl.add(x, 1, out=rl.empty_like(x))


FUNCTIONS = [
    writes,
    lambda x: x.type(rl.DoubleTensor) + x.new([1, 2, 3]) + x.new_ones(x.size(0), 1) + rl.Tensor([1, 2, 3]) + x.data,
    lambda x: x[..., None, -1] - x[:, None][x.size(0) // 2, :, ::2].sum() + x[[0, 1]].sum() + x[x > 0].sum(),
    lambda x: [x.long() / 2, x.long() * 0.5, rl.arange(x.size(0)), rl.full((2,), 7), 2 / x, 2 - x, x.long() // 2],
    lambda x: {"values": x.max(1).values, 'odd "\\\n é': (x.detach().half(), None, x.numel() ** 2, x.size(0) / 2)},
    lambda x: x * rl.tensor([1.0, 2, 3]).add_(1) + rl.from_numpy(np.arange(3.0)) + np.float32(2) + 1j,
    lambda x: rl.einsum("ab,cb->ac", x, x) + rl.linalg.vector_norm(x) + rl.fft.rfft(x).real.sum() * (x.size(0) > 1),
    lambda x: x.to(dtype=float).to("cpu").contiguous(memory_format=rl.contiguous_format).clamp(max=math.inf),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(function):
    module, x = reloaded(jit.trace(function, rl.randn(2, 3))), rl.randn(5, 3) * 4
    for _ in range(2):
        same(module(x), function(x))


def test_a_legacy_constructor_makes_a_new_tensor_each_run():
    module = jit.trace(lambda x: rl.FloatTensor(2).zero_().add_(x), rl.ones(2))
    assert [each.sum() for each in (module(rl.ones(2)), module(rl.zeros(2)))] == [2, 0]


def test_arguments_by_keyword_in_containers_and_with_awkward_names():
    def function(torch, _0, pair, flag=None):
        return torch + _0["a"] * pair[0] - pair[1]

    one, x = rl.ones(2), rl.randn(4, 3)
    module = reloaded(jit.trace(function, (one, {"a": one}, (one, one), None)))
    same(module(x[0], {"a": x[1]}, pair=(x[2], x[3]), flag=None), x[0] + x[1] * x[2] - x[3])
    with pytest.raises(jit.Error, match="an argument was None"):
        module(one, {"a": one}, (one, one), one)
    module = jit.trace(lambda a, b: a - b, example_kwarg_inputs={"b": one, "a": one})
    same(module(x[0], x[1]), x[0] - x[1])


def test_a_trace_shares_tensors_and_leaves_the_model_as_it_was():
    model, x, kept = convnet(), rl.randn(2, 2, 4, 4), []
    model.add_module('"); odd', nn.Linear(3, 3))
    model.register_forward_hook(lambda module, args, output: kept.append((output, output.size(0), jit.is_tracing())))
    module = jit.trace(model, x)
    assert module[0].weight is model[0].weight and model[1].num_batches_tracked == 0
    assert type(kept[0][0]) is rl.Tensor and kept[0][1] + 1 == 3 and [each[2] for each in kept] == [True, False]
    module(x)
    assert (
        model[1].num_batches_tracked == 1
        and json.loads(records(module.save_to_buffer())["model.json"])["protoVersion"] == "5"
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.size(0) > 2 else x,
        lambda x: sum(x),
        lambda x: x / len(x),
        lambda x: rl.stack([x[n] for n in range(x.size(0))]),
    ],
)
def test_a_size_that_python_used_is_checked(function):
    module = reloaded(jit.trace(function, rl.ones(2, 3)))
    same(module(rl.ones(2, 4)), function(rl.ones(2, 4)))
    with pytest.raises(jit.Error, match=r"does not hold for this input: test_tracing.py:\d+"):
        module(rl.ones(3, 3))


def test_reading_contents_and_differing_outputs_warn():
    with pytest.warns(jit.TracerWarning) as caught:
        jit.trace(lambda x: x + 1 if x.sum() > 0 else x, rl.ones(1), check_inputs=[-rl.ones(1)])
    assert caught[0].filename == __file__ and "does not match" in str(caught[1].message)


def test_several_methods():
    class Model(nn.Linear):
        @jit.export
        def doubled(self, x):
            return self(x) * 2

    model, x = Model(2, 2), rl.randn(3, 2)
    for module in (jit.trace_module(model, {"forward": x, "doubled": x}), jit.script(model)):
        same(reloaded(module).doubled(x), reloaded(module)(x) * 2)


def test_a_scripted_module_is_saved_unseen_with_both_modes():
    model, x = convnet(), rl.randn(4, 2, 6, 6)
    model[4].p = 0.0
    script = jit.script(model)
    module = reloaded(script)
    assert isinstance(script, jit.ScriptModule) and script.eval() and model[1].training
    for mode in (True, False):
        same(module.train(mode)(x), model.train(mode)(x))
    same(module.state_dict(), model.state_dict())


def test_scripted_numbers_stay_arguments_and_checks_stay_checks():
    @jit.script
    def function(x, scale: float, count: int):
        return x.view(x.shape[0], -1)[:count] * scale

    @jit.script
    def checking(x):
        assert x.size(0) > 1
        if x.dim() != 2:
            raise ValueError
        return -x

    assert reloaded(function)(rl.ones(3, 1, 1), 2.5, 2).tolist() == [[2.5], [2.5]]
    with pytest.raises(RuntimeError, match="without an example.*Call it once"):
        checking.save_to_buffer()
    assert checking(rl.ones(2, 1)).sum() == -2 and reloaded(checking)(rl.ones(3, 1)).sum() == -3


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x, n):
        self.calls += 1
        return x * self.calls


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x if x.sum() > 0 else -x,
        lambda x, n: x if x.size(0) > 1 else -x,
        lambda x, n: rl.stack([x for _ in range(n)]),
        lambda x, n: x * x[0].item(),
        Counting(),
    ],
)
def test_scripted_control_flow_runs_but_is_not_saved(function, tmp_path):
    script = jit.script(function)
    with pytest.raises(RuntimeError, match="trace"):
        jit.save(script, tmp_path / "a.pt")
    same(script(-rl.ones(2), 3), function(-rl.ones(2), 3))
    with pytest.raises(RuntimeError, match="a trace cannot hold"):
        jit.save(script, tmp_path / "a.pt")
    assert not list(tmp_path.iterdir())


def test_a_loaded_module_is_traced_as_part_of_another():
    model, x = nn.Sequential(reloaded(jit.trace(Attention(), rl.ones(1, 2, 6))), nn.Tanh()), rl.randn(3, 4, 6)
    same(reloaded(jit.trace(model, rl.ones(1, 2, 6)))(x), model(x))


def test_a_subclass_of_script_module_and_the_markers():
    class Model(jit.ScriptModule):
        @jit.script_method
        def forward(self, x):
            return jit.wait(jit.fork(self.helper, x)) + jit.annotate(int, 1)

        @jit.ignore(drop=False)
        def helper(self, x):
            return -x if jit.isinstance({"a": [x]}, dict[str, list[rl.Tensor]] | None) else x

    assert Model()(rl.ones(1)) == reloaded(Model())(rl.ones(1)) == 0 and not jit.isinstance((1, 2), tuple[int, str])


def test_what_an_archive_cannot_hold():
    with pytest.raises(TypeError, match="trace, script or load"):
        jit.save(nn.Linear(1, 1), io.BytesIO())
    with pytest.raises(RuntimeError, match="cannot hold a tensor of dtype torch.bfloat16"):
        jit.trace(nn.Linear(1, 1).bfloat16(), rl.ones(1).bfloat16()).save_to_buffer()
