"""Vision transformers (Dosovitskiy et al., 2020)."""

from __future__ import annotations

import functools
import re
from collections import OrderedDict
from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.vision.models.zoo import State, WeightsEnum, builder, imagenet
from rushlight.vision.ops.misc import MLP, LayerType

__all__ = [
    "ViT_B_16_Weights", "ViT_B_32_Weights", "ViT_H_14_Weights", "ViT_L_16_Weights", "ViT_L_32_Weights",
    "VisionTransformer", "vit_b_16", "vit_b_32", "vit_h_14", "vit_l_16", "vit_l_32",
]  # fmt: skip

_BASE = {"num_layers": 12, "num_heads": 12, "hidden_dim": 768, "mlp_dim": 3072}
_LARGE = {"num_layers": 24, "num_heads": 16, "hidden_dim": 1024, "mlp_dim": 4096}
_HUGE = {"num_layers": 32, "num_heads": 16, "hidden_dim": 1280, "mlp_dim": 5120}
_NORM = functools.partial(nn.LayerNorm, eps=1e-6)


class EncoderBlock(nn.Module):
    """Self-attention and then a perceptron, each normalised first and added to its input."""

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: LayerType = _NORM,
    ) -> None:
        super().__init__()
        self.num_heads, self.ln_1 = num_heads, norm_layer(hidden_dim)
        self.self_attention = nn.MultiheadAttention(hidden_dim, num_heads, attention_dropout, batch_first=True)
        self.dropout, self.ln_2 = nn.Dropout(dropout), norm_layer(hidden_dim)
        self.mlp = MLP(hidden_dim, [mlp_dim, hidden_dim], activation_layer=nn.GELU, dropout=dropout)
        for linear in (self.mlp[0], self.mlp[3]):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.normal_(linear.bias, std=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        tokens = self.ln_1(input)
        tokens = input + self.dropout(self.self_attention(tokens, tokens, tokens, need_weights=False)[0])
        return tokens + self.mlp(self.ln_2(tokens))


class Encoder(nn.Module):
    """Adds learnt positions to tokens of shape (batch, seq_length, hidden_dim), and runs the blocks."""

    def __init__(
        self,
        seq_length: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: LayerType = _NORM,
    ) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(nn.init.normal_(rushlight.empty(1, seq_length, hidden_dim), std=0.02))
        self.dropout, self.layers = nn.Dropout(dropout), nn.Sequential()
        for index in range(num_layers):
            block = EncoderBlock(num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer)
            self.layers.add_module(f"encoder_layer_{index}", block)
        self.ln = norm_layer(hidden_dim)

    def forward(self, input: Tensor) -> Tensor:
        return self.ln(self.layers(self.dropout(input + self.pos_embedding)))


class VisionTransformer(nn.Module):
    """A transformer over a square image's patches and one more token, from which the class is read."""

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_classes: int = 1000,
        representation_size: int | None = None,
        norm_layer: LayerType = _NORM,
    ) -> None:
        super().__init__()
        if image_size % patch_size:
            raise ValueError(f"VisionTransformer: patches of {patch_size} do not tile an image of {image_size}")
        self.image_size, self.patch_size, self.hidden_dim, self.mlp_dim = image_size, patch_size, hidden_dim, mlp_dim
        self.num_classes, self.seq_length = num_classes, (image_size // patch_size) ** 2 + 1
        self.conv_proj = nn.Conv2d(3, hidden_dim, patch_size, patch_size)
        self.class_token = nn.Parameter(rushlight.zeros(1, 1, hidden_dim))
        self.encoder = Encoder(
            self.seq_length, num_layers, num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer
        )
        heads: dict[str, Any] = {}
        if representation_size is not None:
            heads = {"pre_logits": nn.Linear(hidden_dim, representation_size), "act": nn.Tanh()}
        self.heads = nn.Sequential(OrderedDict(heads, head=nn.Linear(representation_size or hidden_dim, num_classes)))
        for layer in [self.conv_proj, *list(heads.values())[:1]]:
            nn.init.trunc_normal_(layer.weight, std=layer.weight.shape[1:].numel() ** -0.5)
            nn.init.zeros_(layer.bias)
        for parameter in self.heads.head.parameters():
            nn.init.zeros_(parameter)

    def _process_input(self, x: Tensor) -> Tensor:
        """The patches' tokens. Programs that read the encoder's features call this."""
        if x.ndim != 4 or x.shape[2:] != (self.image_size, self.image_size):
            raise ValueError(
                f"VisionTransformer needs a batch of images of size {self.image_size}, not {list(x.shape)}"
            )
        return self.conv_proj(x).flatten(2).transpose(1, 2)

    def forward(self, x: Tensor) -> Tensor:
        patches = self._process_input(x)
        tokens = rushlight.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], 1)
        return self.heads(self.encoder(tokens)[:, 0])


