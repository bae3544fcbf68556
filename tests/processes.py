"""Running a snippet in a fresh interpreter, for what a process decides once."""

import os
import subprocess
import sys
import textwrap


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", "import rushlight as rl\n" + textwrap.dedent(code)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run(code, **environment):
    return finish(start(code, **environment))
