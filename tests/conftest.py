"""With `--also-compile-for neon`, each kernel that the tests use is compiled for that target too."""

import pytest

from rushlight.codegen.routines import Routine
from rushlight.codegen.targets import TARGETS

compiled = set()


def pytest_addoption(parser):
    parser.addoption("--also-compile-for", choices=list(TARGETS), help="cross-compile the kernels that the tests use")


@pytest.fixture(autouse=True)
def cross_compile(request):
    yield
    if name := request.config.getoption("--also-compile-for"):
        for routine in Routine.defined:
            for variant, key in list(routine.variants.items()):
                if key not in compiled:
                    compiled.add(key)
                    assert routine.object_code(TARGETS[name], **dict(variant))
