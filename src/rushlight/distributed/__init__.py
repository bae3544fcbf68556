"""Many processes, on one host or several, that work together over MPI. Importing this does not start MPI."""

from rushlight.distributed import algorithms, distributed_c10d
from rushlight.distributed.backends import *
from rushlight.distributed.buckets import GradBucket
from rushlight.distributed.collectives import *
from rushlight.distributed.errors import DistBackendError, DistError, DistNetworkError, DistStoreError
from rushlight.distributed.groups import *
from rushlight.distributed.joining import *
from rushlight.distributed.messages import *
from rushlight.distributed.objects import *
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.schedules import ReduceOp
from rushlight.distributed.stores import *
from rushlight.distributed.work import Work

reduce_op = ReduceOp
