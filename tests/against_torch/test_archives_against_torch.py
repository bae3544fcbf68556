"""Archives that today's PyTorch writes run here, and it reads them again after rushlight has saved them."""

import enum
import io
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

import rushlight as rl
from rushlight.core.trees import leaves

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES, SEQUENCES = (3, 4, 8, 6), (3, 5, 4)


class Pair(NamedTuple):
    values: torch.Tensor
    count: int


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLE = 2


class Counter:
    def __init__(self, start: int):
        self.total = start

    @property
    def doubled(self) -> int:
        return self.total * 2


def scaled(x, factor: float | None = None):
    return x if factor is None else x * factor


class Language(nn.Module):
    repeats: torch.jit.Final[int] = 3

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({"a b": nn.Linear(4, 4), "norm": nn.BatchNorm1d(5)})
        self.gains, self.sizes, self.nested = {"é": 1.5}, [200, -3], [[1.0], [2.0, 3.0]]
        self.mode, self.counter, self.plain, self.kind = Mode.DOUBLE, Counter(2), torch.randn(4), torch.float64

    def forward(self, x, steps: int = 4):
        for layer in self.layers.values():
            x = layer(x)
        columns = []
        for step in range(1, steps * 2, 2):
            if step == 7:
                break
            columns.append(x[:, step % 5] + step // 2 - step / 4)
        x = x.clone()
        x[0] = 1.0
        x[:, [0, 1]] += self.gains["é"] * self.nested[1][-1]
        table = {"all": x[None, ..., 1:]}
        for key, value in table.items():
            steps += len(key) + value.shape[-1]
        with torch.no_grad():
            wide = x.to(self.kind).to(x.device, x.dtype, memory_format=torch.contiguous_format)
        assert steps > 0 and 200 in self.sizes, f"bad {steps}"
        numbers: list[int] = torch.arange(3).tolist()
        total = sum([each * self.counter.doubled for each in numbers]) + max(steps, self.repeats) + self.sizes[1]
        x = scaled(x, 2.0) if self.mode == Mode.DOUBLE else scaled(x)
        return Pair(x + self.plain, total), torch.stack(columns).max(0).values, wide.long() / 2, torch.full([1], 7)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = [2, 3]

    @torch.jit.export
    def __getstate__(self):
        return self.factors[::-1], self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[list[int], bool]):
        self.factors, self.training = state[0][::-1], state[1]

    def forward(self, x):
        return x * self.factors[0]


class Apply(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x, x, x) + (F.cross_entropy(x, x[:, 0].argsort()), F.mse_loss(x, -x), F.normalize(x))


def hooked():
    def double(module, inputs: tuple[torch.Tensor], output: torch.Tensor):
        return output * 2

    layer = nn.Linear(4, 2)
    layer.register_forward_hook(double)
    return layer


def activations():
    names = "ReLU ReLU6 ELU SELU CELU SiLU Mish Hardswish Hardsigmoid Hardtanh LeakyReLU"
    others = "GELU Softplus Softsign Tanhshrink LogSigmoid PReLU Tanh Sigmoid Identity"
    layers = [getattr(nn, name)(inplace=flag) for name in names.split() for flag in (False, True)]
    return nn.Sequential(
        *[part for each in layers for part in (nn.Linear(4, 4), each)],
        *[getattr(nn, name)() for name in others.split()],
    )


MODELS = {
    "convolutions": (lambda: nn.Sequential(
        nn.Conv2d(4, 4, 3, padding="same", groups=2), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1), nn.Dropout2d(),
        nn.ConvTranspose2d(4, 8, 3, 2), nn.GroupNorm(2, 8), nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect"),
        nn.InstanceNorm2d(8), nn.AvgPool2d(2, ceil_mode=True), nn.PixelShuffle(2), nn.ZeroPad2d(1),
        nn.AdaptiveMaxPool2d((4, 3)), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.LogSoftmax(1)), IMAGES),
    "resizing": (lambda: nn.Sequential(
        nn.Upsample(scale_factor=1.7), nn.Upsample((9, 5), mode="bilinear", align_corners=True),
        nn.Upsample(scale_factor=1.3, mode="bicubic"), nn.LocalResponseNorm(2), nn.Unfold(2), nn.MaxPool1d(2)), IMAGES),
    "activations": (activations, (3, 4)),
    "lstm": (lambda: nn.Sequential(nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True)), SEQUENCES),
    "gru": (lambda: nn.Sequential(nn.GRU(4, 3)), SEQUENCES),
    "cell": (lambda: nn.Sequential(nn.Flatten(), nn.LSTMCell(20, 3)), SEQUENCES),
    "attention": (lambda: Apply(nn.MultiheadAttention(4, 2, batch_first=True)), SEQUENCES),
    "encoder": (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2), SEQUENCES),
    "language": (Language, SEQUENCES),
    "state": (Stateful, SEQUENCES),
    "hook": (hooked, SEQUENCES),
}  # fmt: skip


def assert_close(found, wanted):
    for ours, theirs in zip(leaves(found), tree_leaves(wanted), strict=True):
        ours = torch.from_numpy(ours.detach().numpy()) if isinstance(ours, rl.Tensor) else ours
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


CASES = [(name, way) for name in MODELS for way in ("script", "trace") if (name, way) != ("language", "trace")]


@pytest.mark.parametrize("records_gradients", [True, False])
@pytest.mark.parametrize(("name", "way"), CASES)
def test_models(name, way, records_gradients):
    torch.manual_seed(0)
    make, shape = MODELS[name]
    model, x = make().eval(), torch.randn(shape)
    with torch.set_grad_enabled(records_gradients), rl.set_grad_enabled(records_gradients):
        original = torch.jit.script(model) if way == "script" else torch.jit.trace(model, x, check_trace=False)
        module = rl.jit.load(io.BytesIO(original.save_to_buffer()))
        assert list(module.state_dict()) == list(original.state_dict())
        assert_close(module(rl.tensor(x.numpy())), original(x))
        assert_close(torch.jit.load(io.BytesIO(module.save_to_buffer()))(x), original(x))


def test_training_a_scripted_model():
    model, x = nn.Sequential(nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2), nn.ReLU()), torch.randn(IMAGES)
    module = rl.jit.load(io.BytesIO(torch.jit.script(model.eval()).save_to_buffer()))
    module.train()(rl.tensor(x.numpy())).square().sum().backward()
    model.train()(x).square().sum().backward()
    assert_close(dict(module.state_dict()), dict(model.state_dict()))
    assert_close(module[0].weight.grad, model[0].weight.grad)
