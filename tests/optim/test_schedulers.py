import math

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn, optim
from rushlight.optim import lr_scheduler as schedules
from rushlight.optim import swa_utils


def descent(lr=1.0):
    return optim.SGD([rl.zeros(1, requires_grad=True)], lr, momentum=0.5)


def rates(scheduler, count):
    seen = []
    for _ in range(count):
        seen.append(float(scheduler.get_last_lr()[0]))
        scheduler.optimizer.step()
        scheduler.step()
    return seen


def warm_up_then_halve(optimizer):
    parts = [schedules.LinearLR(optimizer, 0.5, total_iters=2), schedules.ExponentialLR(optimizer, 0.5)]
    return schedules.SequentialLR(optimizer, parts, [2])


def both_at_once(optimizer):
    return schedules.ChainedScheduler([schedules.ConstantLR(optimizer, 0.5, 2), schedules.StepLR(optimizer, 3, 0.1)])


CASES = [
    (lambda o: schedules.LambdaLR(o, lambda epoch: 1 / (1 + epoch)), [1, 1 / 2, 1 / 3, 1 / 4]),
    (lambda o: schedules.MultiplicativeLR(o, lambda epoch: 1 / (1 + epoch)), [1, 1 / 2, 1 / 6, 1 / 24]),
    (lambda o: schedules.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
    (lambda o: schedules.MultiStepLR(o, [1, 3, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
    (lambda o: schedules.PolynomialLR(o, 4, 2), [1, 9 / 16, 1 / 4, 1 / 16, 0, 0]),
    (lambda o: schedules.CosineAnnealingLR(o, 3), [(1 + math.cos(math.pi * n / 3)) / 2 for n in range(8)]),
    (lambda o: schedules.CosineAnnealingWarmRestarts(o, 1, 2), [1, 1, 0.5, 1, (2 + 2**0.5) / 4, 0.5]),
    (lambda o: schedules.CyclicLR(o, 1, 3, 2, mode="triangular2"), [1, 2, 3, 2, 1, 1.5, 2]),
    (lambda o: schedules.OneCycleLR(o, 4, 6, None, None, 0.5, "linear", True, 0, 1, 2, 2), [2, 3, 4, 3, 2, 1]),
    (lambda o: swa_utils.SWALR(o, 0.2, 4, "linear"), [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
    (warm_up_then_halve, [0.5, 0.75, 1, 0.5, 0.25]),
    (both_at_once, [0.5, 0.5, 1, 0.1, 0.1]),
]


@pytest.mark.parametrize(("make", "expected"), CASES)
def test_rates_also_after_resuming(make, expected):
    first, second = make(descent()), make(descent())
    start = rates(first, 2)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    assert start + rates(second, len(expected) - 2) == pytest.approx(expected, abs=1e-12)


def test_sequences_nest():
    optimizer = descent()
    nested = schedules.SequentialLR(optimizer, [both_at_once(optimizer), warm_up_then_halve(optimizer)], [4])
    assert rates(nested, 8) == pytest.approx([0.5, 0.5, 1, 0.1, 0.5, 0.75, 1, 0.5])


def test_a_tensor_rate_changes_in_place():
    rate = rl.tensor(1.0)
    assert rates(schedules.LambdaLR(descent(rate), lambda epoch: 0.5**epoch), 3) == [1, 0.5, 0.25]
    assert rate.item() == 0.125


def test_plateau_waits_cools_down_and_stops_at_the_floor():
    scheduler, seen = schedules.ReduceLROnPlateau(descent(), factor=0.5, patience=1, cooldown=1, min_lr=0.3), []
    for loss in [3, 2, 2, 2, 2, 2, 2, 1]:
        scheduler.step(rl.tensor(loss))
        seen += scheduler.get_last_lr()
    assert seen == [1, 1, 1, 0.5, 0.5, 0.5, 0.3, 0.3]


def test_misuse():
    with pytest.warns(UserWarning, match="before optimizer.step"):
        schedules.StepLR(descent(), 1).step()
    with pytest.raises(TypeError, match="not an Optimizer"):
        schedules.StepLR([], 1)
    with pytest.raises(KeyError, match="initial_lr"):
        schedules.StepLR(descent(), 1, last_epoch=3)
    with pytest.raises(ValueError, match="total steps is 4"):
        rates(schedules.OneCycleLR(descent(), 1, 4), 6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 3), ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.5)}, 3.75), ({"avg_fn": lambda a, b, n: a + b}, 9)],
)
def test_averaged_model(options, expected):
    model = nn.BatchNorm1d(1)
    averaged = swa_utils.AveragedModel(model, **options)
    for value in (1, 2, 6):
        model.weight.data.fill_(value)
        model.running_mean.fill_(value)
        averaged.update_parameters(model)
    assert (averaged.module.weight.item(), averaged.module.running_mean.item()) == pytest.approx((expected, 6))


def test_update_bn_averages_over_the_loader():
    model = nn.BatchNorm1d(1).eval()
    swa_utils.update_bn([(rl.tensor([[1.0], [3.0]]), None), (rl.tensor([[5.0], [7.0]]), None)], model)
    np.testing.assert_allclose(model.running_mean.numpy(), [4])
    assert (model.momentum, model.training) == (0.1, False)
