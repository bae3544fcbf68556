"""What running the tests for other instruction sets needs.

`-m kernels` picks the tests of hand-written kernels and of the maths library. With `--also-compile-for neon`, each
kernel that a test uses is compiled for that target too.
"""

import sys

import pytest

from rushlight.codegen.routines import Routine
from rushlight.codegen.targets import TARGETS

KERNEL_TESTS = {
    "attention", "classification", "convolution", "convolution_kernels", "indexing", "language", "maths", "matmul",
    "norms", "pooling", "random", "reductions", "scans", "values", "writes", "messages", "sequence_layers",
}  # fmt: skip

compiled = set()
collect_ignore = [] if sys.platform == "linux" else ["distributed"]


def pytest_addoption(parser):
    parser.addoption("--also-compile-for", choices=list(TARGETS), help="cross-compile the kernels that the tests use")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in KERNEL_TESTS:
            item.add_marker("kernels")


@pytest.fixture(autouse=True)
def cross_compile(request):
    yield
    if name := request.config.getoption("--also-compile-for"):
        for routine in Routine.defined:
            for variant, key in list(routine.variants.items()):
                if key not in compiled:
                    compiled.add(key)
                    assert routine.object_code(TARGETS[name], **dict(variant))
