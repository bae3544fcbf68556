"""Rarely used functions, each as one expression that both libraries evaluate."""

import numpy as np
import pytest
import torch

import rushlight as rl

EXPRESSIONS = """
lib.binary_cross_entropy_with_logits(a, b.sigmoid(), b[0], a[0], 0); lib.cosine_embedding_loss(a, b, signs, 0.1, 2)
lib.hinge_embedding_loss(a[:, 0], signs, 0.5); lib.kl_div(a, b.abs()); lib.kl_div(a, b, 2, log_target=True)
lib.margin_ranking_loss(a[:, 0], b[:, 0], signs, 0.2, 0); lib.poisson_nll_loss(a, b.abs(), True, True, 1e-8, 1)
lib.triplet_margin_loss(a, b, -a, 1.0, 1.0, 1e-6, True, 2)
lib.ctc_loss(image[0].log_softmax(2), lib.ones(3, 2).long(), [4] * 3, [1, 2, 1], 0, 2)
lib.grid_sampler(image, image[..., :2], 0, 1, True); lib.grid_sampler_2d(image, image[..., :2], 2, 2, False)
lib.affine_grid_generator(image[:, :2, 0, :3], (2, 1, 3, 3), True); lib.native_channel_shuffle(image, 2)
lib.native_layer_norm(image, (4,), a[0], None, 1e-3); lib.native_group_norm(image, a[0], b[0], 2, 4, 12, 2, 1e-3)
lib.native_batch_norm(image, a[0], b[0], None, None, True, 0.1, 1e-3); lib.native_dropout(a, 0.5, False)
lib.native_batch_norm(image, None, None, a[0], b[0].abs(), False, 0.1, 1e-3); lib.native_dropout(a, 1.0, True)
lib.norm_except_dim(image, 2, 1); lib.norm_except_dim(a[0]); lib.norm_except_dim(a, 1, -1)
lib.frobenius_norm(image, (1, 3), True); lib.nuclear_norm(a); lib.conv_tbc(image[0], image[1, :2].mT, a[:, 0], 1)
lib.empty_permuted((2, 3, 4), (2, 0, 1)).stride(); a.unsafe_split(2, 1); lib.unsafe_chunk(a, 2); a.resize(2, 6)
lib.t_copy(a); lib.slice_copy(a, 1, 1, None, 2); lib.unbind_copy(a, 1); lib.expand_copy(a, (2, 3, 4)).stride()
lib.sym_max(3, 2.0); lib.sym_min(1, 2); lib.sym_int(-2.5); lib.FloatTensor.abs(a); lib.get_device(a)
lib.get_device_module("cpu").device_count(); lib.Storage(3).size()
lib.lobpcg(definite, 3)[0]; lib.lobpcg(definite, 2, largest=False, tol=1e-12)[1].abs()
lib.lobpcg(definite, 2, definite[0].diag().diag().expand(2, -1, -1), tol=1e-12)[1].abs()
lib.lobpcg(definite.requires_grad_(), 2)[0]
lib.nn.LinearCrossEntropyLoss(4, 5, out_features=(2,), bias=True)(a.float(), lib.eye(3, 2).long())
lib.frexp(a, out=(lib.empty(0).double(), lib.empty(0).int())).exponent; lib.functional.einsum("ij->j", a)
a.t().dim_order(ambiguity_check=True); image.dim_order(ambiguity_check=[lib.contiguous_format, lib.channels_last])
isinstance(a, lib.cuda.DoubleTensor); lib.cuda.LongTensor; lib.backends.cuda.flash_sdp_enabled()
a.t().scatter(0, lib.eye(3).long(), 1.0).view(-1); a.t().index_add(0, lib.tensor([1]), b.t()[:1]).view(-1)
a.t().scatter_reduce(0, lib.eye(3).long(), b.t(), "mean").view(-1); a.t().renorm(2, 0, 1).view(-1)
lib.nn.functional.scaled_dot_product_attention(*[image.permute(1, 2, 3, 0)] * 3).view(-1)
"""
WINDOWS = {
    **dict.fromkeys(("bartlett", "blackman", "cosine", "hamming", "hann", "nuttall"), ""),
    "exponential": "tau=2.0",
    "gaussian": "std=1.5",
    "general_cosine": "a=[0.5, 0.3, 0.1]",
    "general_hamming": "alpha=0.6",
    "kaiser": "beta=3.0",
}
CASES = [
    *EXPRESSIONS.strip().replace("\n", "; ").split("; "),
    *(
        f"[lib.signal.windows.{name}(n, sym=sym, {options}) for n in (0, 1, 2, 7) for sym in (True, False)]"
        for name, options in WINDOWS.items()
    ),
    "[lib.signal.windows.exponential(n, center=1.5, sym=False) for n in (0, 1, 6)]",
]


def evaluate(expression, lib):
    lib.manual_seed(0)
    numbers = np.random.default_rng(0)
    shapes = {"a": (3, 4), "b": (3, 4), "image": (2, 4, 3, 4), "root": (2, 30, 60)}
    names = {name: lib.tensor(numbers.normal(size=shape)) for name, shape in shapes.items()}
    names.update(lib=lib, signs=lib.tensor([1.0, -1, 1]).double(), definite=names["root"] @ names["root"].mT)
    return eval(expression, names)


def assert_same(ours, theirs):
    if isinstance(theirs, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(
            torch.from_numpy(ours.numpy(force=True)), theirs, rtol=1e-5, atol=1e-6, equal_nan=True
        )
    else:
        assert repr(ours) == repr(theirs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", CASES)
def test_expression(expression):
    assert_same(evaluate(expression, rl), evaluate(expression, torch))


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "min"])
@pytest.mark.parametrize("initial", [None, 0.5])
@pytest.mark.parametrize(
    "segments", ["lengths=lib.tensor([1, 0, 2])", "offsets=lib.tensor([[0, 1, 4], [0, 2, 2], [1, 3, 4]]), axis=1"]
)
def test_segment_reduce(reduce, initial, segments):
    result = f"lib.segment_reduce(a.requires_grad_(), {reduce!r}, {segments}, initial={initial})"
    test_expression(f"(result := {result}), lib.autograd.grad(result, a, lib.ones_like(result))")
