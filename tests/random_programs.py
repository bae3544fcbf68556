"""Seeded random programs of views, writes, branches and operators, which any implementation can run."""

import math
import random
from functools import partial

import rushlight as rl
from rushlight.nn import functional as F

UNARY = [
    lambda x: -x, lambda x: x * 0.5, lambda x: x + 1, lambda x: x.relu(), lambda x: x.tanh(), lambda x: x.clone(),
    lambda x: x.contiguous(), lambda x: x * x, lambda x: x.clamp(-1, 0.5), lambda x: x.double().float(),
    lambda x: rl.where(x > 0, x, 0.25), lambda x: x.detach(), lambda x: F.dropout(x, 0.25),
]  # fmt: skip
BINARY = [rl.add, rl.sub, rl.mul, rl.maximum]
SHAPES = [(6, 20), (3, 4, 18), (2, 8, 3, 10), (35,), (20, 20)]


class Program:
    """Choices depend only on the seed, shapes and strides, except where it branches on a value on purpose."""

    def __init__(self, seed, length=14):
        self.seed, self.length, self.escaped = seed, length, []

    def inputs(self, requires_grad):
        choose = random.Random(self.seed)
        rl.manual_seed(self.seed)
        made = [rl.randn(shape) for shape in [choose.choice(SHAPES)] * 3]
        if choose.random() < 0.2:
            made[0].view(-1)[choose.randrange(made[0].numel())] = choose.choice([math.nan, math.inf])
        made[1].requires_grad_(requires_grad)
        made[2].requires_grad_(requires_grad)
        return made

    def __call__(self, *inputs):
        self.choose, self.values = random.Random(self.seed), list(inputs)
        moves = [
            *[self.unary, self.binary] * 3, self.view, self.view, self.reduce, self.normalise, self.join, self.write,
            self.write, self.product, self.convolve, self.pick, self.branch, self.forget, self.forget, self.escape,
        ]  # fmt: skip
        for _ in range(self.length):
            result = self.choose.choice(moves)(self.any())
            if result is not None:
                self.values.append(result)
        values, self.values = self.values, None
        return values[-2:]

    def any(self):
        return self.values[-1] if self.choose.random() < 0.6 else self.choose.choice(self.values)

    def dim(self, x):
        return x.ndim - 1 if self.choose.random() < 0.5 else self.choose.randrange(x.ndim)

    def partner(self, x):
        def fits(other):
            return other.ndim <= x.ndim and all(a in (1, b) for a, b in zip(other.shape[::-1], x.shape[::-1]))

        return self.choose.choice([each for each in self.values if fits(each)] or [x])

    def unary(self, x):
        return self.choose.choice(UNARY)(x)

    def binary(self, x):
        return self.choose.choice(BINARY)(x, self.partner(x))

    def view(self, x):
        dim, kind = self.dim(x), self.choose.randrange(6)
        start = self.choose.randrange(x.shape[dim])
        if kind == 0:
            return x.transpose(dim, self.dim(x))
        if kind == 1:
            return x.narrow(dim, start, self.choose.randint(1, x.shape[dim] - start))
        if kind == 2:
            return x.reshape(self.choose.choice([(-1,), (-1, x.shape[-1]), (x.shape[0], -1), (1, *x.shape[:-2], -1)]))
        if kind == 3:
            return x[..., start % min(2, x.shape[-1]) :: 2]
        return x.select(dim, start) if kind == 4 and x.ndim > 1 else x.narrow(dim, start, 1).expand(x.shape)

    def reduce(self, x):
        keeps = x.ndim == 1 or self.choose.random() < 0.7
        return self.choose.choice([rl.sum, rl.mean, rl.amax])(x, self.dim(x), keeps)

    def normalise(self, x):
        if self.choose.random() < 0.5:
            return (x * 0.7).softmax(self.dim(x)) * 2
        return x * ((x * x).mean(-1, keepdim=True) + 1).rsqrt()

    def join(self, x):
        dim = self.dim(x)
        if self.choose.random() < 0.3:
            return rl.stack([x * 2, x + 1], -1).flatten(-2)
        pieces = x.chunk(2, dim)
        return rl.cat([-pieces[-1], *pieces[:-1]], dim)

    def write(self, x):
        target = self.view(x) if self.choose.random() < 0.5 else x
        root = target if target._base is None else target._base
        if (root.requires_grad and root.is_leaf) or 0 in target.stride() or 0 in root.stride():
            return None
        source = self.partner(target)
        writes = [lambda: target.add_(source), lambda: target.copy_(source), target.relu_, lambda: target.fill_(2)]
        self.choose.choice([*writes, lambda: target.mul_(0.5)])()
        return None

    def product(self, x):
        size = x.shape[-1]
        return x @ (rl.arange(size * 20.0).reshape(size, 20) % 7 - 3) / size if size < 100 else None

    def convolve(self, x):
        if x.ndim != 4 or x.shape[1] > 32:
            return None
        weight = (rl.arange(8.0 * x.shape[1] * 9).reshape(8, -1, 3, 3) % 5 - 2) / 20
        y = F.conv2d(x, weight, padding=1)
        y = self.choose.choice([y, F.batch_norm(y, rl.arange(8.0), rl.ones(8)), F.max_pool2d(y, 3, 1, 1)])
        return F.conv2d(y.relu(), weight[:, :1].expand(8, 8, 3, 3), padding=1)

    def pick(self, x):
        dim = self.dim(x)
        return x.index_select(dim, (rl.arange(x.shape[dim]) * 3 + 1) % x.shape[dim])

    def branch(self, x):
        return x + 1 if x.sum() > 0.0123 else x - 1

    def forget(self, x):
        del self.values[3:-1]

    def escape(self, x):
        self.escaped.append(x)


def outcome(seed, wrap, requires_grad):
    """Everything that can be seen of a run: results, what escaped, the inputs afterwards, and gradients."""
    program = Program(seed)
    inputs = program.inputs(requires_grad)
    seen = [*wrap(program)(*inputs), *program.escaped, *inputs]
    losses = [(each * rl.linspace(-1, 2, each.numel()).view(each.shape)).sum() for each in seen if each.requires_grad]
    try:
        if losses:
            sum(losses).backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return [*seen, "refused"]
    return [*seen, *(each.grad for each in inputs if each.is_leaf)]


def check(seed):
    for requires_grad in (False, True):
        expected = outcome(seed, lambda function: function, requires_grad)
        # The second call follows what the first has recorded, and does not run the backward pass's Python.
        call = rl.compile(lambda program, *inputs: program(*inputs), options={"always_record": True})
        runs = [outcome(seed, lambda program: partial(call, program), requires_grad) for _ in range(1 + requires_grad)]  # noqa: B023
        for ours, theirs in (pair for found in runs for pair in zip(found, expected, strict=True)):
            if isinstance(theirs, rl.Tensor):
                scale = max(1, theirs.nan_to_num(0, 0, 0).abs().max().item())
                rl.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4 * scale, equal_nan=True, check_stride=True)
                assert ours.requires_grad == theirs.requires_grad
            else:
                assert ours == theirs
