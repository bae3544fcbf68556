"""The rules that keep a recording honest."""

import concurrent.futures
import copy
import pickle

import numpy as np
import pytest
from compiling import compiled, explained

import rushlight as rl
from rushlight import nn
from rushlight.graph import recorder


@pytest.mark.host
def test_python_runs_on_every_call(capsys):
    seen = []

    @compiled
    def function(x):
        seen.append(len(seen))
        print(x * 2)
        return x + len(seen) if x.sum() > 0 else x - len(seen)

    assert [function(rl.tensor([sign])).item() for sign in (1.0, -1.0, 1.0)] == [2, -3, 4]
    assert capsys.readouterr().out == "tensor([2.])\ntensor([-2.])\ntensor([2.])\n"


@pytest.mark.parametrize(
    "pick", [lambda y: y[y > 2], lambda y: (y > 2).nonzero(), lambda y: y.masked_select(y > 2), lambda y: y.unique()]
)
def test_a_shape_that_depends_on_data(pick):
    def function(x):
        return pick(x * 2) + 1

    fast = compiled(function)
    for values in ([0.0, 1, 2, 3], [5.0, 5, 5, 5], [0.0, 0, 0, 0]):
        assert rl.equal(fast(rl.tensor(values)), function(rl.tensor(values)))
    assert explained(function, rl.ones(4)).cuts


@pytest.mark.host
def test_numpy_changes_an_input_part_way():
    array = np.ones(5, np.float32)

    def function(x):
        before = x * 2
        array[:] = 10
        return before + x

    assert compiled(function)(rl.from_numpy(array)).tolist() == [12] * 5


@pytest.mark.host
def test_memory_handed_out_part_way():
    def function(x):
        doubled, y = x * 2, x + 1
        x.numpy()[:] = 0
        view = y.numpy()
        y.add_(1)
        return doubled, float(view[0])

    doubled, seen = compiled(function)(rl.ones(3))
    assert (doubled.tolist(), seen) == ([2, 2, 2], 3)


def test_an_earlier_read_keeps_the_earlier_value():
    def function(x):
        y = x + 1
        early = y * 2
        y[1:].mul_(10)
        x.view(2, 2).t()[0] = -1
        return early + y, x * 1

    x = rl.arange(4.0)
    assert [each.tolist() for each in compiled(function)(x)] == [[3, 24, 36, 48], [-1, 1, -1, 3]]
    assert x.tolist() == [-1, 1, -1, 3]


def test_inputs_that_share_memory_on_some_calls():
    fast = compiled(lambda a, b: a.add_(1) * b)
    assert fast(rl.ones(2), rl.ones(2)).tolist() == [2, 2]
    x = rl.ones(2)
    assert fast(x, x[:]).tolist() == [4, 4]


def test_what_python_holds_is_stored():
    model, held = nn.Sequential(nn.Identity(), nn.ReLU(), nn.Tanh()), []
    fast, x = compiled(model), rl.tensor([-1.0, 2.0])
    fast(x)
    model[1].register_forward_hook(lambda module, inputs, output: held.append(output))
    fast(x)
    fast(-x)
    assert [each.tolist() for each in held] == [[0, 2], [1, 0]]


def test_results_never_share_memory_with_later_calls():
    fast = compiled(lambda x: ((x @ x) @ x)[1:].t())
    results = [fast(rl.eye(3) * scale) for scale in (1, 2, 3)]
    assert [each.sum().item() for each in results] == [2, 16, 54]


def test_scalars_offsets_and_seeds_are_arguments(monkeypatch):
    made, real = [], recorder.Program.__init__
    monkeypatch.setattr(recorder.Program, "__init__", lambda *args: made.append(0) or real(*args))

    def function(x, scale, start):
        return nn.functional.dropout(x[start : start + 50] * scale)

    fast, x = compiled(function), rl.arange(100.0)
    for step in range(1, 6):
        rl.manual_seed(step)
        expected = function(x, step / 3, step)
        rl.manual_seed(step)
        assert rl.equal(fast(x, step / 3, step), expected)
    assert len(made) == 1


def test_an_index_error_names_its_operator_and_line():
    escaped = []

    def function(x, index):
        escaped.append(x.index_select(0, index) + 1)
        return x * 2

    fast = compiled(function)
    with pytest.raises(IndexError, match=r"index_select\(\).*test_recording.py:\d+"):
        fast(rl.ones(3), rl.tensor([10]))
    with pytest.raises(RuntimeError, match="has no value"):
        escaped[0].tolist()
    assert fast(rl.ones(3), rl.tensor([2])).tolist() == [2, 2, 2]


