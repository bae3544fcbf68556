"""Whole models pass ONNX's checker, and agree in ONNX Runtime at two sizes other than the traced one."""

import runpy
from pathlib import Path

import onnx
import pytest

import rushlight as torch
from rushlight.vision import models

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def check(model, examples, dynamic_shapes):
    program = torch.onnx.export(model.eval(), examples[0], dynamic_shapes=dynamic_shapes)
    onnx.checker.check_model(program.model_proto, full_check=True)
    for inputs in examples[1:]:
        with torch.no_grad():
            expected = model(*inputs)
        assert expected.any()
        torch.testing.assert_close(program(*inputs)[0], expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item())


def images(*sizes):
    return [(torch.randn(batch, 3, height, width),) for batch, height, width in sizes]


def tokens(*sizes):
    return [(torch.randint(100, size),) for size in sizes]


def clicks(*sizes):
    return [
        (torch.randn(batch, 13), torch.randint(13, (batch, 7)), torch.randint(99, (batch, n))) for batch, n in sizes
    ]


IMAGES, TOKENS = {0: "batch", 2: "height", 3: "width"}, {0: "batch", 1: "length"}
CASES = {
    "common_models.mlp": (lambda: [(torch.randn(batch, 784),) for batch in (2, 1, 5)], [{0: "batch"}]),
    "common_models.resnet18": (lambda: images((2, 40, 40), (1, 64, 33), (3, 37, 50)), [IMAGES]),
    "common_models.transformer": (lambda: tokens((2, 10), (1, 5), (3, 21)), [TOKENS]),
    "image_models.mobile": (lambda: images((2, 40, 40), (1, 64, 33), (3, 37, 50)), [IMAGES]),
    "image_models.unet": (lambda: images((2, 16, 16), (1, 32, 8), (3, 24, 40)), [IMAGES]),
    "image_models.gan": (lambda: [(torch.randn(batch, 100, 1, 1),) for batch in (2, 1, 5)], [{0: "batch"}]),
    "sequence_models.decoder": (lambda: tokens((2, 10), (1, 5), (3, 93)), [TOKENS]),
    "sequence_models.recurrent": (lambda: tokens((2, 10), (1, 5), (3, 21)), [TOKENS]),
    "sequence_models.recommender": (lambda: clicks((2, 4), (1, 9), (7, 3)), [{0: "batch"}, {0: "batch"}, TOKENS]),
}


@pytest.mark.parametrize("name", CASES)
def test_benchmark_models(name):
    file, function = name.split(".")
    examples, dynamic_shapes = CASES[name]
    check(runpy.run_path(str(BENCHMARKS / f"{file}.py"))[function](torch)[0], examples(), dynamic_shapes)


# One of each family that is quick to make. AlexNet and VGG have the same layers, with far more weights.
@pytest.mark.parametrize("name", ["densenet121", "mobilenet_v2", "mobilenet_v3_small", "resnet18", "squeezenet1_1"])
def test_vision_models(name):
    check(models.get_model(name), images((2, 64, 64), (1, 97, 80), (3, 70, 65)), [IMAGES])


def test_inception():
    check(models.inception_v3(init_weights=False), images((2, 80, 80), (1, 107, 90), (3, 75, 77)), [IMAGES])


def test_a_vision_transformer():
    model = models.VisionTransformer(32, 8, 2, 3, 24, 40, num_classes=5)
    torch.nn.init.normal_(model.heads.head.weight)
    check(model, images((2, 32, 32), (1, 32, 32), (5, 32, 32)), [{0: "batch"}])
