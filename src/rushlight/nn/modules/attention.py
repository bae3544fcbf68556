"""Attention with several heads."""

from __future__ import annotations

from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.linear import NonDynamicallyQuantizableLinear
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.ops.creation import empty

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Scaled dot-product attention in `num_heads` learnt subspaces (Vaswani et al., 2017).

    Inputs are [length, batch, size], [batch, length, size] with `batch_first`, or [length, size]. Keys and values have
    the sizes `kdim` and `vdim`, by default `embed_dim`. `add_bias_kv` appends a learnt key and value, and
    `add_zero_attn` a pair of zeros.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be greater than 0, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim must be divisible by num_heads, got {embed_dim} and {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = is_joint = self.kdim == self.vdim == embed_dim

        def parameter(is_present: bool, *shape: int) -> Parameter | None:
            return Parameter(empty(shape, device=device, dtype=dtype)) if is_present else None

        self.register_parameter("in_proj_weight", parameter(is_joint, 3 * embed_dim, embed_dim))
        for role, size in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            self.register_parameter(f"{role}_proj_weight", parameter(not is_joint, embed_dim, size))
        self.register_parameter("in_proj_bias", parameter(bias, 3 * embed_dim))
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = (parameter(add_bias_kv, 1, 1, embed_dim) for _ in "kv")
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for reset, parameters in (
            (init.xavier_uniform_, [self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]),
            (init.zeros_, [self.in_proj_bias, self.out_proj.bias]),
            (init.xavier_normal_, [self.bias_k, self.bias_v]),
        ):
            for parameter in parameters:
                if parameter is not None:
                    reset(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and, at some cost in time and memory, the attention weights.

        `key_padding_mask` is [batch, keys], and `attn_mask` is [queries, keys] or [batch * heads, queries, keys]. True
        hides a key, and a float is added to its score. A query with every key hidden attends to nothing. `is_causal`
        promises that `attn_mask` is the causal mask.
        """
        is_separate, projection = not self._qkv_same_embed_dim, self.out_proj
        q, k, v = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight) if is_separate else (None, None, None)
        return F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, self.in_proj_weight, self.in_proj_bias, self.bias_k,
            self.bias_v, self.add_zero_attn, self.dropout, projection.weight, projection.bias, self.training,
            key_padding_mask, need_weights, attn_mask, is_separate, q, k, v,
            average_attn_weights=average_attn_weights, is_causal=is_causal, batch_first=self.batch_first,
        )  # fmt: skip