def test_an_error_that_surfaces_inside_another_operator():
    array = np.ones(3, np.float32)
    fast = compiled(lambda x, index: (x[index], rl.from_numpy(array).sum(0))[1])
    for _ in range(3):
        fast(rl.ones(3), rl.tensor([1]))
    with pytest.raises(IndexError, match="out of bounds"):
        fast(rl.ones(3), rl.tensor([10]))


def test_an_unused_result_still_raises():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda x: (x // 0, x + 1)[1])(rl.arange(3))


def test_a_shape_error_is_raised_at_once_and_earlier_writes_happen():
    def function(x):
        x.add_(1)
        return x @ rl.ones(5, 5)

    x = rl.zeros(2, 3)
    with pytest.raises(RuntimeError, match="matmul"):
        compiled(function)(x)
    assert x.sum() == 6


def test_second_derivatives():
    x = rl.tensor([1.0, 2.0], requires_grad=True)
    (slope,) = rl.autograd.grad(compiled(lambda x: (x**3 * 2).sum())(x), x, create_graph=True)
    assert rl.autograd.grad(slope.sum(), x)[0].tolist() == [12, 24]


def test_backward_notices_a_write_through_a_view():
    def function(x, weight):
        y = x @ weight
        x[0].zero_()
        return y.sum()

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(function)(rl.ones(2, 2), rl.ones(2, 2, requires_grad=True)).backward()


def test_gradient_hooks_and_custom_functions_see_values():
    class Clipped(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: grad / grad.abs().max().item())

    seen = []

    def function(x):
        y = x * 3
        y.register_hook(lambda grad: seen.append(grad.tolist()))
        return (Clipped.apply(y) * rl.tensor([2.0, 4.0])).sum()

    x = rl.ones(2, requires_grad=True)
    compiled(function)(x).backward()
    assert (seen, x.grad.tolist()) == ([[0.5, 1]], [1.5, 3])


def test_fullgraph_turns_a_cut_into_an_error():
    assert compiled(lambda x: x + 1, fullgraph=True)(rl.ones(1)) == 2
    fast = rl.compile(lambda x: x * (x + 1).item(), fullgraph=True)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"fullgraph=True.*needs a tensor's value at test_recording.py:\d+"):
            fast(rl.ones(1))


def test_explain_says_where_and_why_it_cut(capsys):
    explanation = rl.explain(lambda x: x * (x + 1).sum().item(), rl.ones(20))
    assert explanation.kernels == [["add", "sum"], ["mul"]]
    assert "cut: a value is needed" in capsys.readouterr().out
    assert "test_recording.py" in explanation.cuts[0]


def test_threads_share_a_compiled_function():
    weight = rl.eye(40, requires_grad=True)
    fast = compiled(lambda x: ((x @ weight).relu() * 2).sum())

    def work(number):
        return {rl.autograd.grad(fast(weight.new_full((30, 40), number)), weight)[0][0, 0].item() for _ in range(30)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1.0, 2.0, 3.0, 4.0])) == [{60}, {120}, {180}, {240}]


def test_another_thread_reads_and_writes_part_way():
    def function(x):
        y = x + 1
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            seen = pool.submit(y.tolist).result()
            z = x * 3
            pool.submit(x.zero_).result()
        return seen, z

    seen, z = compiled(function)(rl.ones(2))
    assert (seen, z.tolist()) == ([2, 2], [3, 3])


def test_a_very_long_recording():
    def function(x):
        for _ in range(4000):
            x = x + 1
        return x

    assert compiled(function)(rl.zeros(3)).tolist() == [4000] * 3


def test_nesting_and_disabling():
    plain = rl.compiler.disable(lambda x: x + rl.compiler.is_compiling())
    inner = rl.compile(lambda x: x * 2 + rl.compiler.is_compiling())
    assert compiled(lambda x: plain(inner(x + 1)) * 10)(rl.ones(1)) == 50
    assert not rl.compiler.is_compiling()


def test_a_compiled_module_stands_for_its_original():
    model, x = nn.Linear(2, 3), rl.ones(2)
    fast = rl.compile(model).eval()
    assert list(fast.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert (fast.in_features, fast.training, model.training) == (2, False, False)
    for other in (fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert rl.equal(other(x), model(x))


def test_compiling_a_module_in_place():
    model, states = nn.Linear(2, 3), []
    model.register_forward_hook(lambda *_: states.append(rl.compiler.is_compiling()))
    model.compile(fullgraph=True)
    model(rl.ones(2))
    assert (states, list(model.state_dict())) == ([True], ["weight", "bias"])


@pytest.mark.parametrize(
    ("options", "error"),
    [({"mode": "quick"}, RuntimeError), ({"backend": "tvm"}, NotImplementedError), ({"model": 3}, TypeError)],
)
def test_bad_arguments(options, error):
    with pytest.raises(error, match=r"compile\(\)"):
        rl.compile(**{"model": abs} | options)
