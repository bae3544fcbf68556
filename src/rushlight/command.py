"""The `rushlight` command."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Sequence

from rushlight import inspection
from rushlight.distributed import run
from rushlight.serialization import BadFileError


def _inspect(options: argparse.Namespace) -> None:
    try:
        lines = inspection.describe(options.file)
    except (BadFileError, OSError, TypeError) as error:
        sys.exit(f"rushlight: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when piped to `head`
    print("\n".join(lines))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rushlight", description="To run a PyTorch program: python -m rushlight script.py")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("inspect", help="show what a checkpoint or an archive holds, without running it")
    command.add_argument("file", metavar="FILE")
    command.set_defaults(action=_inspect)
    command = commands.add_parser("run", help=run.SUMMARY, parents=[run.make_parser()], add_help=False)
    command.set_defaults(action=run.launch)
    options = parser.parse_args(arguments)
    options.action(options)
