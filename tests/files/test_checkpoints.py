"""`save` and `load`, on PyTorch's files and on their own."""

import argparse
import collections
import gzip
import io
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from model_files import CHECKPOINTS, assert_same, expected, fixture, leaves, loaded, records, saved, zipped
from processes import run

import rushlight as rl
from rushlight import nn, serialization
from rushlight.runtime.dtypes import BY_NAME
from rushlight.serialization import BadFileError

both_formats = pytest.mark.parametrize(
    "options", [{}, {"_use_new_zipfile_serialization": False}], ids=["zip", "stream"]
)


class Tagged(rl.Tensor):
    pass


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"weights_only": False}], ids=str)
@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: path.stem)
def test_pytorchs_files_load_and_survive_a_save(path, options):
    value = rl.load(path, **options)
    assert_same(leaves(value), expected(path, "state/"))
    assert_same(leaves(loaded(saved(value))), expected(path, "state/"))


@both_formats
def test_every_dtype_and_plain_value_comes_back(options):
    tensors = [rl.arange(32, dtype=rl.uint8).remainder(2).view(dtype) for dtype in BY_NAME.values()]
    plain = [rl.Size([2, 3]), rl.device("cuda:1"), rl.bfloat16, rl.strided, rl.channels_last, {1}, b"", b"\xff", 2j]
    plain += [bytearray(b"a"), collections.Counter("aab"), -(2**70), "é", None]
    found, others = loaded(saved([tensors, plain], **options))
    assert others == plain and list(map(type, others)) == list(map(type, plain))
    for ours, original in zip(found, tensors, strict=True):
        assert ours.dtype is original.dtype and rl.equal(ours.view(rl.uint8), original.view(rl.uint8))


@both_formats
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_views_still_share_memory(options, protocol):
    base = rl.arange(12.0)
    views = [
        base,
        base.view(3, 4).t()[1:],
        base[2].expand(2, 2),
        base.view(rl.int32),
        base[:0],
        base.untyped_storage()[:],
    ]
    found = loaded(saved(views, pickle_protocol=protocol, **options))
    assert [each.stride() for each in found[:5]] == [each.stride() for each in views[:5]]
    found[0].zero_()
    assert not any(each.any() for each in found[:5]) and found[5].tolist() == views[5].tolist()


def test_classes_attributes_and_flags_are_kept():
    weight, tagged = nn.Parameter(rl.ones(2), requires_grad=False), rl.ones(1).as_subclass(Tagged)
    weight.note = tagged.note = "kept"
    content = saved([weight, weight, rl.ones(1, requires_grad=True) * 2, tagged, rl.empty(2, 3, device="meta")])
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)) == [f"{__name__}.Tagged"]
    with serialization.safe_globals([Tagged]):
        first, second, result, tagged, meta = loaded(content)
    assert first is second and type(first) is nn.Parameter and not first.requires_grad and result.requires_grad
    assert type(tagged) is Tagged and tagged.note == first.note == "kept" and meta.is_meta and meta.shape == (2, 3)
    assert loaded(saved(nn.BatchNorm1d(2).state_dict()))._metadata[""] == {"version": 2}


@both_formats
def test_a_whole_module_needs_trust(options):
    model, x = nn.TransformerEncoderLayer(4, 2, 8).eval(), rl.randn(3, 1, 4)
    content = saved(model, **options)
    assert b"rushlight" not in content
    with pytest.raises(pickle.UnpicklingError, match=r"torch\.nn\.TransformerEncoderLayer.*add_safe_globals"):
        loaded(content)
    assert rl.equal(loaded(content, weights_only=False)(x), model(x))
    with serialization.safe_globals([nn.Linear]):
        assert rl.equal(loaded(saved(model.linear1, **options))(x), model.linear1(x))


def test_safe_globals_are_added_and_taken_away():
    content = saved(argparse.Namespace(rate=0.5))
    serialization.add_safe_globals([argparse.Namespace])
    try:
        with serialization.safe_globals([argparse.Namespace, (int, "other.name")]):
            assert serialization.get_safe_globals() == [argparse.Namespace, (int, "other.name")]
        assert loaded(content).rate == 0.5
    finally:
        serialization.clear_safe_globals()
    with pytest.raises(BadFileError, match="argparse.Namespace"):
        loaded(content)


