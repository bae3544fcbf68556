/* The Snake activation, x + sin(ax)^2 / a, and its gradient. All the tensors of a call have one shape. */
#include <rushlight/tensor.h>

void snake_forward(RLDoubleTensor *result, const RLDoubleTensor *x, double frequency);
void snake_backward(RLDoubleTensor *result, const RLDoubleTensor *grad, const RLDoubleTensor *x, double frequency);
