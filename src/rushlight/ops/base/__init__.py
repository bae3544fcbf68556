"""What the operator families are written with."""

from rushlight.ops.base.arguments import (
    Dims,
    Number,
    Sizes,
    all_examples,
    as_sizes,
    expand_setting,
    finish_factory,
    wrap_dim,
    wrap_dims,
)
from rushlight.ops.base.definition import alias, attach, attribute, function, in_place, method, operator, repeatable
from rushlight.ops.base.pointwise import ALL, FLOATS, INEXACT, INTEGRAL, NUMERIC, ORDERED, REAL, Pointwise, Update
from rushlight.ops.base.reduction import Reduction, restore_dims
