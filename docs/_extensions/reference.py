"""A Sphinx extension that writes the API reference from the docstrings, which are Markdown, into `docs/reference`."""

from __future__ import annotations

import enum
import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import public
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging

import rushlight
from rushlight.kernel import maths
from rushlight.ops.base.definition import members as METHODS

logger = logging.getLogger(__name__)
_EVIDENT_FROM = 20  # subclasses: that a layer is a `Module` goes without saying
# An in-place form passes its arguments on, so its operator's definition has its signature.
_IN_PLACE = {
    getattr(rushlight.Tensor, name): each.definition for name, each in METHODS.items() if each.kind == "in_place"
}
_SESSION = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


class _Text(str):
    """Stands in a signature without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(annotation: Any) -> Any:
    written = getattr(annotation, "__forward_arg__", annotation)
    return _Text(written) if isinstance(written, str) else annotation


def _default(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _Text(f"{type(value).__name__}.{value.name}")
    if value is inspect.Parameter.empty or "<" not in repr(value):
        return value
    return _Text(getattr(value, "__name__", "..."))


def signature(value: Any, *, bound: bool = False) -> str:
    if inspect.isclass(value) and (issubclass(value, enum.Enum) or value.__init__ is rushlight.nn.Module.__init__):
        return ""
    try:
        found = inspect.signature(_IN_PLACE.get(value, value))
    except (TypeError, ValueError):  # written in C, as exceptions are
        return ""
    parameters = [
        each.replace(annotation=_annotation(each.annotation), default=_default(each.default))
        for position, each in enumerate(found.parameters.values())
        if not (bound and position == 0 and each.kind is not each.VAR_POSITIONAL)
        and not (each.name.startswith("_") and hasattr(value, "is_operator"))  # it serves an older order of arguments
        and not (each.name == "out" and value in _IN_PLACE)
    ]
    result = found.empty if inspect.isclass(value) else _annotation(found.return_annotation)
    return str(found.replace(parameters=parameters, return_annotation=result))


def short(module: ModuleType) -> str:
    return module.__name__.removeprefix("rushlight.")


def directive(kind: str, head: str, body: str, fence: str = "````") -> str:
    return f"{fence}{{py:{kind}}} {head}\n\n{body}\n{fence}\n"


class Reference:
    """The pages' text, and the public names that lack a docstring."""

    def __init__(self) -> None:
        self.offered = {module: public.own_names(module) for module in [*public.modules(), maths]}
        self.undocumented: dict[Any, str] = {}
        self.paths: dict[type, str] = {}
        for module, names in self.offered.items():
            for name, value in names.items():
                if inspect.isclass(value) and (value not in self.paths or name == value.__name__):
                    self.paths.setdefault(value, f"{module.__name__}.{name}")

    def pages(self) -> Iterator[tuple[str, str]]:
        shown = [module for module, names in self.offered.items() if names]
        yield "rushlight.Tensor", self.tensor_page()
        for module in shown:
            yield module.__name__, self.module_page(module)
        rows = [f"| [`{short(each)}`]({each.__name__}.md) | {self.summary(each)} |" for each in shown]
        rows.insert(1, f"| [`Tensor`](rushlight.Tensor.md) | {self.summary(rushlight.Tensor)} |")
        entries = [f"{short(each)} <{each.__name__}>" for each in shown]
        entries.insert(1, "Tensor <rushlight.Tensor>")
        table = "\n".join(["| Module | Holds |", "|---|---|", *rows])
        tree = "\n".join(["```{toctree}", ":hidden:", "", *entries, "```"])
        yield "index", f"# API reference\n\nEach module is under `rushlight`.\n\n{table}\n\n{tree}\n"

    def text(self, value: Any, path: str) -> str:
        found = public.docstring(value)
        if not found:
            self.undocumented.setdefault(public.function_of(value), path)
        found = _SESSION.sub("```pycon\n\\g<0>\n```", found)
        return re.sub(r"(`[^`]*`)|\*", lambda match: match[1] or r"\*", found)  # in a shape, a star is no emphasis

    def summary(self, value: Any) -> str:
        return public.docstring(value).partition("\n\n")[0].replace("\n", " ").replace("|", "\\|")

    def module_page(self, module: ModuleType) -> str:
        name, offered = module.__name__, self.offered[module]
        foreign = [each for each, value in offered.items() if callable(value) and not public.is_ours(value)]
        parts = [f"# {name}\n\n```{{py:currentmodule}} {name}\n```\n\n{self.text(module, name)}\n"]
        if foreign:
            parts.append("From Python or other libraries: " + ", ".join(f"`{each}`" for each in foreign) + ".\n")
        return "\n".join([*parts, *(self.entry(module, each) for each in offered if each not in foreign)])

    def tensor_page(self) -> str:
        head = "# rushlight.Tensor\n\n```{py:currentmodule} rushlight\n```\n"
        about = directive("class", "Tensor", self.text(rushlight.Tensor, "rushlight.Tensor"))
        note = "A method that is also a function has that function's description, where `input` is the tensor itself.\n"
        members = public.members(rushlight.Tensor, ())
        entries = [self.member(f"Tensor.{name}", members[name], "rushlight") for name in sorted(members, key=str.lower)]
        return "\n".join([head, about, note, *entries])

    def entry(self, module: ModuleType, name: str) -> str:
        value, path = self.offered[module][name], f"{module.__name__}.{name}"
        if value is rushlight.Tensor:
            return directive("class", "Tensor\n:no-index:", "It has [a page of its own](rushlight.Tensor.md).")
        if isinstance(value, functools.partial):
            fixed = [*map(repr, value.args), *(f"{key}={each!r}" for key, each in value.keywords.items())]
            about = f"`{value.func.__name__}` with `{', '.join(fixed)}`. {self.text(value.func, path)}"
            return directive("function", name + signature(value), about)
        if not (inspect.isclass(value) or inspect.isroutine(value)):
            return self.constant(name, value)
        kind, original = "class" if inspect.isclass(value) else "function", value.__name__
        if original != name and self.offered[module].get(original) is value:
            return directive(kind, name, f"Another name for {{py:obj}}`{original}`.")
        if kind == "function":
            return directive(kind, name + signature(value), self.text(value, path))
        return directive(kind, name + signature(value), "\n\n".join(self.class_body(value, path)), "`````")

    def constant(self, name: str, value: Any) -> str:
        kind = type(value)
        if kind in self.paths:
            return directive("data", name, f"A {{py:class}}`~{self.paths[kind]}`.")
        return directive("data", name, public.docstring(value) if public.is_ours(kind) else "")

    def class_body(self, cls: type, path: str) -> Iterator[str]:
        yield self.text(cls, path)
        if issubclass(cls, enum.Enum):
            yield "Values: " + ", ".join(f"`{name}`" for name in cls.__members__) + "."
        base = next((each for each in cls.__mro__[1:] if each in self.paths), None)
        if base and sum(issubclass(each, base) for each in self.paths) < _EVIDENT_FROM:
            yield f"A kind of {{py:class}}`~{self.paths[base]}`."
        for name, member in public.members(cls, self.paths).items():
            yield self.member(name, member, path, cls)

    def member(self, name: str, member: Any, path: str, cls: type = object) -> str:
        inherited = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
        text = self.text(next(filter(public.docstring, inherited), member), f"{path}.{name}")
        if isinstance(member, (staticmethod, classmethod)):
            head = name + signature(member.__func__, bound=isinstance(member, classmethod))
            return directive(type(member).__name__, head, text)
        if inspect.isfunction(member):
            return directive("method", name + signature(member, bound=True), text)
        return directive("property", name, text)


def write(app: Sphinx) -> None:
    reference, folder = Reference(), Path(app.srcdir) / "reference"
    pages = {folder / f"{name}.md": text for name, text in reference.pages()}
    folder.mkdir(exist_ok=True)
    for stale in set(folder.iterdir()) - pages.keys():
        stale.unlink()
    for page, text in pages.items():
        if not page.exists() or page.read_text(encoding="utf-8") != text:  # so that Sphinx skips the others
            page.write_text(text, encoding="utf-8")
    for path in reference.undocumented.values():
        logger.warning("%s is public and has no docstring", path)


def unlink_annotations(app: Sphinx, page: nodes.document) -> None:
    """Sphinx would guess their targets by name, and take `float` for the dtype and `Module` for Lua Torch's."""
    for head in page.findall(addnodes.desc_signature):
        for link in list(head.findall(addnodes.pending_xref)):
            link.replace_self(nodes.Text(link.astext()))


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write)
    app.connect("doctree-read", unlink_annotations)
    return {"parallel_read_safe": True}
