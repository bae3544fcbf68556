"""Batch norm over the batches of all the ranks."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.core.function import Function
from rushlight.core.modes import no_grad, thread
from rushlight.core.tensor import Tensor
from rushlight.distributed.collectives import all_gather_into_tensor, all_reduce
from rushlight.distributed.process_group import ProcessGroup
from rushlight.runtime import dtypes


def _other_dims(input: Tensor) -> list[int]:
    return [0, *range(2, input.ndim)]


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(dtypes.promote_types(tensor.dtype, dtypes.float32))


def _moments(input: Tensor, group: ProcessGroup) -> tuple[Tensor, Tensor, float]:
    """Each channel's mean and variance, and the count. Sums of squares would cancel, so ranks send their moments."""
    own = input.new_zeros((3, input.shape[1]), dtype=dtypes.float64)
    if input.numel():
        own[0], own[1] = ops.var_mean(_widened(input), _other_dims(input), correction=0)
        own[2] = input.numel() // input.shape[1]
    all_gather_into_tensor(gathered := own.new_empty((group.size(), *own.shape)), own, group)
    variances, means, counts = gathered.unbind(1)
    count = counts[:, 0].sum().item()
    mean = (means * counts).sum(0) / count
    return mean, ((variances + (means - mean).square()) * counts).sum(0) / count, count


class _Normalise(Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, count: float, eps: float,
        group: ProcessGroup,
    ) -> Tensor:  # fmt: skip
        ctx.save_for_backward(input, weight, mean, variance)
        ctx.count, ctx.eps, ctx.group = count, eps, group
        return ops.batch_norm(input, weight, bias, mean, variance, False, 0.0, eps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if thread.records_gradients:
            raise NotImplementedError("SyncBatchNorm: create_graph=True is not supported across ranks")
        input, weight, mean, variance = ctx.saved_tensors
        dims, shape, gradient = _other_dims(input), (-1, *[1] * (input.ndim - 2)), _widened(gradient)
        scale = (variance + ctx.eps).rsqrt()
        centred = input - mean.view(shape)
        bias_gradient, weight_gradient = gradient.sum(dims), (gradient * centred).sum(dims) * scale
        all_reduce(averages := ops.stack([bias_gradient, weight_gradient * scale]) / ctx.count, group=ctx.group)
        gain = scale if weight is None else scale * weight
        through = centred.mul_(-averages[1].view(shape)).add_(gradient).sub_(averages[0].view(shape))
        found = through.mul_(gain.view(shape)), weight_gradient, bias_gradient
        return *(each if needed else None for each, needed in zip(found, ctx.needs_input_grad)), *[None] * 5


def batch_norm(
    input: Tensor, running_mean: Tensor | None, running_var: Any, weight: Tensor | None, bias: Tensor | None,
    momentum: float, eps: float, group: ProcessGroup,
) -> Tensor:  # fmt: skip
    """As `functional.batch_norm` in training. The batches may differ in size, and some may be empty."""
    with no_grad():
        mean, variance, count = _moments(input, group)
    if count < 2:
        raise ValueError(f"SyncBatchNorm: expected more than 1 value per channel when training, but got {count:g}")
    dtype = dtypes.promote_types(input.dtype, dtypes.float32)
    weight, bias = (None if each is None else each.to(dtype) for each in (weight, bias))
    output = _Normalise.apply(input, weight, bias, mean.to(dtype), variance.to(dtype), count, eps, group)
    if running_mean is not None:
        for running, measured in (running_mean, mean), (running_var, variance * count / (count - 1)):
            running.data.lerp_(measured.to(running.dtype), momentum)
    return output
