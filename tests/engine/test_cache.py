"""Start-up and the kernel cache."""

import sys

from processes import finish, run, start

WORK = "print((rl.ones(70000) * 3).sum().item())"
BUILT_IR = "; import sys; print('rushlight.codegen.emitter' in sys.modules)"

KERNEL = """
from __future__ import annotations
from rushlight.codegen import Pointer, kernel
import formula

@kernel
def apply(out: Pointer, *, element):
    out[0] = formula.outer(out[0])
"""
FORMULA = "OFFSET = {}\ndef inner(x): return x * {} + OFFSET\ndef outer(x): return inner(x)\n"
APPLY = "import mine; x = rl.ones(1); rl.launch(mine.apply, 1, x, element=x.dtype.element); print(x.item())"


def test_import_loads_neither_llvm_nor_numpy(tmp_path):
    code = "import sys, rushlight.nn; print({'llvmlite.binding', 'llvmlite.ir', 'numpy', 'torch'} & set(sys.modules))"
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path) == "set()"
    assert not list(tmp_path.iterdir())


def test_racing_processes_fill_a_cache_that_the_next_one_reuses_and_repairs(tmp_path):
    racers = [start(WORK, RUSHLIGHT_CACHE_DIR=tmp_path, PATH="") for _ in range(6)]
    assert [finish(racer) for racer in racers] == ["210000.0"] * 6
    assert not list(tmp_path.glob("*.partial"))
    assert run(WORK + BUILT_IR, RUSHLIGHT_CACHE_DIR=tmp_path).split() == ["210000.0", "False"]
    for number, entry in enumerate(sorted(tmp_path.iterdir())):
        content = entry.read_bytes()
        entry.write_bytes(content[:100] if number % 2 else content[:-1] + bytes([content[-1] ^ 1]))
    assert run(WORK + BUILT_IR, RUSHLIGHT_CACHE_DIR=tmp_path).split() == ["210000.0", "True"]
    assert run(WORK + BUILT_IR, RUSHLIGHT_CACHE_DIR=tmp_path, OMP_NUM_THREADS=3).split() == ["210000.0", "False"]


def test_earlier_calls_do_not_change_a_key(tmp_path):
    work = "x = rl.ones(3); x.tanh(); x.clamp(min=1); x.sign()"
    run(work, RUSHLIGHT_CACHE_DIR=tmp_path)
    assert run("rl.ones(5).clamp(min=1); " + work + BUILT_IR, RUSHLIGHT_CACHE_DIR=tmp_path) == "False"


def test_a_missing_subroutine_is_compiled_again(tmp_path):
    run(WORK, RUSHLIGHT_CACHE_DIR=tmp_path)
    (entry,) = tmp_path.glob("run_tasks_*")
    entry.unlink()
    assert run(WORK, RUSHLIGHT_CACHE_DIR=tmp_path) == "210000.0"


def test_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    assert run(WORK, RUSHLIGHT_CACHE_DIR=tmp_path / "file" / "cache") == "210000.0"


def test_editing_what_a_kernel_calls_changes_its_key(tmp_path):
    (tmp_path / "mine.py").write_text(KERNEL)
    path = ":".join([str(tmp_path), *sys.path])
    for offset, factor in [(0, 2), (0, 3), (10, 3)]:
        (tmp_path / "formula.py").write_text(FORMULA.format(offset, factor))
        found = run(APPLY, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE=1, RUSHLIGHT_CACHE_DIR=tmp_path / "cache")
        assert float(found) == factor + offset


def test_the_command_counts_and_clears_only_kernels(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    code = "from rushlight.command import main; rl.ones(2); main(['info']); main(['cache', 'clear'])"
    *_, cache, removed = run(code, RUSHLIGHT_CACHE_DIR=tmp_path).splitlines()
    assert f"{removed.split()[1]} kernels" in cache and "removed 0 " not in removed
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


def test_a_compiled_step_needs_no_compiler_and_is_cached(tmp_path):
    code = """
        x = rl.ones(3, 20, requires_grad=True)
        rl.compile(lambda x: (x * x).softmax(1).sum() + (x * 2).sum())(x).backward()
        print(round(x.grad.sum().item()))
    """
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path, PATH="") == "120"
    written = {each: each.stat().st_mtime_ns for each in tmp_path.iterdir()}
    assert run(code, RUSHLIGHT_CACHE_DIR=tmp_path, PATH="") == "120"
    assert {each: each.stat().st_mtime_ns for each in tmp_path.iterdir()} == written
