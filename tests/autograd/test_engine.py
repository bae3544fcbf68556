import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight.autograd import Variable, backward, grad, gradcheck, gradgradcheck, graph


def leaf(*values):
    return rl.tensor(values, dtype=rl.float64, requires_grad=True)


def vector(*values):
    return rl.tensor(values, dtype=rl.float64)


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


def test_gradients_add_up_over_paths_and_passes():
    x = leaf(1, 2)
    for _ in range(2):
        y = x * x
        (y * x + y).backward(vector(1, 10))
    assert x.grad.tolist() == [10, 320]


def test_broadcasting_and_promotion_are_undone():
    row, scale = rl.ones(3, requires_grad=True), leaf(2)
    (rl.ones(4, 1) * row * scale).sum().backward()
    assert (row.grad.dtype, row.grad.tolist(), scale.grad.tolist()) == (rl.float32, [8, 8, 8], [12])


def test_roots_may_repeat_and_depend_on_each_other():
    x = leaf(3)
    y = x * x
    backward([y, y * 2, y, x], [vector(1), vector(1), vector(1), vector(1)])
    assert x.grad.tolist() == [25]


def test_inputs_limit_what_is_computed():
    x, w = leaf(2), leaf(3)
    hidden, aside = x * 5, w * 1
    aside.register_hook(lambda _: pytest.fail("this branch is not needed"))
    (hidden * aside).backward(inputs=[x, hidden])
    assert (x.grad.item(), hidden.grad.item(), w.grad) == (15, 3, None)


def test_grad_leaves_dot_grad_alone():
    x, unused = leaf(2), leaf(1)
    hidden = x * x
    y = hidden * 3
    assert [each.item() for each in grad(y, [hidden, x, y, x], retain_graph=True)] == [3, 12, 1, 12]
    assert grad(y, unused, retain_graph=True, allow_unused=True) == (None,)
    assert grad(y, unused, retain_graph=True, materialize_grads=True)[0].item() == 0
    assert grad(graph.get_gradient_edge(y), graph.get_gradient_edge(hidden), vector(2), True)[0].item() == 6
    with pytest.raises(RuntimeError, match="not have been used"):
        grad(y, unused)
    assert x.grad is None


def test_batched_weights():
    x = leaf(1, 2)
    assert grad(x * x, x, rl.eye(2, dtype=rl.float64), is_grads_batched=True)[0].tolist() == [[2, 0], [0, 4]]


def test_higher_orders():
    x = leaf(0.5)
    derivative = (2 * x).exp()
    for order in range(1, 4):
        (derivative,) = grad(derivative, x, create_graph=True)
        assert derivative.item() == pytest.approx(2**order * np.e)
    (x * x * x).backward(create_graph=True)
    assert grad(x.grad, x)[0].item() == 3


@pytest.mark.parametrize(
    ("error", "message", "misuse"),
    [
        (RuntimeError, "scalar outputs", lambda x: (x * 2).backward()),
        (RuntimeError, "Mismatch in shape", lambda x: (x * 2).backward(vector(1))),
        (RuntimeError, "does not require grad", lambda x: x.detach().sum().backward()),
        (RuntimeError, "does not require grad", lambda x: grad(x.sum(), x.detach())),
        (RuntimeError, "cannot be empty", lambda x: x.sum().backward(inputs=[])),
        (TypeError, "Tensors or None", lambda x: backward([x], [1.0])),
        (RuntimeError, "second time", lambda x: [y.backward() for y in [(x * x).sum()] * 2]),
        (RuntimeError, "a leaf Variable", lambda x: x.add_(1)),
        (RuntimeError, "a view of a leaf", lambda x: x[0].add_(1)),
        (RuntimeError, "only change requires_grad", lambda x: (x * 2).requires_grad_(False)),
    ],
)
def test_misuse(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse(leaf(1, 2))
    assert rl.is_grad_enabled()


def test_tensor_hooks_run_in_order_and_can_remove_themselves():
    x, seen = leaf(1), []
    y = x * 2
    y.retain_grad()
    once = y.register_hook(lambda gradient: once.remove() or gradient + 1)
    y.register_hook(lambda gradient: gradient * 10)
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.item()))
    y.backward()
    y.backward()
    assert (seen, y.grad.item()) == ([40, 60], 30)


