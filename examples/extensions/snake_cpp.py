"""The Snake activation as a C++ extension, built from snake.cpp on first use."""

from pathlib import Path

import rushlight
from rushlight.autograd.function import once_differentiable
from rushlight.utils.cpp_extension import load

native = load("snake", [Path(__file__).with_name("snake.cpp")])


class Snake(rushlight.autograd.Function):
    @staticmethod
    def forward(ctx, x, frequency):
        ctx.save_for_backward(x)
        ctx.frequency = frequency
        return native.forward(x.contiguous(), frequency)

    @staticmethod
    @once_differentiable
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return native.backward(grad.contiguous(), x.contiguous(), ctx.frequency), None


if __name__ == "__main__":
    x = rushlight.randn(5, 7, dtype=rushlight.float64, requires_grad=True)
    print("gradcheck:", rushlight.autograd.gradcheck(Snake.apply, (x, 1.5)))
