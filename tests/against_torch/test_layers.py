"""Linear, convolutional, lazy, recurrent and attention layers, containers and initialisers beside PyTorch's."""

import functools
from collections import OrderedDict

import numpy as np
import pytest
import torch
from layer_comparison import Constant, compare_layer, floats

import rushlight


def case(name, settings, options, *args, **kwargs):
    comparison = functools.partial(compare_layer, lambda nn: getattr(nn, name)(*settings, **options), *args, **kwargs)
    return pytest.param(comparison, id=f"{name}-{'-'.join([*options, *kwargs])}")


def packed(library, layer, input, *state):
    rnn = library.nn.utils.rnn
    output, state = layer(rnn.pack_padded_sequence(input, [2, 5, 1, 4], layer.batch_first, False), *state)
    return output, state, rnn.pad_packed_sequence(output, layer.batch_first, 0.5, 6)


def penalised(library, layer, input):
    return library.autograd.grad(layer(input)[0].square().sum(), input, create_graph=True)


deep = {"num_layers": 2, "bidirectional": True}
tokens, memory = floats(5, 3, 8), floats(4, 3, 8)
causal, padding = np.triu(np.ones((5, 5), bool), 1), np.arange(5) >= np.array([[5], [2], [4]])
penalties = Constant(floats(4, 5))
still = {"dim_feedforward": 12, "dropout": 0.0}

CASES = [
    case("Identity", [3], {}, floats(2, 3)),
    case("Linear", [5, 3], {}, floats(2, 4, 5)),
    case("Linear", [5, 3], {"bias": False}, floats(5)),
    case("Bilinear", [3, 4, 2], {}, floats(5, 3), floats(5, 4)),
    case("Flatten", [], {}, floats(2, 3, 4)),
    case("Unflatten", [1, (2, -1)], {}, floats(2, 6)),
    case("Conv1d", [4, 6, 3], {"stride": 2, "padding": 1, "groups": 2}, floats(2, 4, 9)),
    case("Conv1d", [2, 3, 4], {"padding": "same", "padding_mode": "circular"}, floats(2, 9)),
    case("Conv2d", [2, 3, (3, 2)], {"padding": "same", "dilation": 2, "bias": False}, floats(2, 2, 7, 6)),
    case("Conv2d", [2, 3, 3], {"padding": (1, 2), "padding_mode": "reflect"}, floats(2, 2, 7, 6)),
    case("Conv3d", [2, 3, 2], {"padding": "valid", "padding_mode": "replicate"}, floats(1, 2, 3, 4, 5)),
    case("ConvTranspose1d", [4, 6, 3], {"stride": 2, "output_padding": 1, "groups": 2}, floats(2, 4, 5)),
    case("ConvTranspose2d", [2, 3, 3], {"stride": 3, "padding": 1}, floats(2, 2, 4, 3), output_size=[12, 8]),
    case("ConvTranspose3d", [2, 1, 2], {"dilation": 2}, floats(2, 2, 3, 2)),
    case("LazyLinear", [3], {}, floats(2, 5)),
    case("LazyConv2d", [4, 3], {"groups": 2}, floats(2, 6, 5, 5)),
    case("LazyConvTranspose1d", [4, 3], {"bias": False}, floats(3, 5)),
    case("LazyBatchNorm1d", [], {}, floats(6, 3)),
    case("LazyInstanceNorm1d", [], {}, floats(2, 3, 5)),
    case("RNN", [8, 7], deep, tokens, floats(4, 3, 7)),
    case("RNN", [8, 7], {"nonlinearity": "relu", "bias": False}, floats(5, 8)),
    case("GRU", [8, 19], {**deep, "batch_first": True}, tokens),
    case("GRU", [8, 7], deep, floats(5, 4, 8), floats(4, 4, 7), call=packed),
    case("GRU", [8, 7], {"num_layers": 2}, tokens, call=penalised),
    case("LSTM", [8, 19], deep, tokens, (floats(4, 3, 19), floats(4, 3, 19) * 2)),
    case("LSTM", [8, 7], {"bias": False}, floats(5, 8), (floats(1, 7), -floats(1, 7))),
    case("LSTM", [8, 7], {**deep, "proj_size": 3}, tokens),
    case("LSTM", [8, 7], {**deep, "batch_first": True}, floats(4, 5, 8), call=packed),
    case("LSTM", [8, 7], deep, tokens, call=penalised),
    case("LSTM", [8, 150], {}, floats(3, 101, 8)),
    case("RNNCell", [8, 7], {"nonlinearity": "relu"}, floats(3, 8), floats(3, 7)),
    case("GRUCell", [8, 7], {}, floats(8)),
    case("LSTMCell", [8, 7], {}, floats(3, 8), (floats(3, 7), -floats(3, 7))),
    case("LSTMCell", [8, 7], {"bias": False}, floats(8)),
    case("MultiheadAttention", [8, 2], {}, tokens, tokens, tokens, attn_mask=causal, key_padding_mask=padding),
    case("MultiheadAttention", [8, 2], {}, tokens, memory, memory, attn_mask=floats(6, 5, 4), need_weights=False),
    case("MultiheadAttention", [8, 2], {"batch_first": True}, tokens, tokens, tokens, average_attn_weights=False),
    case("MultiheadAttention", [8, 2], {"bias": False}, *[floats(5, 8)] * 3, key_padding_mask=padding[1]),
    case(
        "MultiheadAttention", [8, 4], {"kdim": 3, "vdim": 6, "add_bias_kv": True, "add_zero_attn": True},
        tokens, floats(5, 3, 3), floats(5, 3, 6), key_padding_mask=padding,
    ),
    case("TransformerEncoderLayer", [8, 2], {**still, "activation": "gelu"}, tokens, causal, is_causal=True),
    case("TransformerDecoderLayer", [8, 2], {**still, "norm_first": True}, memory, tokens, None, penalties),
    case("Transformer", [8, 2, 2, 2], still, tokens, -tokens, tgt_mask=causal, src_key_padding_mask=padding),
    case("Transformer", [8, 2, 1, 1], {**still, "batch_first": True, "bias": False}, tokens, floats(5, 2, 8)),
]  # fmt: skip