def test_node_hooks_see_the_tensor_operands():
    x, seen = leaf(1), []
    y = 3 * x
    y.grad_fn.register_prehook(lambda outputs: (outputs[0] * 2,))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.extend(map(float, inputs + outputs)) or (inputs[0] + 1,))
    assert [node.variable is x for node, _ in y.grad_fn.next_functions] == [True]
    y.backward()
    assert (seen, x.grad.item()) == ([6, 2], 7)


@pytest.mark.parametrize(("mode", "expected"), [("all", [[3, 2, None], [3, None, None]]), ("any", [3, 3])])
def test_multi_grad_hook(mode, expected):
    a, b, c, seen = leaf(2), leaf(3), leaf(4), []

    def note(given):
        seen.append(given.item() if mode == "any" else [each if each is None else each.item() for each in given])

    with graph.register_multi_grad_hook([a, b, c], note, mode=mode):
        (a * b).backward()
        (a * b).backward(inputs=[a])
    (a * b).backward()
    assert seen == expected


def test_a_queued_callback_runs_last():
    x, seen = leaf(1), []
    y = x * 2
    y.register_hook(lambda _: Variable._execution_engine.queue_callback(lambda: seen.append(x.grad.item())))
    y.backward()
    assert seen == [2]


def test_a_retained_gradient_follows_a_write():
    y = leaf(1) * 2
    y.retain_grad()
    y.mul_(3)
    (y * 5).backward()
    assert y.grad.item() == 5


def assign_slice(x, y):
    base = x * 1
    base[1:, :2] = y[:2, 1:] * base[:2, :2].clone()
    return base * base


def older_views_catch_up(x, y):
    base = x * 1
    column, flat = base[:, 1], base.view(-1)
    base.t()[1].mul_(y[0])
    return column * 2, flat[3:6] * column


def constant_base(x, y):
    base = rl.zeros(3, 3, dtype=rl.float64).t()
    row = base[1]
    base[:, 0] = x[0]
    base.diagonal().add_(y[1])
    return row * row, base


def overlapping_write(x, y):
    base = x * y
    base += base.t()
    base[1:].sub_(base[:-1])
    return base


def overwritten_by_a_constant(x, y):
    base = x * y
    base[0].zero_()
    base[:, 1] = 7
    return base * base


def squared_in_place(x, y):
    base = x + y
    return base[::2].mul_(base[::2]).exp_()


def written_piece(x, y):
    base = x * 1
    first, second, _ = base.unbind()
    first.mul_(y[0])
    return first + second, base


@pytest.mark.parametrize(
    "program",
    [
        assign_slice, older_views_catch_up, constant_base, overlapping_write, overwritten_by_a_constant,
        squared_in_place, written_piece,
    ],
)  # fmt: skip
def test_writes_through_views_have_the_right_gradients(program):
    x, y = (rl.tensor(each, requires_grad=True) for each in np.random.default_rng(0).uniform(-1, 1, (2, 3, 3)))
    assert gradcheck(program, (x, y))
    assert gradgradcheck(program, (x, y), fast_mode=True)


def test_overlap_gives_the_out_of_place_answer_and_self_overlap_an_error():
    square, repeated = rl.arange(4).view(2, 2), rl.tensor(0.5).expand(3)
    square += square.t()
    with pytest.raises(RuntimeError, match="single memory location"):
        repeated.exp_()
    assert (square.tolist(), repeated.tolist()) == ([[0, 3], [3, 6]], [0.5] * 3)


def test_an_earlier_read_keeps_the_earlier_value():
    x = rl.tensor([1, 2])
    y = x + 10
    x[:1] = 9
    assert y.tolist() == [11, 12]


