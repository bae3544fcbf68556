"""The code in the docs and the examples runs."""

import gzip
import re
import struct
import subprocess
import sys
from pathlib import Path

import jobs
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def code_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


# A page's blocks run as one script. These lines end it, where the page makes no assertions of its own.
CHECKS = {
    "README.md": "assert loss.item() < 0.1",
    "sparse.md": "assert weights.grad.tolist() == [4, 4, 4] and table.weight.grad._nnz() == 2",
    "profiling.md": "assert profile.total_average().flops == 4 * 256 * 512 * 512",
    "npx.md": "assert weight.grad.any()",
    "compile.md": "assert len(explanation.kernels) == 3",
    "model-files.md": "assert outputs.shape == (5, 2)",
    "libraries.md": "assert for_each_example['weight'].shape == (8, 1, 3)",
    "kernels.md": "assert 'ret' in decay.assembly(element=float32)",
    "vision.md": "assert model(images).shape == (8, 10)",
    "onnx.md": "assert (y - model(x)).abs().max() < 1e-5",
    "ortmodule.md": "assert loss < 0.1",
    "onnx-import.md": "assert (model.slopes - 1).abs().max() < 1e-3",
    "legacy.md": "assert loss < 0.01",
    "architecture.md": "assert Tensor([-3, 1]).softsign_().tolist() == [-0.75, 0.5]",
    "graphs.md": "assert (means[1, 0], total[1, 0]) == (3, 2)",
    "graphs.zh.md": "assert (means[1, 0], total[1, 0]) == (3, 2)",
    "distributed.md": "assert abs(model.module.weight.item() - 3) < 0.01",
}
# The page on extensions needs a C++ compiler, so tests/extensions runs it.
PAGES = [ROOT / "README.md", *sorted({*ROOT.glob("docs/*.md")} - {ROOT / "docs/extensions.md"})]


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_code_blocks(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join([*code_of(page), CHECKS.get(page.name, "")]), encoding="utf-8")
    done = jobs.run(*jobs.RUN, "--nproc-per-node", 2, script) if page.name == "distributed.md" else python(script)
    assert done.returncode == 0, done.stderr


def test_code_blocks_are_the_same_in_chinese():
    def without_comments(name):
        return [re.sub("#.*", "", block) for block in code_of(ROOT / "docs" / name)]

    assert without_comments("graphs.zh.md") == without_comments("graphs.md") != []


def test_the_demo_prints_a_sample():
    done = python(ROOT / "examples/char_gpt.py", "--seconds", 0.5)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()[-1]) == 404


def test_the_gcn_learns_from_citations_and_names_an_unknown_paper(tmp_path):
    # Only every other paper has a word, so the subject of the rest must come from the one that they cite.
    words = ["1 0", "0 0", "0 1", "0 0"]
    (tmp_path / "cora.content").write_text("".join(f"p{n}\t{words[n % 4]}\tS{n % 4 // 2}\n" for n in range(800)))
    citations = "".join(f"p{n}\tp{n + 1}\r\n" for n in range(0, 800, 2))
    (tmp_path / "cora.cites").write_text(citations, "utf-8-sig")
    command = ROOT / "examples/gcn_cora.py", tmp_path, "--epochs", 30, "--splits", 1
    assert "mean test accuracy 100.0%" in python(*command).stdout
    (tmp_path / "cora.cites").write_text(citations + "p0 p800")
    assert "names the paper 'p800'" in python(*command).stderr


def test_the_convnet_learns_from_a_folder_and_names_a_bad_file(tmp_path):
    labels = np.arange(1280, dtype=np.uint8) % 2
    images = np.random.default_rng(0).integers(0, 50, (1280, 28, 28), dtype=np.uint8) + 200 * labels[:, None, None]
    for name, array in (("images-idx3", images), ("labels-idx1", labels)):
        content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
        (tmp_path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(content))
        (tmp_path / f"t10k-{name}-ubyte").write_bytes(content)
    assert "test accuracy 100.00%" in python(ROOT / "examples/fashion_mnist.py", tmp_path).stdout
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(content[:-1])
    assert "t10k-labels-idx1-ubyte is cut short" in python(ROOT / "examples/fashion_mnist.py", tmp_path).stderr
