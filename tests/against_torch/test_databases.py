"""The layer and optimizer cases that PyTorch's wheel carries for its own tests, run in both libraries."""

import re

import numpy as np
import pytest
import torch
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("ignore")
MOST_CASES = 24
# TransformerEncoder's cases hold layers, Muon rounds to bfloat16, and SparseAdam takes sparse gradients. All three are
# compared elsewhere.
LAYERS = [entry for entry in module_db if entry.module_cls is not torch.nn.TransformerEncoder]
OPTIMIZERS = [entry for entry in optim_db if entry.optim_cls not in (torch.optim.Muon, torch.optim.SparseAdam)]


def carried(value, library, seen):
    """A copy of an argument for a library. `seen` gathers the tensors, so that one given twice stays one."""
    if isinstance(value, torch.Tensor):
        if id(value) not in seen:
            seen[id(value)] = library.tensor(value.detach().numpy().copy(), requires_grad=value.requires_grad)
        return seen[id(value)]
    if isinstance(value, torch.dtype):
        return getattr(library, str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return library.nn.utils.rnn.PackedSequence(*carried(tuple(value), library, seen))
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(carried(each, library, seen) for each in value)
    if isinstance(value, dict):
        return {key: carried(each, library, seen) for key, each in value.items()}
    return getattr(library.nn.functional, value.__name__) if callable(value) else value


def tensors_in(value):
    if isinstance(value, (list, tuple)):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [] if value is None else [value]


def assert_same(ours, theirs, label, tolerance):
    assert len(ours) == len(theirs), label
    for found, wanted in zip(ours, theirs):
        found, wanted = found.detach().numpy(), wanted.detach().numpy()
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance * scale, err_msg=label, strict=True)


def run_layer(library, name, case, training):
    """Outputs, gradients and state after one call of a layer whose weights come from one seed."""
    library.manual_seed(0)
    args, kwargs = carried((case.constructor_input.args, case.constructor_input.kwargs), library, {})
    layer = getattr(library.nn, name)(*args, **kwargs).double().train(training)
    for each in layer.modules():  # dropout masks differ
        if isinstance(each, (library.nn.Dropout, library.nn.MultiheadAttention, library.nn.RNNBase)):
            each.p = each.dropout = 0.0
    args, kwargs = carried((case.forward_input.args, case.forward_input.kwargs), library, inputs := {})
    outputs = tensors_in(layer(*args, **kwargs))
    leaves = [each for each in (*inputs.values(), *layer.parameters()) if each.requires_grad]
    terms = [(each * library.arange(each.numel()).double().cos().view(each.shape)).sum() for each in outputs]
    total = sum(terms)
    gradients = library.autograd.grad(total, leaves, materialize_grads=True) if total.requires_grad else ()
    return [*outputs, *gradients, *layer.state_dict().values()]


@pytest.mark.parametrize("entry", LAYERS, ids=lambda entry: entry.module_cls.__name__)
def test_layer(entry):
    name = entry.module_cls.__name__
    for training in (True, False) if entry.train_and_eval_differ else (True,):
        torch.manual_seed(0)
        cases = entry.module_inputs_func(entry, "cpu", torch.float64, requires_grad=True, training=training)
        for case in cases[:: 1 + len(cases) // MOST_CASES]:
            ours, theirs = (run_layer(library, name, case, training) for library in (rl, torch))
            assert_same(ours, theirs, case.desc, 1e-5)


def run_optimizer(library, name, options):
    random = np.random.default_rng(0)
    parameters = [library.tensor(random.normal(size=(3, width)), requires_grad=True) for width in (2, 19)]
    optimizer = getattr(library.optim, name)(parameters, **carried(options, library, {}))

    def closure():
        optimizer.zero_grad()
        loss = sum((each - 0.5).cosh().sum() for each in parameters)
        loss.backward()
        return loss

    for _ in range(4):
        optimizer.step(closure)
    return parameters


@pytest.mark.parametrize("entry", OPTIMIZERS, ids=lambda entry: entry.optim_cls.__name__)
def test_optimizer(entry):
    name = entry.optim_cls.__name__
    for case in entry.optim_inputs_func(device="cpu"):
        ours, theirs = (run_optimizer(library, name, case.kwargs) for library in (rl, torch))
        assert_same(ours, theirs, case.desc, 1e-6)


@pytest.mark.parametrize("entry", OPTIMIZERS, ids=lambda entry: entry.optim_cls.__name__)
def test_bad_optimizer_settings(entry):
    for bad in entry.optim_error_inputs_func(device="cpu", dtype=torch.float32):
        # Here a rate or a beta may be a tensor with any other settings.
        is_allowed = issubclass(bad.error_type, Warning) or re.search("as a Tensor|both Tensors", bad.error_regex)
        if bad.error_on.name == "CONSTRUCTION_ERROR" and not is_allowed:
            case = bad.optimizer_error_input
            parameters, options = carried((case.params, case.kwargs), rl, {})
            with pytest.raises(bad.error_type):
                getattr(rl.optim, entry.optim_cls.__name__)(
                    [rl.ones(2, 2, requires_grad=True)] if parameters is None else parameters, **options
                )
