"""The base class of `Tensor` that receives its methods.

The operators attach them as they are defined. `methods.pyi`, written by `tools/write_stubs.py`, shows them to
editors and type checkers.
"""


class TensorMethods:
    __slots__ = ()
