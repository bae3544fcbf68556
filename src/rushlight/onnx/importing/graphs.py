"""Checking a graph, and running it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, defs, helper

from rushlight import Tensor
from rushlight.onnx.importing import operators  # noqa: F401  (fills the table)
from rushlight.onnx.importing.folding import FOLDS, folded
from rushlight.onnx.importing.rules import RULES
from rushlight.onnx.importing.values import (
    InvalidModelError,
    as_tensor,
    constant,
    from_array,
    read_tensor,
    storage_of,
    type_of,
)

MOST_NESTING = 64
HINTS = ("consumed_inputs", "output_sequence")  # attributes of the first opsets that change no result


@dataclasses.dataclass(frozen=True)
class Context:
    """What a graph's nodes mean."""

    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    arguments: Mapping[str, AttributeProto] = dataclasses.field(default_factory=dict)  # of the enclosing function
    depth: int = 0
    bodies: dict[Any, Graph] = dataclasses.field(default_factory=dict)  # so that repeated calls are read once
    path: str | None = None  # of the model's file, beside which its external data lies


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in owner.opset_import}
    if not 1 <= opsets.get("", 1) <= defs.onnx_opset_version():
        raise InvalidModelError(
            f"it uses opset {opsets['']}, but the onnx package knows 1 to {defs.onnx_opset_version()}"
        )
    return opsets


