"""A wrapped model trains as the original does, on both engines."""

import collections
import copy
import inspect
import pickle
import warnings

import onnx
import onnxruntime
import pytest
from onnx_cases import Applied

import rushlight as torch
from rushlight import nn, ortmodule
from rushlight.nn import functional as F
from rushlight.ortmodule import DebugOptions, LogLevel, ORTModule

pytestmark = pytest.mark.filterwarnings("error:ORTModule")
close = torch.testing.assert_close


@pytest.fixture(params=["rushlight", "onnxruntime"])
def engine(request):
    return request.param


def pair(model, engine):
    return model, ORTModule(copy.deepcopy(model), engine=engine)


def gradients(model):
    return [each.grad for each in model.parameters()]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.qkv = nn.Embedding(11, 8, padding_idx=0), nn.LayerNorm(8), nn.Linear(8, 24)
        self.drop, self.head = nn.Dropout(0.1), nn.Linear(8, 11)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        x, (batch, length) = self.drop(self.embed(tokens)), tokens.shape
        query, key, value = self.qkv(self.norm(x)).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        weights = (query @ key.mT / 2).masked_fill(future, -torch.inf).softmax(-1)
        return self.head(x + F.gelu(self.drop(weights) @ value).transpose(1, 2).flatten(2)).mT


def convolutional():
    layers = (
        nn.Conv2d(2, 5, 3, 2, 1, bias=False),
        nn.BatchNorm2d(5),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Dropout2d(0.2),
    )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3))


TASKS = {
    Decoder: lambda batch, size: torch.randint(11, (2, batch, size)),
    convolutional: lambda batch, size: (torch.randn(batch, 2, size, 9), torch.randint(3, (batch,))),
}


@pytest.mark.parametrize("make", TASKS)
def test_twenty_steps_of_changing_shapes_give_eagers_losses(make, engine):
    outcomes = []
    for model in pair(make(), engine):
        torch.manual_seed(3)
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), []
        for step in range(20):
            x, labels = TASKS[make](4 - step % 3, 5 + step % 4)
            losses.append(F.cross_entropy(model.train(step % 7 != 6)(x), labels))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        with torch.no_grad():
            outcomes.append((losses, model.state_dict(), model.eval()(x)))
    close(*outcomes, rtol=1e-3, atol=1e-4)


def test_sizes_and_numbers_that_change_become_dynamic(capsys):
    model = Applied(lambda given: given[0] * given[1] if given[0].size(0) < 9 else -given[0])
    wrapped = ORTModule(model, DebugOptions(LogLevel.INFO), engine="onnxruntime")
    for size in range(1, 14):
        close(wrapped((torch.ones(size), size / 2)), model((torch.ones(size), size / 2)))
    assert capsys.readouterr().err.count("exported for inference") == 3


Parts = collections.namedtuple("Parts", "first second")


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.spare, self.scale = nn.Linear(3, 3), nn.Linear(3, 3), 1.0

    def forward(self, batch, *others, mode="sum", flip=False, shift=None):
        x = self.used(batch["parts"].first) * batch["parts"].second * self.scale + sum(others)
        x = (-x if flip else x) + (0 if shift is None else shift)
        return {"main": Parts(getattr(x, mode)(), [x.argmax(), None]), "spare": self.spare(x), "rows": x.size(0)}

    def twice(self, *args):
        return self, 2 * self(*args)["main"].first


def test_nested_arguments_keywords_and_unused_outputs(engine):
    models = pair(Nested(), engine)
    for options in ({}, {"mode": "mean"}, {"flip": True, "shift": torch.ones(3)}, {"shift": 2}, {"shift": 3}):
        outcomes = []
        for model in models:
            x = torch.linspace(0, 1, 6).view(2, 3).requires_grad_()
            result = model({"parts": Parts(x, x)}, x.cos(), **options)
            result["main"].first.backward()
            assert type(result["main"]) is Parts and model.spare.weight.grad is None
            outcomes.append((result, x.grad, gradients(model)))
        close(*outcomes)


