"""Operators on tensors large enough for several tasks, with random shapes, dimension orders, steps and dtypes."""

import random

import numpy as np
import pytest
import torch

import rushlight as rl

# `x` and `y` have one shape and few distinct values, `m` is a mask, `d` a dimension of length `n`, and `i` indexes it.
ANY_DTYPE = """
x + y; x * y.narrow(d, 0, 1); x >= y; lib.where(m, x, y); x.double(); x.clone().copy_(y); x.contiguous()
x.sum(d); x.sum(); x.amax(d); x.max(d); x.argmin(d); x.argmax(); m.any(d); m.all(d); x.count_nonzero(d)
x.cumsum(d); x.cummax(d); x.sort(dim=d, stable=True); x.topk(min(n, 5), d)[0]; x.median(d)[0]; x.mode(d)[0]
x.kthvalue((n + 1) // 2, d)[0]; x.unique(return_inverse=True, return_counts=True); x.unique_consecutive()
x.flip(d); x.roll(7, d); x.tril(-3); x.repeat_interleave(2, d); lib.cat([x, y], d); lib.stack([x, y], d); x.diff(dim=d)
x.index_select(d, i); x.index_add(d, i, y); x.index_fill(d, i, 3); x.gather(d, y.long() % n); x[m]; m.nonzero()
x.scatter_add(d, y.long() % n, y); x.scatter_reduce(d, y.long() % n, y, "amax"); x.masked_scatter(m, y)
x.index_reduce(d, i, y, "amin"); F.pad(x, (2, 1, 0, 3)); lib.isin(x, y.flatten()[:3]); lib.bincount(x.long().flatten())
lib.searchsorted(x.sort()[0].contiguous(), y.contiguous()); x // (y + 1); x % (y + 1)
"""
FLOATS = """
x.mean(d); x.var(d, correction=0); x.norm(dim=d); x.logsumexp(d); x.softmax(d); x.log_softmax(d); x.logcumsumexp(d)
(1 + (x - 4.5) / 4096).cumprod(d); (1 + (x - 4.5) / 4096).prod(d); x.quantile(0.3, d); F.normalize(x, dim=d)
F.layer_norm(x, x.shape[-1:]); F.mse_loss(x, y); F.cosine_similarity(x, y, d); x.histc(7); lib.fft.rfft(x, dim=d)
F.cross_entropy(x, y.select(1, 0).long() % x.shape[1]); x.renorm(2, d, 30); lib.einsum("...ij,...ij->...j", x, y)
"""


def listed(text):
    return text.strip().replace("\n", "; ").split("; ")


def random_operands(seed, dtype):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = [chance.choice([1, 2, 3, 5, 16, 37, 130]) for _ in range(chance.randint(1, 2))]
    shape.append(chance.choice([3000, 70000]) // int(np.prod(shape)) + 1)
    chance.shuffle(shape)
    dim = chance.randrange(len(shape))

    def laid_out(high, dtype):
        order, steps = chance.sample(range(len(shape)), len(shape)), chance.choices([1, 1, 1, 2], k=len(shape))
        memory = numbers.integers(high, size=[shape[each] * steps[each] for each in order]).astype(dtype)
        return memory.transpose(np.argsort(order))[tuple(slice(step - 1, None, step) for step in steps)]

    arrays = {"x": laid_out(10, dtype), "y": laid_out(10, dtype), "m": laid_out(2, bool)}
    return {**arrays, "i": numbers.integers(shape[dim], size=shape[dim])}, {"d": dim, "n": shape[dim]}


def evaluate(lib, expression, arrays, settings):
    tensors = {name: lib.from_numpy(array) for name, array in arrays.items()}
    leaves = [tensors[name].requires_grad_() for name in "xy" if arrays[name].dtype == np.float64]
    results = eval(expression, {"lib": lib, "F": lib.nn.functional, **tensors, **settings})
    results = list(results) if isinstance(results, tuple) else [results]
    # Among equal values, these may choose any, and the others have no derivative.
    unsure = ("topk", "median", "mode", "kthvalue", "quantile", "unique", "histc", "//")
    if results[0].requires_grad and not any(name in expression for name in unsure):
        weights = lib.arange(results[0].numel(), dtype=lib.float64).cos().view(results[0].shape)
        results += lib.autograd.grad((results[0] * weights).real.sum(), leaves, materialize_grads=True)
    return [each.numpy(force=True) for each in results]


def check(expression, dtype, seed):
    operands = random_operands(seed, dtype)
    for ours, theirs in zip(evaluate(rl, expression, *operands), evaluate(torch, expression, *operands), strict=True):
        tolerance = {"float32": 2e-4, "complex64": 2e-4, "float64": 1e-9, "complex128": 1e-9}.get(theirs.dtype.name, 0)
        scale = 1 + np.abs(theirs).max(initial=0) if tolerance else 0
        np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, err_msg=f"{dtype}, seed {seed}", strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", listed(ANY_DTYPE) + listed(FLOATS))
def test_expression(expression):
    dtypes = ["float32", "float64"] + ["int64", "uint8"] * (expression in listed(ANY_DTYPE))
    chance = random.Random(expression)
    for dtype in dtypes:
        for _ in range(2):
            check(expression, dtype, chance.randrange(1 << 30))
