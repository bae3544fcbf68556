"""PyTorch reads rushlight's files, and rushlight reads PyTorch's."""

import io

import numpy as np
import pytest
import torch

import rushlight as rl

LIBRARIES = pytest.mark.parametrize(("writer", "reader"), [(rl, torch), (torch, rl)], ids=["to torch", "from torch"])
DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint64 float16 bfloat16 float64 complex64 float8_e5m2".split()  # noqa: SIM905


def passed(value, writer, reader, weights_only=True, **options):
    stream = io.BytesIO()
    writer.save(value, stream, **options)
    return reader.load(io.BytesIO(stream.getvalue()), weights_only=weights_only)


def checkpoint(library, is_zip):
    library.manual_seed(0)
    base, weight = library.randn(4, 6), library.nn.Parameter(library.randn(3))
    weight.note = "kept"
    scales, zeros = library.tensor([0.1, 0.02, 0.3, 0.04]), library.tensor([0, 3, -2, 1])
    return {
        "views": [base, base.t()[1:], base[0, 0].expand(2, 2), base[:0]],
        "dtypes": [library.arange(3).to(getattr(library, name)) for name in DTYPES if is_zip or name[0] in "bic"],
        "weight": weight,
        "lazy": [library.complex(base, base * 2).conj()[1:]],
        "plain": [library.Size([1, 2]), library.float16, library.device("cpu"), library.sparse_csr, {1}, b"\xff"],
        "quantized": [
            library.quantize_per_tensor(base, 0.01, 100, library.quint8).t(),
            library.quantize_per_tensor(base, 1e-4, -7, library.qint32),
            library.quantize_per_channel(base, scales, zeros, 0, library.qint8),
            library.quantize_per_channel(base, scales, zeros + 9.5, 0, library.quint8),
        ],
        "sparse": [base.relu().to_sparse(), base.relu().to_sparse_csr(), base.relu().to_sparse_csc()],
    }


def described(tensor):
    values = tensor.int_repr() if tensor.is_quantized else tensor.to_dense()
    values = values if values.is_complex() else values.double()
    return str(tensor.dtype), str(tensor.layout), tuple(tensor.shape), np.round(values.tolist(), 4).tolist()


@LIBRARIES
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoints(writer, reader, is_zip):
    original = checkpoint(writer, is_zip)
    found = passed(original, writer, reader, _use_new_zipfile_serialization=is_zip)
    for key in ("views", "dtypes", "lazy", "quantized", "sparse"):
        assert list(map(described, found[key])) == list(map(described, original[key]))
    for ours, theirs in zip(found["quantized"], original["quantized"]):
        assert ours.dequantize().tolist() == theirs.dequantize().tolist()
    assert repr(found["plain"]) == repr(original["plain"])
    assert type(found["weight"]) is reader.nn.Parameter and found["weight"].note == "kept"
    assert not found["views"][0].zero_().any() and not found["views"][1].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["quint8", "qint8", "qint32"])
def test_quantizing_rounds_as_pytorch_does(name):
    values = np.concatenate([np.arange(-2048, 2048) / 8, np.random.default_rng(0).normal(0, 9, 4096)]).astype("f")
    scales, zeros = np.pi / np.arange(9, 17), np.arange(8)

    def results(library):
        x, dtype = library.from_numpy(values).view(8, -1), getattr(library, name)
        whole = library.quantize_per_tensor(x, 0.25, 3, dtype)
        parts = library.quantize_per_channel(x, library.from_numpy(scales), library.from_numpy(zeros), 0, dtype)
        return [form.numpy() for each in (whole, parts) for form in (each.int_repr(), each.dequantize())]

    for ours, theirs in zip(results(rl), results(torch)):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@LIBRARIES
def test_whole_modules(writer, reader):
    nn = writer.nn
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(2)]
    model = nn.Sequential(*layers, nn.Linear(9, 6), nn.TransformerEncoderLayer(6, 2, 8)).eval()
    x = np.random.default_rng(0).normal(size=(2, 2, 8, 8)).astype("f")
    found = passed(model, writer, reader, weights_only=False)(reader.from_numpy(x))[0]
    np.testing.assert_allclose(found.tolist(), model(writer.from_numpy(x))[0].tolist(), atol=1e-5)


def test_pytorch_maps_our_checkpoints(tmp_path):
    rl.save({"a": rl.ones(3), "b": rl.arange(5000)}, tmp_path / "a.pt")
    assert torch.equal(torch.load(tmp_path / "a.pt", mmap=True)["b"], torch.arange(5000))