@pytest.mark.parametrize(
    "write", [lambda x: x.add_(1), lambda x: x[0].zero_(), lambda x: x.detach().t().mul_(2), graph.increment_version]
)
def test_a_write_to_a_saved_tensor_is_caught(write):
    x, w = rl.ones(2, 2), rl.ones(2, 2, requires_grad=True)
    loss = (x @ w).sum()
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_write_to_a_saved_result_is_caught_but_not_one_through_data():
    x = leaf(0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.exp().add_(1).backward()
    y = x.exp()
    y.data.add_(1)
    y.backward()
    assert x.grad.item() == 2


@pytest.mark.host
def test_a_graph_of_any_depth_is_built_run_and_freed(without_collector):
    x = y = leaf(1)
    for number in range(100_000):
        y = y + x
        first = weakref.ref(y.grad_fn) if number == 0 else first  # noqa: F821
    y.backward()
    assert x.grad.item() == 100_001
    del y
    assert first() is None


def test_saved_tensors_are_freed_as_backward_passes_them(without_collector):
    early = leaf(0.1) * 1
    late = early.exp().exp()
    memory, loss, seen = weakref.ref(late._storage), late.sum(), []
    del late
    early.register_hook(lambda _: seen.append(memory()))
    assert memory() is not None
    loss.backward()
    assert seen == [None]


def test_a_graph_never_run_is_freed_without_the_collector(without_collector):
    y = leaf(1, 2).exp()
    y[:1].mul_(2).exp_()
    memory = weakref.ref(y._storage)
    del y
    assert memory() is None


@pytest.mark.parametrize(
    "seed",
    [lambda: vector(1, 1), lambda: vector(1, 1).data, lambda: rl.from_numpy(np.ones(2)), lambda: vector(1).expand(2)],
)
def test_dot_grad_shares_memory_with_nothing(seed):
    a, b, c, given, kept = leaf(0, 0), leaf(0, 0), leaf(0, 0), seed(), []
    a.backward(given)
    total = b + c
    total.register_hook(kept.append)
    (total * 1).backward(given)
    for each in (a, b, c):
        each.grad.add_(1)
    assert [each.tolist() for each in (a.grad, b.grad, c.grad, given, kept[0])] == [[2, 2]] * 3 + [[1, 1]] * 2


def test_dot_grad_is_laid_out_as_its_leaf():
    x = rl.ones(3, 2).t().requires_grad_()
    (x * rl.ones(2, 3)).sum().backward()
    assert x.grad.stride() == x.stride()


def test_threads_share_a_leaf_and_a_graph():
    x = rl.ones(200_000, requires_grad=True)
    shared = x * x

    def run(_):
        for _ in range(10):
            shared.sum().backward(retain_graph=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert set(x.grad.tolist()) == {80}


def test_modes_belong_to_a_thread():
    seen = []
    with rl.inference_mode():
        other = threading.Thread(target=lambda: seen.extend([rl.is_grad_enabled(), rl.is_inference_mode_enabled()]))
        other.start()
        other.join()
        assert rl.is_inference_mode_enabled() and not (leaf(1) * 2).requires_grad
    assert seen == [True, False]


@pytest.mark.parametrize("mode", [rl.no_grad, rl.no_grad(), rl.inference_mode, rl.inference_mode()])
def test_modes_decorate_functions_and_generators(mode):
    @mode
    def generate():
        yield rl.is_grad_enabled()
        yield rl.is_grad_enabled()

    assert mode(rl.is_grad_enabled)() is False
    assert [(inside, rl.is_grad_enabled()) for inside in generate()] == [(False, True)] * 2


def test_variable_is_a_detached_tensor():
    data = vector(1)
    wrapped = Variable(data, requires_grad=True)
    assert isinstance(data, Variable) and wrapped.requires_grad and not data.requires_grad
    assert wrapped.data_ptr() == data.data_ptr()
