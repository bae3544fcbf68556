"""Keep `tests/public_api.txt`, the list of public names and signatures that later changes are held to.

python tools/public_api.py --check    fails if a program written against the list would break
python tools/public_api.py            rewrites the list for a release, and prints what that breaks
"""

import ast
import enum
import inspect
import pkgutil
import runpy
import sys
from inspect import Parameter, Signature
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[1]
LIST = ROOT / "tests" / "public_api.txt"
public = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "_extensions" / "public.py")))  # what the manual covers

STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def literal(default):
    """A default as the list has it: `...` stands for one that cannot be written out."""
    try:
        return default if default is Parameter.empty else ast.literal_eval(repr(default))
    except (SyntaxError, ValueError):
        return ...


def signature_of(value):
    """The parameters without annotations, or None where they are another library's or say nothing."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    if (
        not public.is_ours(value)
        or isinstance(value, enum.EnumType)
        or tuple(each.kind for each in parameters) == STARRED
    ):
        return None
    return Signature([each.replace(annotation=each.empty, default=literal(each.default)) for each in parameters])


def public_paths():
    """Each module, name and member. A class with several paths has its members under the first."""
    named = {
        f"{module.__name__}.{name}": value
        for module in public.modules()
        for name, value in public.own_names(module).items()
    }
    classes = {value: path for path, value in reversed(named.items()) if inspect.isclass(value)}
    yield from (module.__name__ for module in public.modules())
    yield from named
    for cls, path in classes.items():
        if public.is_ours(cls):
            members = {*public.members(cls, classes), *(name for name in vars(cls) if not name.startswith("_"))}
            yield from (f"{path}.{name}" for name in members if hasattr(cls, name))


def resolve(path):
    """An attribute comes before a module of the same name, as for `autograd.gradcheck`."""
    owner, _, name = path.rpartition(".")
    for candidate in (lambda: getattr(resolve(owner), name), lambda: getattr(pkgutil.resolve_name(owner), name)):
        try:
            return candidate() if owner else __import__(name)
        except AttributeError:
            pass
    return pkgutil.resolve_name(path)


def line_of(path):
    return f"{path}{signature_of(resolve(path)) or ''}".replace("=Ellipsis", "=...")


def broken_calls(old, new):
    """How a call that fits the old signature can fail, or mean something else, under the new one."""
    old_order, new_order = ([each for each in s.parameters.values() if each.kind in BY_POSITION] for s in (old, new))
    successors = {}
    for each in old.parameters.values():
        if each.kind in STARRED:
            if all(other.kind is not each.kind for other in new.parameters.values()):
                yield f"{each} is gone"
            elif each.kind is Parameter.VAR_POSITIONAL and len(new_order) > len(old_order):
                yield f"{each} has moved"
            continue
        position = old_order.index(each) if each.kind in BY_POSITION else None
        at_position = new_order[position] if position is not None and position < len(new_order) else None
        is_named = each.kind in BY_NAME and (position, each.name) != (0, "self")
        successor = new.parameters.get(each.name) if is_named else at_position
        if successor is None or (is_named and successor.kind not in BY_NAME):
            yield f"{each.name} is gone"
            continue
        successors[successor.name] = each
        if position is not None and successor is not at_position:
            yield f"{each.name} has moved"
        if each.default is not each.empty and repr(successor.default) != repr(each.default):
            yield f"the default of {each.name} has changed"
    for each in new.parameters.values():
        if each.name not in successors and each.kind not in STARRED and each.default is each.empty:
            yield f"{each.name} is new and required"


def breaks(lines):
    for line in lines:
        path, bracket, parameters = line.partition("(")
        try:
            value = resolve(path)
        except (AttributeError, ImportError) as error:
            yield f"{path} is gone ({error})"
            continue
        if bracket and (new := signature_of(value)) is None:
            yield f"{path} has no signature any more"
        elif bracket:
            old = inspect.signature(eval(f"lambda {parameters[:-1]}: None"))
            yield from (f"{path}: {each}" for each in broken_calls(old, new))


if __name__ == "__main__":
    found = "\n".join(breaks(LIST.read_text().splitlines() if LIST.exists() else []))
    if "--check" in sys.argv:
        sys.exit(found or None)
    print(found or "nothing breaks")
    LIST.write_text("".join(f"{line_of(path)}\n" for path in sorted(set(public_paths()))))
