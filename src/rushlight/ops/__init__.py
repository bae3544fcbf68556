"""The public operators, a module to a family. Importing them also gives `Tensor` its methods."""

from rushlight.ops.arithmetic import *
from rushlight.ops.comparison import *
from rushlight.ops.constructors import *
from rushlight.ops.conversion import *
from rushlight.ops.creation import *
from rushlight.ops.diagonals import *
from rushlight.ops.exchange import *
from rushlight.ops.formats import *
from rushlight.ops.limits import *
from rushlight.ops.padding import *
from rushlight.ops.pickling import *
from rushlight.ops.printing import *
from rushlight.ops.properties import *
from rushlight.ops.ranges import *
from rushlight.ops.rearranging import *
from rushlight.ops.reductions import *
from rushlight.ops.shapes import *
from rushlight.ops.slicing import *
from rushlight.ops.strides import *
from rushlight.ops.subscripts import *
from rushlight.ops.views import *
from rushlight.ops.matmul import *
