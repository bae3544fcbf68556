import pickle

import numpy as np
import pytest
import scipy.signal

import rushlight as rl
from rushlight.legacy import nn, optim
from rushlight.legacy.nn.module import leaves, mapped
from rushlight.testing import assert_close


def chain(container, *layers):
    for layer in layers:
        container.add(layer)
    return container


def series(*layers):
    return chain(nn.Sequential(), *layers)


class Cube(nn.Module):
    """A layer written by hand, as Lua Torch's were."""

    def updateOutput(self, input):
        self.output = input**3
        return self.output

    def updateGradInput(self, input, gradOutput):
        self.gradInput = 3 * input**2 * gradOutput
        return self.gradInput


IMAGES, ROWS = (2, 3, 6, 7), (4, 5)
LAYERS = [
    (lambda: nn.Linear(5, 3), ROWS, (4, 3)),
    (lambda: nn.Linear(5, 3).noBias(), (5,), (3,)),
    (lambda: nn.SpatialConvolution(3, 4, 2, 3, 2, 1, 1, 0), IMAGES, (2, 4, 4, 4)),
    (lambda: nn.SpatialDilatedConvolution(3, 4, 2, 2, 1, 1, 0, 0, 3, 2), IMAGES, (2, 4, 3, 5)),
    (lambda: nn.SpatialFullConvolution(3, 1, 4, 4, 2, 2, 1, 1, 1, 0), IMAGES, (2, 1, 12, 15)),
    (lambda: nn.VolumetricConvolution(2, 1, 2, 3, 4), (1, *IMAGES), (1, 1, 2, 3, 5)),
    (lambda: nn.TemporalConvolution(3, 4, 3, 2), (2, 7, 3), (2, 3, 4)),
    (lambda: nn.SpatialMaxPooling(2, 3).ceil(), IMAGES, (2, 3, 2, 4)),
    (lambda: nn.SpatialAveragePooling(2, 3), IMAGES, (2, 3, 4, 6)),
    (lambda: nn.SpatialAdaptiveMaxPooling(2, 3), IMAGES, (2, 3, 3, 2)),
    (lambda: nn.SpatialUpSamplingNearest(2), IMAGES, (2, 3, 12, 14)),
    (lambda: nn.SpatialZeroPadding(1, 0, 2, 3), IMAGES, (2, 3, 11, 8)),
    (lambda: nn.SpatialReflectionPadding(1), IMAGES, (2, 3, 8, 9)),
    (lambda: nn.BatchNormalization(5), ROWS, ROWS),
    (lambda: series(nn.SpatialBatchNormalization(3), nn.PReLU(3), nn.SpatialCrossMapLRN(3)), IMAGES, IMAGES),
    (lambda: series(nn.ELU(), nn.LeakyReLU(0.2, True), nn.SoftPlus(), nn.Sqrt(), nn.Log()), ROWS, ROWS),
    (lambda: series(nn.View(6, 7), nn.Transpose((0, 2)), nn.Narrow(1, 2, 3), nn.Max(2)), IMAGES, (7, 3)),
    (lambda: series(nn.Reshape(126), nn.LogSoftMax(), nn.MulConstant(2), nn.Mean(1)), IMAGES, (2,)),
    (lambda: chain(nn.Concat(1), nn.Linear(5, 2), Cube(), series(nn.Linear(5, 1), Cube())), ROWS, (4, 8)),
    (lambda: series(chain(nn.ConcatTable(), nn.Identity(), nn.Linear(5, 5)), nn.CAddTable()), ROWS, ROWS),
    (lambda: series(chain(nn.ParallelTable(), nn.Tanh(), nn.Linear(5, 5)), nn.CMulTable()), [ROWS] * 2, ROWS),
    (lambda: series(nn.FlattenTable(), nn.JoinTable(0), nn.SplitTable(1), nn.SelectTable(2)), [ROWS] * 2, (8,)),
    (lambda: nn.Adapter(rl.nn.TransformerEncoderLayer(4, 2, 8, dropout=0, activation="gelu")), (3, 2, 4), (3, 2, 4)),
]


def slope(loss, tensors, directions):
    """By central differences."""
    values = []
    for step in (1e-6, -2e-6, 1e-6):
        for tensor, direction in zip(tensors, directions):
            tensor.add_(direction, alpha=step)
        values.append(float(loss()))
    return (values[0] - values[1]) / 2e-6


@pytest.mark.parametrize(("make", "shape", "output_shape"), LAYERS)
def test_backward_gives_the_slope(make, shape, output_shape):
    rl.manual_seed(0)
    layer = make().double()
    input = [rl.randn(each).double() for each in shape] if isinstance(shape, list) else rl.randn(shape).double()
    output = layer.forward(input)
    assert output.shape == output_shape and output is layer.output and not output.requires_grad
    upstream = rl.randn_like(output)
    layer.backward(input, upstream, 0.25)
    layer.accGradParameters(input, upstream, 0.75)
    parameters, gradients = layer.parameters() or ([], [])
    tensors, gradients = [*leaves(input), *parameters], [*leaves(layer.gradInput), *gradients]
    directions = mapped(rl.randn_like, tensors)
    expected = slope(lambda: (layer.forward(input) * upstream).sum(), tensors, directions)
    assert float(sum((each * way).sum() for each, way in zip(gradients, directions))) == pytest.approx(expected, 1e-5)


