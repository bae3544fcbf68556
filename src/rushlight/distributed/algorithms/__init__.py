"""Ways of training that are built on the collectives."""

from rushlight.distributed.algorithms import join
from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook
