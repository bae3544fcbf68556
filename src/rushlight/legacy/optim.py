"""Lua Torch's optimizers.

Each takes `opfunc(x) -> (loss, gradient)`, the flat parameters `x`, a dict of settings, and a dict for its state, which
by default is the same one. It moves `x` in place, and returns it with the loss from before the move.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import rushlight
from rushlight import Tensor, optim
from rushlight.optim.line_search import Trial, strong_wolfe

__all__ = ["adadelta", "adagrad", "adam", "adamax", "asgd", "cg", "lbfgs", "nag", "rmsprop", "rprop", "sgd"]

Objective: TypeAlias = Callable[[Tensor], tuple[Any, Tensor]]
Table: TypeAlias = dict[str, Any]


def _tables(name: str, config: Table | None, state: Table | None) -> tuple[Table, Table]:
    if config is None and state is None:
        raise ValueError(f"{name}(): needs a dict to keep its state in between calls")
    return config or {}, config if state is None else state  # type: ignore[return-value]


def _stepping(rule: Callable[[Tensor, Tensor, Table, Table], None]) -> Callable[..., tuple[Tensor, Any]]:
    """An optimizer, from its rule for one step. The rule's gradient includes `weightDecay` or `weightDecays`."""

    def step(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> Any:
        config, state = _tables(rule.__name__, config, state)
        loss, gradient = opfunc(x)
        decay = config.get("weightDecay") or config.get("weightDecays")
        state.setdefault("evalCounter", 0)
        with rushlight.no_grad():
            rule(x, gradient if decay is None else gradient + decay * x, config, state)
        state["evalCounter"] += 1
        return x, loss

    step.__name__, step.__qualname__, step.__doc__ = rule.__name__, rule.__name__, rule.__doc__
    return step


def _kept(state: Table, name: str, like: Tensor, start: float = 0) -> Tensor:
    if name not in state:
        state[name] = rushlight.full_like(like, start)
    return state[name]


def _averaged(state: Table, name: str, latest: Tensor, keep: float) -> Tensor:
    return _kept(state, name, latest).lerp_(latest, 1 - keep)


def _decayed_rate(config: Table, state: Table) -> Any:
    rate = config.get("learningRate", 1e-3) / (1 + state["evalCounter"] * config.get("learningRateDecay", 0))
    return rate if config.get("learningRates") is None else rate * config["learningRates"]


@_stepping
def sgd(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads learningRate, learningRateDecay, learningRates, momentum, nesterov and dampening (by default momentum)."""
    momentum: float = config.get("momentum", 0)
    dampening = config.get("dampening", momentum)
    if config.get("nesterov") and (momentum <= 0 or dampening):
        raise ValueError("sgd(): nesterov needs a momentum, and a dampening of 0")
    if momentum:
        state["dfdx"] = momentum * state["dfdx"] + (1 - dampening) * gradient if "dfdx" in state else gradient.clone()
        gradient = gradient + momentum * state["dfdx"] if config.get("nesterov") else state["dfdx"]
    x.sub_(_decayed_rate(config, state) * gradient)


@_stepping
def adagrad(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads learningRate and learningRateDecay."""
    total = _kept(state, "paramVariance", x).addcmul_(gradient, gradient)
    x.sub_(_decayed_rate(config, state) * gradient / (total.sqrt() + 1e-10))


@_stepping
def adadelta(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads rho and eps."""
    keep, floor = config.get("rho", 0.9), config.get("eps", 1e-6)
    variance = _averaged(state, "paramVariance", gradient.square(), keep)
    move = gradient * ((_kept(state, "accDelta", x) + floor) / (variance + floor)).sqrt()
    _averaged(state, "accDelta", move.square(), keep)
    x.sub_(move)


@_stepping
def adam(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads learningRate, learningRateDecay, beta1, beta2 and epsilon, which is added before the bias is corrected."""
    first, second, steps = config.get("beta1", 0.9), config.get("beta2", 0.999), state["evalCounter"] + 1
    mean, square = _averaged(state, "m", gradient, first), _averaged(state, "v", gradient.square(), second)
    rate = _decayed_rate(config, state) * math.sqrt(1 - second**steps) / (1 - first**steps)
    x.sub_(rate * mean / (square.sqrt() + config.get("epsilon", 1e-8)))


@_stepping
def adamax(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads learningRate, beta1, beta2 and epsilon."""
    first, faded = config.get("beta1", 0.9), _kept(state, "u", x) * config.get("beta2", 0.999)
    state["u"] = faded.maximum(gradient.abs() + config.get("epsilon", 1e-38))
    rate = config.get("learningRate", 2e-3) / (1 - first ** (state["evalCounter"] + 1))
    x.sub_(rate * _averaged(state, "m", gradient, first) / state["u"])


@_stepping
def rmsprop(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
    """Reads learningRate, alpha and epsilon."""
    square = _averaged(state, "m", gradient.square(), config.get("alpha", 0.99))
    x.sub_(config.get("learningRate", 1e-2) * gradient / (square.sqrt() + config.get("epsilon", 1e-8)))


def nag(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> tuple[Tensor, Any]:
    """Nesterov's method, which looks ahead before it evaluates. Reads momentum and `sgd`'s rates and decays."""
    config, state = _tables("nag", config, state)
    momentum = config.get("momentum", 0.9)
    if momentum <= 0:
        raise ValueError(f"nag(): momentum must be positive, but is {momentum}")

    @_stepping
    def settle(x: Tensor, gradient: Tensor, config: Table, state: Table) -> None:
        move = -_decayed_rate(config, state) * gradient
        state["dfdx"].add_(move)
        x.add_(move)

    x.data.add_(_kept(state, "dfdx", x).mul_(momentum))
    return settle(opfunc, x, config, state)


def asgd(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> tuple[Any, ...]:
    """Averaged SGD, which also returns the mean of `x` since step t0. Reads eta0, lambda, alpha and t0."""
    config, state = _tables("asgd", config, state)
    first_rate, decay, steps = config.get("eta0", 1e-4), config.get("lambda", 1e-4), state.get("t", 0)
    rate = first_rate / (1 + decay * first_rate * steps) ** config.get("alpha", 0.75)
    loss, gradient = opfunc(x)
    with rushlight.no_grad():
        x.mul_(1 - decay * rate).sub_(gradient, alpha=rate)
        _averaged(state, "ax", x, 1 - 1 / max(1, steps - config.get("t0", 1e6)))
    state["t"] = steps + 1
    return x, loss, state["ax"]


def rprop(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> tuple[Tensor, Any]:
    """Makes niter moves by the gradient's signs. Reads stepsize, etaplus, etaminus, stepsizemin and stepsizemax."""
    config, state = _tables("rprop", config, state)
    sizes, loss = _kept(state, "stepsizes", x, config.get("stepsize", 0.1)), None
    for _ in range(config.get("niter", 1)):
        loss, gradient = opfunc(x)
        with rushlight.no_grad():
            agreement = gradient.sign() * _kept(state, "signs", x)
            sizes[agreement > 0] *= config.get("etaplus", 1.2)
            sizes[agreement < 0] *= config.get("etaminus", 0.5)
            sizes.clamp_(config.get("stepsizemin", 1e-6), config.get("stepsizemax", 50.0))
            state["signs"] = gradient.sign().masked_fill_(agreement < 0, 0)
            x.sub_(state["signs"] * sizes)
    return x, loss


def _refuse(name: str, config: Table, *settings: str) -> None:
    if given := [each for each in settings if config.get(each)]:
        raise NotImplementedError(f"{name}(): the setting {given[0]} is not supported")


def lbfgs(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> tuple[Any, ...]:
    """`optim.LBFGS`. Returns `x`, each loss, and their number.

    Reads learningRate, maxIter, maxEval, tolFun, tolX and nCorrection.
    """
    config, state = _tables("lbfgs", config, state)
    _refuse("lbfgs", config, "lineSearch", "verbose")
    parameter, losses = x.data.requires_grad_(), []
    limits = config.get("maxIter", 20), config.get("maxEval"), config.get("tolFun", 1e-5), config.get("tolX", 1e-9)
    optimizer = optim.LBFGS([parameter], config.get("learningRate", 1), *limits, config.get("nCorrection", 100))
    optimizer.state[parameter] = state.setdefault("history", {})

    def closure() -> float:
        loss, gradient = opfunc(x)
        parameter.grad = gradient.detach().reshape(x.shape)
        losses.append(float(loss))
        return losses[-1]

    optimizer.step(closure)
    return x, losses, len(losses)


def cg(opfunc: Objective, x: Tensor, config: Table | None = None, state: Table | None = None) -> tuple[Any, ...]:
    """Conjugate gradients, by Polak and Ribière's rule. Returns `x`, the loss after each move, and the evaluations.

    Reads maxEval, maxIter (the evaluations in one search), ratio, and the Wolfe conditions' rho and sig.
    """
    config = config or {}
    _refuse("cg", config, "int", "ext")
    evaluations, most = 0, config.get("maxEval", config.get("maxIter", 20) * 1.25)

    def attempt(origin: Tensor, direction: Tensor, distance: float) -> Trial:
        nonlocal evaluations
        evaluations += 1
        x.data.copy_(origin + distance * direction)
        loss, gradient = opfunc(x)
        return Trial(distance, float(loss), float((gradient * direction).sum()), gradient.detach().clone())

    here = attempt(x.data, rushlight.zeros_like(x), 0)
    direction, losses, last_drop = -here.gradient, [here.loss], None
    while evaluations < most and (slope := float((here.gradient * direction).sum())) < 0:
        guess = (
            1 / (1 - slope) if last_drop is None else min(config.get("ratio", 100) * here.distance, last_drop / slope)
        )
        origin, start = x.data.clone(), Trial(0, here.loss, slope, here.gradient)
        budget, conditions = config.get("maxIter", 20), (config.get("rho", 0.01), config.get("sig", 0.5))
        search = functools.partial(attempt, origin, direction)
        here = strong_wolfe(search, start, guess, 0, min(budget, math.ceil(most - evaluations) - 1), *conditions)
        x.data.copy_(origin + here.distance * direction)
        if not here.distance:
            break
        losses.append(here.loss)
        carried = float((here.gradient * (here.gradient - start.gradient)).sum() / start.gradient.square().sum())
        direction, last_drop = max(carried, 0) * direction - here.gradient, here.distance * slope
        if (here.gradient * direction).sum() >= 0:
            direction = -here.gradient
    return x, losses, evaluations
