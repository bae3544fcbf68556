"""Whole models, against ONNX Runtime."""

import copy
import gzip
import pickle
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import rushlight as rl
from rushlight.onnx import backend, load
from rushlight.onnx.importing import InvalidModelError


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def model_of(text, opset=17, weights=None):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
    return model


def check(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = session.run(None, {each.name: value for each, value in zip(session.get_inputs(), inputs)})
    for result, wanted in zip(backend.run_model(model, inputs), expected, strict=True):
        np.testing.assert_allclose(result, wanted, 2e-4, 2e-5, strict=True)
    return expected


ENCODER = """
encoder (float[B, T, 8] x, float[B, 1, 1, T] mask) => (float[B, T, 8] y)
<float two = {2}, float epsilon = {0.001}, float root = {1.4142135}, float one = {1}, float half = {0.5},
 int64 first = {0}, int64 second = {1}, int64[2] heads = {2, 4}, int64[1] rest = {-1}> {
    mean = ReduceMean <axes = [AXIS]> (x)   centred = Sub(x, mean)   squares = Pow(centred, two)
    variance = ReduceMean <axes = [AXIS]> (squares)   lifted = Add(variance, epsilon)   deviation = Sqrt(lifted)
    unit = Div(centred, deviation)   scaled = Mul(unit, scale)   normal = Add(scaled, shift)
    product = MatMul(normal, weight)   mixed = Add(bias, product)
    shape = Shape(mixed)   batch = Gather(shape, first)   time = Gather(shape, second)
    b = Unsqueeze <axes = [0]> (batch)   t = Unsqueeze <axes = [0]> (time)
    split = Concat <axis = 0> (b, t, heads)   parts = Reshape(mixed, split)
    query = Transpose <perm = [0, 2, 1, 3]> (parts)   keys = Transpose <perm = [0, 2, 3, 1]> (parts)
    scores = MatMul(query, keys)   tempered = Div(scores, two)   masked = Add(tempered, mask)
    shares = Softmax <axis = SOFT> (masked)   seen = MatMul(shares, query)
    turned = Transpose <perm = [0, 2, 1, 3]> (seen)
    joined = Concat <axis = 0> (b, t, rest)   z = Reshape(turned, joined)
    u = Div(z, root)   v = Erf(u)   w = Add(v, one)   gated = Mul(z, w)   y = Mul(gated, half)
}"""


def encoder(axis=-1, softmax_axis=3):
    weights = {"scale": noise(8), "shift": noise(8, seed=1), "weight": noise(8, 8) / 3, "bias": noise(8, seed=2)}
    return model_of(ENCODER.replace("AXIS", str(axis)).replace("SOFT", str(softmax_axis)), 11, weights)


@pytest.mark.parametrize(("axis", "softmax_axis"), [(-1, 3), (1, 2)], ids=["fused", "lookalike"])
def test_spelled_out_layers_at_changing_sizes(axis, softmax_axis):
    model = encoder(axis, softmax_axis)
    compiled = rl.compile(load(model), fullgraph=True)
    for batch, time in ((2, 5), (3, 7), (2, 5)):
        inputs = noise(batch, time, 8), noise(batch, 1, 1, time)
        np.testing.assert_allclose(compiled(*map(rl.tensor, inputs)).detach(), check(model, *inputs)[0], 2e-4, 2e-5)


@pytest.mark.filterwarnings("error")
def test_exporting_again_keeps_sizes_dynamic(tmp_path):
    module, axes = load(encoder()), {"x": {0: "batch", 1: "time"}, "mask": {0: "batch", 3: "time"}}
    example, inputs = (rl.ones(2, 5, 8), rl.ones(2, 1, 1, 5)), (noise(3, 7, 8), noise(3, 1, 1, 7))
    rl.onnx.export(module, example, tmp_path / "again.onnx", input_names=module.input_names, dynamic_axes=axes)
    np.testing.assert_allclose(
        check(onnx.load(tmp_path / "again.onnx"), *inputs), check(encoder(), *inputs), 2e-4, 2e-5
    )


def test_a_value_inside_a_layer_can_be_an_output():
    model = encoder()
    model.graph.output.extend(helper.make_tensor_value_info(name, 1, None) for name in ("centred", "shares", "product"))
    check(model, noise(2, 5, 8), noise(2, 1, 1, 5))


def test_fine_tuning_copying_and_state():
    module, x, mask = load(encoder()), rl.tensor(noise(2, 5, 8)), rl.zeros(2, 1, 1, 5)
    assert (
        list(module.state_dict())
        == [name for name, _ in module.named_parameters()]
        == ["scale", "shift", "weight", "bias"]
    )
    wide = copy.deepcopy(module).double()

    def run(weight):
        return rl.nn.utils.stateless.functional_call(wide, {"weight": weight}, (x.double(), mask.double()))

    assert rl.autograd.gradcheck(run, wide.weight)
    target = module(x, mask).detach()
    module.weight.data.add_(rl.tensor(noise(8, 8, seed=3)), alpha=0.1)
    optimizer, losses = rl.optim.Adam(module.parameters(), 0.01), []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append((module(x, mask=mask) - target).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 20
    assert pickle.loads(pickle.dumps(module))(x, mask).equal(module(x, mask))


def test_statistics_are_buffers_and_names_survive():
    names = {"s": "norm.weight", "b": "training", "m": "norm.running_mean", "v": "norm.weight.variance"}
    model = model_of("g (float[N, 3] x) => (float[N, 3] y) { y = BatchNormalization(x, s, b, m, v) }")
    model.graph.node[0].input[1:] = names.values()
    model.graph.initializer.extend(numpy_helper.from_array(abs(noise(3)), name) for name in names.values())
    check(model, noise(4, 3))
    assert {name for name, _ in load(model).named_parameters()} == {"norm.weight", "training_"}
    assert {name for name, _ in load(model).named_buffers()} == {"norm.running_mean", "norm.weight_.variance"}


def test_control_flow_reads_outer_values_and_trains_inner_weights():
    model = model_of("""
    g (float[3] x, int64 count) => (float[3] y, float[N] sums) <bool yes = {1}> {
        y, sums = Loop(count, yes, x) <body =
        step (int64 i, bool go, float[3] v) => (bool again, float[3] next, float total) {
            total = ReduceSum <keepdims = 0> (v)   limit = Constant <value_float = 40.0> ()   again = Less(total, limit)
            two = Constant <value_int = 2> ()   early = Less(i, two)
            next = If(early) <then_branch = a () => (float[3] r) { r = Add(v, x) },
                              else_branch = b () => (float[3] s) <float[3] gain = {1, 2, 3}> { s = Mul(v, gain) }>
        }>
    }""")
    for count in (1, 3, 99):
        check(model, np.ones(3, np.float32), np.array(count))
    module = load(model)
    module(rl.ones(3), rl.tensor(4))[0].sum().backward()
    assert module.gain.grad.tolist() == [6, 12, 18]


def test_functions_with_attributes_and_sequences():
    model = model_of("""
    g (float[4, 3] x) => (float[4, 3] y, float[3, 3] z) <int64 last = {-1}> {
        once = local.Leak <slope = 0.5> (x)   y = local.Leak(once)
        rows = SplitToSequence(y)   fewer = SequenceErase(rows)   tail = SequenceAt(rows, last)
        more = SequenceInsert(fewer, tail, last)   rest = SequenceErase(more, last)
        z = ConcatFromSequence <axis = 0> (rest)
    }
    <domain: "local", opset_import: ["": 17]> Leak <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }""")
    check(model, noise(4, 3))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, 'y = Upsample <scales = [1.0, 1.0, 2.0, 1.5], mode = "linear"> (x)'),
        (9, "y = Slice <starts = [1, -4], ends = [99, -1], axes = [1, 3]> (x)"),
        (10, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 3], mode = "reflect"> (x)'),
        (10, "y = Clip <min = -0.5> (x)"),
        (10, "s = Constant <value = float[4] {1, 1, 0.6, 2}> ()  y = Resize(x, s)"),
        (11, "y = LogSoftmax(x)"),
        (11, "a, y = Split <axis = 2, split = [1, 4]> (x)"),
        (12, "y = ReduceSum <axes = [-1, 1], keepdims = 0> (x)"),
        (13, "s = Constant <value_ints = [-99]> ()  e = Constant <value_ints = [-100]> ()  k = Constant <value_ints = [-2]> ()  y = Slice(x, s, e, k, k)"),  # noqa: E501
        (13, 's = Constant <value_ints = [2, 4, 9, 4]> ()  y = Resize <mode = "linear"> (x, , , s)'),
        (13, 'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 3], group = 2> (x, w)'),
        (13, "y = ConvTranspose <pads = [0, 1, 2, 0], strides = [2, 3], output_padding = [1, 0]> (x, w)"),
        (13, "y = MaxPool <kernel_shape = [2, 3], pads = [0, 2, 1, 0], strides = [2, 2], ceil_mode = 1> (x)"),
        (19, "y = AveragePool <kernel_shape = [3, 3], pads = [0, 1, 1, 0], count_include_pad = 1> (x)"),
        (17, "n = Shape(x)  k = Constant <value_ints = [-4]> ()  d = Div(n, k)  y = Cast <to = 1> (d)"),
    ],
)  # fmt: skip
def test_older_opsets_and_uneven_windows(opset, nodes):
    model = model_of(f"g (float[2, 4, 5, 7] x) => (float[] y) {{ {nodes} }}", opset, {"w": noise(4, 2, 2, 3)})
    check(model, noise(2, 4, 5, 7))


