import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight import vision
from rushlight.vision import ops
from rushlight.vision.utils import make_grid, save_image


def test_a_grid():
    images = rl.arange(6.0).view(3, 1, 1, 2)
    expected = [[9] * 7, [9, 0, 1, 9, 2, 3, 9], [9] * 7, [9, 4, 5, 9, 9, 9, 9], [9] * 7]
    assert make_grid(list(images), nrow=2, padding=1, pad_value=9).tolist() == [expected] * 3
    assert make_grid(images, padding=0, normalize=True, scale_each=True)[0].tolist() == [[0, 1] * 3]
    assert make_grid(images, padding=0, normalize=True, value_range=(1, 3))[0].tolist() == [[0, 0, 0.5, 1, 1, 1]]
    assert make_grid(images[0, 0]).shape == (3, 1, 2) and images.flatten().tolist() == list(range(6))


def test_saving_rounds_and_clips():
    save_image(rl.tensor([[-1, 0.499, 0.501, 2]], requires_grad=True), content := io.BytesIO(), "PNG")
    assert np.array(Image.open(content))[0, :, 0].tolist() == [0, 127, 128, 255]
    with pytest.raises(TypeError, match="divide them by 255"):
        save_image(rl.full((2, 2), 200, dtype=rl.uint8), content, "PNG")


def test_files_to_and_from_tensors(tmp_path):
    image = rl.randint(256, (3, 4, 5), dtype=rl.uint8)
    vision.io.write_png(image, tmp_path / "a.png")
    assert vision.io.read_image(tmp_path / "a.png").equal(image)
    assert vision.io.decode_image(vision.io.read_file(tmp_path / "a.png"), "RGBA")[3].eq(255).all()
    (sideways := Image.Exif())[0x112] = 6
    Image.new("RGB", (5, 4)).save(tmp_path / "a.jpg", exif=sideways)
    assert vision.io.decode_image(tmp_path / "a.jpg", vision.io.ImageReadMode.GRAY, True).shape == (1, 5, 4)
    with pytest.raises(ValueError, match="only 'PIL'"):
        vision.set_image_backend("accimage")


def overlap(one, other):
    shared = np.prod((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0))
    return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)


@pytest.mark.parametrize("count", [0, 1, 600])
def test_suppression_is_the_greedy_one(count):
    random = np.random.default_rng(0)
    corners, scores, groups = random.uniform(-30, 30, (count, 2)), random.random(count), random.integers(0, 2, count)
    boxes, kept = np.hstack([corners, corners + random.uniform(5, 40, (count, 2))]), []
    for index in np.argsort(-scores):
        if all(groups[best] != groups[index] or overlap(boxes[best], boxes[index]) <= 0.3 for best in kept):
            kept.append(index)
    assert ops.batched_nms(*map(rl.tensor, (boxes, scores, groups)), 0.3).tolist() == kept


def test_box_measures_and_formats():
    boxes = rl.tensor([[0.0, 0, 2, 2], [1, 1, 3, 5]])
    rl.testing.assert_close(ops.box_iou(boxes[:1], boxes), rl.tensor([[1, 1 / 11]]))
    rl.testing.assert_close(ops.generalized_box_iou(boxes[:1], boxes), rl.tensor([[1, 1 / 11 - 4 / 15]]))
    assert (centred := ops.box_convert(boxes, "xyxy", "cxcywh"))[1].tolist() == [2, 3, 2, 4]
    assert ops.box_convert(ops.box_convert(centred, "cxcywh", "xywh"), "xywh", "xyxy").equal(boxes)
    assert ops.clip_boxes_to_image(boxes - 1, (3, 1)).tolist() == [[0, 0, 1, 1], [0, 0, 1, 3]]
    assert ops.remove_small_boxes(boxes * rl.tensor([[1], [2]]), 3).tolist() == [1]
    assert ops.box_area(rl.tensor([[0, 0, 200, 200]], dtype=rl.uint8)).item() == 40000


def test_shared_layers():
    norm, frozen, images = rl.nn.BatchNorm2d(3), ops.FrozenBatchNorm2d(3), rl.randn(400, 3, 2, 2) + 1
    norm(images)
    frozen.load_state_dict(norm.state_dict())
    rl.testing.assert_close(frozen(images), norm.eval()(images))
    scales = (ops.StochasticDepth(0.75, "row")(images) / images).flatten(1)
    assert scales.unique().tolist() == [0, 4] and scales.std(1).eq(0).all() and 0.7 < scales.mean() < 1.3


def test_the_alias_and_life_without_pillow():
    program = """
import importlib.metadata, sys, torch
assert "rushlight.vision" not in sys.modules
sys.modules["PIL"] = None
import torchvision.transforms.v2.functional as F
from torchvision.models import alexnet
from torchvision.models.resnet import Bottleneck
import torchvision
assert torchvision is torch.vision and callable(alexnet) and F.InterpolationMode.BICUBIC
assert importlib.metadata.version("torchvision") == torchvision.__version__ >= "0.9"
assert F.resize(torch.ones(1, 4, 4), 2).shape == (1, 2, 2)
F.to_pil_image(torch.ones(1, 4, 4))
"""
    done = subprocess.run([sys.executable, "-m", "rushlight", "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("pip install 'rushlight[vision]'\n")
