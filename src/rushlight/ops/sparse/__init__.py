"""Sparse tensors. Nothing here is imported until a program makes one.

A sparse tensor is a `Pattern` of indices and a dense tensor of values, and its operators are written on those.
"""

from rushlight.ops.sparse import arithmetic, construction, conversion, printing, products, reductions, shapes
