"""Compares a layer with PyTorch's: repr, state-dict keys, initial weights from one seed, outputs and gradients."""

import numpy as np
import torch

import rushlight


def floats(*shape):
    """A seeded float32 input, which gets a gradient."""
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(np.float32)


class Constant:
    """Wraps a float array that is to get no gradient, such as a mask."""

    def __init__(self, array):
        self.array = array


def _converted(library, value, leaves):
    if isinstance(value, Constant):
        return library.tensor(value.array)
    if isinstance(value, np.ndarray):
        if id(value) not in leaves:  # one array given twice is one tensor
            leaves[id(value)] = library.tensor(value, requires_grad=value.dtype.kind == "f")
        return leaves[id(value)]
    if isinstance(value, (tuple, list)):
        return type(value)(_converted(library, each, leaves) for each in value)
    return value


def _tensors(library, result):
    if isinstance(result, (tuple, list)):
        return [tensor for each in result for tensor in _tensors(library, each)]
    return [result] if isinstance(result, library.Tensor) else []


def _observed(library, build, call, args, kwargs):
    library.manual_seed(0)
    layer, leaves = build(library.nn), {}
    args, values = _converted(library, (args, tuple(kwargs.values())), leaves)
    kwargs, before = dict(zip(kwargs, values)), repr(layer)
    outputs = _tensors(library, call(library, layer, *args, **kwargs) if call else layer(*args, **kwargs))
    terms = [(each * library.tensor(floats(*each.shape)).cos()).sum() for each in outputs if each.requires_grad]
    if terms:
        sum(terms).backward()
    tensors = {
        **{f"state {name}": tensor for name, tensor in layer.state_dict().items()},
        **{f"output {number}": tensor for number, tensor in enumerate(outputs)},
        **{f"gradient of {name}": parameter.grad for name, parameter in layer.named_parameters()},
        **{f"gradient of input {number}": leaf.grad for number, leaf in enumerate(leaves.values())},
    }
    return (before, repr(layer)), {name: each.detach().numpy() for name, each in tensors.items() if each is not None}


def compare_layer(build, *args, call=None, tolerance=1e-4, **kwargs):
    """`build(nn)` makes the layer. It is called on the arguments, whose arrays become tensors, unless there is a
    `call(library, layer, *args, **kwargs)` to do that.
    """
    (text, ours), (wanted_text, theirs) = (_observed(each, build, call, args, kwargs) for each in (rushlight, torch))
    assert text == wanted_text
    assert list(ours) == list(theirs)
    for name, wanted in theirs.items():
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(
            ours[name], wanted, rtol=tolerance, atol=tolerance * scale, err_msg=name, strict=True
        )
