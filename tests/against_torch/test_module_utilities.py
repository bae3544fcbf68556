"""`nn.utils` and the order and arguments of hooks, beside PyTorch's."""

import importlib

import numpy as np
import pytest
import torch
from layer_comparison import compare_layer, floats

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Full backward hook")


def prune(nn):
    return importlib.import_module(f"{nn.__name__}.utils.prune")


def pruned_in_turn(nn):
    layer = prune(nn).ln_structured(nn.Linear(5, 6), "weight", 1, 2, 0)
    prune(nn).random_structured(layer, "weight", 0.3, dim=1)
    prune(nn).l1_unstructured(layer, "weight", amount=0.25)
    return prune(nn).remove(prune(nn).random_unstructured(layer, "bias", 2), "bias")


def pruned_together(nn):
    model = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3))
    prune(nn).global_unstructured([(layer, "weight") for layer in model], prune(nn).L1Unstructured, amount=0.4)
    return model


def fused(nn):
    norm = nn.BatchNorm1d(4)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return nn.utils.fuse_conv_bn_eval(nn.ConvTranspose1d(3, 4, 2).eval(), norm.eval(), transpose=True)


def orthogonal(*sizes, **options):
    def build(nn):
        layer = nn.utils.parametrizations.orthogonal(nn.Linear(*sizes), **options)
        layer.parametrizations.weight.original.data.tril_().sub_(0.1)
        return layer

    return build


BUILDERS = {
    "weight_norm": lambda nn: nn.utils.weight_norm(nn.Conv1d(3, 4, 2)),
    "whole weight_norm": lambda nn: nn.utils.weight_norm(nn.Linear(5, 4), dim=None),
    "remove_weight_norm": lambda nn: nn.utils.remove_weight_norm(nn.utils.weight_norm(nn.Linear(5, 4), dim=1)),
    "recurrent weight_norm": lambda nn: nn.utils.weight_norm(nn.GRU(5, 4), "weight_hh_l0"),
    "spectral_norm": lambda nn: nn.utils.spectral_norm(nn.ConvTranspose1d(3, 4, 2), n_power_iterations=2),
    "remove_spectral_norm": lambda nn: nn.utils.remove_spectral_norm(nn.utils.spectral_norm(nn.Linear(5, 4))),
    "parametrized weight_norm": lambda nn: nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 2), dim=2),
    "parametrized spectral_norm": lambda nn: nn.utils.parametrizations.spectral_norm(nn.Linear(5, 4)),
    "parametrize": lambda nn: nn.utils.parametrize.register_parametrization(nn.Linear(5, 4), "bias", nn.Tanh()),
    "square orthogonal": orthogonal(5, 5),
    "wide orthogonal": orthogonal(5, 3),
    "cayley": orthogonal(5, 7, orthogonal_map="cayley"),
    "householder": orthogonal(5, 7, use_trivialization=False),
    "pruned in turn": pruned_in_turn,
    "pruned together": pruned_together,
    "fusion": fused,
}


@pytest.mark.parametrize("name", BUILDERS)
def test_reparametrized_layer(name):
    compare_layer(BUILDERS[name], floats(2, 3, 5))


@pytest.mark.parametrize("order", [2, 1, "inf"])
def test_clipping(order):
    def clipped(library, layer, input):
        layer(input).square().sum().backward()
        return library.nn.utils.clip_grad_norm_(layer.parameters(), 0.5, order)

    compare_layer(lambda nn: nn.Linear(5, 4), floats(3, 5), call=clipped)


@pytest.mark.parametrize("input_needs_gradient", [True, False])
def test_hooks_see_the_same(input_needs_gradient):
    def events(library):
        library.manual_seed(0)
        model, seen = library.nn.Sequential(library.nn.Linear(3, 2), library.nn.Tanh()), []

        def watcher(label):
            def watch(module, *groups):
                tensors = [each for group in groups for each in (group if isinstance(group, tuple) else [group])]
                sums = [None if each is None else round(each.sum().item(), 3) for each in tensors]
                seen.append((label, type(module).__name__, sums))

            return watch

        for module in model.modules():
            for kind in ("forward_pre", "forward", "full_backward_pre", "full_backward"):
                getattr(module, f"register_{kind}_hook")(watcher(kind))
                getattr(module, f"register_{kind}_hook")(watcher(f"first {kind}"), prepend=True)
        with library.nn.modules.module.register_module_forward_hook(watcher("global")):
            model(library.tensor(floats(4, 3), requires_grad=input_needs_gradient)).sum().backward()
        return seen

    assert events(rushlight) == events(torch)


def test_padding_sequences():
    def padded(library):
        rnn, sequences = library.nn.utils.rnn, [library.tensor(floats(length, 2)) for length in (2, 4, 1)]
        packed = rnn.pack_sequence(sequences, enforce_sorted=False)
        return [rnn.pad_sequence(sequences, False, -1, "left"), *packed, *rnn.unpack_sequence(packed)]

    for ours, theirs in zip(padded(rushlight), padded(torch), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
