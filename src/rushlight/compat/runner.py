"""`python -m rushlight`: run a program as `python` would, with `torch` meaning rushlight."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any, NoReturn

from rushlight.compat.alias import install
from rushlight.version import lacking

USAGE = """\
usage: python -m rushlight (script.py | -m module | -c code | -) [args ...]

Runs a Python program in which `import torch` gives rushlight."""


def main(arguments: list[str]) -> None:
    """Run the program that the command line names."""
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    if not arguments or arguments in (["-m"], ["-c"]):
        _refuse(USAGE)
    install()
    program = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    sys.modules["__main__"] = program
    try:
        _run(vars(program), *arguments)
    except SystemExit:
        raise
    except BaseException as error:
        _note_what_is_lacking(error)
        _hide_own_frames(error.__traceback__)
        raise


def _run(namespace: dict[str, Any], first: str, *rest: str) -> None:
    # The interpreter itself runs modules and folders through this function.
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    option, path = first[:2], os.path.abspath(first)
    if option in ("-m", "-c"):
        target, *others = [first[2:], *rest] if first[2:] else rest
        sys.argv[:] = [option, *others]
        if option == "-m":
            return run_as_main(target)
        _search_first("")
        return exec(compile(target, "<string>", "exec", dont_inherit=True), namespace)
    sys.argv[:] = [first, *rest]
    if first == "-":
        _search_first("")
        return exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), namespace)
    if first.startswith("-"):
        _refuse(f"unknown option {first}: Python's own options go before -m rushlight\n{USAGE}")
    if pkgutil.get_importer(path) is not None:  # a folder or a zip file, with a __main__.py
        sys.path[: 0 if sys.flags.safe_path else 1] = [path]
        return run_as_main("__main__", alter_argv=False)
    try:
        with open(path, "rb") as script:
            source = script.read()
    except OSError as error:
        _refuse(f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}")
    _search_first(os.path.dirname(os.path.realpath(path)))
    namespace.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    return exec(compile(source, path, "exec", dont_inherit=True), namespace)


def _search_first(folder: str) -> None:
    """Replace the working directory, which `python -m` put at the head of the path."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _note_what_is_lacking(error: BaseException) -> None:
    owner = error.obj if isinstance(error, AttributeError) else None
    kind = owner if isinstance(owner, type) else type(owner)
    place = owner.__name__ if isinstance(owner, ModuleType) else kind.__module__
    if isinstance(error, ImportError):
        place = error.name or ""
    if place.partition(".")[0] in ("rushlight", "torch", "torchvision") and "rushlight lacks" not in str(error):
        error.add_note(f"If PyTorch has this, then {lacking('it')}")


def _hide_own_frames(traceback: TracebackType | None) -> None:
    """Have the uncaught exception reported from the program's first frame. The interpreter still sets the status."""
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    report = sys.excepthook

    def report_trimmed(kind: type[BaseException], error: BaseException, whole: TracebackType | None) -> None:
        sys.excepthook = report
        report(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report_trimmed
