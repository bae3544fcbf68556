"""A softmax over very many classes that spends less on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rushlight.core.tensor import Tensor
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module
from rushlight.ops.slicing import cat
from rushlight.runtime import devices, dtypes

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """The adaptive softmax of Grave and others, for classes numbered from the most to the least frequent.

    `cutoffs` divide the classes. A head scores those below the first cutoff and each further cluster as a whole. A
    cluster scores its own classes through a projection that is `div_value` times narrower than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: devices.DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(low >= high or high % 1 for low, high in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must be rising integers between 0 and {n_classes}, but got {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**depth), high - low
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in pairwise(sizes))))

    def reset_parameters(self) -> None:
        """Draw new weights."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """Each target's log-probability, and the mean of their negatives."""
        if target_.ndim > 1 or not input_.ndim or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"expected a target for each row, but got {list(target_.shape)} for {list(input_.shape)}"
            )
        input, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(f"the targets must be classes in [0, {self.n_classes})")
        output, in_head = input.new_zeros(len(target)), target
        for number, (cluster, (low, high)) in enumerate(zip(self.tail, pairwise(self.cutoffs))):
            rows = ((target >= low) & (target < high)).nonzero().squeeze(1)
            if len(rows):
                within = cluster(input[rows]).log_softmax(1).gather(1, (target[rows] - low).unsqueeze(1))
                output = output.index_copy(0, rows, within.squeeze(1))
                in_head = in_head.index_fill(0, rows, self.shortlist_size + number)
        output = output + self.head(input).log_softmax(1).gather(1, in_head.unsqueeze(1)).squeeze(1)
        return _ASMoutput(output.reshape(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class, for each row."""
        head, first = self.head(input).log_softmax(1), self.shortlist_size
        tails = [cluster(input).log_softmax(1) + head[:, n, None] for n, cluster in enumerate(self.tail, first)]
        return cat([head[:, :first], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class for each row. The clusters are run only on rows where the head prefers one."""
        best = self.head(input).argmax(1)
        undecided = best >= self.shortlist_size
        if undecided.any():
            best[undecided] = self.log_prob(input[undecided]).argmax(1)
        return best