@pytest.mark.parametrize("comparison", CASES)
def test_layer(comparison):
    comparison()


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize("mask", [padding, np.roll(padding, 1, 1), Constant(np.where(padding, -np.inf, 0).astype("f"))])
@pytest.mark.parametrize("options", [{}, {"nhead": 1}, {"norm_first": True}, {"bias": False}, {"activation": "gelu"}])
@pytest.mark.filterwarnings("ignore")
def test_an_encoder_clears_padding_where_pytorch_does(options, mask, records):
    def build(nn):
        layer = nn.TransformerEncoderLayer(8, **{"nhead": 2, "batch_first": True, **still, **options})
        return nn.TransformerEncoder(layer, 2, nn.Linear(8, 8)).eval()

    def call(library, layer, input, mask):
        with library.set_grad_enabled(records):
            return layer(input, src_key_padding_mask=mask)

    compare_layer(build, floats(3, 5, 8), mask, call=call)


def test_containers():
    def build(nn):
        weight = nn.Linear(2, 3).weight
        return nn.ModuleDict({
            "list": nn.ModuleList([nn.ReLU(), nn.Linear(2, 2), nn.Linear(2, 2), nn.ModuleList()]),
            "named": nn.Sequential(OrderedDict(first=nn.Linear(2, 3), second=nn.Sequential(nn.Tanh()))),
            "weights": nn.ParameterList([weight, weight.detach() * 2, "text"]),
            "table": nn.ParameterDict({"b": weight, "a": weight.detach()[0]}),
        })  # fmt: skip

    compare_layer(build, floats(4, 2), call=lambda library, layer, input: layer["named"](input))


@pytest.mark.parametrize(
    ("name", "shape", "arguments"),
    [
        ("uniform_", (5, 7), (-2, 3)), ("normal_", (5, 7), (1, 2)), ("trunc_normal_", (5, 7), (0, 0.02)),
        ("trunc_normal_", (5, 7), (0, 1, -1, 0.5)), ("trunc_normal_", (5, 7), (0, 1, 1.5, 2)),
        ("constant_", (3,), (0.5,)), ("eye_", (3, 5), ()), ("dirac_", (6, 2, 3, 4), (2,)),
        ("xavier_uniform_", (5, 3, 2), (2,)), ("xavier_normal_", (5, 7), ()), ("kaiming_uniform_", (5, 7), (0.2,)),
        ("kaiming_normal_", (5, 3, 3), (0, "fan_out", "relu")), ("orthogonal_", (3, 4, 2), (2,)),
        ("orthogonal_", (7, 3), ()), ("sparse_", (7, 4), (0.4,)),
    ],
)  # fmt: skip
def test_initialiser(name, shape, arguments):
    def filled(library):
        library.manual_seed(1)
        return getattr(library.nn.init, name)(library.nn.Parameter(library.empty(shape)), *arguments).detach().numpy()

    np.testing.assert_allclose(filled(rushlight), filled(torch), rtol=1e-4, atol=1e-5)