def test_broadcasting_before_opset_7():
    node = helper.make_node("Add", ["a", "b"], ["c"], broadcast=1, axis=0)
    np.testing.assert_array_equal(
        backend.run_node(node, [noise(3, 3), noise(3)], opset_version=6).c, noise(3, 3) + noise(3, 1)
    )


@pytest.mark.parametrize("lengths", [[5, 5, 5], [5, 2, 3]])
@pytest.mark.parametrize(
    ("layer", "gates", "options"),
    [
        ("RNN", 1, ""),
        (
            "RNN",
            1,
            ', activations = ["LeakyRelu", "Affine"], activation_alpha = [0.3, 0.5], activation_beta = [0.0, 0.0]',
        ),
        ("GRU", 3, ", clip = 0.7"),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", input_forget = 1, clip = 0.7"),
    ],
)
def test_recurrent_layers(layer, gates, options, lengths):
    weights = {
        "w": noise(2, 4 * gates, 6),
        "r": noise(2, 4 * gates, 4) / 2,
        "b": noise(2, 8 * gates),
        "h": noise(2, 3, 4),
    }
    node = f'y, z = {layer} <hidden_size = 4, direction = "bidirectional"{options}> (x, w, r, b, n, h)'
    model = model_of(f"g (float[5, 3, 6] x, int32[3] n) => (float[] y, float[] z) {{ {node} }}", 14, weights)
    check(model, noise(5, 3, 6), np.array(lengths, np.int32))


