"""Which operators `autocast` casts the arguments of, by name. The rest run in whatever dtype reaches them."""

from __future__ import annotations

# Sums of products, which lose little in a narrow dtype.
NARROW = frozenset(
    """
    addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d einsum inner linear lstm matmul mm multi_dot prelu
    scaled_dot_product_attention tensordot vecdot
    """.split()  # noqa: SIM905
)

# Losses, factorizations and others that need float32's range or precision.
WIDE = frozenset(
    """
    binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
    hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss

    cholesky cholesky_ex cholesky_inverse cholesky_solve cond eig eigh eigvals eigvalsh geqrf householder_product inv
    inv_ex inverse lstsq lu_solve matrix_rank orgqr ormqr pinverse qr solve svd svdvals tensorinv tensorsolve
    triangular_solve

    fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn stft

    adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d cdist fractional_max_pool2d fractional_max_pool3d grid_sample
    max_pool3d max_unpool2d max_unpool3d nanquantile polar prod quantile trace view_as_complex
    """.split()  # noqa: SIM905
)

# These need one dtype throughout. Recurrent layers take that of their input, and the others float32 if it is there.
AS_INPUT = frozenset(["gru", "gru_cell", "lstm_cell", "rnn_relu", "rnn_relu_cell", "rnn_tanh", "rnn_tanh_cell"])
WIDEST = frozenset(["index_copy"])
