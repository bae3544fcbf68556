"""Damaged and hostile files get an error that names the file and the cause, in little memory."""

import gzip
import io
import json
import pickle
import pickletools
import random
import struct
import tracemalloc
import zipfile

import pytest
from model_files import (
    ARCHIVES,
    CHECKPOINTS,
    assert_same,
    described,
    fixture,
    leaves,
    loaded,
    records,
    saved,
    scripted,
    zipped,
)

import rushlight as rl
from rushlight import inspection, jit
from rushlight.serialization import BadFileError

READERS = [rl.load, jit.load, lambda path: inspection.describe(str(path))]
PLAIN = records(saved(rl.arange(4.0)))
TENSOR = PLAIN["data.pkl"][2:-1]
MLP = fixture("mlp_traced_pt12")


def pickled(opcodes):
    return zipped({**PLAIN, "data.pkl": b"\x80\x02" + opcodes + b"."})


def text(string):
    return b"X" + struct.pack("<I", len(string)) + string.encode()


def safetensors(entry, data=bytes(8)):
    header = json.dumps({"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **entry}}).encode()
    return struct.pack("<Q", len(header)) + header + data


def with_tensor(**fields):
    return described(MLP, lambda model: model["tensors"][0].update(fields))


def with_record(name, content, path=MLP):
    return zipped({**records(path.read_bytes()), name: content})


def nest_modules(model):
    for _ in range(101):
        model["mainModule"] = {"name": "inner", "submodules": [model["mainModule"]]}


def refused(read, content, cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(BadFileError, match=f"model.pt: .*{cause}"):
            read(tmp_path / "model.pt")
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


ANY_READER = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>Sign in</title>",
    "open it with onnx.load": b"\x08\x0b\x12\x07pytorch",
    "compressed file": gzip.compress(saved(1)),
    "not a model file": b"Entry not found",
    "cut short": saved(rl.ones(99))[:-30],
    "data.pkl or model.json is missing": zipped({"weights.pt": saved(1)}),
    "expand past the limit": zipped({**PLAIN, "data/0": bytes(20 << 20)}, zipfile.ZIP_DEFLATED),
}
CHECKPOINT = {
    "'data/0' is missing": zipped({**PLAIN, "data/0": None}),
    "has 12 bytes, but should have 16": zipped({**PLAIN, "data/0": bytes(12)}),
    "strides .2. and offset 0 leaves its storage": pickled(TENSOR.replace(b"K\x01\x85", b"K\x02\x85")),
    "offset 1 leaves its storage": pickled(TENSOR.replace(b"QK\x00", b"QK\x01")),
    "whole numbers": pickled(TENSOR.replace(b"K\x01\x85", b"J\xff\xff\xff\xff\x85")),
    "65 dimensions": pickled(TENSOR.replace(b"K\x01\x85", b"(" + b"K\x01" * 65 + b"t")),
    "containers nest past the limit": pickled(b"]" * 9999 + b"a" * 9998),
    "tuples nest past the limit": pickled(b"})" + b"\x85" * 300_000 + b"Ns"),
    "tuples nest past the limit of 500 levels or": pickled(b"})" + b"2\x86" * 60 + b"Ns"),
    "calls bytearray": pickled(b"cbuiltins\nbytearray\n\x8a\x05\0\0\0\0\x10\x85R"),
    "calls FloatStorage": pickled(b"ctorch\nFloatStorage\nJ\0\0\0\x70\x85R"),
    "calls set": pickled(b"cbuiltins\nset\n" + TENSOR + b"\x85R"),
    "calls encode": pickled(b"c_codecs\nencode\n" + text("a") + text("zlib") + b"\x86R"),
    "sets '_offset' of a tensor": pickled(TENSOR + b"N}" + text("_offset") + b"J\0\0\0\x70s\x86b"),
    "dtype": pickled(b"ctorch\nfloat32\n}" + text("itemsize") + b"K\x00sb"),
    "a pickle ends early": pickled(b"\x96" + struct.pack("<Q", 1 << 36)),
    "not one that save.. wrote": pickle.dumps({"a": 1}),
    "cut short.*ends at 1735": fixture("stream_state_dict_pt10").read_bytes()[:-1],
    "offsets of 'x'": safetensors({"shape": [3]}),
    "needs 4398046511104 bytes": safetensors({"shape": [1 << 40], "data_offsets": [0, 1 << 42]}, b""),
    "dtype F4": safetensors({"dtype": "F4"}),
}
ARCHIVE = {
    "'tensors/0' is missing": with_record("tensors/0", None),
    "'code/mlp_traced_pt12.py' is missing": with_record("code/mlp_traced_pt12.py", None),
    "'attributes.pkl' is missing": with_record("attributes.pkl", None, fixture("attributes_pt12")),
    "not a class that the archive defines": with_record(
        "attributes.pkl", b"cos\ngetcwd\n)R.", fixture("attributes_pt12")
    ),
    "not valid JSON": with_record("model.json", "{"),
    "nests past the limit": with_record("model.json", "[" * 100_000),
    "protoVersion is 7": described(MLP, lambda model: model.update(protoVersion="7")),
    "tensorId . is not among the 2": described(MLP, lambda model: model.update(tensors=model["tensors"][:2])),
    "nested 100 deep": described(MLP, nest_modules),
    "leaves its storage": with_tensor(strides=["99", "1"]),
    "overflows 64 bits": with_tensor(dims=[1 << 62, 1 << 62]),
    "whole numbers": with_tensor(offset="-1"),
    "dataType STRING": with_tensor(dataType="STRING"),
    "not valid TorchScript": scripted("return ("),
    "line 3 of code/model.py is not TorchScript.*import os": scripted("import os"),
    "not TorchScript.*lambda": scripted("return lambda: 0"),
    "nests past the limit of Python's parser": scripted("return " + "-" * 100_000 + "x"),
    "code is past the limit": scripted("pass" + " " * (8 << 20)),
    "do not form a tree": with_record(
        "data.pkl",
        b"c__torch__.torch.nn.modules.dropout\nDropout\n)\x81q\0}("
        + text("training")
        + b"\x88"
        + text("a")
        + b"h\0ub.",
        fixture("mlp_traced_pt13"),
    ),
}


@pytest.mark.parametrize("cause", ANY_READER)
def test_files_that_are_no_model(cause, tmp_path):
    for read in READERS:
        refused(read, ANY_READER[cause], cause, tmp_path)


@pytest.mark.parametrize("cause", CHECKPOINT)
def test_bad_checkpoints(cause, tmp_path):
    for read in (READERS[0], READERS[2], lambda path: rl.load(path, mmap=True)):
        refused(read, CHECKPOINT[cause], cause, tmp_path)
    assert rl.float32.itemsize == 4


@pytest.mark.parametrize("cause", ARCHIVE)
def test_bad_archives(cause, tmp_path):
    for read in READERS[1:]:
        refused(read, ARCHIVE[cause], cause, tmp_path)


def test_loading_ends_whatever_setstate_does(tmp_path):
    code = "op_version_set = 1\ndef __setstate__(self, state):\n  while True:\n    pass\n"
    content = with_record("code/getstate_pt12_inner.py", code, fixture("getstate_pt12"))
    refused(jit.load, content, "__setstate__ runs past the limit", tmp_path)
    assert "(state)" in "\n".join(inspection.describe(str(tmp_path / "model.pt")))


calls = []


def note(*arguments):
    calls.append(arguments)


@pytest.mark.parametrize("call", [b"c%s\nnote\n)R", b"(i%s\nnote\n", b"(c%s\nnote\no", b"c%s\nnote\n)\x81"])
def test_nothing_is_called_without_leave(call, tmp_path):
    opcodes = call % __name__.encode()
    stream = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {})) + opcodes + b".]."
    for content in (pickled(opcodes), stream):
        refused(rl.load, content, f"{__name__}.note", tmp_path)
        assert f"{__name__}.note" in inspection.describe(str(tmp_path / "model.pt"))[1]
    assert not calls


