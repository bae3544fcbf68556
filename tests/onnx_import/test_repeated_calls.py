"""An imported model keeps what it can from call to call, and nothing that could have changed."""

import copy

import numpy as np
import pytest
from onnx_import.test_loading import check, encoder, model_of, noise

import rushlight as rl
from rushlight.onnx import load
from rushlight.onnx.importing import specialising
from rushlight.onnx.importing.graphs import Step

pytestmark = pytest.mark.usefixtures("inference")


@pytest.fixture
def inference():
    with rl.no_grad():
        yield


@pytest.fixture
def steps_run(monkeypatch):
    operators, run = [], Step.run
    monkeypatch.setattr(Step, "run", lambda step, values: (operators.append(step.operator), run(step, values)))
    return operators


def warmed(model, *inputs):
    module = load(model)
    for _ in range(3):
        module(*inputs)
    return module


def test_later_calls_walk_less_of_the_graph(steps_run):
    module, walked = load(encoder()), []
    for seed, time in enumerate([5, 5, 7, 5, 5]):
        inputs = noise(2, time, 8, seed=seed), noise(2, 1, 1, time, seed=seed)
        expected = check(encoder(), *inputs)[0]
        steps_run.clear()
        np.testing.assert_allclose(module(*map(rl.tensor, inputs)), expected, 2e-4, 2e-5)
        walked.append(set(steps_run))
    assert ["Shape" in each for each in walked] == [True, False, True, False, False]
    assert [bool(each) for each in walked] == [True, True, True, False, False]


def test_changed_weights_and_moved_inputs_are_followed():
    x, mask = rl.randn(3, 2, 5, 8), rl.zeros(2, 1, 1, 5)
    module = warmed(encoder(), x[1], mask)
    changes = [
        lambda: None,
        lambda: module.weight.mul_(2),
        lambda: module.weight.data.numpy().__imul__(-1),
        lambda: setattr(module, "bias", rl.nn.Parameter(rl.randn(9)[1:])),
        lambda: setattr(module, "shift", module.scale),
    ]
    for change in changes:
        change()
        for each in x:
            assert module(each, mask).equal(copy.deepcopy(module)(each, mask))
    with rl.enable_grad():
        module(x[0], mask).sum().backward()
    assert module.weight.grad.any()


def test_inputs_that_once_shared_memory():
    model, (x, y) = model_of("g (float[3] a, float[3] b) => (float[3] c) { c = Sub(a, b) }"), rl.randn(2, 3)
    assert warmed(model, x, y)(y.clone(), x.clone()).equal(y - x)


def test_shapes_that_depend_on_data_are_not_kept():
    model = model_of("g (float[4] x) => (int64[2] y) { places = NonZero(x)  y = Shape(places) }")
    assert warmed(model, rl.ones(4))(rl.tensor([0.0, 1, 0, 2])).tolist() == [1, 2]


@pytest.mark.parametrize(
    "nodes",
    [
        "r = RandomNormal <shape = [99]> ()  y = Add(x, r)",
        "s = Shape(x)  c = ConstantOfShape(s)  r = RandomUniformLike(c)  y = Add(x, r)",
        "p = Constant <value_float = 0.5> ()  on = Constant <value = bool {1}> ()  y = Dropout(x, p, on)",
    ],
)
def test_random_numbers_are_drawn_again(nodes):
    module = warmed(model_of(f"g (float[99] x) => (float[99] y) {{ {nodes} }}"), x := rl.ones(99))
    assert not module(x).equal(module(x))


def test_callers_own_their_outputs():
    model = model_of("""g (float[N] x) => (float[N] y, float[1, N] z, float[N] w) <int64[1] first = {0}> {
        s = Shape(x)  y = ConstantOfShape(s)  z = Unsqueeze(y, first)  w = Add(x, y) }""")
    module = load(model)
    for size in (3, 3, 3, 99, 99, 99):
        outputs = module(rl.zeros(size))
        assert not any(each.any() for each in outputs)
        for each in outputs:
            each += 1


def test_float_arithmetic_on_shapes_does_not_cut_a_recording():
    model = model_of("""g (float[N] x) => (float[M] y) <float half = {0.5}, int64[1] start = {0}> {
        s = Shape(x)  f = Cast <to = 1> (s)  h = Mul(f, half)  end = Cast <to = 7> (h)
        e = Exp(x)  y = Slice(e, start, end) }""")
    compiled = rl.compile(load(model), fullgraph=True, options={"always_record": True})
    assert [len(compiled(rl.zeros(size))) for size in (5, 8, 5)] == [2, 4, 2]


def test_bad_data_names_its_node():
    model = model_of("g (float[3] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }")
    with pytest.raises(IndexError) as caught:
        warmed(model, rl.ones(3), rl.tensor([0, 1]))(rl.ones(3), rl.tensor([0, 3]))
    assert "in the ONNX Gather node 'y'" in caught.value.__notes__


def test_the_number_of_versions_is_bounded():
    module = load(model_of("g (float[N] x) => (float[N] y) { y = Neg(x) }"))
    for size in range(2 * specialising._MOST_VERSIONS):
        module(rl.ones(size))
    assert len(module._specialised.versions) == specialising._MOST_VERSIONS
