"""The emulator's stand-in for CuPy must have no name, constant or parameter that the real one lacks.

This file is also the script that describes either of them.
"""

import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

EMULATOR = Path(__file__).parents[1] / "emulator"
# The emulator's own names, and classes that only CuPy itself makes. The product uses none of the former.
OWN = {"chosen", "default_pool", "events", "idle", "timeline"}
NEVER_MADE = {"Graph", "PinnedMemoryPointer", "PooledMemory"}


def parameters(function):
    """Compiled functions state theirs in their docstring, if at all."""
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        stated = re.match(r"[\w.]+\((.*?)\)( ->.*)?$", (function.__doc__ or "").partition("\n")[0])
        if not stated:
            return None
        names = [re.split("[=:]", each)[0].split()[-1] for each in stated[1].split(",") if each.strip()]
    return [name for name in names if name != "self"]


def described(path):
    """A constant's value, or a function's parameters."""
    found = pkgutil.resolve_name(".".join(path))
    return found if isinstance(found, int) else parameters(found) if callable(found) else None


def paths_of_the_stand_in():
    for file in EMULATOR.glob("cupy/**/*.py"):
        module = ".".join(file.relative_to(EMULATOR).with_suffix("").parts).removesuffix(".__init__")
        for name, member in vars(importlib.import_module(module)).items():
            is_ours = isinstance(member, int) or getattr(member, "__module__", "").startswith("cupy")
            is_borrowed = file.stem != "__init__" and getattr(member, "__module__", module) != module
            if is_ours and not is_borrowed and name[0] != "_" and name not in OWN:
                yield module, name
                inside = vars(member) if isinstance(member, type) else ()
                yield from ((module, name, each) for each in inside if each[0] != "_" and each not in OWN)


def test_it_is_a_part_of_cupy(request):
    if request.config.getoption("--gpu") != "emulated" or "cupy_backends" not in packages_distributions():
        pytest.skip("needs both the stand-in and the real CuPy")
    paths = sorted(paths_of_the_stand_in())
    without = [each for each in os.environ["PYTHONPATH"].split(os.pathsep) if Path(each) != EMULATOR]
    options = {"env": {**os.environ, "PYTHONPATH": os.pathsep.join(without)}, "text": True}
    real = json.loads(subprocess.check_output([sys.executable, __file__], input=json.dumps(paths), **options))
    differences = {}
    for path, theirs in zip(paths, real, strict=True):
        ours = described(path)
        is_comparable = theirs is not None and ours is not None and not (isinstance(theirs, list) and "args" in theirs)
        if (
            is_comparable
            and path[-1] not in NEVER_MADE
            and ours != (theirs[: len(ours)] if isinstance(ours, list) else theirs)
        ):
            differences[path] = ours, theirs
    assert len(paths) > 80 and not differences


if __name__ == "__main__":
    json.dump([described(path) for path in json.load(sys.stdin)], sys.stdout)
