"""The Snake activation as a C extension, built from snake.c into the folder `_ext` beside it."""

import importlib

import rushlight
from rushlight.autograd.function import once_differentiable
from rushlight.utils.ffi import create_extension

create_extension("_ext.snake", "snake.h", "snake.c", verbose=False, relative_to=__file__, libraries=["m"]).build()
native = importlib.import_module("_ext.snake")


class Snake(rushlight.autograd.Function):
    @staticmethod
    def forward(ctx, x, frequency):
        ctx.save_for_backward(x)
        ctx.frequency = frequency
        result = x.new_empty(x.shape)
        native.snake_forward(result, x.contiguous(), frequency)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        result = x.new_empty(x.shape)
        native.snake_backward(result, grad.contiguous(), x.contiguous(), ctx.frequency)
        return result, None


if __name__ == "__main__":
    x = rushlight.randn(5, 7, dtype=rushlight.float64, requires_grad=True)
    print("gradcheck:", rushlight.autograd.gradcheck(Snake.apply, (x, 1.5)))
