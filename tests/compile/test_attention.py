"""Attention that a program spells out becomes the fused kernel, and nothing but the speed shows it."""

import math

import pytest
from compiling import assert_same, compiled, explained

import rushlight as rl
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint

pytestmark = pytest.mark.host  # only the CPU's kernel has the exact meaning of spelled-out attention

QUERIES, KEYS = 41, 75
FUTURE = rl.ones(QUERIES, KEYS, dtype=rl.bool).triu(1)
BLIND = FUTURE | (rl.arange(QUERIES) == 35)[:, None]  # one query sees nothing
PADDED = rl.arange(KEYS) >= rl.tensor([70, 9]).view(2, 1, 1, 1)
BIAS = rl.linspace(-2, 2, 3 * QUERIES * KEYS).view(3, QUERIES, KEYS)

WEIGHINGS = {
    "plain": lambda scores: scores.softmax(-1),
    "causal": lambda scores: (scores / 3).masked_fill(FUTURE, -math.inf).softmax(-1),
    "scaled after the mask": lambda scores: (0.3 * scores.masked_fill(FUTURE, -math.inf)).softmax(3),
    "in place": lambda scores: scores.mul_(0.3).masked_fill_(PADDED, -math.inf).softmax(-1),
    "where": lambda scores: rl.where(~FUTURE, scores * 0.3, -1e4).softmax(-1),
    "two masks": lambda scores: rl.where(FUTURE, -math.inf, scores).masked_fill(PADDED, -7).softmax(-1),
    "added": lambda scores: (BIAS + scores * 0.3 + rl.where(FUTURE, -math.inf, 0.0)).softmax(-1),
    "dropout": lambda scores: F.dropout(scores.masked_fill(FUTURE, -math.inf).softmax(-1), 0.3),
    "blind": lambda scores: scores.masked_fill(BLIND, -math.inf).softmax(-1),
    "blind, added": lambda scores: (scores + rl.where(BLIND, -math.inf, 0.0)).softmax(-1),
    "blind, finite": lambda scores: scores.masked_fill(BLIND, -1e9).softmax(-1),
}
OTHERS = {
    "down the queries": lambda scores: scores.softmax(-2),
    "filled with zero": lambda scores: scores.masked_fill(FUTURE, 0).softmax(-1),
    "scaled after adding": lambda scores: ((scores + BIAS) * 0.3).softmax(-1),
    "masked after softmax": lambda scores: scores.softmax(-1).masked_fill(FUTURE, 1),
    "no softmax": lambda scores: scores * 0.1,
    "written through a view": lambda scores: (scores[0].mul_(2), scores.softmax(-1))[1],
    "all dropped": lambda scores: F.dropout(scores.softmax(-1), 1.0),
}


def attending(weigh):
    return lambda query, key, value: weigh(query @ key.mT) @ value


def heads(requires_grad=True, dtype=rl.float32):
    rl.manual_seed(0)
    shapes = (2, QUERIES, 3, 10), (2, KEYS, 3, 10), (2, KEYS, 3, 13)
    return [rl.randn(each, dtype=dtype).transpose(1, 2).requires_grad_(requires_grad) for each in shapes]


def computes_weights(function, *arguments):
    return any("softmax" in each for each in explained(function, *arguments).kernels)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", [*WEIGHINGS, *OTHERS])
def test_values_and_gradients(name, trains):
    attend = attending({**WEIGHINGS, **OTHERS}[name])
    assert computes_weights(attend, *heads(trains)) == (name in OTHERS and name != "no softmax")
    assert_same(attend, *heads(trains), calls=2)


def test_explain_names_it():
    assert ["attention"] in explained(attending(WEIGHINGS["plain"]), *heads()).kernels


def test_shared_keys_and_float64():
    query, key, value = heads(dtype=rl.float64)
    assert not computes_weights(attending(WEIGHINGS["causal"]), query, key[:, :1], value[0])
    assert_same(attending(WEIGHINGS["causal"]), query, key[:, :1], value[0], tolerance=1e-11)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("name", ["causal", "added"])
def test_values_that_are_not_finite_spread_as_in_eager_mode(name, operand, bad):
    arguments = heads(False)
    arguments[operand][1, 2, 5 if operand == 0 else -1, 4] = bad
    assert_same(attending(WEIGHINGS[name]), *[each.requires_grad_() for each in arguments], calls=1)


def test_operands_and_results_may_be_overwritten():
    def attend(query, key, value):
        mask, late = BIAS.clone(), BIAS.clone()
        first, scores = (query @ key.mT + mask).softmax(-1) @ value, query @ key.mT + late
        mask.zero_(), late.zero_()
        return first.mul_(2) + scores.softmax(-1) @ value

    assert_same(attend, *heads())


@pytest.mark.parametrize("frozen", range(3))
def test_frozen_operands(frozen):
    assert_same(attending(WEIGHINGS["causal"]), *[each.requires_grad_(n != frozen) for n, each in enumerate(heads())])


def test_learned_biases_and_detached_scores():
    bias = BIAS.clone().requires_grad_()
    assert_same(lambda query, key, value, bias: (query @ key.mT + bias).softmax(-1) @ value, *heads(), bias)
    assert_same(
        lambda query, key, value: (query @ key.mT).detach().softmax(-1) @ value * query.sum() * key.sum(), *heads()
    )


@pytest.mark.parametrize("which", ["scores", "weights"])
@pytest.mark.parametrize("use", ["hook", "kept", "used", "detached"])
def test_intermediates_keep_their_gradients(use, which):
    def outcome(wrap):
        seen = []

        def attend(query, key, value):
            scores = query @ key.mT
            weights = (scores * 0.3).softmax(-1)
            result, chosen = weights @ value, weights if which == "weights" else scores
            if use == "hook":
                chosen.register_hook(lambda grad: seen.append(grad) or grad * 2)
            if use in ("kept", "detached"):
                seen.append(chosen if use == "kept" else chosen.detach())
            return result + chosen.square().mean() if use == "used" else result

        function, arguments, found = wrap(attend), heads(), []
        for _ in range(3):
            loss = function(*arguments).square().sum()
            found.append(rl.autograd.grad(loss, [*arguments, *seen[-1:] * (use == "kept")]))
        return found, seen

    rl.testing.assert_close(outcome(compiled), outcome(lambda function: function), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["dropout", "added", "blind, finite"])
def test_second_derivatives(name):
    def outcome(function):
        arguments = heads()
        first = rl.autograd.grad(function(*arguments).square().sum(), arguments, create_graph=True)
        return rl.autograd.grad(sum(each.square().mean() for each in first), arguments)

    attend = attending(WEIGHINGS[name])
    rl.testing.assert_close(outcome(compiled(attend)), outcome(attend), rtol=1e-3, atol=1e-4)


def test_backward_inside_the_function_and_checkpoints():
    attend = attending(WEIGHINGS["causal"])

    def gradients(*arguments):
        return rl.autograd.grad(attend(*arguments).square().sum(), arguments)

    assert not computes_weights(gradients, *heads())
    rl.testing.assert_close(compiled(gradients)(*heads()), gradients(*heads()), rtol=1e-4, atol=1e-4)
    assert_same(lambda *arguments: checkpoint(attend, *arguments, use_reentrant=False), *heads())
