"""A plugin that runs the tests on a GPU: `--gpu real`, or `--gpu emulated` for the CPU's imitation of two.

The GPU becomes the default device, and arrays that a test exchanges with NumPy move to it and back. Tests that are
about the host's memory or kernels are marked `host`, and left out. Those in `tests/cuda` run with nothing changed, and
only under this option.
"""

import os
import sys
from pathlib import Path

import pytest

import rushlight as rl

TESTS = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--gpu", choices=["real", "emulated"], help="run the tests on the cuda device")
    parser.addoption("--assemble", action="store_true", help="give each emulated kernel to NVIDIA's assembler too")


def pytest_configure(config):
    config.addinivalue_line("markers", "host: a test that has no meaning on a GPU")
    if config.getoption("--gpu") == "emulated":
        sys.path.insert(0, str(TESTS / "emulator"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
    if config.getoption("--assemble"):
        os.environ["EMULATOR_ASSEMBLES"] = "1"


def pytest_ignore_collect(collection_path, config):
    if collection_path == TESTS / "emulator" or (collection_path == TESTS / "cuda" and not config.getoption("--gpu")):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu"):
        items[:] = [each for each in items if not each.get_closest_marker("host")]


def _for_tests(changed, original):
    """The product itself must not get the convenience."""

    def call(*args, **kwargs):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith("numpy"):
            frame = frame.f_back
        return (original if frame.f_globals["__name__"].startswith("rushlight") else changed)(*args, **kwargs)

    return call


@pytest.fixture(autouse=True)
def on_gpu(request, monkeypatch):
    if not request.config.getoption("--gpu"):
        yield
        return
    monkeypatch.setattr(rl.backends.cudnn, "allow_tf32", False)  # the tests expect float32's precision
    if TESTS / "cuda" not in request.path.parents:
        from_numpy, numpy, array = rl.from_numpy, rl.Tensor.numpy, rl.Tensor.__array__
        monkeypatch.setattr(rl, "from_numpy", _for_tests(lambda data: from_numpy(data).cuda(), from_numpy))
        monkeypatch.setattr(rl.Tensor, "numpy", _for_tests(lambda self, **rest: numpy(self.cpu(), **rest), numpy))
        monkeypatch.setattr(rl.Tensor, "__array__", _for_tests(lambda self, *a, **k: array(self.cpu(), *a, **k), array))
        # Records place their own operands, and so show that no operator leans on the default device.
        rl.set_default_device(None if request.node.originalname == "test_record" else "cuda")
    yield
    rl.set_default_device(None)
    for index in range(rl.runtime.cuda.driver.count()):
        rl.runtime.cuda.driver.gpu(index).stream().synchronize()
