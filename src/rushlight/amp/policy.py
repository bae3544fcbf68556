"""Which operators `autocast` casts the arguments of, by name. The rest run in whatever dtype reaches them."""

from __future__ import annotations

from typing import NamedTuple


class Policy(NamedTuple):
    narrow: frozenset[str]  # sums of products, which lose little in a narrow dtype
    wide: frozenset[str]  # losses and others that need float32's range or precision
    widest: frozenset[str]  # these need one dtype throughout, and take float32 if it is there
    as_input: frozenset[str] = frozenset()  # and these that of their first operand


def _names(*lists: str) -> frozenset[str]:
    return frozenset(" ".join(lists).split())


_PRODUCTS = """
    addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    einsum linear lstm matmul mm multi_dot prelu scaled_dot_product_attention vecdot
"""
_RECURRENT = "gru gru_cell lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell"
_LOSSES = """
    binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss hinge_embedding_loss huber_loss
    kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss poisson_nll_loss
    smooth_l1_loss soft_margin_loss triplet_margin_loss
"""
_WIDE_ON_CPU = """
    binary_cross_entropy

    cholesky cholesky_ex cholesky_inverse cholesky_solve cond eig eigh eigvals eigvalsh geqrf householder_product inv
    inv_ex inverse lstsq lu_solve matrix_rank orgqr ormqr pinverse qr solve svd svdvals tensorinv tensorsolve
    triangular_solve

    fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn stft

    adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d cdist fractional_max_pool2d fractional_max_pool3d grid_sample
    max_pool3d max_unpool2d max_unpool3d nanquantile polar prod quantile trace view_as_complex
"""
_WIDE_ON_GPU = """
    acos asin cosh erfinv exp expm1 log log10 log1p log2 pow reciprocal rsqrt sinh softplus square tan

    cdist cosine_similarity cumprod cumsum dist logsumexp matrix_norm norm normalize pdist prod renorm sum vector_norm

    group_norm interpolate layer_norm log_softmax rms_norm softmax softmin
"""

POLICIES = {
    "cpu": Policy(
        _names(_PRODUCTS, "inner tensordot"), _names(_LOSSES, _WIDE_ON_CPU), _names("index_copy"), _names(_RECURRENT)
    ),
    "cuda": Policy(
        _names(_PRODUCTS, _RECURRENT, "addmv addr conv_tbc convolution mv"),
        _names(_LOSSES, _WIDE_ON_GPU),
        _names("addcdiv addcmul atan2 bilinear cross dot grid_sample index_put inner scatter_add tensordot vdot"),
    ),
}
