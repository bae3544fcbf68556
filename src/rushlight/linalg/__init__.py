"""Linear algebra on batches of real or complex matrices, which fill a tensor's last two dimensions."""

from rushlight.linalg.factorisations import *
from rushlight.linalg.norms import *
from rushlight.linalg.products import *
from rushlight.linalg.solvers import *
from rushlight.ops.matmul import matmul
from rushlight.ops.matrices.common import LinAlgError
from rushlight.ops.matrices.functions import matrix_exp, matrix_power
