"""C++ extensions, really compiled."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

import rushlight as rl
from rushlight.utils.cpp_extension import load, load_inline

SOURCE = """
using namespace rushlight;
namespace nb = nanobind;
uintptr_t address(StridedTensor<const float> x) { return uintptr_t(x.data()); }
float corner(StridedTensor<const float, nb::ndim<2>> x) { return x(0, 1); }
Tensor<float> fill(Tensor<float> x, float value) { std::fill_n(x.data(), x.size(), value); return x; }
void touch(StridedTensor<float> x) {}
std::tuple<Tensor<int64_t>, Tensor<bool>, Tensor<std::complex<float>>> made(int64_t n) {
    RUSHLIGHT_CHECK(n < 9, "too many: " + std::to_string(n));
    return {zeros<int64_t>({n}), zeros<bool>({}), zeros<std::complex<float>>({n, 2})};
}
size_t total(std::vector<Tensor<const float>> many, std::optional<Tensor<const float>> more) {
    size_t count = more ? more->size() : 0;
    for (auto &each : many) count += each.size();
    return count;
}
Tensor<double> owned() {
    double *data = new double[2]{4, 5};
    return Tensor<double>(data, {2}, nb::capsule(data, [](void *p) noexcept { delete[] (double *) p; }));
}
"""
DOCSTRING = 'a "quote", a \\, a\nline and an é'


@pytest.fixture(scope="module")
def native():
    names = "address", "corner", "fill", "touch", "made", "total", "owned"
    return load_inline("native", SOURCE, functions=dict.fromkeys(names, DOCSTRING), extra_cflags=["-O0"])


def test_tensors_arrive_without_a_copy(native):
    x = rl.arange(12.0).view(3, 4)
    for view in (x, x[1:, 1:], x.t(), x[1].expand(2, 4)):
        assert native.address(view) == view.data_ptr()
        assert native.corner(view) == view[0, 1]
    assert native.fill(row := x[1], 7) is row
    assert x[:, 0].tolist() == [0, 7, 8]
    assert native.total([x, row, x[:0]], x[0, 0]) == 17
    assert native.total([x], None) == 12
    assert native.fill.__doc__.endswith(DOCSTRING)


def test_results_are_tensors(native):
    found = [(each.dtype, each.tolist()) for each in native.made(1)]
    assert found == [(rl.int64, [0]), (rl.bool, False), (rl.complex64, [[0, 0]])]
    assert native.made(0)[0].shape == (0,)
    assert (native.owned() + 1).tolist() == [5, 6]
    with pytest.raises(RuntimeError, match="too many: 9"):
        native.made(9)
    with pytest.raises(RuntimeError, match="negative"):
        native.made(-1)


def test_a_tensor_that_does_not_fit_is_refused(native):
    frozen = np.ones(2, np.float32)
    frozen.flags.writeable = False
    for bad in (rl.ones(2).double(), rl.ones(2, 2).t(), rl.from_dlpack(frozen), [1.0]):
        with pytest.raises(TypeError, match="dtype=float32, order='C'"):
            native.fill(bad, 0)
    causes = {
        "requires a gradient": rl.ones(2, requires_grad=True),
        "only tensors on the CPU": rl.ones(2, device="meta"),
        "share their memory": rl.ones(1).expand(2),
    }
    for cause, bad in causes.items():
        with pytest.warns(RuntimeWarning, match=cause), pytest.raises(TypeError):
            native.touch(bad)


def test_autograd_notices_a_write_and_not_a_read(native):
    x = rl.ones(2, requires_grad=True)
    loss = x.square().sum()
    with rl.no_grad():
        native.address(x)
    loss.backward(retain_graph=True)
    with rl.no_grad():
        native.fill(x, 3)
    with pytest.raises(RuntimeError, match="modified by an in"):
        loss.backward()


def test_compile_keeps_the_order_of_reads_and_writes(native):
    def function(x):
        y = x + 1
        before = y * 2
        seen = native.corner(y)
        return before + native.fill(y, 5) * seen

    compiled = rl.compile(function)
    assert [compiled(rl.full((2, 2), value))[0, 0].item() for value in (1.0, 2.0, 3.0)] == [14, 21, 28]


def test_a_trace_says_that_it_cannot_see_the_call(native):
    with pytest.warns(RuntimeWarning, match="a trace cannot record"), pytest.raises(TypeError):
        rl.jit.trace(lambda x: x * native.corner(x), rl.ones(2, 2))


def test_it_is_built_again_only_after_a_change(tmp_path, capfd):
    (tmp_path / "headers").mkdir()
    (tmp_path / "a.cpp").write_text('#include "value.h"\r\nextern int other;\r\n', "utf-8-sig")
    with (tmp_path / "a.cpp").open("a") as file:
        file.write('extern "C" __attribute__((visibility("default"))) int get() { return VALUE + other; }')
    (tmp_path / "b.cpp").write_text("int other = MORE;")

    def built(value, more):
        (tmp_path / "headers/value.h").write_text(f"#define VALUE {value}")
        path = load(
            "plain", sorted(tmp_path.glob("*.cpp")), [f"-DMORE={more} -Wall"], verbose=True, is_python_module=False,
            extra_include_paths=[tmp_path / "headers"], build_directory=tmp_path / "out",
        )  # fmt: skip
        return ctypes.CDLL(path).get(), "-shared" in capfd.readouterr().err

    assert [built(1, 10), built(1, 10), built(2, 10), built(2, 20)] == [(11, True), (11, False), (12, True), (22, True)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("#include <torch/extension.h>", r"(?s)PyTorch's own interface.*-> #include <rushlight/extension.h>"),
        ("at::Tensor f(at::Tensor x) { return x; }", r"(?s)`at::Tensor`.*rushlight::Tensor<const float>"),
        ("// no torch::Tensor\nint f() { return missing; }", r"(?s)'broken':\n.*missing"),
        ("int f() { return 1; }", "defines no module"),
    ],
)
def test_a_failed_build_says_why(source, message):
    with pytest.raises((RuntimeError, ImportError), match=message):
        load_inline("broken", source, no_implicit_headers=True)


def test_setuptools(tmp_path):
    (tmp_path / "setup.py").write_text(
        "from setuptools import setup\n"
        "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"
        "module = CppExtension('tools.counting', ['count.cpp'], extra_compile_args={'cxx': ['-O0', '-DMORE=1']})\n"
        "setup(name='tools', ext_modules=[module], cmdclass={'build_ext': BuildExtension.with_options(use_ninja=0)})\n"
    )
    (tmp_path / "tools").mkdir()

    def python(*arguments):
        command = [sys.executable, "-m", "rushlight", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "count.cpp").write_text("#include <torch/extension.h>\n")
    assert "-> #include <rushlight/extension.h>" in python("setup.py", "build_ext", "--inplace").stderr
    (tmp_path / "count.cpp").write_text(
        "#include <rushlight/extension.h>\n"
        'RUSHLIGHT_MODULE(m) { m.def("count", [](rushlight::Tensor<const float> x) { return x.size() + MORE; }); }'
    )
    done = python("setup.py", "build_ext", "--inplace")
    assert done.returncode == 0, done.stderr
    assert python("-c", "import torch, tools.counting as c; print(c.count(torch.ones(2, 3)))").stdout == "7\n"