class Graph:
    """Steps that read and write named values. `free` names those that come from an enclosing graph."""

    def __init__(
        self, nodes: Iterable[onnx.NodeProto], inputs: Sequence[str], outputs: Sequence[str], context: Context
    ) -> None:
        if context.depth > MOST_NESTING:
            raise InvalidModelError(f"its graphs and functions nest more than {MOST_NESTING} deep")
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.steps = [Step(node, context) for node in nodes]
        self.constants = {step.outputs[0]: _constant_of(step) for step in self.steps if step.operator == "Constant"}
        self.steps = [step for step in self.steps if step.operator != "Constant"]
        self.initializers: dict[str, Tensor] = {}
        self.stored: dict[str, tuple[Any, str]] = {}  # the module and attribute that hold each initializer
        self.free: set[str] = set()

    @classmethod
    def read(cls, proto: onnx.GraphProto, context: Context) -> Graph:
        tensors = {each.name: read_tensor(each, context.path) for each in proto.initializer}
        tensors |= {each.values.name: read_tensor(each, context.path) for each in proto.sparse_initializer}
        inputs = [each.name for each in proto.input if each.name not in tensors]
        graph = cls(proto.node, inputs, [each.name for each in proto.output], context)
        graph.initializers = tensors
        return graph.planned()

    def planned(self) -> Graph:
        """Find the free names. Call it again when the steps have changed."""
        defined, self.free = {"", *self.inputs, *self.constants, *self.initializers, *self.stored}, set()
        for step in self.steps:
            self.free |= set(step.reads) - defined
            defined.update(step.outputs)
        self.free |= set(self.outputs) - defined
        vars(self).pop("releases", None)
        return self

    @functools.cached_property
    def releases(self) -> list[list[str]]:
        """For each step, the values that can be dropped after it."""
        last_uses = {name: place for place, step in enumerate(self.steps) for name in (*step.reads, *step.outputs)}
        releases: list[list[str]] = [[] for _ in self.steps]
        for name in last_uses.keys() - {"", *self.outputs}:
            releases[last_uses[name]].append(name)
        return releases

    def nested(self) -> list[Graph]:
        """This graph, and those in its nodes' attributes at any depth."""
        return [self, *(inner for step in self.steps for each in step.subgraphs.values() for inner in each.nested())]

    def run(self, outer: Mapping[str, Any], *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.inputs):
            raise InvalidModelError(f"a graph takes {len(self.inputs)} inputs, but is given {len(inputs)}")
        values = self._walk({**outer, **dict(zip(self.inputs, inputs))})
        return [values[name] if name else None for name in self.outputs]

    def outputs_for(self, given: Mapping[str, Any]) -> list[Any]:
        """`run` for a whole model, whose inputs have names."""
        return self.finish(self._walk(given))

    def start(self, given: Mapping[str, Any]) -> dict[str, Any]:
        stored = {name: getattr(*place) for name, place in self.stored.items()}
        return {**stored, **self.initializers, **self.constants, **given}

    def _walk(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values = self.start(given)
        for step, releases in zip(self.steps, self.releases):
            step.run(values)
            for name in releases:
                del values[name]
        return values

    def finish(self, values: Mapping[str, Any]) -> list[Any]:
        """The outputs as tensors. Constants serve every call, so callers get copies of them and of their views."""
        shared = {storage_of(each) for graph in self.nested() for each in graph.constants.values()} - {None}
        outputs: list[Any] = [as_tensor(values[name]) if name else None for name in self.outputs]
        return [each.clone() if storage_of(each) in shared else each for each in outputs]


def _constant_of(step: Step) -> Any:
    if len(step.attributes) != 1 or len(step.outputs) != 1:
        raise InvalidModelError(f"the {step} must have one value and one output")
    ((kind, value),) = step.attributes.items()
    if kind.startswith("value_string"):
        raise InvalidModelError(f"the {step} holds strings, which are not supported")
    if not kind.startswith("value_"):
        return value
    return constant(from_array(np.array(value, "int64" if "int" in kind else "float32")))


def _function_body(
    function: onnx.FunctionProto, wanted: Sequence[str], given: Mapping[str, AttributeProto], context: Context
) -> Graph:
    arguments = {each.name: each for each in function.attribute_proto} | dict(given)
    opsets = {**context.opsets, **opsets_of(function)}
    inner = dataclasses.replace(context, opsets=opsets, arguments=arguments, depth=context.depth + 1)
    if len(wanted) > len(function.output):
        raise InvalidModelError(f"the function {function.name} does not have {len(wanted)} outputs")
    outputs = [own if name else "" for own, name in zip(function.output, wanted)]
    body = Graph(function.node, function.input, outputs, inner).planned()
    if body.free:
        raise InvalidModelError(f"the function {function.name} uses {min(body.free)!r} before anything makes it")
    return body


class Step:
    """A node: a call of a rule, or of a function that the model or ONNX defines."""

    def __init__(self, node: onnx.NodeProto, context: Context) -> None:
        self.operator, self.name, self.inputs, self.outputs = node.op_type, node.name, [*node.input], [*node.output]
        self.attributes: dict[str, Any] = {}
        self.subgraphs: dict[str, Graph] = {}
        self.bodies: dict[Any, Any] = {}
        self.call: Callable[[Step, list[Any], dict[str, Any]], Any] = Step._call_rule
        domain = "" if node.domain == "ai.onnx" else node.domain
        # Within a function, an attribute may refer to one of the caller's, which may be absent.
        found = {
            each.name: context.arguments.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        given = {name: each for name, each in found.items() if each is not None and name not in HINTS}
        self.reads = [name for name in self.inputs if name]
        if not self.outputs:
            raise InvalidModelError(f"the {self} has no output")
        if function := context.functions.get((domain, node.op_type, node.overload)):
            self.operator, self.call = f"{domain}.{node.op_type}", Step._call_function
            settings = [(name, each.SerializeToString()) for name, each in given.items()]
            key = (self.operator, node.overload, *settings, *map(bool, self.outputs))
            if key not in context.bodies:
                context.bodies[key] = _function_body(function, self.outputs, given, context)
            self.bodies[None] = context.bodies[key]
            return
        schema = self._checked_schema(domain, given, context)
        defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
        if self.operator in RULES or self.operator == "Constant":
            self._bind(defaults | given, context)
        elif schema.has_function or schema.has_context_dependent_function:
            self.given, self.context, self.call = defaults | given, context, Step._call_definition
        else:
            raise InvalidModelError(f"the operator of the {self} is not supported")

    def __str__(self) -> str:
        return f"{self.operator} node {self.name or next(iter(self.outputs), '')!r}"

    def _checked_schema(self, domain: str, given: Mapping[str, AttributeProto], context: Context) -> Any:
        if domain or "" not in context.opsets or not defs.has(self.operator, context.opsets[""], ""):
            place = f"the domain {domain!r}" if domain else f"opset {context.opsets.get('')}"
            raise InvalidModelError(f"the {self} has an operator that is unknown in {place}")
        schema: Any = defs.get_schema(self.operator, context.opsets[""], "")
        if not schema.min_input <= len(self.inputs) <= schema.max_input or len(self.outputs) > schema.max_output:
            raise InvalidModelError(f"the {self} cannot have {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        if not all(name for name, each in zip(self.inputs, schema.inputs) if each.option == each.option.Single):
            raise InvalidModelError(f"the {self} lacks an input that it needs")
        for name, declared in schema.attributes.items():
            if declared.required and name not in (*given, *HINTS):
                raise InvalidModelError(f"the {self} lacks its attribute {name!r}")
        for name, attribute in given.items():
            if name not in schema.attributes or attribute.type != int(schema.attributes[name].type):
                raise InvalidModelError(f"the {self} has an attribute {name!r} of an unknown name or the wrong type")
        return schema

    def _bind(self, attributes: Mapping[str, AttributeProto], context: Context) -> None:
        for name, attribute in attributes.items():
            value = helper.get_attribute_value(attribute)
            if attribute.type == AttributeProto.GRAPH:
                self.subgraphs[name] = Graph.read(value, dataclasses.replace(context, depth=context.depth + 1))
                self.reads += self.subgraphs[name].free
            elif attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
                self.attributes[name] = constant(read_tensor(value, context.path))
            elif attribute.type == AttributeProto.STRINGS:
                self.attributes[name] = [each.decode(errors="replace") for each in value]
            else:
                self.attributes[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
        if self.operator != "Constant":
            names = RULES[self.operator].names
            if unsupported := self.attributes.keys() - names:
                raise InvalidModelError(f"the attribute {min(unsupported)!r} of the {self} is not supported")
            facts = {"opset": context.opsets[""], "outputs": len(self.outputs)}
            self.attributes |= {name: fact for name, fact in facts.items() if name in names}

    def run(self, values: dict[str, Any]) -> None:
        """Add the results to the values."""
        try:
            results = self(values)
        except Exception as error:
            error.add_note(f"in the ONNX {self}")
            raise
        if type(results) is not tuple:
            values[self.outputs[0]] = results
        else:
            values.update(zip(self.outputs, results))

    def __call__(self, values: dict[str, Any]) -> Any:
        inputs = [values[name] if name else None for name in self.inputs]
        while inputs and inputs[-1] is None and not self.inputs[len(inputs) - 1]:
            inputs.pop()
        return self.call(self, inputs, values)

    def _call_rule(self, inputs: list[Any], values: dict[str, Any]) -> Any:
        if self.operator in FOLDS and (known := folded(self.operator, inputs, self.attributes)) is not None:
            return known
        compute, readers, _ = RULES[self.operator]
        arguments = [readers[min(place, len(readers) - 1)](each) for place, each in enumerate(inputs)]
        if not self.subgraphs:
            return compute(*arguments, **self.attributes)
        closures = {
            name: functools.partial(_run_inner, graph, {each: values[each] for each in graph.free})
            for name, graph in self.subgraphs.items()
        }
        return compute(*arguments, **self.attributes, **closures)

    def _call_function(self, inputs: list[Any], values: dict[str, Any], key: Any = None) -> Any:
        body = self.bodies[key]
        return tuple(body.run({}, *inputs, *[None] * (len(body.inputs) - len(inputs))))

    def _call_definition(self, inputs: list[Any], values: dict[str, Any]) -> Any:
        """ONNX defines some operators by others, in a way that may depend on the inputs' types."""
        for has_sizes in (False, True):  # most need no sizes, and then one body serves them all
            types = tuple(type_of(each, has_sizes) for each in inputs)
            if types not in self.bodies:
                function = self._definition(types)
                self.bodies[types] = function and _function_body(function, self.outputs, self.given, self.context)
            if self.bodies[types]:
                return self._call_function(inputs, values, types)
        raise InvalidModelError("ONNX's definition does not allow these inputs and attributes")

    def _definition(self, types: Sequence[bytes]) -> onnx.FunctionProto | None:
        opset = self.context.opsets[""]
        schema: Any = defs.get_schema(self.operator, opset, "")
        versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
        version = max([each for each in versions if each <= opset], default=min(versions))
        if version in schema.function_opset_versions:
            return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
        node = helper.make_node(
            self.operator, [name if kind else "" for name, kind in zip(self.inputs, types)], self.outputs
        )
        for name, attribute in self.given.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        text = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), list(types))
        return onnx.FunctionProto.FromString(text) if text else None


def _run_inner(graph: Graph, outer: Mapping[str, Any], *inputs: Any) -> list[Any]:
    return [as_tensor(each) for each in graph.run(outer, *inputs)]
