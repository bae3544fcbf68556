import numpy as np
import pytest
from layer_comparison import Constant, compare_layer, floats

X, Y, Z = floats(3, 6, 5)
UNIT, OTHER_UNIT = 1 / (1 + np.exp(X)), 1 / (1 + np.exp(Y))
SIGNS, CLASSES = Constant(np.sign(Z)), np.array([4, 0, 2, 2, 1, 3])
LABELS = np.array([[3, 0, -1, 1, 1], [-1] * 5, [0, 1, 2, 3, 4]] * 2)

# A list among the settings becomes a tensor.
WEIGHT = [0.5, 1, 2, 3, 0.25]
LOSSES = [
    ("L1Loss", {}, (X, Y)),
    ("MSELoss", {}, (X, Y)),
    ("SmoothL1Loss", {"beta": 0.5}, (X, Y)),
    ("HuberLoss", {"delta": 0.5}, (X, Y)),
    ("BCELoss", {"weight": WEIGHT}, (UNIT, OTHER_UNIT)),
    ("BCEWithLogitsLoss", {"weight": WEIGHT, "pos_weight": WEIGHT[::-1]}, (X * 30, OTHER_UNIT)),
    ("KLDivLoss", {}, (X, UNIT)),
    ("KLDivLoss", {"log_target": True}, (X, Y)),
    ("PoissonNLLLoss", {"log_input": False, "full": True, "eps": 0.1}, (UNIT, OTHER_UNIT * 4)),
    ("GaussianNLLLoss", {"full": True, "eps": 0.4}, (X, Y, UNIT)),
    ("MarginRankingLoss", {"margin": 0.3}, (X, Y, SIGNS)),
    ("HingeEmbeddingLoss", {"margin": 0.3}, (X, SIGNS)),
    ("CosineEmbeddingLoss", {"margin": 0.1}, (X, Y, Constant(np.sign(Z[:, 0])))),
    ("SoftMarginLoss", {}, (X, SIGNS)),
    ("MultiLabelSoftMarginLoss", {"weight": WEIGHT}, (X, UNIT)),
    ("MultiLabelMarginLoss", {}, (X, LABELS)),
    ("MultiMarginLoss", {"p": 2, "margin": 0.7, "weight": WEIGHT}, (X, CLASSES)),
    ("TripletMarginLoss", {"p": 3, "swap": True}, (X, Y, Z)),
    ("TripletMarginWithDistanceLoss", {"margin": 2.0}, (X, Y, Z)),
]


def builder(name, settings):
    def build(nn):
        library = __import__(nn.__name__.partition(".")[0])
        made = {key: library.tensor(value) if isinstance(value, list) else value for key, value in settings.items()}
        return getattr(nn, name)(**made)

    return build


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("reduction", ["sum", "none"])
@pytest.mark.parametrize(("name", "settings", "inputs"), LOSSES, ids=[each[0] for each in LOSSES])
def test_loss(name, settings, inputs, reduction):
    compare_layer(builder(name, {**settings, "reduction": reduction}), *inputs)


def test_divergence_per_sample():
    compare_layer(lambda nn: nn.KLDivLoss(reduction="batchmean"), X, UNIT)


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "huber_loss"])
def test_weighted_means(name):
    def call(library, layer, x, y, weight):
        return getattr(library.nn.functional, name)(x, y, weight=weight)

    compare_layer(lambda nn: nn.Identity(), X, Y, UNIT, call=call)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_ctc(reduction):
    targets = np.random.default_rng(0).integers(0, 4, (3, 20))
    compare_layer(
        lambda nn: nn.CTCLoss(4, reduction, zero_infinity=True),
        floats(60, 3, 5),
        targets,
        call=lambda library, layer, x, targets: layer(x.log_softmax(2), targets, (60, 10, 41), (20, 15, 0)),
    )


def test_distances():
    compare_layer(lambda nn: nn.PairwiseDistance(1.5, keepdim=True), X, Y)
    compare_layer(lambda nn: nn.CosineSimilarity(0), X, Y)


def test_adaptive_softmax():
    compare_layer(
        lambda nn: nn.AdaptiveLogSoftmaxWithLoss(16, 12, [2, 5, 11], 2.0, head_bias=True),
        floats(7, 16) * 4,
        np.array([0, 10, 3, 1, 5, 4, 9]),
        call=lambda library, layer, x, target: (layer(x, target), layer.log_prob(x), layer.predict(x)),
    )
