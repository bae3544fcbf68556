import gc
import weakref

import pytest

import rushlight as rl
from rushlight.autograd import Function, grad, gradcheck, gradgradcheck, graph
from rushlight.autograd.function import once_differentiable


def leaf(*values):
    return rl.tensor(values, dtype=rl.float64, requires_grad=True)


def define(forward, backward):
    return type("Custom", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


class ScaledExp(Function):
    @staticmethod
    def forward(x, y, scale=2.0):
        return (x * scale).exp() * y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[1], None, output)
        ctx.scale = inputs[2]

    @staticmethod
    def backward(ctx, gradient):
        y, _, output = ctx.saved_tensors
        return gradient * output * ctx.scale, gradient * output / y, None


def test_saved_inputs_and_results_give_higher_orders():
    inputs = leaf(0.1, 0.2), leaf(1, 2)
    assert gradcheck(ScaledExp.apply, inputs) and gradgradcheck(lambda x, y: ScaledExp.apply(x, y, scale=3), inputs)
    result = ScaledExp.apply(inputs[0], inputs[1].detach())
    assert (result.grad_fn.name(), result.grad_fn.needs_input_grad) == ("ScaledExpBackward", (True, False, False))
    assert len(result.grad_fn.next_functions) == 2


def test_saved_tensors_are_checked_and_freed():
    result = ScaledExp.apply(leaf(1), leaf(1))
    result.backward()
    with pytest.raises(RuntimeError, match="second time"):
        result.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        ScaledExp.apply(leaf(1), leaf(1)).add_(1).backward()


def test_a_saved_result_makes_no_cycle():
    gc.disable()
    try:
        node = weakref.ref(ScaledExp.apply(leaf(1), leaf(1)).grad_fn)
        assert node() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("materializes", [True, False])
def test_results_that_are_unused_constant_or_not_tensors(materializes):
    def forward(ctx, x):
        assert not rl.is_grad_enabled()
        results = x * 2, x * 3, x * 4, "text"
        ctx.mark_non_differentiable(results[2])
        ctx.set_materialize_grads(materializes)
        return results

    def backward(ctx, used, unused, constant, text):
        seen.extend([unused if unused is None else unused.tolist(), text])
        return used * 2

    x, seen = leaf(1), []
    used, _, constant, text = define(forward, backward)(x)
    used.backward()
    assert (x.grad.item(), constant.requires_grad, text) == (2, False, "text")
    assert seen == [[0] if materializes else None, None]


def triple_in_place(ctx, x):
    ctx.mark_dirty(x)
    return x.mul_(3)


def test_a_dirty_input_takes_the_new_history():
    triple = define(triple_in_place, lambda ctx, gradient: gradient * 3)

    def program(x):
        base = x * 1
        assert triple(base) is base
        triple(base[1:])
        return base

    assert gradcheck(program, leaf(1, 2, 3))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        triple(leaf(1))


def test_a_returned_input_uses_the_custom_gradient_and_cannot_be_written():
    reverse, x = define(lambda ctx, x: x, lambda ctx, gradient: -gradient), leaf(1)
    reverse(x).backward()
    assert x.is_leaf and x.grad.item() == -1
    with pytest.raises(RuntimeError, match="custom Function"):
        reverse(x * 1).add_(1)


def test_results_that_alias_each_other_cannot_be_written():
    def forward(ctx, x):
        hidden = x * 1
        return hidden[:2], hidden[1:]

    first, _ = define(forward, None)(leaf(1, 2, 3))
    with pytest.raises(RuntimeError, match="custom Function"):
        first.mul_(2)


def test_backward_may_run_backward():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    def recompute(ctx, gradient):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with rl.enable_grad():
            (x * x * x).backward(gradient)
        return x.grad

    assert gradcheck(define(forward, recompute), leaf(1, 2))


def test_once_differentiable_refuses_a_second_order():
    x = leaf(2)
    y = define(lambda ctx, x: x * 2, once_differentiable(lambda ctx, gradient: gradient * 2))(x)
    (slope,) = grad(y * y, x, create_graph=True)
    assert slope.item() == 16
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


@pytest.mark.parametrize(
    ("error", "message", "backward"),
    [
        (RuntimeError, "incorrect number", lambda ctx, gradient: gradient),
        (RuntimeError, "invalid gradient", lambda ctx, gradient: (rl.ones(3), None)),
        (RuntimeError, "not a Tensor", lambda ctx, gradient: (None, gradient)),
        (TypeError, "Tensors or None", lambda ctx, gradient: (1.0, None)),
        (ZeroDivisionError, "division", lambda ctx, gradient: 1 / 0),
    ],
)
def test_a_faulty_backward(error, message, backward):
    with pytest.raises(error, match=message):
        define(lambda ctx, x, scale: x * scale, backward)(leaf(1, 2), 2).sum().backward()


def test_saving_hooks_replace_the_memory_and_keep_higher_orders():
    def program(x):
        with graph.saved_tensors_hooks(lambda tensor: tensor.tolist(), lambda kept: rl.tensor(kept, dtype=rl.float64)):
            hidden = x * x
            memories.append(weakref.ref(hidden._storage))
            return ScaledExp.apply(x, hidden).exp()

    memories, x = [], leaf(0.3, 0.4)
    result = program(x)
    assert memories[0]() is None and result.requires_grad
    assert gradcheck(program, x) and gradgradcheck(program, x)


def test_a_write_is_caught_unless_the_hook_made_a_copy():
    def program(context):
        x = leaf(3)
        with context:
            y = x * 1
            loss = y * y
        y.add_(1)
        return grad(loss, x)[0].item()

    assert program(graph.allow_mutation_on_saved_tensors()) == 6
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        program(graph.saved_tensors_hooks(lambda x: x, lambda x: x))
    with pytest.raises(RuntimeError, match="modified by an inplace"), rl.device("cpu"):
        program(graph.save_on_cpu())
