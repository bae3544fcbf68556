"""The functional forms of the layers, a module to a family."""

from rushlight.nn.functional.activation import *
from rushlight.nn.functional.classification import *
from rushlight.nn.functional.ctc import *
from rushlight.nn.functional.dropout import *
from rushlight.nn.functional.folding import *
from rushlight.nn.functional.grids import *
from rushlight.nn.functional.gumbel import *
from rushlight.nn.functional.margin import *
from rushlight.nn.functional.multihead import *
from rushlight.nn.functional.normalization import *
from rushlight.nn.functional.padding import *
from rushlight.nn.functional.pooling import *
from rushlight.nn.functional.regression import *
from rushlight.nn.functional.shuffles import *
from rushlight.nn.functional.sparse import *
from rushlight.nn.functional.upsampling import *
from rushlight.ops.attention import scaled_dot_product_attention
from rushlight.ops.convolution import *
from rushlight.ops.convolution import conv_tbc
from rushlight.ops.distances import cosine_similarity, pairwise_distance, pdist
from rushlight.ops.matmul import linear
from rushlight.ops.products import bilinear
from rushlight.overrides import (
    handle_torch_function,
    has_torch_function,
    has_torch_function_unary,
    has_torch_function_variadic,
)
