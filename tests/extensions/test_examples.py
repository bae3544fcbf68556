"""The examples and the guide build, run and have right gradients."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VALUES = """
import math
y = (snake if "snake" in globals() else Snake.apply)(x.t(), 1.5)
wanted = [each + math.sin(1.5 * each) ** 2 / 1.5 for each in x.t().flatten().tolist()]
assert all(map(math.isclose, y.flatten().tolist(), wanted))
"""


def run(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("language", ["cpp", "c", "python"])
def test_example(tmp_path, language):
    folder = shutil.copytree(ROOT / "examples/extensions", tmp_path / "with a space")
    script = folder / f"snake_{language}.py"
    script.write_text(script.read_text() + VALUES)
    assert "gradcheck: True" in run(script)


def test_the_guide(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extensions.md").read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join([*blocks, "print(sums.tolist(), x.grad.shape[1])"]))
    assert run(tmp_path / "page.py") == "[1.0, 3.0, 6.0] 37\n"
