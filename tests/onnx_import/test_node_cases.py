"""ONNX's own tests of its operators, through the backend interface."""

import inspect
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import rushlight as rl
from rushlight.onnx import backend
from rushlight.onnx.importing.graphs import HINTS
from rushlight.onnx.importing.rules import RULES

KNOWN_FAILURES = {
    "has no rule": "deform_conv|dequantizepacked|image_decoder|melweightmatrix|tfidfvectorizer",
    "expects NumPy's random numbers": "bernoulli|training_dropout(_default)?(_mask)?$",
    "expects log(1 + tiny) to stay above 0": "logsoftmax_small_log_probability|sce_small_loss",
    "differs in the last bit of a float16": "attention_4d_causal_fp16",
    "counts the overhang, unlike ONNX Runtime": "averagepool_3d_dilations_large.*is_1_ceil_mode_is_True",
}
TYPES = ("FLOAT", "DOUBLE", "FLOAT16", "INT8", "INT16", "INT32", "INT64", "UINT8", "BOOL")


def is_covered(case):
    """In the default domain, on tensors of the usual types."""
    graph = case.model.graph
    types = {onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type) for each in [*graph.input, *graph.output]}
    return types <= set(TYPES) and not any(node.domain for node in graph.node)


def arrays(values):
    return [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values]


def failure(case):
    try:
        prepared = backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            for result, expected in zip(prepared.run(arrays(inputs)), arrays(outputs), strict=True):
                np.testing.assert_allclose(result, np.asarray(expected), case.rtol, case.atol, strict=True)
    except Exception as error:
        return repr(error)[:300]


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases() if is_covered(case)]


def test_node_cases(cases):
    failures = {case.name: reason for case in cases if (reason := failure(case))}
    print(f"{len(cases) - len(failures)} of {len(cases)} pass")
    assert {name: why for name, why in failures.items() if not re.search("|".join(KNOWN_FAILURES.values()), name)} == {}
    assert len(failures) < 0.05 * len(cases)


def outcome(prepared, inputs):
    rl.manual_seed(0)
    try:
        return list(prepared.run(inputs))
    except Exception as error:
        return type(error)


def test_a_model_that_has_met_other_data_of_the_same_shapes_gives_what_a_fresh_one_does(cases):
    for case in cases[::3]:
        if case.name.endswith("expanded") or re.search(KNOWN_FAILURES["has no rule"], case.name):
            continue
        inputs, used = arrays(case.data_sets[0][0]), backend.prepare(case.model)
        for _ in range(2):
            used.run(inputs)
        others = [np.roll(each, 1) for each in inputs]
        for given in (inputs, others):
            np.testing.assert_equal(outcome(used, given), outcome(backend.prepare(case.model), given), case.name)


def test_each_rule_fits_every_version_of_its_operator():
    misfits = []
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain or schema.name not in RULES:
            continue
        compute, _, names = RULES[schema.name]
        every = {name: each for name, each in schema.attributes.items() if name not in HINTS}
        certain = [name for name, each in every.items() if each.required or each.default_value.type]
        for count, attributes in ((schema.min_input, certain), (min(schema.max_input, 9), every)):
            try:
                inspect.signature(compute).bind(
                    *range(count), **dict.fromkeys({*attributes, *names & {"opset", "outputs"}})
                )
            except TypeError as error:
                misfits.append(f"{schema.name}-{schema.since_version}: {error}")
    # These first versions leave optional what a node needs, or allow it both as an input and as an attribute.
    assert sorted(each.partition(":")[0] for each in misfits) == ["LpPool-1", "Reshape-1", "Split-1"], misfits
