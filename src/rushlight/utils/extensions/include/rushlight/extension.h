// rushlight's tensors in C++. They are nanobind arrays, and share the tensors' memory through DLPack.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

// Opens the block that defines the module, under the name that it is built with.
#define RUSHLIGHT_MODULE(variable) NB_MODULE(RUSHLIGHT_EXTENSION_NAME, variable)

// Raises RuntimeError in Python unless the condition holds.
#define RUSHLIGHT_CHECK(condition, message) ((condition) ? void() : throw std::runtime_error(message))

namespace rushlight {

// A CPU tensor of `Element`s with any strides. Only a const `Element` promises that the tensor is not written.
template <typename Element, typename... Constraints>
struct StridedTensor : nanobind::ndarray<Element, nanobind::device::cpu, Constraints...> {
    using Array = nanobind::ndarray<Element, nanobind::device::cpu, Constraints...>;
    using Array::Array;

    StridedTensor() = default;
    explicit StridedTensor(Array array) : Array(std::move(array)) {}

    std::vector<int64_t> sizes() const { return {this->shape_ptr(), this->shape_ptr() + this->ndim()}; }
};

// A contiguous one, whose elements are data()[0] to data()[size() - 1].
template <typename Element, typename... Constraints>
using Tensor = StridedTensor<Element, nanobind::c_contig, Constraints...>;

namespace detail {

template <typename Element, typename... Constraints>
Tensor<Element, Constraints...> create(const char *factory, const std::vector<int64_t> &sizes) {
    using namespace nanobind::literals;
    using Result = Tensor<Element, Constraints...>;
    nanobind::gil_scoped_acquire held;
    nanobind::module_ library = nanobind::module_::import_("rushlight");
    nanobind::object dtype = library.attr(nanobind::detail::dtype_traits<Element>::name.text);
    nanobind::object made = library.attr(factory)(sizes, "dtype"_a = dtype, "device"_a = "cpu");
    return Result(nanobind::cast<typename Result::Array>(made, false));
}

}  // namespace detail

template <typename Element, typename... Constraints>
Tensor<Element, Constraints...> empty(const std::vector<int64_t> &sizes) {
    return detail::create<Element, Constraints...>("empty", sizes);
}

template <typename Element, typename... Constraints>
Tensor<Element, Constraints...> zeros(const std::vector<int64_t> &sizes) {
    return detail::create<Element, Constraints...>("zeros", sizes);
}

}  // namespace rushlight

namespace nanobind::detail {

template <typename Element, typename... Constraints>
struct type_caster<rushlight::StridedTensor<Element, Constraints...>> {
    using Given = rushlight::StridedTensor<Element, Constraints...>;
    using ArrayCaster = make_caster<typename Given::Array>;
    NB_TYPE_CASTER(Given, ArrayCaster::Name)

    bool from_python(handle source, uint32_t flags, cleanup_list *cleanup) noexcept {
        try {
            module_ lending = module_::import_("rushlight.utils.extensions.lending");
            if (!isinstance(source, lending.attr("Tensor")))
                return false;
            ArrayCaster array;
            // Never convert: that would copy, and a write to the copy would be lost.
            if (!array.from_python(lending.attr("readable")(source), flags & ~uint32_t(cast_flags::convert), cleanup))
                return false;
            if constexpr (!Given::ReadOnly)
                lending.attr("will_write")(source);
            value = Given(std::move(array.value));
            return true;
        } catch (python_error &error) {
            // A caster cannot raise, and the TypeError that follows would not give the cause.
            if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%S", error.value().ptr()) < 0)
                PyErr_Clear();
            return false;
        }
    }

    static handle from_cpp(const Given &tensor, rv_policy policy, cleanup_list *cleanup) noexcept {
        // A tensor that came from Python is itself again. Memory that C++ owns arrives as a DLPack capsule.
        if (policy == rv_policy::move || policy == rv_policy::copy)
            policy = rv_policy::automatic;  // copying a tensor in C++ shares its memory
        object result = steal(ArrayCaster::from_cpp(tensor, policy, cleanup));
        if (!result.is_valid() || !PyCapsule_CheckExact(result.ptr()))
            return result.release();
        try {
            return module_::import_("rushlight").attr("from_dlpack")(result).release();
        } catch (python_error &error) {
            error.restore();
            return handle();
        }
    }
};

}  // namespace nanobind::detail
