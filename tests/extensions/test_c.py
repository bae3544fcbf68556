"""C extensions, really compiled."""

import importlib
import subprocess
import sys

import pytest

import rushlight as rl
from rushlight.utils.ffi import create_extension

HEADER = """#ifndef PLAIN_H
#define PLAIN_H
#include <rushlight/tensor.h>
#define LIMIT 3
#ifdef __cplusplus
extern "C" {
#endif
// void fill(const float *x); is not what it is, café
void fill(float *const x,
          int count, float value);
long first(long const *x);
int64_t last_size(const RLByteTensor *x);
uintptr_t address(const void *x);
#ifdef __cplusplus
}
#endif
#endif
"""
SOURCE = """#include "plain.h"
void fill(float *const x, int count, float value) { while (count--) x[count] = value; }
long first(long const *x) { return *x; }
int64_t last_size(const RLByteTensor *x) { return x->ndim ? x->sizes[x->ndim - 1] : -x->numel; }
uintptr_t address(const void *x) { return (uintptr_t) x; }
"""


def write_sources(folder):
    (folder / "plain.h").write_text(HEADER, "utf-8-sig", newline="\r\n")
    (folder / "plain.c").write_text(SOURCE)


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    write_sources(folder := tmp_path_factory.mktemp("c"))
    create_extension("built.plain", ["plain.h"], ["plain.c"], relative_to=folder / "build.py").build()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("built.plain")


def test_tensors_arrive_without_a_copy(native):
    x = rl.zeros(5)
    native.fill(x[1:], native.LIMIT, rl.tensor(2.5))
    assert x.tolist() == [0, 2.5, 2.5, 2.5, 0]
    assert native.address(x[2:]) == x.data_ptr() + 8
    assert native.first(rl.tensor([-(2**40)])) == -(2**40)
    assert [native.last_size(rl.ones(shape, dtype=rl.uint8)) for shape in ((2, 7), (), (3, 0))] == [7, -1, 0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: rl.ones(2).double(), r"float \* takes .*float32, but got .*float64"),
        (lambda: rl.ones(2, 2).t(), "must be contiguous"),
        (lambda: rl.ones(2, requires_grad=True), "requires a gradient"),
        (lambda: rl.ones(2, device="meta"), "only tensors on the CPU"),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused(native, bad, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=rf"fill\(\): argument 1: .*{message}"):
        native.fill(bad(), 1, 0)


def test_autograd_notices_a_write_and_not_a_read(native):
    x = rl.ones(2)
    loss = (x * rl.ones(2, requires_grad=True)).sum()
    native.address(x)
    loss.backward(retain_graph=True)
    native.fill(x, 2, 0)
    with pytest.raises(RuntimeError, match="modified by an in"):
        loss.backward()


def test_the_old_interface_is_told_what_to_change(tmp_path):
    (tmp_path / "old.h").write_text("int add(THFloatTensor *x);")
    with pytest.raises(RuntimeError, match="(?s)`THFloatTensor`.*RLFloatTensor"):
        create_extension("old", "old.h", [], relative_to=tmp_path)
    (tmp_path / "old.h").write_text("int add(void);")
    (tmp_path / "old.c").write_text("#include <TH/TH.h>\n")
    with pytest.raises(RuntimeError, match="-> #include <rushlight/tensor.h>"):
        create_extension("old", "old.h", "old.c", relative_to=tmp_path).build()


def test_a_package_of_the_same_name_is_kept(tmp_path):
    write_sources(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text("work = 1")
    with pytest.raises(FileExistsError, match="would replace"):
        create_extension("mine", "plain.h", "plain.c", relative_to=tmp_path)
    assert (tmp_path / "mine/__init__.py").read_text() == "work = 1"


def test_setuptools(tmp_path):
    write_sources(tmp_path)
    (tmp_path / "recipe.py").write_text(
        "from rushlight.utils.ffi import create_extension\n"
        "ffi = create_extension('plain', 'plain.h', 'plain.c', package=True, relative_to=__file__)"
    )
    (tmp_path / "setup.py").write_text(
        "import setuptools\nsetuptools.setup(name='plain', packages=['plain'], cffi_modules=['recipe.py:ffi'])"
    )
    subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace"], cwd=tmp_path, check=True)
    check = "import plain, rushlight; assert plain.first(rushlight.tensor([4])) == 4"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)
