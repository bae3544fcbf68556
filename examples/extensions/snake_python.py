"""The Snake activation, x + sin(ax)^2 / a, as an operator in the kernel language. It fuses under `compile`."""

import rushlight
from rushlight.kernel import maths, pointwise


@pointwise
def snake(x, frequency):
    wave = maths.sin(frequency * x)
    return x + wave * wave / frequency


@snake.gradient("x")
def _(grad, x, frequency):
    return grad * (1 + (2 * frequency * x).sin())


@snake.gradient("frequency")
def _(grad, x, frequency, result):
    return grad * (x * (2 * frequency * x).sin() - (result - x)) / frequency


if __name__ == "__main__":
    x = rushlight.randn(5, 37, dtype=rushlight.float64, requires_grad=True)
    frequency = (rushlight.rand(37, dtype=rushlight.float64) + 0.5).requires_grad_()
    print("gradcheck:", rushlight.autograd.gradcheck(snake, (x, frequency)))
    print(rushlight.explain(lambda: snake(x + 1, frequency).relu()))