def test_wrong_arguments(tmp_path):
    with pytest.raises(FileNotFoundError):
        rl.load(tmp_path / "absent.pt")
    with pytest.raises(TypeError, match="mode 'rb'"):
        rl.load(io.StringIO("a"))
    with pytest.raises(TypeError, match="a path or a binary file"):
        rl.save("model.pt", {})
    with pytest.raises(TypeError, match="weight_only"):
        loaded(saved(1), weight_only=False)
    with pytest.raises(BadFileError, match="checkpoint, not an archive"):
        jit.load(io.BytesIO(saved(1)))


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.choice([1, 1, 2, 5])):
        place, other = generator.randrange(len(content) + 1), generator.randrange(len(content) + 1)
        opcode = generator.choice(pickletools.opcodes).code.encode("latin-1")
        choices = [
            generator.randbytes(1),
            opcode,
            b"\xff" * 4,
            bytes(4),
            b"-1",
            b"9" * 20,
            b"",
            content[other : other + 9],
        ]
        replacement = generator.choice(choices)
        content[place : place + generator.choice([len(replacement), len(replacement), 1, 0])] = replacement
    return bytes(content)


def variations(path, count, seed):
    """Half are changed within a record, under a right checksum, so that the parsers behind the checksums see them."""
    generator, content = random.Random(f"{path.stem} {seed}"), path.read_bytes()
    parts = records(content) if content.startswith(b"PK") else {}
    parsed = [name for name in parts if name.endswith((".py", ".pkl", ".json")) and "debug" not in name]
    for number in range(count):
        if parsed and number % 2:
            name = generator.choice(parsed)
            yield False, zipped({**parts, name: mutated(parts[name], generator)})
        else:
            yield (
                bool(parts),
                content[: generator.randrange(len(content))] if number % 10 == 0 else mutated(content, generator),
            )


def state(path):
    value = (jit.load if path.stem in [each.stem for each in ARCHIVES] else rl.load)(path)
    return value.state_dict() if isinstance(value, rl.nn.Module) else value


@pytest.mark.parametrize("path", CHECKPOINTS + ARCHIVES, ids=lambda path: path.stem)
def test_fuzzed_files_load_or_are_refused(path, tmp_path, count=40, seed=0):
    refusals, original = 0, leaves(state(path))
    for is_summed, content in variations(path, count, seed):
        (tmp_path / path.name).write_bytes(content)
        for read in (state, READERS[2]):
            try:
                value = read(tmp_path / path.name)
            except BadFileError as error:
                refusals += path.name in str(error)
                continue
            if read is state and is_summed:
                assert_same(leaves(value), original)
    assert refusals
