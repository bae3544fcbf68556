"""The setuptools command that builds C++ extensions."""

from __future__ import annotations

import copy
import os
from typing import Any

from rushlight.utils.extensions import building, requirements

requirements.package("setuptools")

from setuptools.command.build_ext import build_ext  # noqa: E402
from setuptools.errors import CompileError  # noqa: E402


class BuildExtension(build_ext):
    """The `build_ext` command for `CppExtension`s. Their `extra_compile_args` may be a dict with the key "cxx"."""

    no_python_abi_suffix = False

    @classmethod
    def with_options(cls, *, no_python_abi_suffix: bool = False, use_ninja: bool = False) -> type[BuildExtension]:
        """A variant of the command. setuptools runs the compiler, whichever `use_ninja` is."""
        return type(cls.__name__, (cls,), {"no_python_abi_suffix": no_python_abi_suffix})

    def finalize_options(self) -> None:
        super().finalize_options()
        self.force = True  # setuptools would not notice a changed header

    def get_ext_filename(self, fullname: str) -> str:
        if self.no_python_abi_suffix:
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extension(self, ext: Any) -> None:
        if str(requirements.HEADERS) not in ext.include_dirs:  # not a CppExtension
            return super().build_extension(ext)
        requirements.check_sources(ext.name, ext.sources)
        own, ext = ext.extra_compile_args, copy.copy(ext)
        own = own.get("cxx", []) if isinstance(own, dict) else own
        macros = [f"-D{name}" if value is None else f"-D{name}={value}" for name, value in ext.define_macros]
        ext.extra_compile_args = [*building.FLAGS, *building.name_flags(ext.name.rpartition(".")[2]), *own]
        ext.extra_objects = [*ext.extra_objects, str(building.Build(ext.name, [], [*macros, *own]).binding())]
        try:
            super().build_extension(ext)
        except CompileError as error:
            raise CompileError(requirements.failure(ext.name, ext.sources, str(error))) from None
