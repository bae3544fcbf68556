"""Building C++ that works on tensors in place, at run time or with setuptools. See docs/extensions.md."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rushlight.utils.extensions import building, requirements

__all__ = [
    "BuildExtension", "CUDAExtension", "CppExtension", "check_compiler_abi_compatibility", "get_cxx_compiler",
    "get_default_build_root", "include_paths", "is_ninja_available", "library_paths", "load", "load_inline",
    "verify_ninja_availability",
]  # fmt: skip

# Setup scripts read these to choose between CppExtension and CUDAExtension.
CUDA_HOME = CUDNN_HOME = ROCM_HOME = None
IS_HIP_EXTENSION = False

_File = str | os.PathLike[str]

if TYPE_CHECKING:
    from rushlight.utils.extensions.command import BuildExtension
else:

    def __getattr__(name):
        if name != "BuildExtension":  # which imports setuptools
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("rushlight.utils.extensions.command").BuildExtension


def get_default_build_root() -> str:
    """Where `load` builds: `TORCH_EXTENSIONS_DIR`, or `extensions` in the kernel cache."""
    return str(building.default_root())


def get_cxx_compiler() -> str:
    """The compiler that `load` runs: `CXX`, or `c++`."""
    return os.environ.get("CXX") or "c++"


def include_paths(device_type: str = "cpu") -> list[str]:
    """The folders of the headers that an extension needs."""
    if device_type != "cpu":
        requirements.refuse_device("an extension", str(device_type).upper())
    return building.include_paths()


def library_paths(device_type: str = "cpu") -> list[str]:
    """None: an extension links to no library of rushlight's."""
    if device_type != "cpu":
        requirements.refuse_device("an extension", str(device_type).upper())
    return []


def check_compiler_abi_compatibility(compiler: str) -> bool:
    """Whether the compiler exists. Any will do, since rushlight has no C++ of its own to agree with."""
    return shutil.which(compiler) is not None


def is_ninja_available() -> bool:
    """Whether ninja is on the path. rushlight's builds do not use it."""
    return shutil.which("ninja") is not None


def verify_ninja_availability() -> None:
    """Raise unless ninja is on the path."""
    if not is_ninja_available():
        raise RuntimeError("ninja was not found. rushlight builds extensions without it, so this check can be removed")


def CppExtension(name: str, sources: Iterable[_File], *args: Any, **kwargs: Any) -> Any:
    """A `setuptools.Extension`, with the same arguments, for `BuildExtension` to build."""
    extension = requirements.package("setuptools").Extension(name, [*map(str, sources)], *args, **kwargs)
    if extension.py_limited_api:
        raise NotImplementedError(f"cannot build {name} with py_limited_api: an extension is for one Python version")
    extension.include_dirs, extension.language = [*extension.include_dirs, *include_paths()], "c++"
    return extension


def CUDAExtension(name: str, sources: Iterable[_File], *args: Any, **kwargs: Any) -> NoReturn:
    """Raises, since an extension takes only tensors on the CPU."""
    requirements.refuse_device(name)


def _folder(name: str, build_directory: _File | None) -> Path:
    if not (name.isidentifier() and name.isascii()):
        raise ValueError(f"an extension's name must be an identifier in ASCII, but got {name!r}")
    return Path(build_directory or building.default_root() / name).absolute()


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, (str, os.PathLike)) else list(given or ())


def _words(flags: Sequence[str] | None) -> list[str]:
    """Flags are split as a shell would split them, so one may be "-O3 -march=native"."""
    return [word for flag in _listed(flags) for word in ([flag] if os.path.isfile(flag) else shlex.split(flag))]


def load(
    name: str,
    sources: _File | Sequence[_File],
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[_File] | None = None,
    build_directory: _File | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
) -> Any:
    """Build C++ files into a module and return it. It is built again when a source, header or flag has changed.

    With `is_python_module=False`, the library is only loaded into the process, and its path is returned. The CUDA and
    SYCL flags are for sources in those languages, which are refused.
    """
    folder, files = _folder(name, build_directory), [Path(each).absolute() for each in _listed(sources)]
    if with_cuda or with_sycl:
        requirements.refuse_device(name, "CUDA" if with_cuda else "SYCL")
    if is_standalone:
        raise NotImplementedError(f"cannot build {name} as a standalone program: rushlight's tensors need Python")
    if not files:
        raise ValueError(f"cannot build {name}: it has no sources")
    requirements.check_sources(name, files)
    includes = [f"-I{Path(each).absolute()}" for each in _listed(extra_include_paths)]
    build = building.Build(name, files, [*building.name_flags(name), *includes, *_words(extra_cflags)], verbose)
    path = build.library(folder, _words(extra_ldflags), keep_intermediates)
    if not is_python_module:
        ctypes.CDLL(str(path))
        return str(path)
    spec: Any = importlib.util.spec_from_file_location(name, path)
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        if f"PyInit_{name}" in str(error):
            raise ImportError(f"{name} defines no module: add RUSHLIGHT_MODULE(m) {{ m.def(...); }}") from error
        raise
    spec.loader.exec_module(module)
    return module


def _module_block(functions: str | Sequence[str] | Mapping[str, str]) -> str:
    docstrings = functions if isinstance(functions, Mapping) else {each: each for each in _listed(functions)}
    lines = []
    for function, docstring in docstrings.items():
        if not (isinstance(function, str) and function.isidentifier()):
            raise ValueError(f"load_inline(): expected the name of a function, but got {function!r}")
        lines.append(f'    m.def("{function}", &{function}, {json.dumps(docstring, ensure_ascii=False)});')
    return "\n".join(["RUSHLIGHT_MODULE(m) {", *lines, "}"])


def load_inline(
    name: str,
    cpp_sources: str | Sequence[str],
    cuda_sources: str | Sequence[str] | None = None,
    sycl_sources: str | Sequence[str] | None = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[_File] | None = None,
    build_directory: _File | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
) -> Any:
    """`load` for C++ given as text, which follows `#include <rushlight/extension.h>` unless `no_implicit_headers`.

    `functions` names those to export, or maps their names to docstrings. C++ exceptions always become Python's and no
    header is precompiled, so the module is the same whatever `with_pytorch_error_handling` and `use_pch` are.
    """
    folder = _folder(name, build_directory)
    if cuda_sources or sycl_sources:
        requirements.refuse_device(name, "CUDA" if cuda_sources else "SYCL")
    parts = [] if no_implicit_headers else ["#include <rushlight/extension.h>"]
    parts += [*_listed(cpp_sources), "" if functions is None else _module_block(functions), ""]
    text = "\n".join(parts).encode()
    source = folder / f"inline-{hashlib.blake2b(text, digest_size=10).hexdigest()}.cpp"
    if not source.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:  # another process may be reading
            partial.write(text)
        os.replace(partial.name, source)
    return load(
        name, source, extra_cflags, extra_cuda_cflags, extra_sycl_cflags, extra_ldflags, extra_include_paths, folder,
        verbose, with_cuda, with_sycl, is_python_module, keep_intermediates=keep_intermediates,
    )  # fmt: skip
