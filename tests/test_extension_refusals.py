"""What the extension builders say before any compiler runs. The builds themselves are tested in `extensions`."""

import sys

import pytest

from rushlight.utils import cpp_extension, ffi


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: cpp_extension.CUDAExtension("fast", ["a.cu"]),
            "cannot build fast with CUDA: .* only tensors on the CPU",
        ),
        (lambda: cpp_extension.load("fast", ["a.cu"]), "only tensors on the CPU"),
        (lambda: cpp_extension.load("fast", [__file__], with_cuda=True), "only tensors on the CPU"),
        (lambda: cpp_extension.load_inline("fast", "", cuda_sources="void f();"), "only tensors on the CPU"),
        (lambda: ffi.create_extension("fast", [], [], with_cuda=True), "only tensors on the CPU"),
        (lambda: cpp_extension.load("fast", "absent.cpp"), "there is no file .*absent.cpp"),
        (lambda: cpp_extension.load("fast", []), "no sources"),
        (lambda: cpp_extension.load("../up", [__file__]), "must be an identifier"),
        (lambda: cpp_extension.load("fast", [__file__], is_standalone=True), "standalone"),
        (lambda: cpp_extension.load_inline("fast", "", functions=["f); g("]), "the name of a function"),
        (lambda: ffi.create_extension("../up", [], []), "expected a name like"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((NotImplementedError, FileNotFoundError, ValueError), match=message):
        call()


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match=r"needs a C\+\+ compiler, but 'no-such-compiler' was not found"):
        cpp_extension.load("fast", [__file__])


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nanobind", None)
    with pytest.raises(ImportError, match=r"rushlight\[extensions\]"):
        cpp_extension.include_paths()
