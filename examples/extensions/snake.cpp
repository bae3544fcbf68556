// The Snake activation, x + sin(ax)^2 / a, and its gradient. snake_cpp.py builds and calls it.
#include <rushlight/extension.h>

#include <cmath>

using rushlight::Tensor;

template <typename Real>
Tensor<Real> forward(Tensor<const Real> x, Real frequency) {
    auto result = rushlight::empty<Real>(x.sizes());
    for (size_t i = 0, count = x.size(); i < count; ++i) {
        Real wave = std::sin(frequency * x.data()[i]);
        result.data()[i] = x.data()[i] + wave * wave / frequency;
    }
    return result;
}

template <typename Real>
Tensor<Real> backward(Tensor<const Real> grad, Tensor<const Real> x, Real frequency) {
    RUSHLIGHT_CHECK(grad.sizes() == x.sizes(), "grad and x must have the same shape");
    auto result = rushlight::empty<Real>(x.sizes());
    for (size_t i = 0, count = x.size(); i < count; ++i)
        result.data()[i] = grad.data()[i] * (1 + std::sin(2 * frequency * x.data()[i]));
    return result;
}

RUSHLIGHT_MODULE(m) {
    // The tensors' dtype picks the overload.
    m.def("forward", &forward<float>).def("forward", &forward<double>);
    m.def("backward", &backward<float>).def("backward", &backward<double>);
}