def test_freezing_thawing_and_changed_settings(engine):
    models, batch = pair(Nested(), engine), {"parts": Parts(torch.randn(2, 3), 2)}
    for frozen, scale in ((True, 1.0), (False, 1.0), (False, 3.0), (True, 3.0)):
        for model, inner in zip(models, (models[0], models[1].module)):
            model.zero_grad()
            model.used.requires_grad_(not frozen)
            inner.scale = scale
            model(batch)["spare"].square().sum().backward()
        close(*map(gradients, models))
        assert (models[1].used.weight.grad is None) == frozen


class Rounded(torch.autograd.Function):
    """Its backward is not its derivative."""

    @staticmethod
    def forward(ctx, x, factor, weight):
        ctx.save_for_backward(x, weight)
        ctx.factor = factor / x.size(0)
        return x.round() * weight, x.exp()

    @staticmethod
    def backward(ctx, grad, other):
        x, weight = ctx.saved_tensors
        grad = grad.clone()
        grad[x.abs() > 1] = 0
        return grad * weight * ctx.factor + other, None, (grad * x).sum(0)


def test_custom_functions_no_grad_and_checkpoints(engine):
    def function(x, first, second):
        with torch.no_grad():
            scale = second(x).abs().mean()
        y = torch.utils.checkpoint.checkpoint(first, x, use_reentrant=False) * scale
        return Rounded.apply(y + y.detach(), 3, second.bias)[0]

    models = pair(Applied(function, nn.Linear(3, 3), nn.Linear(3, 3)), engine)
    for x in (torch.randn(size, 3) for size in (4, 7, 5)):
        for model in models:
            model(x).sin().sum().backward()
        close(*map(gradients, models))


def test_two_forwards_before_a_backward_and_a_stale_one(engine):
    models, x = pair(nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.Tanh()), engine), torch.randn(4, 3)
    for model in models:
        (model(x) * model(model(-x))).sum().backward()
    close(*map(gradients, models))
    loss = models[1](x).sum()
    models[1].module[1].weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_wrapper_stands_in_for_the_module(engine):
    model = Nested()
    wrapped = ORTModule(model, engine=engine)
    assert wrapped.module is model and list(wrapped.state_dict()) == list(model.state_dict())
    assert list(wrapped.named_modules()) == list(model.named_modules()) and wrapped.used is model.used
    assert wrapped.eval() is wrapped.double() is wrapped and not (model.training or wrapped.training)
    assert inspect.signature(wrapped.forward) == inspect.signature(model.forward)
    wrapped.scale = 2.0
    wrapped.register_buffer("count", torch.zeros(1))
    assert (model.scale, model.count.item(), model.used.weight.dtype) == (2, 0, torch.float64)
    outer = nn.Sequential(wrapped)
    outer.load_state_dict({name: each + 1 for name, each in nn.Sequential(model).state_dict().items()})
    assert model.count.item() == 1 and list(outer.state_dict()) == list(nn.Sequential(model).state_dict())
    batch = {"parts": Parts(torch.ones(2, 3).double(), 2)}
    for each in (wrapped, pickle.loads(pickle.dumps(wrapped)), copy.deepcopy(wrapped)):
        assert each.twice(batch)[0] is each
        close(each.twice(batch)[1], model.twice(batch)[1])
    with pytest.raises(ortmodule.ORTModuleTorchModelException):
        wrapped.add_module("more", nn.ReLU())


def counting(x, linear):
    linear.calls = getattr(linear, "calls", 0) + 1
    return linear(x) * linear.calls


def hooked(x, linear):
    (y := linear(x)).register_hook(lambda grad: -grad)
    return y


@pytest.mark.parametrize(
    ("function", "error", "reason"),
    [
        (lambda x, linear: linear(x) * x.max().item(), "ORTModuleONNXModelException", "reads a tensor's contents"),
        (lambda x, linear: linear(x).det(), "ORTModuleONNXModelException", r"det\(\) at test_ortmodule.py"),
        (counting, "ORTModuleTorchModelException", "sets the module's attributes"),
        (hooked, "ORTModuleTorchModelException", "hooks"),
    ],
)
def test_a_fallback_warns_once_and_can_be_disabled(function, error, reason, monkeypatch):
    models = pair(Applied(function, nn.Linear(3, 3)), "onnxruntime")
    with pytest.warns(UserWarning, match=f"falling back .*{reason}") as caught:
        for x in torch.randn(4, 3, 3):
            for model in models:
                model(x).sum().backward()
            close(*map(gradients, models))
    assert len(caught) == 1
    monkeypatch.setenv("ORTMODULE_FALLBACK_POLICY", "FALLBACK_DISABLE")
    wrapped = ORTModule(models[0], engine="onnxruntime")
    with pytest.raises(getattr(ortmodule, error), match=reason):
        wrapped(x), wrapped(x)


