import os
import signal
import subprocess
import sys

import pytest

import rushlight as rl


def python(*arguments, cwd=None, stdin=None):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, input=stdin, env=os.environ, timeout=300)
    return done.returncode, done.stdout, done.stderr


def test_every_module_has_both_names():
    program = """
import importlib.metadata, importlib.util, pickle, sys
import rushlight.compat
rushlight.compat.install()
rushlight.compat.install()
import torch, torch.optim.adam
import torch.nn.functional as F
from torch.utils.hooks import RemovableHandle
assert torch is rushlight and F is rushlight.nn.functional
real = {name: module for name, module in sys.modules.items() if name[:5] == "torch" and module.__name__ != name}
assert all(module is sys.modules["rushlight" + name[5:]] for name, module in real.items())
assert F.__spec__.name == F.__name__ == "rushlight.nn.functional"
assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.cuda").origin.endswith("__init__.py")
assert importlib.util.find_spec("torch.no_such_module") is None and not hasattr(torch, "no_such_name")
assert importlib.metadata.version("torch") == "2.13.0"
assert pickle.loads(b"ctorch.optim.adam\\nAdam\\n.") is rushlight.optim.Adam
torch.cuda
from torch.autograd.gradcheck import gradcheck
assert torch.autograd.gradcheck is gradcheck
from torch.utils.data._utils.collate import default_collate
from torch.cuda import is_available
try:
    import torch.no_such_module
except ModuleNotFoundError as error:
    print(error.name)
"""
    assert python("-c", program) == (0, "torch.no_such_module\n", "")


def test_install_refuses_after_another_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", object())
    with pytest.raises(RuntimeError, match="already imported"):
        rl.compat.install()
    assert not rl.compat.is_installed()


PROGRAM = """
import atexit, pickle, sys
class Local: pass
print(sys.argv, repr(sys.path[0]), __name__, __spec__ and __spec__.name, globals().get("__file__"))
atexit.register(lambda: print(len(pickle.dumps(Local()))))
def fail():
    raise ValueError("on purpose")
fail()
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["folder/program.py", "-m", "--flag"],
        ["-m", "folder.program", "-c"],
        ["-c", PROGRAM, "one"],
        ["folder", "one"],
        ["-c", "raise SystemExit(3)"],
        ["broken.py"],
        ["missing.py"],
        ["-mmissing"],
    ],
    ids=lambda arguments: " ".join(arguments)[:20],
)
def test_behaves_as_python_does(tmp_path, arguments):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "program.py").write_text(PROGRAM)
    (tmp_path / "folder" / "__main__.py").write_text(PROGRAM)
    (tmp_path / "broken.py").write_text("x = = 1\n")
    ours, theirs = python("-m", "rushlight", *arguments, cwd=tmp_path), python(*arguments, cwd=tmp_path)
    assert ours[:2] == theirs[:2]
    # From 3.13 on, the interpreter quotes the lines of its own -c argument.
    assert ours[2] == theirs[2] or (arguments[0] == "-c" and sys.version_info >= (3, 13))


def test_the_program_gets_rushlight_and_an_interrupt_ends_it():
    program = "import torch; print(torch.__name__); raise KeyboardInterrupt"
    assert python("-m", "rushlight", "-", stdin=program)[:2] == (-signal.SIGINT, "rushlight\n")


def child_output(code):
    """What a plain Python prints when a program under the alias starts it."""
    parent = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))"
    status, output, errors = python("-m", "rushlight", "-c", parent, "-c", code)
    assert (status, errors) == (0, "")
    return output.split()


@pytest.mark.parametrize(
    "first",
    [
        "import torch.nn.functional",
        "from torchvision import transforms",
        "assert importlib.util.find_spec('torch')",
        "assert importlib.metadata.version('torch') == '2.13.0'",
        "import rushlight.compat; rushlight.compat.install()",
    ],
)
def test_the_alias_reaches_a_plain_child(first):
    code = f"""
import importlib.metadata, importlib.util
{first}
import rushlight, torch.fx, torch.nn
print(torch is rushlight, torch.nn is rushlight.nn, rushlight.compat.is_installed(), torch.ones(2).sum().item())
print(len([each for each in importlib.metadata.distributions(name="torch") if "rushlight" in each.metadata["Summary"]]))
"""
    assert child_output(code) == ["True", "True", "True", "2.0", "1"]


def test_a_child_that_needs_no_torch_is_as_it_was_and_passes_the_alias_on(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("owner = 'user'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    code = "import sys; print(sys.modules['sitecustomize'].owner, 'rushlight' in sys.modules, sys.path, flush=True)"
    grandchild = "; import subprocess; subprocess.run([sys.executable, '-c', 'import torch; print(torch.__name__)'])"
    assert child_output(code + grandchild) == [*python("-c", code)[1].split(), "rushlight"]


def test_a_child_without_rushlight_keeps_its_own_torch(tmp_path):
    (tmp_path / "torch.py").write_text("")
    code = f"import sys; sys.path[:] = [{str(tmp_path)!r}]; import torch; print(torch.__name__)"
    assert child_output(code) == ["torch"]


def test_installers_do_not_take_the_alias_for_an_installed_package(tmp_path):
    code = f"import importlib.metadata as m; print(list(m.distributions(path=[{str(tmp_path)!r}])))"
    assert python("-m", "rushlight", "-c", code) == (0, "[]\n", "")


def test_usage():
    status, _, message = python("-m", "rushlight")
    assert status == 2
    assert message.startswith("usage:")


def test_version_compares_as_a_version():
    version = rl.__version__
    assert isinstance(version, str) and version.split(".") == ["2", "13", "0"]
    assert version >= "2.8" and version > (2, 8) and version < "10" and version > "2.13.0a0+git1"
    assert version == "2.13" and version == (2, 13, 0) and version != "parrot" and version != 7
    assert {"2.13.0": True}[version]


def test_a_machine_without_a_gpu():
    assert not (rl.cuda.is_available() or rl.accelerator.is_available() or rl.backends.mps.is_available())
    assert (rl.cuda.device_count(), rl.accelerator.current_accelerator(), rl.version.cuda) == (0, None, None)
    with pytest.raises(AssertionError, match="CUDA is not available"):
        rl.cuda.current_device()
    with rl.backends.cudnn.flags(benchmark=True):
        assert rl.backends.cudnn.benchmark
    assert not rl.backends.cudnn.benchmark


def test_settings_are_remembered():
    rl.use_deterministic_algorithms(True, warn_only=True)
    assert rl.are_deterministic_algorithms_enabled() and rl.get_deterministic_debug_mode() == 1
    rl.set_deterministic_debug_mode("default")
    assert not rl.are_deterministic_algorithms_enabled()
    with pytest.raises(ValueError, match="highest"):
        rl.set_float32_matmul_precision("low")
