#include "snake.h"

#include <math.h>

void snake_forward(RLDoubleTensor *result, const RLDoubleTensor *x, double frequency) {
    for (int64_t i = 0; i < x->numel; ++i) {
        double wave = sin(frequency * x->data[i]);
        result->data[i] = x->data[i] + wave * wave / frequency;
    }
}

void snake_backward(RLDoubleTensor *result, const RLDoubleTensor *grad, const RLDoubleTensor *x, double frequency) {
    for (int64_t i = 0; i < x->numel; ++i)
        result->data[i] = grad->data[i] * (1 + sin(2 * frequency * x->data[i]));
}
