"""Small programs for the exporter and for ONNX gradients. `x` is (batch, length, 6), and images (batch, 4, h, w)."""

import copy
import math

import numpy

import rushlight as torch
from rushlight import geometric, nn
from rushlight.nn import functional as F


def fixed(*shape):
    return torch.tensor(numpy.random.default_rng(shape).standard_normal(shape, numpy.float32))


def tokens(x, count=6):
    return (x[..., 0].abs() * 37).long() % count


def heads(x):
    return x.view(x.size(0), x.size(1), 2, 3).transpose(1, 2)


def causal(x):
    return torch.ones(x.size(1), x.size(1), dtype=torch.bool).tril()


def slice_assignment(x):
    y = x * 2
    y[:, :2] = x[:, -2:]
    y[..., 1::2] += 1
    y[0, 1, 2] = 5
    return y


def write_through_views(x):
    y = x + 1
    early, row, turned = y * 1, y[:, 1], y.transpose(0, 2)
    turned[1:3].mul_(3)
    row.add_(x[:, 0])
    y.view(-1)[::5] = 0
    return y, early, row, turned


def write_through_pieces(x):
    y = x.clone()
    first, second = y.chunk(2, -1)
    y.narrow(2, 0, 3).copy_(second * 2)
    F.relu(y.float().contiguous(), inplace=True)
    return first + second, y


def masked_writes(x):
    y = x.clone()
    y[x > 1] = 0
    y[x < -1] = x[x < -1] * 2
    y[torch.arange(len(x.shape) - 1), :, [1, 4]] = x[:2, :, 0]
    return y.masked_fill_(x.abs() < 0.1, 7)


def filled_buffer(x):
    table = torch.zeros(x.size(1), 6)
    angles = torch.arange(x.size(1)).unsqueeze(1) * torch.exp(torch.arange(0, 6, 2) * -0.3)
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return x + table


def changed_shape(x):
    y = x * 3
    y.unsqueeze_(0).transpose_(1, 2)
    return y.add_(1)


def with_out(x):
    y = torch.empty_like(x)
    torch.add(x.detach(), 1, out=y)
    return y * x


def _unary(names, home=torch, prepare=lambda x: x):
    return lambda x: [getattr(home, name)(prepare(x)) for name in names.split()]


def _binary(names):
    return lambda x: [getattr(torch, name)(x, fixed(6) + x[:1, :1] / 3) for name in names.split()]


def _reductions(names):
    options = [{}, {"dim": 1}, {"dim": -1, "keepdim": True}]
    return lambda x: [getattr(x, name)(**each) for name in names.split() for each in options]


