"""The `rushlight` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import signal
import sys
from collections.abc import Sequence

from rushlight import __version__, cuda, get_num_threads, inspection
from rushlight.codegen import cache
from rushlight.codegen.targets import host_target
from rushlight.distributed import run
from rushlight.runtime.cuda import driver
from rushlight.serialization import BadFileError


def _inspect(options: argparse.Namespace) -> None:
    try:
        lines = inspection.describe(options.file)
    except (BadFileError, OSError, TypeError) as error:
        sys.exit(f"rushlight: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when piped to `head`
    print("\n".join(lines))


def _info(options: argparse.Namespace) -> None:
    target, kernels = host_target(), cache.files()
    gpus = [f"cuda:{index} ({cuda.get_device_name(index)})" for index in range(cuda.device_count())]
    facts = {
        "version": f"{importlib.metadata.version('rushlight')}, with the API of PyTorch {__version__}",
        "instructions": f"{target.name} on {target.architecture} ({' '.join(target.requires) or 'no extensions'})",
        "threads": get_num_threads(),
        "devices": ", ".join(["cpu", "meta", *gpus]) + ("" if gpus else f" (no cuda: {driver.missing()})"),
        "cache": f"{cache.directory()}: {len(kernels)} kernels, {sum(each.stat().st_size for each in kernels)} bytes",
    }
    print("\n".join(f"{name:14}{value}" for name, value in facts.items()))


def _clear_cache(options: argparse.Namespace) -> None:
    kernels = cache.files()
    for each in kernels:
        each.unlink(missing_ok=True)
    print(f"removed {len(kernels)} kernels from {cache.directory()}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rushlight", description="To run a PyTorch program: python -m rushlight script.py")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("inspect", help="show what a checkpoint or an archive holds, without running it")
    command.add_argument("file", metavar="FILE")
    command.set_defaults(action=_inspect)
    command = commands.add_parser("run", help=run.SUMMARY, parents=[run.make_parser()], add_help=False)
    command.set_defaults(action=run.launch)
    commands.add_parser("info", help="show the instruction set, threads, devices and cache").set_defaults(action=_info)
    command = commands.add_parser("cache", help="`cache clear` removes the compiled kernels")
    command.add_argument("verb", choices=["clear"])
    command.set_defaults(action=_clear_cache)
    options = parser.parse_args(arguments)
    options.action(options)