def _vit(patch_size: int, sizes: dict[str, Any], image_size: int = 224, **options: Any) -> VisionTransformer:
    return VisionTransformer(image_size, patch_size, **sizes, **options)


def _renamed(state: State, model: VisionTransformer) -> State:
    """The published files give names to the perceptron's layers, which are numbered now."""
    return {
        re.sub(r"\.mlp\.linear_([12])\.", lambda found: ".mlp.0." if found[1] == "1" else ".mlp.3.", name): tensor
        for name, tensor in state.items()
    }


class ViT_B_16_Weights(WeightsEnum):
    """The published weights of `vit_b_16`."""

    IMAGENET1K_V1 = imagenet("vit_b_16-c867db91")
    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_b_16_swag-9ac1b537", 384, 384, "bicubic", image_size=384)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet("vit_b_16_lc_swag-4e70ced5", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class ViT_B_32_Weights(WeightsEnum):
    """The published weights of `vit_b_32`."""

    IMAGENET1K_V1 = imagenet("vit_b_32-d86f8d99")
    DEFAULT = IMAGENET1K_V1


class ViT_L_16_Weights(WeightsEnum):
    """The published weights of `vit_l_16`."""

    IMAGENET1K_V1 = imagenet("vit_l_16-852ce7e3", resize=242)
    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_l_16_swag-4f3808c9", 512, 512, "bicubic", image_size=512)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet("vit_l_16_lc_swag-4d563306", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class ViT_L_32_Weights(WeightsEnum):
    """The published weights of `vit_l_32`."""

    IMAGENET1K_V1 = imagenet("vit_l_32-c7638314")
    DEFAULT = IMAGENET1K_V1


class ViT_H_14_Weights(WeightsEnum):
    """The published weights of `vit_h_14`."""

    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_h_14_swag-80465313", 518, 518, "bicubic", image_size=518)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet("vit_h_14_lc_swag-c1eb923e", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_SWAG_E2E_V1


@builder(ViT_B_16_Weights, _renamed)
def vit_b_16(**options: Any) -> VisionTransformer:
    """The base transformer, on patches of 16 by 16."""
    return _vit(16, _BASE, **options)


@builder(ViT_B_32_Weights, _renamed)
def vit_b_32(**options: Any) -> VisionTransformer:
    """The base transformer, on patches of 32 by 32."""
    return _vit(32, _BASE, **options)


@builder(ViT_L_16_Weights, _renamed)
def vit_l_16(**options: Any) -> VisionTransformer:
    """The large transformer, on patches of 16 by 16."""
    return _vit(16, _LARGE, **options)


@builder(ViT_L_32_Weights, _renamed)
def vit_l_32(**options: Any) -> VisionTransformer:
    """The large transformer, on patches of 32 by 32."""
    return _vit(32, _LARGE, **options)


@builder(ViT_H_14_Weights, _renamed)
def vit_h_14(**options: Any) -> VisionTransformer:
    """The huge transformer, on patches of 14 by 14."""
    return _vit(14, _HUGE, **options)
