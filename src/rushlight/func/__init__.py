"""Transforms of functions, which compose: `vmap(grad(loss))` gives a gradient for each example."""

from rushlight.func.derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from rushlight.func.mapping import vmap
from rushlight.func.modules import replace_all_batch_norm_modules_, stack_module_state
from rushlight.nn.utils.stateless import functional_call
