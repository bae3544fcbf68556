"""ResNet-18 with published weights, which Hugging Face's client downloads once."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from PIL import Image

import rushlight as rl
from rushlight.vision import models

PHOTO = Path(__file__).parents[1] / "vision/cat.jpg"  # "Chelsea the cat" by Stefan van der Walt, CC0


def resnet18(state, images):
    def unit(x, conv, norm, stride=1):
        filters = state[f"{conv}.weight"]
        x = F.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        return F.batch_norm(x, *(state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))

    x = F.max_pool2d(unit(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)]:
        halves = f"{block}.downsample.0.weight" in state
        branch = unit(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu()
        shortcut = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = (unit(branch, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def test_the_logits_are_pytorchs():
    path, model = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"), models.resnet18().eval()
    model.load_state_dict(rl.load(path))
    images = rl.stack([models.ResNet18_Weights.DEFAULT.transforms()(Image.open(PHOTO)), rl.randn(3, 224, 224)])
    expected = resnet18(safetensors.torch.load_file(path), torch.from_numpy(images.numpy()))
    np.testing.assert_allclose(model(images).detach().numpy(), expected.numpy(), rtol=0, atol=1e-4)


def test_the_example_sees_a_cat():
    command = [sys.executable, Path(__file__).parents[2] / "examples/classify.py", PHOTO]
    best = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0]
    assert best.endswith(("tabby", " cat"))