def test_a_pickle_module_of_the_users_own():
    class Renamer(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class(*(("types", "SimpleNamespace") if name == "Namespace" else (module, name)))

    module = argparse.Namespace(Pickler=pickle.Pickler, Unpickler=Renamer)
    found = loaded(saved(argparse.Namespace(x=rl.ones(2)), pickle_module=module), pickle_module=module)
    assert type(found).__name__ == "SimpleNamespace" and found.x.tolist() == [1, 1]


def test_map_location():
    parts = records(saved({"x": rl.ones(2)}))
    content = zipped({**parts, "data.pkl": parts["data.pkl"].replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:7")})
    with pytest.raises(RuntimeError, match="cuda:7.*map_location='cpu'"):
        loaded(content)
    for location in (
        "cpu",
        rl.device("cpu"),
        {"cuda:7": "cpu"},
        lambda storage, name: serialization.default_restore_location(storage, "cpu"),
    ):
        assert loaded(content, map_location=location)["x"].tolist() == [1, 1]
    assert loaded(content, map_location="meta")["x"].is_meta
    assert loaded(saved(rl.ones(1)), map_location=lambda storage, name: None).item() == 1


def test_mapped_tensors_leave_the_file_alone_and_outlive_it(tmp_path):
    path = tmp_path / "a.pt"
    rl.save(rl.arange(5000.0), path)
    mapped = rl.load(path, mmap=True)
    assert mapped.data_ptr() % 64 == 0 and not mapped.untyped_storage().resizable()
    mapped[0] = 7
    assert rl.load(path)[0] == 0
    rl.save(mapped[:2].clone(), path)
    assert mapped[-1] == 4999 and rl.load(path).tolist() == [7, 1]


def test_file_objects(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as stream:
        rl.save(rl.arange(1 << 20), stream)
    with gzip.open(tmp_path / "a.gz") as stream:
        assert rl.equal(rl.load(stream), rl.arange(1 << 20))
    stream = io.BytesIO(
        b"before" + b"".join(saved(rl.full([2], n), _use_new_zipfile_serialization=False) for n in (1, 2))
    )
    stream.seek(6)
    assert [rl.load(stream).tolist() for _ in range(2)] == [[1, 1], [2, 2]]
    stream = io.BytesIO(b"before" + saved(rl.ones(1)))
    stream.seek(6)
    assert rl.load(stream).item() == 1


@pytest.mark.parametrize("folder", ["", "any/depth/"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_checkpoint_zipped_again_by_hand(tmp_path, compression, folder):
    original = fixture("zip_training_pt213")
    (tmp_path / "a.pt").write_bytes(zipped({"data/": b"", **records(original.read_bytes())}, compression, folder))
    assert_same(leaves(rl.load(tmp_path / "a.pt", mmap=True)), expected(original, "state/"))


def test_big_endian_files():
    parts = {**records(saved(rl.zeros(2))), "byteorder": b"big", "data/0": struct.pack(">2f", 1.5, -2)}
    assert loaded(zipped(parts)).tolist() == [1.5, -2]


def test_checksums_are_right_checked_and_optional(tmp_path):
    content = saved(rl.arange(1_000_003))
    assert zipfile.ZipFile(io.BytesIO(content)).testzip() is None
    (tmp_path / "whole.pt").write_bytes(content)
    assert rl.equal(rl.load(tmp_path / "whole.pt"), rl.arange(1_000_003))
    (tmp_path / "damaged.pt").write_bytes(damaged := content[:5_000_005] + b"\xff" + content[5_000_006:])
    for file in (tmp_path / "damaged.pt", io.BytesIO(damaged)):
        with pytest.raises(BadFileError, match="'data/0' does not match its checksum"):
            rl.load(file)
    serialization.set_crc32_options(False)
    try:
        content = saved(rl.ones(2))
    finally:
        serialization.set_crc32_options(True)
    assert zipfile.ZipFile(io.BytesIO(content)).infolist()[0].CRC == 0 and loaded(content).tolist() == [1, 1]


@pytest.mark.parametrize("mmap", [False, True])
def test_safetensors(tmp_path, mmap):
    arrays = {name: np.arange(6).reshape(2, 3).astype(name) for name in ("bool", "int8", "float16", "int64", "float64")}
    arrays.update(scalar=np.array(2, np.float32), empty=np.zeros((0, 2), np.uint16))
    safetensors.numpy.save_file(arrays, tmp_path / "model.bin", {"format": "pt"})
    assert_same(leaves(rl.load(tmp_path / "model.bin", mmap=mmap)), arrays)


def test_a_save_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / ("n" * 250), tmp_path / "latest.pt"
    rl.save(1, real)
    real.chmod(0o640)
    link.symlink_to(real)
    rl.save(2, link)
    assert link.is_symlink() and rl.load(real) == 2 and real.stat().st_mode & 0o777 == 0o640
    with pytest.raises(RuntimeError, match="Parent directory .*absent does not exist"):
        rl.save(1, tmp_path / "absent/a.pt")
    with pytest.raises(IsADirectoryError):
        rl.save(1, tmp_path)


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_failed_save_leaves_the_previous_file(tmp_path, monkeypatch, has_unnamed_files):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    rl.save(rl.ones(2), tmp_path / "a.pt")
    with pytest.raises((pickle.PicklingError, AttributeError)):
        rl.save([rl.zeros(2), lambda: 0], tmp_path / "a.pt")
    assert rl.load(tmp_path / "a.pt").tolist() == [1, 1] and os.listdir(tmp_path) == ["a.pt"]


def test_running_out_of_room_leaves_the_previous_file(tmp_path):
    rl.save(rl.ones(2), tmp_path / "a.pt")
    code = f"""
        import atexit, resource
        large = rl.zeros(1 << 21)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        try:
            rl.save(large, {str(tmp_path / "a.pt")!r})
        except OSError as error:
            print(error)
        atexit.register(rl.save, large[: 1 << 20].clone(), {str(tmp_path / "at_exit.pt")!r})
    """
    assert "a.pt" in run(code)
    assert rl.load(tmp_path / "a.pt").tolist() == [1, 1] and sorted(os.listdir(tmp_path)) == ["a.pt", "at_exit.pt"]
    assert rl.load(tmp_path / "at_exit.pt").shape == (1 << 20,)


def test_the_fields_for_records_past_4_gb(monkeypatch):
    monkeypatch.setattr(serialization.container, "_WIDE_FROM", 100)
    content = saved([rl.arange(50), rl.ones(1)])
    assert zipfile.ZipFile(io.BytesIO(content)).getinfo("archive/data/0").extra[:4] == struct.pack("<2H", 1, 24)
    assert [each.sum() for each in loaded(content)] == [1225, 1]


def test_a_file_that_was_zipped_again_with_backslashes():
    again = zipped({name.replace("/", "\\"): each for name, each in records(saved(rl.arange(4))).items()}, folder="a\\")
    assert loaded(again).tolist() == [0, 1, 2, 3]
