"""What building an extension needs, and what to say when that is missing."""

from __future__ import annotations

import importlib
import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

HEADERS = Path(__file__).with_name("include")

_PYTORCH = re.compile(
    r"""#\s*include\s*[<"](?:torch|ATen|c10|THC?)/[^>"]+[>"]|\b(?:torch|at|c10)::\w+|\bTH[A-Z]\w*Tensor\b"""
    r"|\bPYBIND11_MODULE\b"
)
_CPP_CHANGES = """\
  #include <torch/extension.h>               -> #include <rushlight/extension.h>
  torch::Tensor x                            -> rushlight::Tensor<const float> x (without const if it is written)
  x.data_ptr<float>(), x.numel(), x.size(0)  -> x.data(), x.size(), x.shape(0)
  torch::empty_like(x), torch::zeros({n})    -> rushlight::empty<float>(x.sizes()), rushlight::zeros<float>({n})
  TORCH_CHECK(condition, message)            -> RUSHLIGHT_CHECK(condition, message)
  PYBIND11_MODULE(TORCH_EXTENSION_NAME, m)   -> RUSHLIGHT_MODULE(m)
  operators on tensors, such as torch::mm    -> call them from Python, or write the loop"""
_C_CHANGES = """\
  #include <TH/TH.h>               -> #include <rushlight/tensor.h>
  THFloatTensor *x                 -> const RLFloatTensor *x (without const if it is written)
  THFloatTensor_data(x)            -> x->data, and likewise x->numel, x->ndim and x->sizes
  THFloatTensor_resizeAs(out, x)   -> make out in Python, with empty_like(x)"""


def package(name: str) -> Any:
    """Import a package of the `extensions` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"extensions need the {name} package: pip install 'rushlight[extensions]'") from error


def compiler(language: str) -> list[str]:
    """The command that compiles "C" or "C++" against Python's headers."""
    variable, default = ("CC", "cc") if language == "C" else ("CXX", "c++")
    command = shlex.split(os.environ.get(variable, "")) or [default]
    if shutil.which(command[0]) is None:
        raise RuntimeError(
            f"building this extension needs a {language} compiler, but {command[0]!r} was not found: install one "
            f"(on Debian, the package g++) or set {variable}. Operators written with rushlight.kernel need none"
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise RuntimeError("building an extension needs Python.h: install it (on Debian, the package python3-dev)")
    return command


def refuse_device(name: str, language: str = "CUDA") -> NoReturn:
    raise NotImplementedError(
        f"cannot build {name} with {language}: an extension takes only tensors on the CPU, "
        "whichever toolkit is installed. Build its CPU sources alone, or write the operator with rushlight.kernel"
    )


def check_sources(name: str, sources: Iterable[str | os.PathLike[str]]) -> None:
    for source in map(Path, sources):
        if source.suffix in (".cu", ".cuh", ".sycl"):
            refuse_device(f"{name} ({source.name})", "SYCL" if source.suffix == ".sycl" else "CUDA")
        if not source.is_file():
            raise FileNotFoundError(f"cannot build {name}: there is no file {source}")


def failure(name: str, sources: Iterable[str | os.PathLike[str]], output: str) -> RuntimeError:
    """The error for a build that failed. Only then are the sources searched, since an #if may have hidden a match."""
    for text in (*(Path(source).read_text("utf-8", "replace") for source in sources), output):
        if found := _PYTORCH.search(re.sub(r"//.*|/\*[\s\S]*?\*/", "", text)):
            changes = _C_CHANGES if "TH" in found[0] else _CPP_CHANGES
            errors = "\n".join([line for line in output.splitlines() if "error" in line.lower()][:3])
            return RuntimeError(
                f"Error building extension {name!r}: it uses PyTorch's own interface (`{found[0]}`), which rushlight "
                f"does not have. Change:\n{changes}\n{errors}"
            )
    return RuntimeError(f"Error building extension {name!r}:\n{output}")
