"""Write `core/methods.pyi`, which shows editors and mypy the methods that the operators attach to `Tensor`."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
import typing
from pathlib import Path

import rushlight
from rushlight.ops.base.definition import members

STUB = Path(rushlight.__file__).parent / "core" / "methods.pyi"
HEADER = "# Written by tools/write_stubs.py from the operators' definitions. Do not edit.\n# ruff: noqa\n# fmt: off\n"


class Qualifier(ast.NodeTransformer):
    """Spell each name by its module, since methods such as `int` and `dim` hide the plain names inside the class."""

    def __init__(self, namespace: dict[str, object], modules: set[str]) -> None:
        self.namespace, self.modules = namespace, modules

    def visit_Name(self, node: ast.Name) -> ast.expr:
        found = self.namespace.get(node.id)
        if found is rushlight.Tensor:
            return node
        if inspect.ismodule(found):
            module = name = found.__name__
        elif inspect.isclass(found) and found.__module__ == "builtins":
            module, name = "builtins", f"builtins.{found.__name__}"
        else:
            module = getattr(found, "__module__", None) if getattr(found, "__name__", None) == node.id else None
            if hasattr(builtins, node.id) and not inspect.isclass(found):
                module = "builtins"
            module = module or self.namespace["__name__"]
            name = f"{module}.{node.id}"
        self.modules.add(module)
        return ast.Name(name)


def signature(definition, kind: str, modules: set[str]) -> str:
    def spelled(annotation: str) -> str:
        return ast.unparse(Qualifier(definition.__globals__, modules).visit(ast.parse(annotation, mode="eval")))

    written = inspect.signature(definition)
    parts, starred = ["self"], False
    for parameter in list(written.parameters.values())[1:]:
        if parameter.name == "out":
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not starred:
            parts.append("*")
        starred = starred or parameter.kind in (parameter.VAR_POSITIONAL, parameter.KEYWORD_ONLY)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else " = ..."
        parts.append(f"{stars}{parameter.name}: {spelled(parameter.annotation)}{default}")
    return f"({', '.join(parts)}) -> {'typing.Self' if kind == 'in_place' else spelled(written.return_annotation)}"


def stub() -> str:
    modules, lines = {"builtins", "typing"}, []
    for name, (definition, kind) in sorted(members.items()):
        variants = typing.get_overloads(definition)
        summary = (definition.__doc__ or "").partition("\n")[0] + (" In place." if kind == "in_place" else "")
        for variant in variants or [definition]:
            decorator = "@typing.overload" if variants else "@builtins.property" if kind == "property" else ""
            ignore = "  # type: ignore[override]" if name in ("__eq__", "__ne__") else ""
            lines += [decorator] * bool(decorator) + [f"def {name}{signature(variant, kind, modules)}:{ignore}"]
            lines.append(f"    {summary!r}" if summary else "    ...")
    imports = "".join(f"import {module}\n" for module in sorted(modules))
    body = "".join(f"    {line}\n" for line in lines)
    return f"{HEADER}{imports}from rushlight.core.tensor import Tensor\n\nclass TensorMethods:\n{body}"


if __name__ == "__main__":
    if "--check" in sys.argv:
        sys.exit(None if STUB.read_text() == stub() else "methods.pyi is out of date: run python tools/write_stubs.py")
    STUB.write_text(stub())
