"""Building C that works on tensors in place, through cffi. See docs/extensions.md."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rushlight.utils.extensions import requirements

__all__ = ["create_extension"]

_File = str | os.PathLike[str]
_PACKAGE = '''"""Written by rushlight.utils.ffi.create_extension."""

from rushlight.utils.extensions.calling import exported as _exported

from .{module} import ffi, lib

globals().update(_exported(ffi, lib, read_only={read_only!r}))
'''


def _declarations(header: Path) -> str:
    """A header without what cffi cannot read: any directive but the definition of an integer, and `extern "C"`."""
    text = re.sub(r"//.*|/\*[\s\S]*?\*/", " ", header.read_text("utf-8-sig", "replace").replace("\\\n", ""))
    text = re.sub(r"#\s*if(?:def|\s+defined)[\s(]*__cplusplus\b[\s\S]*?#\s*(?:endif|else)", "", text)
    return re.sub(r"(?m)^[ \t]*#(?![ \t]*define[ \t]+\w+[ \t]+-?(?:\d+|0[xX][\da-fA-F]+)[ \t]*$).*", "", text)


def _read_only(declarations: str) -> dict[str, list[int]]:
    """The positions of each function's pointers to const, which cffi forgets. One that is missed counts as written."""
    return {
        name: [number for number, each in enumerate(parameters.split(",")) if re.search(r"\bconst\b[^*]*[*[]", each)]
        for name, parameters in re.findall(r"(\w+)\s*\(([^()]*)\)\s*;", declarations)
    }


def create_extension(
    name: str,
    headers: _File | Sequence[_File],
    sources: _File | Sequence[_File],
    verbose: bool = True,
    with_cuda: bool = False,
    package: bool = False,
    relative_to: _File = ".",
    **kwargs: Any,
) -> Any:
    """A `cffi.FFI` whose `build()` makes the package `name`, with the functions that `headers` declare.

    Paths start from `relative_to`, a folder or a file in it, and the package is written there. With `package=True`,
    the result suits setuptools' `cffi_modules`. Other keywords, such as `libraries`, go to `setuptools.Extension`.
    """
    if with_cuda:
        requirements.refuse_device(name)
    if not all(part.isidentifier() and part.isascii() for part in name.split(".")):
        raise ValueError(f"create_extension(): expected a name like 'package.module', but got {name!r}")
    base = Path(relative_to).absolute()
    base = base if base.is_dir() else base.parent

    def located(paths: _File | Sequence[_File]) -> list[str]:
        return [str(base / each) for each in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]

    header_files, source_files = located(headers), located(sources)
    requirements.check_sources(name, [*header_files, *source_files])
    for key in ("extra_objects", "include_dirs", "library_dirs"):
        kwargs[key] = located(kwargs.get(key, ()))
    kwargs["include_dirs"].append(str(requirements.HEADERS))
    cffi, module = requirements.package("cffi"), "_" + name.rpartition(".")[2]
    included = [requirements.HEADERS / "rushlight/tensor.h", *map(Path, header_files)]
    declarations = "\n".join(map(_declarations, included))

    def builder(files: Sequence[str]) -> Any:
        ffi = cffi.FFI()
        try:
            ffi.cdef(declarations)
        except (cffi.CDefError, cffi.FFIError) as error:
            raise requirements.failure(name, header_files, f"error in a header: {error}") from None
        ffi.set_source(
            f"{name}.{module}", "\n".join(f'#include "{each}"' for each in included), sources=files, **kwargs
        )
        return ffi

    def build() -> None:
        requirements.compiler("C")
        requirements.package("setuptools")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            try:
                built = Path(builder(source_files).compile(scratch, verbose))
            except cffi.VerificationError as error:
                raise requirements.failure(name, [*header_files, *source_files], str(error)) from None
            built.replace(folder / built.name)

    # setuptools refuses absolute paths in a package, and cffi's own build runs in another folder.
    ffi = builder([os.path.relpath(each) for each in source_files] if package else source_files)
    ffi.build = build
    folder = base.joinpath(*name.split("."))
    opening = folder / "__init__.py"
    present = opening.read_bytes() if opening.exists() else b""
    if present and not re.search(
        rb"Written by rushlight|utils.ffi import _wrap_function", present
    ):  # ours or PyTorch's
        raise FileExistsError(f"create_extension(): {name} would replace {opening}: choose another name")
    folder.mkdir(parents=True, exist_ok=True)
    opening.write_text(_PACKAGE.format(module=module, read_only=_read_only(declarations)))
    return ffi
