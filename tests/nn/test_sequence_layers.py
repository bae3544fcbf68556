"""Recurrent layers against NumPy and finite differences, and attention's masks."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import rushlight as rl
from rushlight import nn
from rushlight.nn.utils import rnn
from rushlight.nn.utils.stateless import functional_call

KINDS = {"LSTM": {}, "GRU": {}, "RNN": {"nonlinearity": "relu"}}


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def reference(kind, sequence, input_weight, weight, input_bias, bias):
    hidden = cell = np.zeros(weight.shape[1])
    for step in sequence:
        fed, recurrent = input_weight @ step + input_bias, weight @ hidden + bias
        if kind == "LSTM":
            i, f, g, o = np.split(fed + recurrent, 4)
            cell = expit(f) * cell + expit(i) * np.tanh(g)
            hidden = expit(o) * np.tanh(cell)
        elif kind == "GRU":
            r, z, _ = np.split(expit(fed + recurrent), 3)
            hidden = (1 - z) * np.tanh(np.split(fed, 3)[2] + r * np.split(recurrent, 3)[2]) + z * hidden
        else:
            hidden = np.maximum(fed + recurrent, 0)
        yield hidden


@pytest.mark.parametrize("kind", KINDS)
def test_packed_sequences_in_both_directions(kind):
    layer = getattr(nn, kind)(3, 19, bidirectional=True, dtype=rl.float64, **KINDS[kind]).requires_grad_(False)
    sequences = [rl.randn(length, 3, dtype=rl.float64) for length in (5, 7, 1, 5)]
    packed, state = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
    forward, backward = ([weight.numpy() for weight in weights] for weights in layer.all_weights)
    for number, (sequence, output) in enumerate(zip(sequences, rnn.unpack_sequence(packed))):
        ahead = list(reference(kind, sequence.numpy(), *forward))
        behind = list(reference(kind, sequence.numpy()[::-1], *backward))
        np.testing.assert_allclose(output, np.hstack([ahead, behind[::-1]]), atol=1e-12)
        np.testing.assert_allclose((state[0] if kind == "LSTM" else state)[:, number], [ahead[-1], behind[-1]])


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_of_two_orders(kind):
    layer = getattr(nn, kind)(2, 2, 2, bidirectional=True, dtype=rl.float64, **KINDS[kind])
    names = ["weight_hh_l0_reverse", "bias_hh_l1"]

    def run(input, state, *weights):
        output, last = functional_call(
            layer, dict(zip(names, weights)), (input, (state, state) if kind == "LSTM" else state)
        )
        return output, last[-1]

    operands = [rl.randn(shape, dtype=rl.float64, requires_grad=True) for shape in [(3, 2, 2), (4, 2, 2)]]
    operands += [getattr(layer, name) for name in names]
    assert rl.autograd.gradcheck(run, operands, fast_mode=True)
    assert rl.autograd.gradgradcheck(run, operands, fast_mode=True)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("steps", "batch", "size"),
    [(3, 1, 21), (3, 19, 171), (2, 1, 171), (1, 5, 9), (8, 1, 171), (8, 5, 267), (8, 50, 171)],
)
def test_small_and_large_weights_agree_with_the_composed_form(kind, steps, batch, size):
    layer = getattr(nn, kind)(3, size, bidirectional=True, dtype=rl.float64)
    input, upstream = rl.randn(steps, batch, 3, dtype=rl.float64), rl.randn(steps, batch, 2 * size, dtype=rl.float64)
    output, weights = layer(input)[0], list(layer.parameters())
    expected = list(reference(kind, input[:, -1].numpy(), *(weight.detach().numpy() for weight in weights[:4])))
    np.testing.assert_allclose(output[:, -1, :size].detach(), expected, atol=1e-12)
    with rl.no_grad():
        assert rl.equal(layer(input)[0], output)
    composed = rl.autograd.grad(output, weights, upstream, create_graph=True)
    rl.testing.assert_close(rl.autograd.grad(output, weights, upstream), composed)


@pytest.mark.host
@pytest.mark.parametrize(("steps", "batch", "size"), [(3, 101, 150), (9, 3, 150), (8, 25, 231), (8, 1, 530)])
def test_results_do_not_depend_on_the_thread_count(steps, batch, size):
    layer, input, before, results = nn.GRU(3, size), rl.randn(steps, batch, 3), rl.get_num_threads(), []
    try:
        for threads in (1, 3):
            rl.set_num_threads(threads)
            results.append(rl.autograd.grad(layer(input)[0].sum(), layer.weight_hh_l0)[0])
    finally:
        rl.set_num_threads(before)
    np.testing.assert_array_equal(*results)


def test_empty_batches_meta_tensors_and_writes_to_the_output():
    assert nn.LSTM(3, 4)(rl.ones(5, 0, 3))[0].shape == (5, 0, 4)
    assert nn.GRU(3, 4, device="meta")(rl.ones(5, 2, 3, device="meta"))[0].shape == (5, 2, 4)
    layer = nn.GRU(3, 4)
    layer(rl.ones(5, 2, 3))[0].mul_(0).sum().backward()
    assert not layer.weight_hh_l0.grad.any()


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda: nn.LSTM(3, 4)(rl.ones(5, 2, 4)), RuntimeError),
        (lambda: nn.LSTM(3, 4)(rl.ones(0, 2, 3)), RuntimeError),
        (lambda: nn.LSTM(3, 4)(rl.ones(3)), ValueError),
        (lambda: nn.LSTM(3, 4)(rl.ones(5, 2, 3), rl.ones(1, 2, 4)), RuntimeError),
        (lambda: nn.GRU(3, 4)(rl.ones(5, 2, 3), rl.ones(1, 1, 4)), RuntimeError),
        (lambda: nn.GRU(3, 4)(rl.ones(5, 2, 3), rl.ones(1, 2, 4).double()), RuntimeError),
        (lambda: nn.GRU(3, 4)(rnn.PackedSequence(rl.ones(3, 3), rl.tensor([1, 2]))), RuntimeError),
        (lambda: nn.GRU(3, 4, proj_size=2), ValueError),
        (lambda: nn.GRUCell(3, 4)(rl.ones(2, 3), rl.ones(2, 5)), RuntimeError),
        (lambda: rnn.pack_padded_sequence(rl.ones(3, 2), [1, 2]), RuntimeError),
        (lambda: rnn.pack_padded_sequence(rl.ones(3, 2), [4, 2]), RuntimeError),
        (lambda: nn.MultiheadAttention(4, 2)(*[rl.ones(3, 4)] * 3, attn_mask=rl.ones(3, 2)), RuntimeError),
        (lambda: nn.MultiheadAttention(4, 2)(*[rl.ones(3, 4)] * 3, is_causal=True), RuntimeError),
    ],
)
def test_bad_input(action, error):
    with pytest.raises(error):
        action()


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("is_float", [True, False])
def test_attention_with_a_fully_masked_query(need_weights, is_float):
    layer, input = nn.MultiheadAttention(4, 2), rl.randn(3, 4, requires_grad=True)
    hidden = np.array([[True, True, True], [False, True, False], [False, False, False]])
    bias = np.where(hidden, -np.inf, 0).astype(np.float32)
    output, weights = layer(input, input, input, None, need_weights, rl.tensor(bias if is_float else hidden))
    output[1:].sum().backward()
    assert all(each.grad.isfinite().all() for each in (input, *layer.parameters()))
    assert not output[0].any() and (weights is None or not weights[0].any())

    query, key, value = (input @ layer.in_proj_weight.T).detach().numpy().reshape(3, 3, 2, 2).transpose(1, 2, 0, 3)
    heads = softmax((query @ key.mT / np.sqrt(2) + bias)[:, 1:], -1) @ value
    expected = np.hstack(list(heads)) @ layer.out_proj.weight.detach().numpy().T
    np.testing.assert_allclose(output[1:].detach(), expected, atol=1e-5)
