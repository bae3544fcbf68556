"""`export`'s arguments, its files, and what it refuses."""

import collections
import dataclasses
import io
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_cases import Applied

import rushlight as torch
from rushlight import nn
from rushlight.core.trees import leaves
from rushlight.export import Dim
from rushlight.jit import TracerWarning
from rushlight.nn import functional as F
from rushlight.nn.utils import rnn
from rushlight.onnx import OnnxExporterError, TrainingMode, export
from rushlight.onnx.exporting import protos

BOTH = [{0: "batch", 1: "length"}]


def signature(values):
    return {each.name: [n.dim_param or n.dim_value for n in each.type.tensor_type.shape.dim] for each in values}


def kinds(program):
    return {node.op_type for node in program.model_proto.graph.node}


def run(source, **inputs):
    return onnxruntime.InferenceSession(source).run(None, {name: each.numpy() for name, each in inputs.items()})


def test_names_and_dynamic_axes(tmp_path):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Dropout()), torch.randn(5, 3)
    axes = {"in": {0: "rows"}, "out": {0: "answers"}}
    export(model, torch.randn(1, 3), tmp_path / "m.onnx", input_names=["in"], output_names=["out"], dynamic_axes=axes)
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert signature([*graph.input, *graph.output]) == {"in": ["rows", 3], "out": ["answers", 2]}
    assert [each.name for each in graph.initializer] == ["0.weight", "0.bias"]
    assert model.training and [each.name for each in tmp_path.iterdir()] == ["m.onnx"]
    np.testing.assert_allclose(run(tmp_path / "m.onnx", **{"in": x})[0], model[0](x).detach(), atol=1e-6)


def test_nested_arguments_and_results():
    Pair, Result = collections.namedtuple("Pair", "low high"), dataclasses.make_dataclass("Result", ["sum", "rest"])

    def function(pair, scale, *, extras, absent=None):
        return Result((pair.low - pair.high) * scale, {"same": extras["a"], "none": absent})

    x, rows, file = torch.randn(2), Dim("rows"), io.BytesIO()
    shapes = {"pair": ({0: rows}, [rows]), "extras": {"a": {0: 2 * rows + 1}}}
    program = export(function, (Pair(x, x), 3), file, kwargs={"extras": {"a": torch.ones(5)}}, dynamic_shapes=shapes)
    assert signature(program.model_proto.graph.input) == {
        "pair_low": ["rows"],
        "pair_high": ["rows"],
        "extras_a": ["2*rows + 1"],
    }
    assert list(signature(program.model_proto.graph.output)) == ["output_sum", "output_rest_same"]
    found = run(file.getvalue(), pair_low=torch.ones(1), pair_high=torch.zeros(1), extras_a=torch.ones(3))
    assert [each.tolist() for each in found] == [[3], [1, 1, 1]]


def test_a_last_dict_holds_keywords():
    program = export(lambda x, y=None, z=None: x - z, (torch.ones(2), {"z": torch.ones(2)}), verify=True)
    assert list(signature(program.model_proto.graph.input)) == ["x", "z"]


def test_layers_become_onnxs_own_operators():
    def function(x, convolution, batch, group, encoder, rms, lstm, gru):
        return gru(lstm(rms(encoder(group(batch(convolution(x))))))[0])[0]

    layers = nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.TransformerEncoderLayer(6, 2, 8)
    program = export(
        Applied(function, *layers, nn.RMSNorm(6), nn.LSTM(6, 3), nn.GRU(3, 2)), torch.randn(2, 4, 6), verify=True
    )
    norms = {f"{each}Normalization" for each in ("Batch", "Group", "Layer", "RMS")}
    assert kinds(program) >= {"Conv", "Attention", "LSTM", "GRU", *norms}


@pytest.mark.parametrize("opset", range(17, onnx.defs.onnx_opset_version() + 1))
def test_every_opset_passes_the_checker(opset):
    model = nn.Sequential(nn.GroupNorm(2, 4), nn.TransformerEncoderLayer(6, 2, 8, activation="gelu"), nn.RMSNorm(6))
    written = export(model, torch.randn(2, 4, 6), opset_version=opset, dynamic_shapes=[{0: "batch"}]).model_proto
    onnx.checker.check_model(written, full_check=True)
    assert written.opset_import[0].version == opset


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sum(x[:, step] for step in range(x.size(1))),
        lambda x: x / len(x.T),
        lambda x: x * int(x.size(1)),
        lambda x: x + 1 if x.size(1) == 10 else x,
        lambda x: x.view(x.size(0), 10),
        lambda x: x + torch.arange(10),
        lambda x: x @ torch.ones(10, 2),
        lambda x: x * np.log2(x.size(1)),
        lambda x: x.unbind(1),
        lambda x: x.split(4, 1),
    ],
)
def test_a_frozen_size_is_refused_with_its_module_and_line(function):
    model, x = nn.Sequential(nn.ReLU(), Applied(function)), torch.randn(3, 10)
    line = function.__code__.co_firstlineno
    with pytest.raises(OnnxExporterError, match=rf"test_export.py:{line} in 1: .*length"):
        export(model, x, dynamic_shapes=BOTH)
    program = export(model, x, dynamic_shapes=[[Dim.AUTO, Dim.AUTO]], verify=True)
    assert signature(program.model_proto.graph.input) == {"input": ["input_0", 10]}


