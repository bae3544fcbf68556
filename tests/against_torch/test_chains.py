"""Random programs of views, writes and operators give PyTorch's values, strides and gradients."""

import math
import random

import numpy as np
import pytest
import torch

import rushlight as rl


def random_view(chance, shape):
    rank = len(shape)
    if not rank:
        return chance.choice(["x[None]", "x.view(1, 1)", "x.expand(2)"])
    dim, other = chance.randrange(rank), chance.randrange(rank)
    size = shape[dim]
    start = chance.randrange(size)
    divisor = chance.choice([n for n in range(1, math.prod(shape) + 1) if math.prod(shape) % n == 0])
    calls = [
        f".transpose({dim}, {other})",
        f".permute({tuple(chance.sample(range(rank), rank))})",
        f".select({dim}, {start})",
        f".narrow({dim}, {start}, {chance.randint(1, size - start)})",
        f"[{':, ' * dim}{start}::{chance.randint(1, 3)}]",
        f".reshape({divisor}, -1)",
        f".flatten({min(dim, other)}, {max(dim, other)})",
        f".squeeze({dim})",
        ".detach()",
    ]
    if rank < 4:
        width = chance.randint(1, size)
        calls += [f".unsqueeze({dim})", f".expand(2, *{shape})", f".unfold({dim}, {width}, {chance.randint(1, 3)})"]
    if dim != other:
        calls.append(f".diagonal({chance.randrange(shape[other])}, {dim}, {other})")
    return "x" + chance.choice(calls)


def random_operator(chance, shape):
    calls = ["x * y", "x + y", "y - x * 2", "x.sin()", "x.clone()", "x.contiguous()", "lib.stack([x, x])[1].clone()"]
    calls += ["lib.where(m, x, y)", "x.masked_fill(m, 2)", "x.tanh()", "x / (y * y + 1)", "x.lerp(y, 0.25)", "x.mean()"]
    if shape:
        dim = chance.randrange(len(shape))
        picks = f"lib.tensor({chance.choices(range(shape[dim]), k=3)})"
        calls += [f"x.sum({dim})", f"x.flip({dim})", f"lib.cat([x, y], {dim})", f"x.chunk(2, {dim})[-1] * 2"]
        calls += [f"x.softmax({dim})", f"x.cumsum({dim})", f"x.logsumexp({dim})", f"x.index_select({dim}, {picks})"]
        calls += [f"x.roll(2, {dim}).contiguous()", f"x[{':, ' * dim}{picks}].contiguous()"]
    if len(shape) > 1:
        calls += ["(x @ y.mT).contiguous()", "x.tril().contiguous()"]
    return chance.choice(calls)


def random_write(chance, shape):
    calls = ["x.add_(y)", "x.mul_(0.5)", "x.mul_(y.clone())", "x.copy_(y)", "x.fill_(1.5)", "x.sin_()", "x.zero_()"]
    calls += ["x.masked_fill_(m, 0.5)", "x.tanh_()", "x.addcmul_(y.clone(), y.clone())", "x.__setitem__(m, -1.0)"]
    if shape:
        dim = chance.randrange(len(shape))
        order, picks = (
            f"lib.tensor({draw(range(shape[dim]), k=shape[dim])})" for draw in (chance.sample, chance.choices)
        )
        calls += ["x.__setitem__(-1, y[0].clone())", f"x.__setitem__(({'slice(None), ' * dim}{order},), y.clone())"]
        calls += [f"x.index_add_({dim}, {picks}, y.clone())", f"x.index_copy_({dim}, {order}, y.clone())"]
        calls += [f"x.index_fill_({dim}, {picks}, 2)", f"x.cumsum_({dim})"]
    return chance.choice(calls)


def overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes() // 8).as_strided(tensor.shape, tensor.stride())
    return len(places.unique()) < tensor.numel()


def operand(tensor, shape):
    """A new tensor of the shape, whose values and history come from `tensor`."""
    count = math.prod(shape)
    return tensor.reshape(-1).repeat(-(-count // tensor.numel()))[:count].view(shape)


def significant_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride()) if size > 1]


def run_program(seed):
    chance, numbers, steps = random.Random(seed), np.random.default_rng(seed), []
    arrays = [numbers.uniform(-1, 1, shape) for shape in [(2, 3, 4), (4, 3), (6,)]]
    leaves = {lib: [lib.tensor(each, requires_grad=True) for each in arrays[:2]] for lib in (rl, torch)}
    pools = {lib: [*(each * 1 for each in leaves[lib]), lib.tensor(arrays[2])] for lib in (rl, torch)}
    for _ in range(12):
        first, second = (max(chance.randrange(len(pools[rl])) for _ in range(tries)) for tries in (2, 1))
        shape = tuple(pools[torch][first].shape)
        kind = chance.choice([random_view, random_view, random_write, random_write, random_operator])
        root = pools[torch][first]._base
        if math.prod(shape) > 200 or (
            kind is random_write
            and any(each is not None and overlaps_itself(each) for each in (pools[torch][first], root))
        ):
            continue
        steps.append((first, second, text := kind(chance, shape)))
        mask = np.asarray(numbers.random(shape) < 0.5)
        for lib, pool in pools.items():
            result = eval(
                text, {"x": pool[first], "y": operand(pool[second], shape), "m": lib.tensor(mask), "lib": lib}
            )
            if kind is not random_write:
                pool.append(result)
        # PyTorch takes a view for a leaf until it is asked about the history that its base has gained.
        recorded = [each.grad_fn is not None for each in pools[torch]]
    # Ours are asked only now, so that their views stay out of date for as long as the program allows.
    assert [each.grad_fn is not None for each in pools[rl]] == recorded, steps
    for ours, theirs in zip(pools[rl], pools[torch]):
        assert np.allclose(ours.detach().numpy(), theirs.detach().numpy(), 0, 1e-12), steps
        assert (ours.shape, significant_strides(ours)) == (theirs.shape, significant_strides(theirs)), steps
    weights = [np.asarray(numbers.uniform(-1, 1, each.shape)) for each in pools[torch]]

    def gradients(lib):
        total = sum((each * lib.tensor(weight)).sum() for each, weight in zip(pools[lib], weights))
        try:
            return [each.tolist() for each in lib.autograd.grad(total, leaves[lib], materialize_grads=True)]
        except RuntimeError as error:
            assert "inplace operation" in str(error), steps
            return None

    ours, theirs = gradients(rl), gradients(torch)
    assert (ours is None) == (theirs is None), steps
    for found, expected in zip(ours or (), theirs or ()):
        np.testing.assert_allclose(found, expected, atol=1e-10, err_msg=str(steps))


@pytest.mark.parametrize("block", range(4))
def test_random_programs(block):
    for seed in range(50 * block, 50 * block + 50):
        run_program(seed)
