"""Each program is exported at one size, and ONNX Runtime must agree with eager mode at two others."""

import onnx
import pytest
from onnx_cases import IMAGES, LAYERS, SEQUENCES

import rushlight as torch
from rushlight.core.trees import leaves

pytestmark = pytest.mark.filterwarnings("ignore:.*holds only for")


def check(model, shapes, dynamic, opset):
    torch.manual_seed(0)
    traced, *others = (torch.randn(shape) for shape in shapes)
    program = torch.onnx.export(model, (traced,), dynamic_shapes=[dynamic], opset_version=opset)
    onnx.checker.check_model(program.model_proto, full_check=True)
    for x in (traced, *others):
        with torch.no_grad():
            expected = [torch.as_tensor(each) for each in leaves(model(x))]
        torch.testing.assert_close(program(x), expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences(name, opset):
    check(SEQUENCES[name], [(3, 5, 6), (2, 8, 6), (4, 3, 6)], {0: "batch", 1: "length"}, opset)


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("name", IMAGES)
def test_images(name, opset):
    check(IMAGES[name], [(2, 4, 9, 10), (1, 4, 12, 7), (3, 4, 8, 20)], {0: "batch", 2: "height", 3: "width"}, opset)


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, opset):
    check(LAYERS[name]().eval(), [(3, 5, 6), (2, 8, 6), (4, 3, 6)], {0: "batch", 1: "length"}, opset)
