import copy
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight import optim
from rushlight.optim.optimizer import register_optimizer_step_post_hook, required

ONE_PASS = ["SGD", "Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "ASGD", "NAdam", "RAdam", "RMSprop", "Rprop"]


def leaf(values, dtype=rl.float64):
    return rl.tensor(values, dtype=dtype, requires_grad=True)


def follow(optimizer, gradients):
    (parameter,) = optimizer.param_groups[0]["params"]
    for gradient in gradients:
        parameter.grad = rl.tensor(gradient).to(parameter.dtype)
        optimizer.step()
    return parameter.detach().numpy()


@pytest.fixture
def start():
    return np.random.default_rng(0).normal(size=(5, 7))


@pytest.fixture
def gradients():
    return np.random.default_rng(1).normal(size=(6, 5, 7))


@pytest.mark.parametrize(("dampening", "nesterov"), [(0.3, False), (0, True)])
def test_sgd_follows_its_formula(start, gradients, dampening, nesterov):
    expected, velocity = start, None
    for gradient in gradients:
        gradient = gradient + 0.01 * expected
        velocity = gradient if velocity is None else 0.9 * velocity + (1 - dampening) * gradient
        expected = expected - 0.1 * (gradient + 0.9 * velocity if nesterov else velocity)
    optimizer = optim.SGD([leaf(start)], 0.1, 0.9, dampening, 0.01, nesterov)
    np.testing.assert_allclose(follow(optimizer, gradients), expected, rtol=1e-12)


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
def test_adam_follows_its_formula(start, gradients, kind, amsgrad):
    expected, mean, square, peak = start, 0, 0, 0
    for step, gradient in enumerate(gradients, 1):
        if kind is optim.AdamW:
            expected = expected * (1 - 0.1 * 0.05)
        else:
            gradient = gradient + 0.05 * expected
        mean, square = 0.8 * mean + 0.2 * gradient, 0.6 * square + 0.4 * gradient**2
        peak = np.maximum(peak, square) if amsgrad else square
        expected = expected - 0.1 * mean / (1 - 0.8**step) / (np.sqrt(peak / (1 - 0.6**step)) + 1e-3)
    optimizer = kind([leaf(start)], 0.1, (0.8, 0.6), 1e-3, 0.05, amsgrad)
    np.testing.assert_allclose(follow(optimizer, gradients), expected, rtol=1e-11)
    assert next(iter(optimizer.state.values()))["step"].item() == len(gradients)


@pytest.mark.parametrize("name", ONE_PASS)
def test_descends_and_resumes_from_a_state_dict(name, start):
    def descend(optimizer, steps):
        (parameter,) = optimizer.param_groups[0]["params"]
        for _ in range(steps):
            optimizer.zero_grad()
            (parameter * parameter).sum().backward()
            optimizer.step()
        return parameter.detach().numpy().copy()

    first = getattr(optim, name)([leaf(start)], lr=0.01)
    midway = descend(first, 4)
    second = getattr(optim, name)([leaf(midway)], lr=0.5)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    end = descend(first, 4)
    assert (end**2).sum() < (midway**2).sum() < (start**2).sum()
    np.testing.assert_allclose(descend(second, 4), end, rtol=1e-7)  # loading widens the float32 scalars of the state


def test_strides_do_not_matter(start, gradients):
    memory = rl.zeros(7, 10, dtype=rl.float64)
    strided = memory[:, ::2].t().copy_(rl.tensor(start)).detach().requires_grad_()
    np.testing.assert_array_equal(
        follow(optim.Adam([strided]), gradients), follow(optim.Adam([leaf(start)]), gradients)
    )
    assert not memory.numpy()[:, 1::2].any()


def test_a_complex_parameter_is_two_real_ones(start, gradients):
    mixed = follow(optim.Adam([leaf(start + 2j * start, rl.complex128)]), gradients + 1j * gradients[::-1])
    np.testing.assert_array_equal(mixed.real, follow(optim.Adam([leaf(start)]), gradients))
    np.testing.assert_array_equal(mixed.imag, follow(optim.Adam([leaf(2 * start)]), gradients[::-1]))


def test_groups_have_their_own_options_and_idle_parameters_no_state():
    slow, fast, idle = leaf([1.0]), leaf([1.0]), leaf([1.0])
    optimizer = optim.SGD([{"params": slow}, {"params": [fast, idle], "lr": rl.tensor(0.5)}], lr=0.25, momentum=0.5)
    assert optimizer.step(lambda: (slow + fast).sum().backward() or "loss") == "loss"
    assert (slow.item(), fast.item(), idle.item()) == (0.75, 0.5, 1)
    assert list(optimizer.state_dict()["state"]) == [0, 1]
    optimizer.zero_grad(set_to_none=False)
    assert (slow.grad.item(), idle.grad) == (0, None)


def test_a_step_invalidates_the_graph_that_saved_the_parameter():
    parameter = leaf([2.0])
    loss = (parameter * parameter).sum()
    loss.backward(retain_graph=True)
    optim.SGD([parameter]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_step_hooks_run_once_around_a_subclass():
    class Logged(optim.SGD):
        def step(self, closure=None):
            events.append("step")
            return super().step(closure)

    events, optimizer = [], Logged([leaf([1.0])])
    optimizer.register_step_pre_hook(lambda _, args, kwargs: events.append("pre") or (args, {"closure": lambda: 7}))
    optimizer.register_step_post_hook(lambda *_: events.append("post"))
    with register_optimizer_step_post_hook(lambda *_: events.append("global")):
        assert optimizer.step() == 7
    assert events == ["pre", "step", "post", "global"]


def test_state_dict_hooks():
    events, optimizer = [], optim.SGD([("weight", leaf([1.0]))])
    optimizer.register_state_dict_post_hook(lambda _, packed: {**packed, "extra": 1})
    optimizer.register_load_state_dict_pre_hook(lambda _, packed: events.append(packed["extra"]))
    optimizer.register_load_state_dict_pre_hook(lambda _, packed: events.append("first"), prepend=True)
    optimizer.load_state_dict(optimizer.state_dict())
    assert events == ["first", 1]
    assert optimizer.param_groups[0]["param_names"] == ["weight"]


def test_an_old_checkpoint_loads():
    parameter = leaf([1.0])
    optimizer = optim.Adam([parameter])
    state = {"step": 3, "exp_avg": rl.zeros(1), "exp_avg_sq": rl.zeros(1)}
    optimizer.load_state_dict({"state": {140: state}, "param_groups": [{"lr": 0.5, "params": [140]}]})
    follow(optimizer, [[1.0]])
    assert optimizer.state[parameter]["step"].item() == 4
    assert optimizer.state[parameter]["exp_avg"].dtype is rl.float64


def test_pickling_keeps_state_with_its_parameter(start, gradients):
    optimizer = optim.Adam([leaf(start)])
    follow(optimizer, gradients)
    twin = pickle.loads(pickle.dumps(optimizer))
    np.testing.assert_array_equal(follow(twin, gradients), follow(optimizer, gradients))


@pytest.mark.parametrize(
    ("error", "message", "make"),
    [
        (TypeError, "iterable of Tensors", lambda p: optim.SGD(p)),
        (TypeError, "not a set", lambda p: optim.SGD([{"params": {p}}])),
        (TypeError, "only optimize Tensors", lambda p: optim.SGD([1.0])),
        (ValueError, "empty parameter list", lambda p: optim.SGD([])),
        (ValueError, "non-leaf", lambda p: optim.SGD([p * 2])),
        (ValueError, "more than one parameter group", lambda p: optim.SGD([{"params": p}, {"params": p}])),
        (ValueError, "required optimization parameter lr", lambda p: optim.Optimizer([p], {"lr": required})),
        (ValueError, "invalid lr", lambda p: optim.Adam([p], lr=-1)),
        (ValueError, "invalid lr", lambda p: optim.Adam([p], lr=float("nan"))),
        (ValueError, "invalid betas", lambda p: optim.Adam([p], betas=(0.9, 1.0))),
        (ValueError, "Nesterov", lambda p: optim.SGD([p], nesterov=True)),
        (NotImplementedError, "differentiable", lambda p: optim.SGD([p], differentiable=True)),
        (ValueError, "number of parameter groups", lambda p: optim.SGD([p]).load_state_dict({"param_groups": []})),
    ],
)
def test_bad_arguments(error, message, make):
    with pytest.raises(error, match=message):
        make(leaf([1.0]))


def test_state_of_another_shape_is_refused():
    small, large = optim.Adam([leaf([1.0])]), optim.Adam([leaf([1.0, 2.0, 3.0])])
    follow(small, [[1.0]])
    large.load_state_dict(small.state_dict())
    with pytest.raises(RuntimeError, match="shape"):
        follow(large, [[1.0, 1.0, 1.0]])


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_finds_the_minimum_of_rosenbrocks_valley(search):
    x, y = leaf(-1.2), leaf([1.0])
    optimizer = optim.LBFGS([x, y], lr=1 if search else 0.5, max_iter=300, line_search_fn=search)

    def closure():
        optimizer.zero_grad()
        loss = ((1 - x) * (1 - x) + 100 * (y - x * x) * (y - x * x)).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert (x.item(), y.item()) == pytest.approx((1, 1), abs=1e-3)


def test_adafactors_first_step_on_a_rank_one_gradient_is_its_sign():
    gradient = np.outer([1, -2, 3], [4, 5.0])
    end = follow(optim.Adafactor([leaf(np.full((3, 2), 2.0))], lr=0.1), [gradient])
    np.testing.assert_allclose(end, 2 - 0.2 * np.sign(gradient))


def test_muon_steps_along_a_nearly_orthogonal_matrix(gradients):
    end = follow(optim.Muon([leaf(np.zeros((5, 7)), rl.float32)], lr=1), gradients[:1])
    left, _, right = np.linalg.svd(gradients[0], full_matrices=False)
    np.testing.assert_allclose(left.T @ -end @ right.T, np.eye(5), atol=0.35)
    with pytest.raises(ValueError, match="2D"):
        optim.Muon([leaf([1.0])])


def test_sparse_adam_refuses_dense_gradients():
    with pytest.raises(RuntimeError, match="dense gradients"):
        follow(optim.SparseAdam([leaf([1.0])]), [[1.0]])
