import pytest
import scipy.optimize

import rushlight as rl
from rushlight.legacy import optim

START = [-1.2, 1.0, 0.5]


def rosenbrock(x):
    point = x.detach().numpy().copy()
    return scipy.optimize.rosen(point), rl.tensor(scipy.optimize.rosen_der(point))


@pytest.mark.parametrize(
    ("name", "config", "modern"),
    [
        ("sgd", {"momentum": 0.9, "weightDecay": 0.1}, lambda x: rl.optim.SGD(x, 1e-3, 0.9, 0.9, 0.1)),
        (
            "sgd",
            {"learningRate": 1e-4, "momentum": 0.5, "dampening": 0, "nesterov": True},
            lambda x: rl.optim.SGD(x, 1e-4, 0.5, nesterov=True),
        ),
        ("adagrad", {"learningRate": 0.1, "learningRateDecay": 0.2}, lambda x: rl.optim.Adagrad(x, 0.1, 0.2)),
        ("adadelta", {"rho": 0.8}, lambda x: rl.optim.Adadelta(x, rho=0.8)),
        ("adam", {"beta1": 0.5, "epsilon": 0}, lambda x: rl.optim.Adam(x, betas=(0.5, 0.999), eps=0)),
        ("adamax", {"weightDecay": 0.1}, lambda x: rl.optim.Adamax(x, eps=1e-38, weight_decay=0.1)),
        ("rmsprop", {"alpha": 0.9}, lambda x: rl.optim.RMSprop(x, alpha=0.9)),
        ("rprop", {"stepsize": 0.05}, lambda x: rl.optim.Rprop(x, 0.05)),
        ("asgd", {"lambda": 0.5, "t0": 5}, lambda x: rl.optim.ASGD(x, 1e-4, 0.5, t0=5)),
    ],
)
def test_steps_equal_those_of_todays_optimizers(name, config, modern):
    old, new, state = rl.tensor(START, dtype=rl.float64), rl.tensor(START, dtype=rl.float64, requires_grad=True), {}
    optimizer = modern([new])
    for _ in range(20):
        loss, new.grad = rosenbrock(new)
        optimizer.step()
        moved, reported, *mean = getattr(optim, name)(rosenbrock, old, config, state)
        assert moved is old and reported == pytest.approx(loss)
    rl.testing.assert_close(old, new.detach())
    rl.testing.assert_close(mean, [optimizer.state[new]["ax"]] if mean else [])


def test_nesterov_evaluates_ahead():
    x, config, seen = rl.tensor([1.0]), {"learningRate": 0.5, "momentum": 0.5}, []
    for _ in range(2):
        optim.nag(lambda x: (seen.append(x.item()), x.clone()), x, config)
    assert (seen, x.item()) == ([1, 0.25], 0.125)


@pytest.mark.parametrize(
    ("name", "config"), [("lbfgs", {"learningRate": 0.5, "tolFun": 1e-8}), ("cg", {"maxEval": 200})]
)
def test_the_minimum_is_found(name, config):
    x = rl.tensor(START, dtype=rl.float64)
    for _ in range(15):
        _, losses, evaluations = getattr(optim, name)(rosenbrock, x, config)
        assert len(losses) <= evaluations <= 200
    assert x.tolist() == pytest.approx([1, 1, 1], abs=1e-3)


def test_errors():
    with pytest.raises(ValueError, match="adam.*keep its state"):
        optim.adam(rosenbrock, rl.zeros(3))
    with pytest.raises(NotImplementedError, match="lineSearch"):
        optim.lbfgs(rosenbrock, rl.zeros(3), {"lineSearch": min})
