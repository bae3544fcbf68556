"""Optimizers, schedulers and the order of data."""

import copy

import numpy as np
import pytest
import torch

import rushlight as rl

DECAY = {"weight_decay": 0.1, "maximize": True}
OPTIMIZERS = [
    *[(name, {}) for name in ["SGD", "Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "ASGD", "NAdam", "RAdam"]],
    *[(name, {}) for name in ["RMSprop", "Rprop", "Adafactor"]],
    ("SGD", {"momentum": 0.9, "dampening": 0.2, **DECAY}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True, "betas": (0.3, 0.5), **DECAY}),
    ("AdamW", {"amsgrad": True, **DECAY}),
    ("Adadelta", {"rho": 0.5, **DECAY}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, **DECAY}),
    ("Adamax", DECAY),
    ("ASGD", {"t0": 3, "lambd": 0.1, **DECAY}),
    ("NAdam", {"momentum_decay": 0.1, **DECAY}),
    ("NAdam", {"decoupled_weight_decay": True, **DECAY}),
    ("RAdam", {"decoupled_weight_decay": True, "betas": (0.5, 0.9), **DECAY}),
    ("RMSprop", {"momentum": 0.5, "centered": True, **DECAY}),
    ("Rprop", {"etas": (0.3, 2), "step_sizes": (0.02, 0.1), "maximize": True}),
    ("Adafactor", {"d": 1.1, "eps": (0.5, 2), **DECAY}),
]


def converted(value, library):
    """A state dict, or anything else, with its tensors moved to the given library."""
    if isinstance(value, (rl.Tensor, torch.Tensor)):
        return library.tensor(value.detach().numpy().copy())
    if type(value) is dict:
        return {key: converted(member, library) for key, member in value.items()}
    return [converted(member, library) for member in value] if isinstance(value, list) else copy.deepcopy(value)


def assert_same(ours, theirs, rtol=1e-6):
    torch.testing.assert_close(without_text(converted(ours, torch)), without_text(theirs), rtol=rtol, atol=rtol / 100)