def test_convolutions_lay_their_weights_out_as_lua_did():
    layer, image = nn.SpatialConvolution(1, 1, 3, 2), rl.randn(1, 5, 6)
    expected = scipy.signal.correlate2d(image[0], layer.weight[0, 0], "valid") + layer.bias.item()
    np.testing.assert_allclose(layer.forward(image)[0], expected, 1e-5, 1e-6)
    layer, frames = nn.TemporalConvolution(2, 1, 3), rl.randn(4, 2)
    assert_close(layer.forward(frames)[1], layer.weight @ frames[1:].flatten() + layer.bias)


SCORES, CLASSES = rl.tensor([[0.2, 0.8], [0.6, 0.4]]).double(), rl.tensor([1.0, 1.0])
SIGNS = rl.tensor([[1.0, -1], [-1, 1]]).double()


@pytest.mark.parametrize(
    ("criterion", "target", "expected"),
    [
        (nn.MSECriterion(), SIGNS, (0.64 + 3.24 + 2.56 + 0.36) / 4),
        (nn.AbsCriterion(sizeAverage=False), SIGNS, 0.8 + 1.8 + 1.6 + 0.6),
        (nn.SmoothL1Criterion(), SIGNS, (0.32 + 1.3 + 1.1 + 0.18) / 4),
        (nn.BCECriterion(), SIGNS.relu().flatten(), -np.log([0.2, 0.2, 0.4, 0.4]).mean()),
        (nn.ClassNLLCriterion(rl.tensor([1, 3.0]).double(), False), CLASSES, -3.6),
        (nn.CrossEntropyCriterion(), CLASSES, np.log1p(np.exp([-0.6, 0.2])).mean()),
        (nn.MarginCriterion(0.3), SIGNS, (0.1 + 1.1 + 0.9) / 4),
        (nn.HingeEmbeddingCriterion(), SIGNS, (0.2 + 0.2 + 0.4 + 0.4) / 4),
        (nn.SoftMarginCriterion(), SIGNS, np.log1p(np.exp([-0.2, 0.8, 0.6, -0.4])).mean()),
        (nn.DistKLDivCriterion(), SIGNS.relu(), -0.6 / 4),
    ],
)
def test_criteria(criterion, target, expected):
    scores, direction = SCORES.clone(), rl.randn_like(SCORES)
    assert criterion.forward(scores, target) == pytest.approx(expected)
    found = (criterion.backward(scores, target) * direction).sum().item()
    assert found == pytest.approx(slope(lambda: criterion.forward(scores, target), [scores], [direction]), 1e-5, 1e-8)


def test_a_network_trains_through_its_flat_parameters():
    rl.manual_seed(0)
    layers = nn.LookupTable(4, 6), nn.BatchNormalization(6), nn.ReLU(True), nn.Dropout(0.1), nn.Linear(6, 2)
    model, criterion = series(*layers, nn.LogSoftMax()), nn.ClassNLLCriterion()
    (parameters, gradients), words, classes = model.flattenParameters(), rl.arange(4), rl.tensor([0, 1, 1, 0])

    def feval(x):
        model.zeroGradParameters()
        loss = criterion.forward(model.forward(words), classes)
        model.backward(words, criterion.backward(model.output, classes))
        return loss, gradients

    state = {"learningRate": 0.05}
    for _ in range(60):
        optim.adam(feval, parameters, state)
    model.evaluate()
    for each in (model, model.clone(), pickle.loads(pickle.dumps(model)).clearState()):
        assert criterion.forward(each.forward(words), classes) < 0.05
    assert parameters.shape == (24 + 12 + 14,) and "(4): nn.Linear" in repr(model)


def test_backward_reads_the_weights_of_now_and_needs_its_forward():
    layer, input, upstream = nn.Linear(3, 2), rl.randn(4, 3), rl.randn(4, 2)
    with pytest.raises(RuntimeError, match="needs a forward pass"):
        layer.backward(input, upstream)
    layer.forward(input)
    before = layer.weight.clone()
    layer.backwardUpdate(input.clone(), upstream, 0.5)
    assert_close(layer.weight, before - 0.5 * upstream.T @ input)
    assert_close(layer.updateGradInput(input, upstream), upstream @ layer.weight)
    assert not layer.gradWeight.any()
    with pytest.raises(RuntimeError, match="on the same input"):
        layer.backward(input + 1, upstream)


def test_shared_parameters_count_once():
    first = nn.Linear(2, 2, bias=False)
    model = series(first, first.clone().share(first, "weight", "gradWeight"))
    parameters, gradients = model.flattenParameters()
    parameters.copy_(rl.eye(2).flatten())
    model.backward(input := rl.ones(1, 2), model.forward(input))
    model.updateParameters(0.5)
    assert gradients.tolist() == [2] * 4 and parameters.tolist() == [0, -1, -1, 0]
    assert model.get(1).reset(0.01).weight.abs().max() < 0.02
