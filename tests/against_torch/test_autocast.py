import numpy as np
import pytest
import torch

import rushlight as rl

MODELS = {
    "convnet": lambda nn: nn.Sequential(
        nn.Unflatten(1, (1, 4)), nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.PReLU(), nn.MaxPool2d(2), nn.GroupNorm(2, 4)
    ),
    "transformer": lambda nn: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
    "lstm": lambda nn: nn.Sequential(nn.Linear(8, 8), nn.LSTM(8, 4)),
    "gru": lambda nn: nn.Sequential(nn.Linear(8, 8), nn.GRU(8, 4)),
    "softmax": lambda nn: nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.RMSNorm(8), nn.GELU(), nn.Softmax(-1)),
}


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("name", MODELS)
def test_models_under_autocast(name):
    def run(library):
        library.manual_seed(0)
        model, input = MODELS[name](library.nn), library.randn(3, 4, 8)
        with library.autocast("cpu"):
            output = model(input)
        output = output[0] if isinstance(output, tuple) else output
        (output * library.randn(output.shape)).sum().backward()
        return str(output.dtype), output.detach().float().numpy(), next(model.parameters()).grad.numpy()

    ours, theirs = run(rl), run(torch)
    assert ours[0] == theirs[0]
    for actual, expected in zip(ours[1:], theirs[1:]):
        np.testing.assert_allclose(actual, expected, atol=0.05 * np.abs(expected).max())
