"""From TorchScript's syntax tree to closures that carry it out. Python never compiles or runs the text itself."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import rushlight
from rushlight.jit import operators
from rushlight.jit.objects import Class, Evaluate, Function, Member, Scope, Scripted, attribute
from rushlight.jit.operators.values import Error, checked_key, get_item, set_item

if TYPE_CHECKING:
    from rushlight.jit.program import Program

Assign = Callable[[Scope, Any], None]

_RESULT = "return"  # where a scope keeps it; no variable can have this name
_NUMBERS = {"inf": math.inf, "nan": math.nan, "infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_TYPES: dict[str, Any] = {
    "Tensor": rushlight.Tensor, "bool": bool, "float": float, "str": str, "complex": complex, "NoneType": type(None),
    "None": type(None), "Device": rushlight.device, "number": (int, float, complex), "Any": object, "list": list,
    "tuple": tuple, "dict": dict,
}  # fmt: skip


def dotted(node: ast.AST | None) -> str | None:
    """The text of a name or of a chain of attributes on one."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else None


def split_type(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """An annotation's name, and what is in its brackets."""
    if not isinstance(node, ast.Subscript):
        return dotted(node) or "None", []
    return dotted(node.value) or "", node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_instance(value: Any, annotation: ast.expr) -> bool:
    name, inner = split_type(annotation)
    if isinstance(annotation, ast.Tuple) or name in ("Optional", "Union"):
        choices = getattr(annotation, "elts", inner)
        return (value is None and name == "Optional") or any(_is_instance(value, each) for each in choices)
    if name == "List":
        return isinstance(value, list) and all(_is_instance(each, inner[0]) for each in value)
    if name == "Tuple":
        return isinstance(value, tuple) and len(value) == len(inner) and all(map(_is_instance, value, inner))
    if name == "Dict":
        return isinstance(value, dict) and all(all(map(_is_instance, pair, inner)) for pair in value.items())
    if name == "int":
        return isinstance(value, int) and not isinstance(value, bool)
    return (
        isinstance(value, _TYPES[name]) if name in _TYPES else isinstance(value, Scripted) and value._class.name == name
    )


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _text(literal: str) -> str:
    """PyTorch escapes each byte of UTF-8."""
    with contextlib.suppress(UnicodeError):
        return literal.encode("latin-1").decode()
    return literal


class Translator:
    """Translates the definitions of one code record. Syntax that TorchScript lacks is refused at once."""

    def __init__(self, program: Program, record: str, text: str, dialect: operators.Dialect) -> None:
        self.program, self.record, self.lines, self.dialect = program, record, text.splitlines(), dialect
        self.variables: set[str] = set()

    def refuse(self, node: Any) -> NoReturn:
        shown = "".join(self.lines[node.lineno - 1 : node.lineno]).strip()[:80]
        raise Error(f"line {node.lineno} of {self.record} is not TorchScript that rushlight runs: {shown}")

    def function(self, node: ast.FunctionDef) -> Function:
        given, program = node.args, self.program
        if given.vararg or given.kwarg or given.posonlyargs or node.decorator_list:
            self.refuse(node)
        parameters = [each.arg for each in (*given.args, *given.kwonlyargs)]
        optional = [*zip(reversed(given.args), reversed(given.defaults)), *zip(given.kwonlyargs, given.kw_defaults)]
        defaults = {name.arg: self.expression(value) for name, value in optional if value is not None}
        stored = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        self.variables = {*parameters, *(each.id for each in stored)}
        body = self.block(node.body, set())
        self.variables = set()

        def run(scope: Scope) -> Any:
            program.spend()
            body(scope)
            return scope.get(_RESULT)

        code = "\n".join(self.lines[node.lineno - 1 : node.end_lineno])
        return Function(node.name, parameters, defaults, node.returns, run, code)

    # Statements. Each gives True once the function has returned.

    def block(self, nodes: Sequence[ast.stmt], needed_after: set[str]) -> Evaluate:
        """A variable is dropped after its last use, or else a long trace would hold every activation."""
        steps, needed, added = [], needed_after, list[str]()
        for node in reversed(nodes):
            run = getattr(self, f"run_{type(node).__name__}", lambda node, needed: self.refuse(node))(node, needed)
            finished = (_names([node]) & self.variables) - needed
            needed |= finished
            added += finished
            steps.append((run, tuple(finished), node.lineno))
        needed.difference_update(added)
        steps.reverse()
        record, lines = self.record, self.lines

        def run_all(scope: Scope) -> bool:
            for run, finished, line in steps:
                try:
                    if run(scope):
                        return True
                except Exception as error:
                    if len(getattr(error, "__notes__", ())) < 8:
                        error.add_note(f"at line {line} of {record}: {''.join(lines[line - 1 : line]).strip()[:200]}")
                    raise
                for name in finished:
                    scope.pop(name, None)
            return False

        return run_all

    def target(self, node: ast.expr) -> Assign:
        if isinstance(node, ast.Name):
            name = node.id
            return lambda scope, value: scope.__setitem__(name, value)
        if isinstance(node, ast.Subscript):
            values, key = self.expression(node.value), self.expression(node.slice)
            return lambda scope, value: set_item(values(scope), key(scope), value)
        if isinstance(node, ast.Attribute):
            owner, name = self.expression(node.value), node.attr
            return lambda scope, value: _assign(owner(scope), name, value)
        targets = [self.target(each) for each in node.elts] if isinstance(node, ast.Tuple) else self.refuse(node)

        def unpack(scope: Scope, values: Any) -> None:
            if len(values) != len(targets):
                raise Error(f"expected {len(targets)} elements to unpack, but found {len(values)}")
            for target, value in zip(targets, values):
                target(scope, value)

        return unpack

    def run_Assign(self, node: ast.Assign, needed: set[str]) -> Evaluate:
        assign, value = self.target(node.targets[0]), self.expression(node.value)
        return (lambda scope: assign(scope, value(scope))) if len(node.targets) == 1 else self.refuse(node)

    def run_AnnAssign(self, node: ast.AnnAssign, needed: set[str]) -> Evaluate:
        assign, value = self.target(node.target), self.expression(node.value or self.refuse(node))
        return lambda scope: assign(scope, value(scope))

    def run_Expr(self, node: ast.Expr, needed: set[str]) -> Evaluate:
        value = self.expression(node.value)
        return lambda scope: (value(scope), False)[1]

    def run_Pass(self, node: ast.Pass, needed: set[str]) -> Evaluate:
        return lambda scope: False

    def run_Delete(self, node: ast.Delete, needed: set[str]) -> Evaluate:
        (item,) = node.targets
        if not isinstance(item, ast.Subscript):
            self.refuse(node)
        values, key, remove = (
            self.expression(item.value),
            self.expression(item.slice),
            operators.values.OPERATORS["pop"],
        )
        return lambda scope: (remove(values(scope), key(scope)), False)[1]

    def run_Return(self, node: ast.Return, needed: set[str]) -> Evaluate:
        value = self.expression(node.value or ast.Constant(None))

        def run(scope: Scope) -> bool:
            scope[_RESULT] = value(scope)
            return True

        return run

    def run_If(self, node: ast.If, needed: set[str]) -> Evaluate:
        test, then, otherwise = (
            self.expression(node.test),
            self.block(node.body, needed),
            self.block(node.orelse, needed),
        )
        return lambda scope: then(scope) if test(scope) else otherwise(scope)

    def loop(self, node: ast.For | ast.While, rounds: Callable[[Scope], Iterable[Any]]) -> Evaluate:
        body, spend = self.refuse(node) if node.orelse else self.block(node.body, self.variables), self.program.spend
        return lambda scope: any(spend() or body(scope) for _ in rounds(scope))

    def run_While(self, node: ast.While, needed: set[str]) -> Evaluate:
        test = self.expression(node.test)
        return self.loop(node, lambda scope: iter(lambda: bool(test(scope)), False))

    def run_For(self, node: ast.For, needed: set[str]) -> Evaluate:
        over = node.iter if isinstance(node.iter, ast.Call) and dotted(node.iter.func) == "range" else self.refuse(node)
        assign, bounds = self.target(node.target), self.evaluate_List(ast.List(over.args))
        return self.loop(node, lambda scope: (assign(scope, each) for each in range(*bounds(scope))))

    def run_With(self, node: ast.With, needed: set[str]) -> Evaluate:
        item, body = node.items[0] if len(node.items) == 1 else self.refuse(node), self.block(node.body, needed)
        manager, assign = self.expression(item.context_expr), item.optional_vars and self.target(item.optional_vars)

        def run(scope: Scope) -> bool:
            managing = manager(scope)
            entered = attribute(managing, "__enter__")()
            try:
                if assign:
                    assign(scope, entered)
                return body(scope)
            finally:
                attribute(managing, "__exit__")(None, None, None)

        return run

    # Expressions.

    def expression(self, node: ast.expr) -> Evaluate:
        return getattr(self, f"evaluate_{type(node).__name__}", self.refuse)(node)

    def global_path(self, node: ast.expr) -> str | None:
        path = dotted(node)
        return None if path is None or path.partition(".")[0] in self.variables else path

    def evaluate_Constant(self, node: ast.Constant) -> Evaluate:
        value = _text(node.value) if isinstance(node.value, str) else node.value
        return self.refuse(node) if isinstance(value, bytes) else lambda scope: value

    def evaluate_UnaryOp(self, node: ast.UnaryOp) -> Evaluate:
        value = self.expression(node.operand)
        return (lambda scope: -value(scope)) if isinstance(node.op, ast.USub) else self.refuse(node)

    def evaluate_BinOp(self, node: ast.BinOp) -> Evaluate:
        """Only a complex number is written with an infix operator."""
        if not isinstance(node.op, (ast.Add, ast.Sub)) or not isinstance(getattr(node.right, "value", None), complex):
            self.refuse(node)
        real, imaginary, sign = self.expression(node.left), self.expression(node.right), isinstance(node.op, ast.Add)
        return lambda scope: complex(real(scope), imaginary(scope).imag * (1 if sign else -1))

    def evaluate_Name(self, node: ast.Name) -> Evaluate:
        name = node.id
        if name in self.variables:

            def read(scope: Scope) -> Any:
                try:
                    return scope[name]
                except KeyError:
                    raise Error(f"the variable {name} has no value") from None

            return read
        return (lambda scope: _NUMBERS[name]) if name in _NUMBERS else lambda scope: self.program.find(name)

    def evaluate_Attribute(self, node: ast.Attribute) -> Evaluate:
        if (path := self.global_path(node)) is not None:
            program = self.program
            return lambda scope: program.find(path)
        owner, name = self.expression(node.value), node.attr
        return lambda scope: attribute(owner(scope), name)

    def evaluate_List(self, node: ast.List | ast.Tuple) -> Evaluate:
        items = [self.expression(each) for each in node.elts]
        return lambda scope: [item(scope) for item in items]

    def evaluate_Tuple(self, node: ast.Tuple) -> Evaluate:
        items = self.evaluate_List(node)
        return lambda scope: tuple(items(scope))

    def evaluate_Dict(self, node: ast.Dict) -> Evaluate:
        pairs = [
            (self.expression(key or self.refuse(node)), self.expression(v)) for key, v in zip(node.keys, node.values)
        ]
        return lambda scope: {checked_key(key(scope)): value(scope) for key, value in pairs}

    def evaluate_Subscript(self, node: ast.Subscript) -> Evaluate:
        values, key = self.expression(node.value), self.expression(node.slice)
        return lambda scope: get_item(values(scope), key(scope))

    def evaluate_Slice(self, node: ast.Slice) -> Evaluate:
        parts = [self.expression(each or ast.Constant(None)) for each in (node.lower, node.upper, node.step)]
        return lambda scope: slice(*[part(scope) for part in parts])

    def evaluate_IfExp(self, node: ast.IfExp) -> Evaluate:
        test, then, otherwise = map(self.expression, (node.test, node.body, node.orelse))
        return lambda scope: then(scope) if test(scope) else otherwise(scope)

    def typed_call(self, name: str | None, arguments: list[ast.expr]) -> Evaluate | None:
        """The built-in functions that take a type or an attribute's name."""
        if name == "uninitialized":
            return lambda scope: None
        if name not in ("annotate", "unchecked_cast", "isinstance", "getattr") or len(arguments) != 2:
            return None
        if name in ("annotate", "unchecked_cast"):
            return self.expression(arguments[1])
        value = self.expression(arguments[0])
        if name == "isinstance":
            return lambda scope: _is_instance(value(scope), arguments[1])
        member = self.expression(arguments[1])
        return lambda scope: attribute(value(scope), member(scope))

    def evaluate_Call(self, node: ast.Call) -> Evaluate:
        path = self.global_path(node.func)
        if (special := self.typed_call(path, node.args)) is not None:
            return special
        arguments = [self.expression(each) for each in node.args]
        keywords = {each.arg or self.refuse(node): self.expression(each.value) for each in node.keywords}
        if path is None and isinstance(node.func, ast.Attribute) and node.func.attr == "tolist":
            path, arguments = "torch.tolist", [self.expression(node.func.value)]
        operator = operators.find(path, self.dialect) if path else None
        if operator is not None and not keywords:
            return lambda scope: operator(*[each(scope) for each in arguments])
        # An unknown operator is an error only when it is reached: scripted layers have dead branches.
        callee = self.expression(node.func) if operator is None else lambda scope: operator
        return lambda scope: callee(scope)(
            *[each(scope) for each in arguments], **{name: each(scope) for name, each in keywords.items()}
        )

    # Definitions.

    def class_(self, node: ast.ClassDef, name: str) -> Class:
        cls = Class(name, "".join(dotted(each) or "" for each in node.bases))
        for each in node.body:
            match each:
                case ast.FunctionDef():
                    cls.methods[each.name] = self.function(each)
                case ast.AnnAssign(target=ast.Name(id=member), value=None):
                    cls.types[member] = each.annotation
                case ast.AnnAssign(target=ast.Name(id=member), value=ast.expr() as value):
                    if cls.base == "NamedTuple":
                        cls.types[member] = each.annotation
                    cls.constants[member] = self.expression(value)
                case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str(member)))]):
                    cls.types[_text(member)] = each.value
                case ast.Assign(targets=[ast.Name(id=member)]) if cls.base == "Enum":
                    cls.members[member] = Member(member, ast.literal_eval(each.value))
                case ast.Assign(targets=[ast.Name(id=member)], value=ast.List(elts=items)):
                    cls.lists[member] = [_text(ast.literal_eval(item)) for item in items]
                case ast.Pass():
                    pass
                case _:
                    self.refuse(each)
        return cls


def _assign(owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, Scripted):
        raise Error(f"the attribute {name!r} of a {type(owner).__name__} is out of reach of TorchScript")
    owner._write(name, value)