def without_text(value):
    """`assert_close` takes no strings, so they become keys."""
    if isinstance(value, dict):
        return {key: without_text(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [without_text(member) for member in value]
    return {value: 0} if isinstance(value, str) else float(value) if type(value) is int else value


def parameters_of(optimizer):
    return [each for group in optimizer.param_groups for each in group["params"]]


def train(library, optimizer, seed):
    random = np.random.default_rng(seed)
    for _ in range(8):
        for parameter in parameters_of(optimizer):
            parameter.grad = library.tensor(random.normal(size=parameter.shape)).to(parameter.dtype)
        optimizer.step()
    return [each.detach() for each in parameters_of(optimizer)]


def build(library, name, options, shapes=((3, 19), (5,), ()), dtype="float64"):
    values = [np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in shapes]
    first, *rest = (library.tensor(each, requires_grad=True) for each in values)
    return getattr(library.optim, name)([{"params": [first]}, {"params": rest, "lr": 0.05}], **options)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_trajectories_and_exchanged_state(name, options):
    ours, theirs = build(rl, name, options), build(torch, name, options)
    assert repr(ours) == repr(theirs)
    assert_same(train(rl, ours, 1), train(torch, theirs, 1))
    assert_same(ours.state_dict(), theirs.state_dict())
    from_ours, from_theirs = converted(ours.state_dict(), torch), converted(theirs.state_dict(), rl)
    ours.load_state_dict(from_theirs)
    theirs.load_state_dict(from_ours)
    assert_same(train(rl, ours, 2), train(torch, theirs, 2))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("name", ["AdamW", "Adagrad", "Rprop"])
def test_other_dtypes(name, dtype):
    assert_same(*(train(each, build(each, name, {}, dtype=dtype), 1) for each in (rl, torch)), rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_within_bfloat16(options):
    ours, theirs = (train(each, build(each, "Muon", options, [(4, 9), (12, 5)], "float32"), 1) for each in (rl, torch))
    torch.testing.assert_close(converted(ours, torch), theirs, rtol=0, atol=0.01)


@pytest.mark.parametrize(
    "options", [{"lr": 0.1}, {"line_search_fn": "strong_wolfe"}, {"line_search_fn": "strong_wolfe", "lr": 0.01}]
)
def test_lbfgs(options):
    def run(library):
        point = library.tensor(np.array([-1.2, 1.0, 0.5, -0.3]), requires_grad=True)
        optimizer, losses = library.optim.LBFGS([point], max_iter=6, history_size=4, **options), []

        def closure():
            optimizer.zero_grad()
            loss = ((1 - point[:-1]) ** 2 + 100 * (point[1:] - point[:-1] ** 2) ** 2).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return point.detach(), losses, optimizer.state[point]["func_evals"]

    ours, theirs = run(rl), run(torch)
    assert_same(list(ours), list(theirs))


SCHEDULERS = [
    ("LambdaLR", [[lambda epoch: 0.9**epoch, lambda epoch: epoch]], {}),
    ("MultiplicativeLR", [lambda epoch: 0.9], {}),
    ("StepLR", [3], {}),
    ("MultiStepLR", [[2, 5, 5]], {}),
    ("ConstantLR", [], {}),
    ("LinearLR", [0.2, 0.7, 8], {}),
    ("ExponentialLR", [0.9], {}),
    ("PolynomialLR", [9, 2.0], {}),
    ("CosineAnnealingLR", [4, 0.0001], {}),
    ("CosineAnnealingWarmRestarts", [2, 2, 0.0001], {}),
    ("CyclicLR", [0.01, [0.1, 0.2], 2, 3], {"mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", [0.01, 0.1, 2], {"scale_fn": lambda cycle: 1 / cycle, "cycle_momentum": False}),
    ("OneCycleLR", [[0.1, 0.2], 30], {}),
    ("OneCycleLR", [0.1], {"epochs": 5, "steps_per_epoch": 5, "three_phase": True, "anneal_strategy": "linear"}),
]


def follow(scheduler, steps, *arguments):
    seen = []
    for step in range(steps):
        scheduler.optimizer.step()
        scheduler.step(*[each[step] for each in arguments])
        seen += [scheduler.get_last_lr(), copy.deepcopy(scheduler.optimizer.state_dict()["param_groups"])]
    return [seen, scheduler.state_dict()]


@pytest.mark.filterwarnings("ignore:.*epoch parameter")
@pytest.mark.parametrize(("name", "arguments", "options"), SCHEDULERS)
def test_schedules_fresh_resumed_and_by_epoch(name, arguments, options):
    def run(library):
        optimizer, kind = build(library, "Adam", {}), getattr(library.optim.lr_scheduler, name)
        fresh = follow(kind(optimizer, *arguments, **options), 5)
        resumed = kind(optimizer, *arguments, **options, last_epoch=4)
        return [fresh, follow(resumed, 12), follow(resumed, 3, [1, 7, 20])]

    assert_same(run(rl), run(torch), rtol=1e-10)


def test_combined_plateau_and_swa_schedules():
    def run(library):
        schedules, (first, second, third, fourth) = (
            library.optim.lr_scheduler,
            [build(library, "SGD", {}) for _ in "1234"],
        )
        parts = [schedules.LinearLR(first), schedules.ConstantLR(first), schedules.CosineAnnealingLR(first, 5)]
        chained = schedules.ChainedScheduler([schedules.LinearLR(second), schedules.StepLR(second, 2)])
        plateau = schedules.ReduceLROnPlateau(third, "max", 0.5, 1, 0.1, "abs", 1, [0, 0.02])
        return [
            follow(schedules.SequentialLR(first, parts, [3, 6]), 12),
            follow(chained, 8),
            follow(plateau, 20, np.random.default_rng(0).random(20)),
            follow(library.optim.swa_utils.SWALR(fourth, 0.01, 4), 7),
        ]

    assert_same(run(rl), run(torch), rtol=1e-10)


ORDERS = {
    "shuffle": lambda data, generator: data.DataLoader(range(50), 7, shuffle=True, generator=generator),
    "in order": lambda data, generator: data.DataLoader(range(5), generator=generator),
    "more": lambda data, generator: data.RandomSampler(range(9), num_samples=20, generator=generator),
    "replacement": lambda data, generator: data.RandomSampler(range(9), True, 70, generator),
    "subset": lambda data, generator: data.SubsetRandomSampler(range(5, 30), generator),
    "weighted": lambda data, generator: data.WeightedRandomSampler([0.1, 2, 3, 0.7], 30, generator=generator),
    "distributed": lambda data, generator: data.DistributedSampler(range(11), 3, 1, seed=4),
    "split": lambda data, generator: data.random_split(range(23), [0.3, 0.7], *[generator] * bool(generator))[0],
}


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("name", ORDERS)
def test_order_of_data(name, own_generator):
    def run(library):
        library.manual_seed(3)
        source = ORDERS[name](library.utils.data, library.Generator().manual_seed(5) if own_generator else None)
        return [[np.asarray(each).tolist() for each in source] for _ in range(2)], library.rand(1).item()

    assert run(rl) == run(torch)