def test_a_parameter_made_of_an_input_freezes_its_sizes():
    with pytest.raises(OnnxExporterError, match="freezes"):
        export(lambda x: x * nn.Parameter(x).size(0), torch.ones(3, 2), dynamic_shapes=BOTH)


def test_the_models_own_check_of_a_size_goes_into_the_graph(recwarn):
    def function(x):
        assert x.size(1) <= 300
        return x * 2

    program = export(function, torch.ones(2, 6), dynamic_shapes=BOTH)
    assert program(torch.ones(1, 300))[0].sum() == 600 and not recwarn
    with pytest.raises(Exception, match=r"exported for \(length <= 300\) at test_export.py"):
        program(torch.ones(1, 301))


def test_a_special_case_of_size_one_warns():
    with pytest.warns(TracerWarning, match=r"holds only for \(length > 1\)"):
        export(lambda x: x * 2 if x.size(1) > 1 else x, torch.ones(2, 6), dynamic_shapes=BOTH)


def test_a_special_case_of_a_worked_out_size_of_one_warns_but_odd_sizes_are_no_such_case():
    with pytest.warns(TracerWarning, match="holds only for"):
        program = export(lambda x: x * 2 if x[:, ::3].size(1) > 1 else x, torch.ones(2, 6), dynamic_shapes=BOTH)
    assert program(torch.ones(1, 4))[0].tolist() == [[2] * 4]
    with pytest.raises(Exception, match="exported for"):
        program(torch.ones(1, 3))
    with pytest.raises(OnnxExporterError, match="another path"):
        export(lambda x: x * 2 if x.size(1) % 2 == 1 else x, torch.ones(2, 6), dynamic_shapes=BOTH)


def test_a_branch_on_a_size_is_refused_unless_its_range_is_given_up():
    def function(x):
        return x * 2 if x.size(1) > 4 else x

    for options in ({"dynamic_shapes": BOTH}, {"dynamic_axes": {"x": [1]}}):
        with pytest.raises(OnnxExporterError, match="test_export.py.*another path where .* is 2"):
            export(function, torch.ones(2, 6), **options)
    with pytest.warns(TracerWarning, match=r"holds only for \(x_1 > 4\) at test_export.py"):
        program = export(function, torch.ones(2, 6), dynamic_shapes=[[Dim.DYNAMIC] * 2])
    assert program(torch.ones(1, 5))[0].tolist() == [[2] * 5]
    with pytest.raises(Exception, match=r"exported for \(x_1 > 4\)"):
        program(torch.ones(1, 4))
    assert kinds(export(function, torch.ones(2, 6), dynamic_shapes=[{1: Dim("length", min=5)}])) == {"Mul"}


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_packed_sequences(layer):
    def function(given, network):
        output, state = network(rnn.pack_padded_sequence(*given, batch_first=True, enforce_sorted=False))
        return rnn.pad_packed_sequence(output, batch_first=True), state

    model, shapes = Applied(function, layer(3, 4, 2, bidirectional=True)), [(*BOTH, {0: "batch"})]
    program = export(model, ((torch.randn(2, 5, 3), torch.tensor([3, 5])),), dynamic_shapes=shapes)
    for lengths in ([2, 7, 1, 7], [4]):
        given = torch.randn(len(lengths), 8, 3), torch.tensor(lengths)
        torch.testing.assert_close(program(given), leaves(model(given)), atol=1e-5, rtol=0)


def test_a_stride_freezes_the_sizes():
    with pytest.raises(OnnxExporterError, match="plain number"):
        export(lambda x: x * x.stride(0), torch.ones(2, 3), dynamic_shapes=BOTH)