SEQUENCES = {
    "smooth": _unary("atan asinh cos cosh erf erfc exp exp2 expm1 neg sigmoid sin sinc sinh square tanh deg2rad"),
    "stepped": _unary("abs ceil floor frac round sign trunc relu isnan isinf isfinite nan_to_num logical_not"),
    "bounded": _unary("acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt tan", prepare=torch.sigmoid),
    "rectifiers": _unary("celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu relu6 rrelu", F),
    "soft": _unary("logsigmoid mish selu silu softplus softshrink softsign tanhshrink normalize", F),
    "arithmetic": _binary("add sub mul div atan2 maximum minimum fmax fmin hypot logaddexp copysign remainder fmod"),
    "floor_divide": _binary("floor_divide"),
    "comparisons": _binary(
        "eq ne lt le gt ge logical_and logical_xor isclose dist cosine_similarity pairwise_distance"
    ),
    "reductions": _reductions("sum mean amax amin max min argmax argmin nansum median"),
    **{each.__name__: each for each in (slice_assignment, write_through_views, write_through_pieces, masked_writes)},
    **{each.__name__: each for each in (filled_buffer, changed_shape, with_out)},
    "numbers": lambda x: (2 - x, 3 / (x.abs() + 1), x**2, 2**x, x.abs() ** x, x.add(x, alpha=2), x.lerp(x * x, 0.3)),
    "integers": lambda x: (tokens(x) // -4, -tokens(x) % 4, tokens(x) / 4, tokens(x) * 0.5, tokens(x).int() + 1),
    "truncation": lambda x: ((-tokens(x)).div(4, rounding_mode="trunc"), (-tokens(x)).fmod(4), tokens(x) < 2.5),
    "booleans": lambda x: ((x > 0) & ~(x > 1) | (x < -1), (x > 0).sum(1), (x > 0) * x, (x > 0) == (x > 1)),
    "any and all": lambda x: ((x > 1).any(), (x > -1).all(1), (x > 0).max(-1)[0], x.count_nonzero(1)),
    "casts": lambda x: (x.double().sum().float(), x.long(), x.bool(), x.type_as(tokens(x)), x.half().float()),
    "clamp": lambda x: (x.clamp(-1, 1), x.clamp(min=0), x.clamp(max=fixed(6)), tokens(x).clamp(1, 3)),
    "where": lambda x: (torch.where(x > 0, x, 0.0), torch.where(x > 0, 1, 2), x.where(x > 0, -x), *torch.where(x > 0)),
    "activations": lambda x: (F.gelu(x, "tanh"), F.softplus(x, 2, 1), F.threshold(x, 0.1, 3), F.prelu(x.mT, fixed(6))),
    "spread": lambda x: (x.var(), x.std(1), x.var((0, 1), unbiased=False), *torch.std_mean(x, 0, keepdim=True)),
    "norms": lambda x: (x.norm(), x.norm(1, 1), x.norm(3, -1, True), torch.linalg.norm(x, dim=-1), x.norm(math.inf)),
    "products": lambda x: (x.prod(-1), x.logsumexp((1, 2)), x.cumsum(1), x.cumprod(-1), x.diff(dim=1)),
    "softmax": lambda x: (x.softmax(1), F.log_softmax(x, -1), F.softmin(x, 0)),
    "sorting": lambda x: (
        x.sort(1),
        x.topk(2),
        x.argsort(descending=True),
        x.kthvalue(2, 1),
        x.topk(x.size(1) // 2, 1),
    ),
    "unique": lambda x: tokens(x).unique(return_inverse=True, return_counts=True),
    "searching": lambda x: (
        torch.bucketize(x, torch.tensor([-1.0, 0, 1])),
        torch.isin(tokens(x), torch.tensor([1, 4])),
    ),
    "arithmetic on sizes": lambda x: x.reshape(x.shape[0] * x.shape[1], -1)[: x.shape[1] // 2 + 1] / x.size(1) ** 0.5,
    "sizes as tensors": lambda x: (x * torch.tensor([x.size(0), x.numel() % 5]).sum(), x.size(1) - 1, x.shape[0] / 2),
    "equal shapes": lambda x: x + 1 if x.mT.reshape(x.size(0), -1, 6).shape == x.shape else x,
    "views": lambda x: (x.permute(2, 0, 1), x.movedim(0, -1), x.unflatten(2, (2, -1)), x[:, None].squeeze(1), x.mT),
    "expansion": lambda x: (x[:, :1].expand(-1, x.size(1), -1), x[0].expand_as(x), x.repeat(2, 1, x.size(0), 1)),
    "interleaving": lambda x: (x.repeat_interleave(2, 1), x.repeat_interleave(torch.tensor([1, 0, 2, 3, 1, 1]), 2)),
    "joining": lambda x: (torch.cat([x, x[:, 1:], tokens(x)[..., None].expand_as(x)], 1), torch.stack([x, -x], -1)),
    "stacking": lambda x: (torch.hstack([x, x]), torch.vstack([x, x]), *torch.broadcast_tensors(x[:, :1], x[0])),
    "splitting": lambda x: (x.split(4, 2), x.split([1, x.size(1) - 1], 1), x.unbind(2), x.tensor_split(2, 1)),
    "slices": lambda x: (x[1:], x[:, :-1], x[..., ::2], x[-1], x[:, -2:, None, 3], x[:, 1::3], x[:, x.size(1) - 1]),
    "positions": lambda x: x + fixed(50, 6)[: x.size(1)],
    "indices": lambda x: (x[:, [0, -1]], x[torch.arange(x.size(0)), tokens(x)[:, 0] % 2], x[[0, 1], :, [2, -1]]),
    "masks": lambda x: (x[x > 0], x[x[..., 0] > 0], x.masked_select(x[0] > 0), (x > 0).nonzero(), x[x > 0].size(0)),
    "masked scatter": lambda x: x.masked_scatter(x > 0, x * 2),
    "gathering": lambda x: (x.gather(2, tokens(x)[..., None]), x.index_select(2, tokens(x)[0]), x.take(tokens(x))),
    "scattering": lambda x: (x.scatter(2, tokens(x)[..., None], -x), x.scatter_add(2, (x > 0).long(), x * x)),
    "index add": lambda x: (x.index_add(1, tokens(x, 2)[0], x), x.index_fill(2, torch.tensor([1, 2]), 3)),
    "scatter mean": lambda x: x.scatter_reduce(2, (x > 0).long(), x * 2, "mean", include_self=False),
    "index put": lambda x: x.index_put((tokens(x, 2)[:, 0],), x, accumulate=True),
    "rearranging": lambda x: (x.flip(1, 2), x.roll(2, 1), x.roll(-1), x.rot90(), x.unfold(1, 2, 2), x.tile(2)),
    "triangles": lambda x: (x.tril(), x.triu(1), x.diagonal(1, 1, 2), x.diag_embed(), x[0].trace(), causal(x)),
    "padding": lambda x: [F.pad(x, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "dynamic padding": lambda x: (F.pad(x, (0, 0, 0, -x.size(1) % 4), value=2), F.pad(x, (-1, 2))),
    "factories": lambda x: (x.new_ones(x.shape[:2]), torch.full((x.size(0),), x.size(1)), torch.eye(x.size(1))),
    "ranges": lambda x: (
        torch.arange(x.size(1), 0, -2),
        torch.arange(0, x.size(1), 0.5),
        torch.linspace(0, 1, x.size(1)),
    ),
    "grids": lambda x: torch.meshgrid(x[0, :, 0], x[:, 0, 0], indexing="xy"),
    "constants": lambda x: x * torch.hann_window(6),
    "matmul": lambda x: (x @ x.mT, x @ x[0, 0], x[0, 0] @ x.mT, x[0, 0].dot(x[0, 1]), x[0, 0].outer(x[1, :, 0])),
    "linear": lambda x: (
        F.linear(x, x[0], x[1, :, 0]),
        F.linear(x[0], x[1]),
        torch.baddbmm(x[..., :1], x, x.mT, beta=2),
    ),
    "einsum": lambda x: (
        torch.einsum("bqd,bkd->bqk", x, x),
        torch.einsum("...d,Ad", x, x[0]),
        torch.einsum("bld->l", x),
    ),
    "tensordot": lambda x: (
        torch.tensordot(x, x, ([0, 1], [0, 1])),
        F.bilinear(x, x, fixed(2, 6, 6)),
        torch.cdist(x, x + 1),
    ),
    "embedding": lambda x: (F.embedding(tokens(x), x[0, :1].T * fixed(4), 2), F.one_hot(tokens(x), 6)),
    "bags": lambda x: [F.embedding_bag(tokens(x), x[0, :2].T, mode=mode, padding_idx=1) for mode in ("sum", "mean")],
    "offsets": lambda x: F.embedding_bag(tokens(x).flatten(), x[0, :2].T, torch.tensor([0, 2, 2, 5])),
    "layer norm": lambda x: (
        F.layer_norm(x, (6,), x[0, 0], x[0, 1]),
        F.layer_norm(x, x.shape[1:]),
        F.rms_norm(x, (6,)),
    ),
    "attention": lambda x: F.scaled_dot_product_attention(heads(x), heads(x.cos()), heads(x.sin())),
    "causal attention": lambda x: F.scaled_dot_product_attention(x[:, 1:], x, x, is_causal=True, scale=0.7),
    "masked attention": lambda x: F.scaled_dot_product_attention(
        *[heads(x)] * 3, causal(x) & (x[:, None, None, :, 0] > 0)
    ),
    "biased attention": lambda x: F.scaled_dot_product_attention(*[heads(x)] * 3, x[:, None, None, :, 1]),
    "grouped attention": lambda x: F.scaled_dot_product_attention(heads(x), *[heads(x)[:, :1]] * 2, enable_gqa=True),
    "cross entropy": lambda x: (
        F.cross_entropy(x.mT, tokens(x), fixed(6).abs(), ignore_index=2, label_smoothing=0.1),
        F.cross_entropy(x[0], x[1].softmax(-1)),
        F.nll_loss(x.flatten(0, 1), tokens(x).flatten(), reduction="none"),
    ),
    "regression": lambda x: [loss(x, x.cos()) for loss in (F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss)],
    "binary losses": lambda x: (
        F.binary_cross_entropy(x.sigmoid(), (x.cos() > 0.7).float()),
        F.binary_cross_entropy_with_logits(x * 30, (x.cos() > 0.7).float(), pos_weight=fixed(6).abs()),
        F.kl_div(x.log_softmax(-1), x.cos().softmax(-1), reduction="batchmean"),
    ),
    "margins": lambda x: (
        F.margin_ranking_loss(x, x.cos(), x.sign(), 0.3),
        F.triplet_margin_loss(x, x.cos(), -x, swap=True),
    ),
    "scattered views": lambda x: (x.select_scatter(x[:, 0] * 2, 1, -1), x.slice_scatter(x[..., :2], 2, 1, 5, 2)),
    "sundries": lambda x: (x.msort(), x.where(x < 1, math.nan).nanmean(), x.detach().relu().heaviside(fixed(6))),
    "other libraries": lambda x: copy.deepcopy(x.detach()) * x / numpy.sqrt(x.size(1)) / numpy.prod(x.shape),
    "messages": lambda x: [
        geometric.send_u_recv(x, tokens(x, 2).flatten(), tokens(-x.cos(), 2).flatten(), fold, 3)
        for fold in ("sum", "mean")
    ],
    "edges": lambda x: (
        geometric.send_ue_recv(x, x[:, 0], tokens(x, 2)[:, 0], tokens(x, 2)[:, 1], "mul"),
        geometric.send_uv(x, x[:, 0, 0], tokens(x, 2)[0], tokens(x, 2)[1], "sub"),
    ),
    "one dimension": lambda x: (F.conv1d(x.mT, fixed(4, 6, 2), padding="same"), F.max_pool1d(x.mT, x.size(1))),
}

IMAGES = {
    "convolution": lambda x: F.conv2d(x, fixed(6, 2, 3, 2) * x.mean(), x.mean() + fixed(6), (2, 3), (1, 2), (2, 1), 2),
    "unbatched": lambda x: (F.conv2d(x[0], fixed(3, 4, 3, 3)), F.avg_pool2d(x[0], 2)),
    "transposed": lambda x: F.conv_transpose2d(x, fixed(4, 3, 3, 2) * x.mean(), fixed(6), 2, (1, 0), (1, 0), 2, (1, 2)),
    "volumes": lambda x: F.max_pool3d(F.conv3d(x[:, None], fixed(2, 1, 2, 3, 3), padding=1), 2),
    "max pool": lambda x: (F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, 2, 1, 0, 2, return_indices=True)),
    "unpooling": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape),
    "overhang": lambda x: F.max_pool2d(x, 2, 3, 1, ceil_mode=True).flatten(1),
    "average pool": lambda x: [
        F.avg_pool2d(x, 3, 2, 1, ceil, counts) for ceil in (False, True) for counts in (False, True)
    ],
    "other pools": lambda x: (
        F.avg_pool2d(x, 2, divisor_override=3),
        F.lp_pool2d(x, 2, 2),
        F.avg_pool2d(x, x.shape[2:]),
    ),
    "adaptive": lambda x: [
        pool(x, size) for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d) for size in (1, (3, 7))
    ],
    "nearest": lambda x: (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (7, 19)),
        F.interpolate(x, scale_factor=0.7),
        F.interpolate(x, (5, 13), mode="nearest-exact"),
        F.interpolate(x[..., ::2, ::3], x.shape[2:]),
    ),
    "bilinear": lambda x: (
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, (5, 17), mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=0.7, mode="bilinear"),
        F.interpolate(x[:, 0], 5, mode="linear"),
    ),
    "bicubic": lambda x: (F.interpolate(x, (13, 6), mode="bicubic"), F.interpolate(x, (4, 5), mode="area")),
    "antialias": lambda x: [F.interpolate(x, (4, 5), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")],
    "sampling": lambda x: F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], x.shape, False), align_corners=False),
    "segments": lambda x: (
        geometric.segment_max(x[0].mT[0], torch.arange(x.size(3)) // 3 * 2),
        geometric.edge_softmax(x[0, 0], tokens(x, 3)[0, 1]),
    ),
    "patches": lambda x: F.fold(F.unfold(x, (2, 3), 2, 1, 2) ** 2, x.shape[2:], (2, 3), 2, 1, 2),
    "shuffles": lambda x: (F.pixel_unshuffle(F.pixel_shuffle(x, 2) ** 2, 2), F.channel_shuffle(x, 2)),
    "batch norm": lambda x: (
        F.batch_norm(x, fixed(4), fixed(4).abs(), fixed(4)),
        F.batch_norm(x, None, None, training=True),
    ),
    "group norm": lambda x: (F.group_norm(x, 2, fixed(4), x[0, :, 0, 0]), F.instance_norm(x)),
    "response norm": lambda x: (F.local_response_norm(x, 3, 0.5), F.local_response_norm(x, 2, 0.5)),
}


class Applied(nn.Module):
    """A function of an input and some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def _padding(x):
    return torch.arange(x.size(1)) > tokens(x, 3)[:, :1]


LAYERS = {
    "lstm": lambda: nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(6, 5, 2, bias=False),
    "rnn": lambda: nn.RNN(6, 5, nonlinearity="relu", bidirectional=True),
    "lstm with a state": lambda: Applied(lambda x, lstm: lstm(x, (x[:1], x[-1:])), nn.LSTM(6, 6)),
    "cells": lambda: Applied(
        lambda x, a, b, c: c(b(a(x[0])[0])), nn.LSTMCell(6, 5), nn.GRUCell(5, 4), nn.RNNCell(4, 3)
    ),
    "multi-head attention": lambda: Applied(
        lambda x, attend: attend(x[:, 1:], x, x, _padding(x)), nn.MultiheadAttention(6, 2, batch_first=True)
    ),
    "transformer": lambda: Applied(
        lambda x, model: model(
            x, x[:, 1:], tgt_mask=model.generate_square_subsequent_mask(x.size(1) - 1), src_key_padding_mask=_padding(x)
        ),
        nn.Transformer(6, 2, 1, 1, 8, batch_first=True),
    ),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
}