def test_the_policy_chooses_among_reasons_and_retries(engine, monkeypatch):
    model, odd = Applied(lambda given: given[0] * 2), (torch.ones(1, requires_grad=True), object())
    assert ORTModule(model, DebugOptions(LogLevel.ERROR), engine=engine)(odd) == 2
    monkeypatch.setenv("ORTMODULE_FALLBACK_RETRY", "1")
    wrapped = ORTModule(model, engine=engine)
    with pytest.warns(UserWarning, match="holds a object"):
        wrapped(odd)
    assert (wrapped(odd[:1]).grad_fn.name() == "MulBackward0") == (engine == "rushlight") and wrapped(odd) == 2
    monkeypatch.setenv("ORTMODULE_FALLBACK_POLICY", "FALLBACK_UNSUPPORTED_DEVICE|FALLBACK_UNSUPPORTED_TORCH_MODEL")
    with pytest.raises(ortmodule.ORTModuleIOError):
        ORTModule(model, engine=engine)(odd)
    monkeypatch.setenv("ORTMODULE_FALLBACK_POLICY", "FALLBACK_DISABLED")
    with pytest.raises(ValueError, match="FALLBACK_DISABLED"):
        ORTModule(model)


def test_the_callers_mistake_is_no_fallback(engine):
    wrapped = ORTModule(nn.Embedding(3, 2), engine=engine)
    for index in (5, 1, 5):
        with warnings.catch_warnings(action="error"):
            if index < 3:
                wrapped(torch.tensor([index]))
            else:
                pytest.raises(IndexError, wrapped, torch.tensor([index]))


def test_lazy_layers_and_caches_are_filled_first(engine):
    def function(x, linear):
        if not hasattr(linear, "table"):
            linear.table = torch.arange(2.0)
        return linear(x) + linear.table

    wrapped, x = ORTModule(Applied(function, nn.LazyLinear(2)), engine=engine), torch.randn(4, 3)
    close([wrapped(x) for _ in range(3)], [wrapped.module(x)] * 3)


def test_the_saved_graphs_are_standard_onnx(engine, tmp_path):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()), torch.randn(4, 3)
    wrapped = ORTModule(model, DebugOptions(save_onnx=True, onnx_prefix="net", save_path=tmp_path), engine=engine)
    wrapped(x).sum().backward()
    values = {"input.input": x, "output.0.grad": torch.ones(4, 2), **model.state_dict()}
    values = {name: each.numpy() for name, each in values.items()}
    for path in (tmp_path / "net_forward_training.onnx", tmp_path / "net_gradient_training.onnx"):
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        results = session.run(None, {each.name: values[each.name] for each in session.get_inputs()})
        values |= dict(zip((each.name for each in session.get_outputs()), results))
    close(torch.from_numpy(values["0.weight.grad"]), model[0].weight.grad)
    with torch.no_grad():
        wrapped(x)
    assert (tmp_path / "net_forward_inference.onnx").exists()


def test_bad_options(tmp_path, monkeypatch):
    for error, options in [
        (TypeError, {"log_level": 3}),
        (TypeError, {"save_onnx": True, "onnx_prefix": 1}),
        (ValueError, {"save_onnx": True}),
        (OSError, {"save_onnx": True, "onnx_prefix": "a", "save_path": tmp_path / "missing"}),
    ]:
        pytest.raises(error, DebugOptions, **options)
    pytest.raises(ValueError, ORTModule, nn.ReLU(), engine="ort")
    monkeypatch.setenv("ORTMODULE_LOG_LEVEL", "FATAL")
    assert DebugOptions(LogLevel.INFO).log_level is LogLevel.FATAL
