"""What each pass makes of a program, and that the values stay right."""

import gc

import pytest
from compiling import assert_same, compiled, explained

import rushlight as rl
from rushlight import nn
from rushlight.codegen.routines import Routine
from rushlight.graph.tapes import Entry
from rushlight.nn import functional as F
from rushlight.runtime import plans


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def rms_norm(x, weight):
    return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def rotary(x, angles):
    first, second = x.chunk(2, -1)
    return x * angles.cos() + rl.cat([-second, first], -1) * angles.sin()


def interleaved_rotary(x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return rl.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def masked_softmax(scores, mask):
    return (scores * 0.125).masked_fill(mask, float("-inf")).softmax(-1)


EPILOGUES = [
    (lambda x, w, b, y: F.gelu(F.linear(x, w, b)) + y, [(3, 21, 50), (70, 50), (70,), (3, 21, 70)]),
    (lambda x, w, y: (F.conv2d(x, w, padding=1) + y).relu(), [(2, 9, 11, 13), (10, 9, 3, 3), (2, 10, 11, 13)]),
]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: (x * y + 1).tanh() * x, [(7, 37), (37,)]),
        (lambda x, y: ((x - y) ** 2).sum(0), [(70, 37), (37,)]),
        (rms_norm, [(3, 5, 77), (77,)]),
        (rotary, [(2, 3, 11, 40), (2, 3, 11, 40)]),
        (interleaved_rotary, [(2, 3, 11, 40), (11, 20), (11, 20)]),
        (lambda x, mask: masked_softmax(x, mask > 1), [(2, 3, 19, 19), (2, 3, 19, 19)]),
        *(pytest.param(*each, marks=pytest.mark.host) for each in EPILOGUES),
    ],
)
def test_one_kernel(function, shapes):
    arguments = [rl.randn(shape) for shape in shapes]
    assert len(explained(function, *arguments).kernels) == 1
    assert_same(function, *arguments)
    assert_same(function, arguments[0].requires_grad_(), *arguments[1:])


@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16, rl.uint8, rl.int32, rl.float64])
def test_each_step_rounds_as_it_would_alone(dtype):
    x = (rl.rand(5, 37) * 200).to(dtype)

    def function(x):
        return ((x * 3 + 77) * x - x).double() / 7

    assert rl.equal(compiled(function)(x), function(x))


def test_dead_code_is_dropped():
    def function(x):
        x.exp() @ x.T
        return x + 1

    assert explained(function, rl.randn(4, 5)).kernels == [["add"]]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 24, 5, 2, 2), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.body = nn.Sequential(nn.Conv2d(24, 24, 3, 1, 1), nn.BatchNorm2d(24), nn.SiLU(), nn.Conv2d(24, 24, 1))
        self.up, self.head = nn.ConvTranspose2d(48, 9, 2, 2), nn.Conv2d(9, 9, 3, groups=9)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.up(rl.cat([x + self.body(x), x], 1)).tanh())


@pytest.mark.parametrize("trains", [False, True])
def test_a_convolutional_network(trains):
    model, x = Block(), rl.randn(3, 3, 37, 45)
    model(x)
    with rl.set_grad_enabled(trains):
        assert_same(model.train(trains), x, tolerance=2e-3)


@rl.no_grad()
@pytest.mark.host
def test_inference_folds_batch_norm_and_stays_channels_last():
    explanation = explained(Block().eval(), rl.randn(1, 3, 37, 45))
    assert ["conv2d", "batch_norm", "relu"] in explanation.kernels
    assert "conv2d + batch_norm + silu -> [1, 24, 10, 12] channels-last" in explanation.text
    assert "in body.0" in explanation.text


@rl.no_grad()
def test_changed_weights_and_statistics_are_noticed():
    model, x = Block().eval(), rl.randn(1, 3, 37, 45)
    fast = compiled(model)
    changes = [
        lambda: model.body[0].weight.data.mul_(2),
        lambda: model.body[1].running_var.add_(1),
        lambda: model.body[1].weight.detach().numpy().fill(0.5),
        lambda: model.load_state_dict(Block().state_dict()),
    ]
    for change in changes:
        for _ in range(3):
            fast(x)
        change()
        rl.testing.assert_close(fast(x), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.TransformerEncoderLayer(24, 3, 50, batch_first=True, activation="gelu"),
        lambda: nn.Sequential(nn.Conv1d(9, 12, 3), nn.GroupNorm(3, 12), nn.Dropout(), nn.Mish(), nn.LogSoftmax(1)),
        lambda: type("Recurrent", (nn.LSTM,), {"forward": lambda self, x: nn.LSTM.forward(self, x)[0] * 2})(24, 17, 2),
    ],
)
def test_other_layers(build):
    assert_same(build(), rl.randn(2, 9, 24, requires_grad=True))


def test_a_whole_training_step():
    def train(wrap):
        rl.manual_seed(0)
        model = nn.Sequential(nn.Linear(9, 33), nn.BatchNorm1d(33), nn.ReLU(), nn.Linear(33, 4))
        optimizer = rl.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()

        for _ in range(4):
            step(rl.randn(16, 9), rl.randint(4, (16,)))
        return model.state_dict()

    rl.testing.assert_close(train(compiled), train(lambda step: step), rtol=1e-4, atol=1e-5)


def test_temporaries_share_the_arena():
    def chain(x):
        for _ in range(20):
            x = x @ x
        return x

    assert "20 calls in 20 kernels, with 8192 bytes of temporaries" in explained(chain, rl.eye(32)).text


def test_other_sizes_reuse_the_kernels():
    def kernels():
        return sum(len(each.variants) for each in Routine.defined)

    fast = compiled(lambda x, weight: masked_softmax(rms_norm(x, weight), weight > 1))
    fast(rl.randn(3, 5, 40), rl.randn(40))
    before = kernels()
    for batch, length, width in [(2, 17, 33), (9, 2, 64), (4, 300, 19)]:
        fast(rl.randn(batch, length, width), rl.randn(width))
    assert kernels() == before


def test_the_recordings_are_bounded(monkeypatch):

    def entries():

        gc.collect()
        return sum(type(each) is Entry and each.parent is not None for each in gc.get_objects())

    plans.clear()
    monkeypatch.setattr(plans, "_MOST_ENTRIES", 50)
    fast, before = compiled(lambda x: x * 2 + 1), entries()
    for size in range(2, 300):
        assert fast(rl.ones(size)).tolist() == [3] * size
    assert entries() - before <= 50


@pytest.mark.host
def test_a_loop_over_many_tensors_is_not_an_epilogue():
    x, weight, *others = (rl.randn(40, 40) for _ in range(5))
    assert len(explained(lambda: x @ weight * others[0]).kernels) == 1
    assert len(explained(lambda: x @ weight * others[0] + others[1] * others[2]).kernels) == 2
