"""The module that PyTorch defines these names in, and that some programs import them from."""

# ruff: noqa: F401, F403
from rushlight.distributed.backends import *
from rushlight.distributed.collectives import *
from rushlight.distributed.groups import *
from rushlight.distributed.groups import resolve
from rushlight.distributed.joining import *
from rushlight.distributed.messages import *
from rushlight.distributed.objects import *
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.schedules import ReduceOp
from rushlight.distributed.work import Work


def _get_default_group() -> ProcessGroup:
    return resolve(None, "_get_default_group")
