"""The bindings against NVIDIA's headers and libraries, as far as those go without a GPU. Absent wheels skip."""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rushlight.runtime.cuda import cublas, cublas_lt, cudnn, cufft, cusolver, libraries

LETTERS = {"int": "i", "int64_t": "l", "long long int": "l", "size_t": "z", "uint64_t": "z", "signed char": "b"}
POINTERS = r"\*|\[\]|(Handle|Descriptor|Stream|Params|Info|Desc|Layout|Preference)_t"


def installed(package, name):
    found = [path for folder in pytest.importorskip(f"nvidia.{package}").__path__ for path in Path(folder).glob(name)]
    return found[0] if found else pytest.skip(f"{name} is not installed")


def header(package, *names):
    text = "".join(installed(package, f"include/{name}").read_text() for name in names)
    return re.sub(r"/\*.*?\*/|//[^\n]*|CUDNN_DEPRECATED_ENUM", "", text, flags=re.DOTALL)


def enumerators(text):
    return {name: int(value, 0) for name, value in re.findall(r"(\w+)\s*=\s*(-?\d+|0x[\da-fA-F]+)\s*[,}]", text)}


def check_prototypes(library, text):
    for function, letters in library.prototypes.items():
        parameters = re.search(rf"API\s+{library.name}{function}\s*\((.*?)\)", text, re.DOTALL)[1].split(",")
        types = [" ".join(each.split()[:-1]) for each in parameters]
        found = ["p" if re.search(POINTERS, each) else LETTERS.get(type, "i") for each, type in zip(parameters, types)]
        assert "".join(found) == letters, function


@pytest.mark.parametrize(
    ("library", "package", "name", "binary"),
    [
        (cublas.library, "cu13", "cublas_api.h", "libcublas.so.13"),
        (cublas_lt.library, "cu13", "cublasLt.h", "libcublasLt.so.13"),
        (cudnn.library, "cudnn", "cudnn_graph.h", "libcudnn.so.9"),
    ],
    ids=["cublas", "cublasLt", "cudnn"],
)
def test_prototypes(library, package, name, binary):
    text, loaded = header(package, name), ctypes.CDLL(installed(package, f"lib/{binary}"))
    check_prototypes(library, text)
    for function in library.prototypes:
        assert hasattr(loaded, library.name + function)


@pytest.mark.parametrize(
    ("module", "prefix", "names"),
    [
        (cufft, "CUFFT_", ["cufft.h", "cufftXt.h"]),
        (cusolver, "CUSOLVER_", ["cusolver_common.h", "cusolverDn.h"]),
    ],
    ids=["cufft", "cusolver"],
)
def test_prototypes_and_constants_in_headers(module, prefix, names):
    text = header("cu13", *names)
    check_prototypes(module.library, text)
    theirs = dict(re.findall(r"(\w+)[ =]+(-?\d\w*)", text))
    ours = {name: value for name, value in vars(module).items() if name.startswith(prefix)}
    assert ours and ours == {name: int(theirs[name], 0) for name in ours}


@pytest.mark.parametrize(
    ("prefix", "name"), [("CUBLAS_", "cublas_api.h"), ("CUDA_R_", "library_types.h"), ("CUBLASLT_", "cublasLt.h")]
)
def test_cublas_constants(prefix, name):
    ours = {name: value for name, value in (vars(cublas) | vars(cublas_lt)).items() if name.startswith(prefix)}
    assert ours and ours.items() <= enumerators(header("cu13", name)).items()


def test_cublas_lt_takes_our_descriptors(monkeypatch):
    """It checks each attribute's size. Its heuristics need a GPU, so this stops where the handle is asked for."""
    loaded = ctypes.CDLL(installed("cu13", "lib/libcublasLt.so.13"))
    monkeypatch.setattr(libraries, "load", lambda name: loaded)
    monkeypatch.setattr(cublas_lt, "library", libraries.Library("cublasLt", cublas_lt.library.prototypes, str))
    monkeypatch.setattr(cublas, "handle", lambda gpu: {}["no handle"])
    forms = (cublas.CUBLAS_OP_T, 24), (cublas.CUBLAS_OP_N, 24), (cublas.CUBLAS_OP_N, 16)
    product = cublas_lt.BiasedProduct(None, (16, 8, 24), forms, cublas.CUDA_R_16BF, cublas.CUBLAS_COMPUTE_32F)
    with pytest.raises(KeyError, match="no handle"):
        product.choose(may_round=False)
    with pytest.raises(libraries.LibraryError):
        product.description.set(cublas_lt.CUBLASLT_MATMUL_DESC_TRANSA, ctypes.c_int64())


def test_cudnn_constants():
    ours, prefixes = {}, {
        "DATA_TYPE": "DATA_", "CONVOLUTION_MODE": "", "POINTWISE_MODE": "POINTWISE_",
        "REDUCTION_OPERATOR_TYPE": "REDUCE_TENSOR_",
    }  # fmt: skip
    for type, (number, members) in cudnn.TYPES.items():
        ours[f"CUDNN_TYPE_{type}"] = number
        if isinstance(members, dict):
            ours |= {f"CUDNN_{prefixes.get(type, type + '_')}{name}": value for name, value in members.items()}
    for kind, (number, attributes) in cudnn.KINDS.items():
        ours[f"CUDNN_BACKEND_{kind}_DESCRIPTOR"], prefix = number, f"CUDNN_ATTR_{kind.replace('BACKWARD', 'BWD')}"
        ours |= {f"{prefix}_{name.upper()}": value for name, (value, _) in attributes.items()}
    theirs = enumerators(header("cudnn", "cudnn_graph.h"))
    assert ours == {name: theirs.get(name) for name in ours}


def refused(*arguments):
    command = [sys.executable, Path(__file__).with_name("plan_without_gpu.py"), *arguments]
    offers = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert offers
    return [name for name, is_offered in offers.items() if not is_offered]


def test_cudnn_plans_our_convolutions_for_an_h100():
    installed("cudnn", "lib/libcudnn.so.9")
    assert refused("convolution") == []


def test_cudnn_knows_our_attention_graphs(tmp_path):
    installed("cu13", "lib/libnvrtc.so.13")
    names = set(re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", installed("cudnn", "lib/libcudnn_graph.so.9").read_bytes()))
    source, driver = b"".join(b"int %s() { return 34; }" % name for name in names), tmp_path / "libcuda.so.1"  # a stub
    subprocess.run(["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", driver], input=source, check=True)
    assert refused("attention", driver) == []
