"""The gradient graphs, run in ONNX Runtime, against eager mode's backward pass."""

import pytest
from onnx_cases import IMAGES, LAYERS, SEQUENCES, Applied

import rushlight as torch
from rushlight.core.trees import leaves
from rushlight.ortmodule import ORTModule


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("ORTMODULE_FALLBACK_POLICY", "FALLBACK_DISABLE")


def results_and_gradients(model, shape):
    torch.manual_seed(1)
    x = torch.randn(shape, requires_grad=True)
    results = [each for each in leaves(model(x)) if isinstance(each, torch.Tensor)]
    loss = sum((each * torch.randn(each.shape)).sum() for each in results if each.requires_grad)
    sources = [x, *model.parameters()]
    return results, torch.autograd.grad(loss, sources, materialize_grads=True) if torch.is_tensor(loss) else ()


def check(model, shapes):
    """The second shape makes the sizes dynamic, and the third reuses those graphs."""
    wrapped = ORTModule(model, engine="onnxruntime")
    for shape in shapes:
        found, expected = (results_and_gradients(each, shape) for each in (wrapped, model))
        torch.testing.assert_close(found[0], expected[0], rtol=1e-4, atol=2e-5)
        torch.testing.assert_close(found[1], expected[1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", sorted(SEQUENCES.keys() - {"masks", "floor_divide"}))
def test_sequences(name):
    check(Applied(SEQUENCES[name]), [(3, 5, 6), (2, 8, 6), (4, 3, 6)])


@pytest.mark.parametrize("name", sorted(IMAGES.keys() - {"sampling"}))
def test_images(name):
    check(Applied(IMAGES[name]), [(2, 4, 9, 10), (3, 4, 12, 7), (1, 4, 8, 20)])


@pytest.mark.parametrize("order", [-2, -0.5, 0.5, 3])
def test_norms_at_zeros_and_extremes(order):
    model = Applied(lambda x: torch.linalg.norm(x, order, -1))
    x = torch.tensor([[1.0, -2, 3], [0, 2, -1], [0, 0, 0], [1e-14, 1, 2], [1e20, 1, 2]], requires_grad=True)
    found, expected = (each(x) for each in (ORTModule(model, engine="onnxruntime"), model))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in (found, expected)))


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    check(LAYERS[name](), [(3, 5, 6), (2, 8, 6), (4, 3, 6)])