def test_external_data_must_be_whole_and_in_the_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, data = folder / "net.onnx", folder / "weights.bin"
    onnx.save(encoder(), path, save_as_external_data=True, location=data.name, size_threshold=0)
    assert load(path).weight.equal(load(encoder()).weight)
    with pytest.raises(InvalidModelError, match="load the model by its path"):
        load(model := onnx.load(path, load_external_data=False))
    (tmp_path / data.name).write_bytes(data.read_bytes())
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(InvalidModelError, match="net.onnx.*bias"):
        load(path)
    data.unlink()
    with pytest.raises(InvalidModelError, match="net.onnx.*weights.bin"):
        load(path)
    for entry in [
        each for tensor in model.graph.initializer for each in tensor.external_data if each.key == "location"
    ]:
        entry.value = "../weights.bin"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InvalidModelError, match="outside"):
        load(path)


def test_external_data_in_a_download_cache_of_links(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    onnx.save(encoder(), tmp_path / "snapshot/net.onnx", save_as_external_data=True, location="data", size_threshold=0)
    for name, blob in (("net.onnx", "1f"), ("data", "2e")):
        (tmp_path / "snapshot" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert load(tmp_path / "snapshot/net.onnx").weight.equal(load(encoder()).weight)
    (tmp_path / "blobs/2e").rename(tmp_path / "elsewhere")
    (tmp_path / "blobs/2e").symlink_to("../elsewhere")
    with pytest.raises(InvalidModelError, match="net.onnx.*data"):
        load(tmp_path / "snapshot/net.onnx")


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("name", ["net.json", "net.textproto", "net.onnxtxt"])
def test_text_formats(tmp_path, name):
    onnx.save(encoder(), path := tmp_path / name)
    text = path.read_text()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    rl.testing.assert_close(load(path).weight, load(encoder()).weight)
    path.write_text(text[:300])
    with pytest.raises(InvalidModelError, match=name):
        load(path)


def test_contents_are_not_a_path():
    with pytest.raises(InvalidModelError, match="io.BytesIO"):
        load(encoder().SerializeToString())


def one_node(node, opset=17):
    return model_of(f"g (float[2] x) => (float[2] y) {{ {node} }}", opset).SerializeToString()


RECURSIVE = """g (float[2] x) => (float[2] y) { y = local.F(x) }
<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }"""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no graph"),
        (encoder().SerializeToString()[:300], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (gzip.compress(encoder().SerializeToString()), "unpack it first"),
        (b"PK\3\4" + bytes(30), "open it with load"),
        (b"\x14\0\0\0ORTM" + bytes(30), "ONNX Runtime's own format"),
        (one_node("y = Frobnicate(x)"), "Frobnicate node 'y' has an operator that is unknown in opset 17"),
        (one_node("y = com.example.Relu(x)"), "unknown in the domain 'com.example'"),
        (one_node("y = Relu(x)", 999), "opset 999"),
        (one_node("y = Relu(z)"), "uses the value 'z' before"),
        (one_node("y = Add(x)"), "cannot have 1 inputs"),
        (one_node("y = Relu <slope = 2> (x)"), "attribute 'slope'"),
        (one_node("y = Cast(x)"), "lacks its attribute 'to'"),
        (one_node("y = StringNormalizer(x)"), "StringNormalizer node 'y' is not supported"),
        (model_of(RECURSIVE).SerializeToString(), "nest more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InvalidModelError, match=f"bad.onnx: .*{message}"):
        load(tmp_path / "bad.onnx")


def test_altered_files_load_or_are_refused(tmp_path):
    source, content, refused = random.Random(0), encoder().SerializeToString(), 0
    for _ in range(400):
        altered = bytearray(content)
        altered[source.randrange(len(content))] = source.randrange(256)
        (tmp_path / "altered.onnx").write_bytes(altered)
        try:
            load(tmp_path / "altered.onnx")
        except InvalidModelError:
            refused += 1
    assert refused > 100


def test_bad_inputs_are_named():
    module, x, mask = load(encoder()), rl.ones(2, 5, 8), rl.ones(2, 1, 1, 5)
    for inputs, message in [
        ((x,), "'mask' is missing"),
        ((x.long(), mask), "float32, not"),
        ((x[0], mask), "3 dimensions"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            module(*inputs)
    with pytest.raises(RuntimeError) as caught:
        module(x, mask[..., :3])
    assert "in the ONNX fused MatMul node 'seen'" in caught.value.__notes__
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:0")