def test_squeezing_a_dynamic_size():
    with pytest.raises(OnnxExporterError, match="freezes batch at 1"):
        export(torch.squeeze, torch.ones(1, 3), dynamic_shapes=[{0: "batch"}])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "the code at .* in 0: Python reads a tensor's contents"),
        (lambda x: torch.from_numpy(x.numpy() * 2), "the code at .* in 0: Python reads a tensor's contents"),
        (lambda x: torch.linalg.inv(x), r"inv\(\) at test_export.py:\d+ in 0: it has no translation"),
        (lambda x: torch.fft.fft(x).real, r"fft\(\) at .* complex"),
        (lambda x: F.max_pool1d(x.long(), 2), "MaxPool does not take torch.int64"),
        (lambda x: object(), "ONNX has no type"),
    ],
)
def test_what_cannot_be_exported_is_named(function, message, tmp_path):
    with pytest.raises(OnnxExporterError, match=message):
        export(nn.Sequential(Applied(function)), torch.eye(3), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_writes_to_the_models_state_are_seen_and_undone():
    model, plain = nn.Module(), torch.ones(3)
    model.register_buffer("cache", torch.zeros(4))

    def forward(x):
        model.cache.data[: x.size(0)] = x
        x.neg_()
        return model.cache * plain.add_(1).sum(), x

    model.forward, x = forward, torch.ones(2)
    program = export(model, x, dynamic_shapes=[{0: "count"}])
    assert (model.cache.tolist(), plain.tolist(), x.tolist()) == ([0] * 4, [1] * 3, [1] * 2)
    assert [each.tolist() for each in program(torch.ones(3))] == [[6, 6, 6, 0], [-1] * 3]


def test_training_mode_and_random_numbers():
    model = Applied(
        lambda x, norm: (F.dropout(x, 0.25, norm.training), norm(x), torch.randn_like(x)), nn.BatchNorm1d(50)
    )
    x = torch.rand(200, 50) + 1
    dropped, normal, noise = export(model.eval(), x, training=TrainingMode.TRAINING)(x)
    assert not model.training and not model.layers[0].running_mean.any()
    assert 0.7 < (dropped != 0).float().mean() < 0.8 and 0.9 < noise.std() < 1.1
    torch.testing.assert_close(normal, F.batch_norm(x, None, None, training=True), atol=1e-4, rtol=0)


def test_the_model_can_tell_and_may_be_compiled_or_traced():
    model = Applied(lambda x, linear: linear(x) * (2 if torch.onnx.is_in_onnx_export() else 1), nn.Linear(3, 2))
    x = torch.randn(5, 3)
    for wrapped, factor in ((torch.compile(model), 2), (torch.jit.trace(model, x), 1)):
        torch.testing.assert_close(export(wrapped, x[:2], dynamic_shapes=[{0: "batch"}])(x), [model(x) * factor])


def test_weights_as_inputs():
    model, x = nn.Linear(3, 2), torch.randn(1, 3)
    for options, stored in (({"export_params": False}, 0), ({"keep_initializers_as_inputs": True}, 2)):
        graph = export(model, x, input_names=["x", "w"], **options).model_proto.graph
        assert (list(signature(graph.input)), len(graph.initializer)) == (["x", "w", "bias"], stored)


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_external_data(is_asked_for, tmp_path, monkeypatch):
    model, x, path = nn.Sequential(nn.Linear(30, 50), nn.Linear(50, 7)), torch.randn(2, 30), tmp_path / "m.onnx"
    if not is_asked_for:
        monkeypatch.setattr(protos, "LARGEST_MESSAGE", 5000)
    program = export(model, x, path, external_data=is_asked_for, verify=True)
    assert path.stat().st_size < 2000 < (tmp_path / "m.onnx.data").stat().st_size
    onnx.checker.check_model(path)
    np.testing.assert_allclose(run(path, input=x)[0], model(x).detach(), atol=1e-6)
    with pytest.raises(OnnxExporterError, match="takes a path"):
        program.save(io.BytesIO(), external_data=True)


def test_an_imported_model_exports_again():
    model, x = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True).eval(), torch.randn(3, 7, 6)
    loaded = torch.onnx.load(export(model, torch.randn(2, 5, 6), dynamic_shapes=BOTH, opset_version=17).model_proto)
    program = export(loaded, torch.randn(2, 5, 6), dynamic_shapes=BOTH)
    torch.testing.assert_close(program(x), [model(x)], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opset_version": 11}, ValueError, "from 17"),
        ({"input_names": ["a"], "output_names": ["a"]}, ValueError, "must differ"),
        ({"input_names": "input"}, TypeError, "list of names"),
        ({"output_names": ["a", "b"]}, ValueError, "2 names for 1"),
        ({"dynamic_axes": {"input": [2]}}, ValueError, "axis 2"),
        ({"dynamic_shapes": {"inptu": {0: "n"}}}, ValueError, "must mirror"),
        ({"dynamic_shapes": [[Dim("n"), Dim("n")]]}, ValueError, "n is 2, but axis 1"),
        ({"dynamic_shapes": [{1: Dim("n", max=2)}]}, ValueError, "outside the range"),
        ({"export_modules_as_functions": True}, NotImplementedError, "export_modules_as_functions"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        export(nn.ReLU(), torch.ones(2, 3), **options)
