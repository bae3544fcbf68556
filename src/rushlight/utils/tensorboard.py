"""Writing TensorBoard's event files, through tensorboardX."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes
from rushlight.utils._pytree import tree_map_only
from rushlight.version import lacking

try:
    import tensorboardX
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("utils.tensorboard needs tensorboardX: install rushlight[tensorboard]") from error

__all__ = ["SummaryWriter"]


def _array(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.dtype is dtypes.bfloat16 else tensor).numpy(force=True)


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def add(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Tensor, _array, (args, kwargs))
        return method(*args, **kwargs)

    return add


class SummaryWriter(tensorboardX.SummaryWriter):
    """Writes scalars, histograms, images and more to `log_dir`, by default a new folder under `runs`.

    Its `add_scalar`, `add_histogram`, `add_image` and their kin are tensorboardX's, and take tensors.
    """

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(log_dir and str(log_dir), comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir = self.logdir

    def get_logdir(self) -> str:
        """The folder of the event files."""
        return self.log_dir

    def add_graph(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises: drawing a model needs TorchScript's graph."""
        raise NotImplementedError(lacking("SummaryWriter.add_graph"))


for _name, _method in vars(tensorboardX.SummaryWriter).items():
    if _name.startswith("add_") and _name not in vars(SummaryWriter):
        setattr(SummaryWriter, _name, _taking_tensors(_method))
