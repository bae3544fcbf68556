"""Models that PyTorch exported: small ones made here, and one that Hugging Face's client downloads once."""

import io

import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download
from torch import nn

import rushlight as rl


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(6, 4, 2, bidirectional=True), nn.GRU(8, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu")

    def forward(self, x):
        steps = self.gru(self.lstm(x)[0])[0]
        return self.encoder(steps)[1:].flip(0).log_softmax(-1)


def convnet():
    return nn.Sequential(
        nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.PReLU(8),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.ConvTranspose2d(8, 8, 3, 2, 1, 1, groups=2), nn.Hardswish(),
        nn.PixelShuffle(2), nn.Upsample(scale_factor=2), nn.AvgPool2d(3, 2, 1), nn.Softmax(1),
    )  # fmt: skip


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize(("make", "shape"), [(Reader, (5, 3, 6)), (convnet, (2, 3, 19, 14))])
def test_values_and_gradients(make, shape, opset):
    torch.manual_seed(0)
    model, x = make().eval(), torch.randn(shape, requires_grad=True)
    torch.onnx.export(model, (x,), file := io.BytesIO(), dynamo=False, opset_version=opset)
    ours = rl.tensor(x.detach().numpy(), requires_grad=True)
    expected, result = model(x), rl.onnx.load(io.BytesIO(file.getvalue()))(ours)
    expected.backward(upstream := torch.randn_like(expected))
    result.backward(rl.tensor(upstream.numpy()))
    np.testing.assert_allclose(result.detach(), expected.detach().numpy(), 1e-4, 1e-5)
    np.testing.assert_allclose(ours.grad, x.grad.numpy(), 1e-4, 1e-5)


class Causal(nn.Module):
    def forward(self, x):
        batch, length, _ = x.shape
        times = torch.arange(length)
        mask = torch.zeros(length, length).masked_fill(times[:, None] < times, -1e9)
        mixed = (x @ x.transpose(1, 2) + mask).softmax(-1) @ x + x[:1, :1].expand(batch, length, -1)
        return mixed[:, : length // 2 + 1].flatten(1)


@pytest.mark.parametrize(
    ("make", "traced", "other"), [(Causal, (2, 5, 4), (3, 8, 4)), (convnet, (2, 3, 19, 14), (3, 3, 19, 14))]
)
def test_dynamic_sizes_survive_import_and_export(tmp_path, make, traced, other):
    model, path, x = make().eval(), tmp_path / "model.onnx", torch.randn(other)
    axes = {"x": {axis: f"size{axis}" for axis, (one, another) in enumerate(zip(traced, other)) if one != another}}
    torch.onnx.export(model, (torch.randn(traced),), path, dynamo=False, input_names=["x"], dynamic_axes=axes)
    rl.onnx.export(rl.onnx.load(path), (rl.randn(traced),), path, input_names=["x"], dynamic_axes=axes)
    (result,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(result, model(x).detach().numpy(), 1e-4, 1e-5)


def test_minilm_agrees_with_onnx_runtime_and_fine_tunes():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model, session = rl.onnx.load(path), onnxruntime.InferenceSession(path)
    rl.manual_seed(0)
    for shape in ((1, 33), (4, 9)):
        words = rl.randint(30000, shape)
        inputs = {"input_ids": words, "attention_mask": (words > 5000).long(), "token_type_ids": rl.zeros_like(words)}
        (expected,) = session.run(None, {name: each.clone().numpy() for name, each in inputs.items()})
        np.testing.assert_allclose(rl.compile(model, fullgraph=True)(**inputs).detach(), expected, atol=5e-5)
    optimizer, losses = rl.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(8):
        optimizer.zero_grad()
        losses.append(rl.nn.functional.cross_entropy(model(**inputs).mean(1)[:, :4], rl.arange(4)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.7 * losses[0] and all(each.grad is not None for each in model.parameters())
