"""`Tensor`, the primitive, and the autograd engine."""
