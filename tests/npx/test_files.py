import io
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import rushlight
from rushlight import npx

FIXTURES = Path(__file__).parent / "fixtures"
SAMPLES = ["nd_save_list.params", "npx_save_dict.params", "npx2_save.npy", "npx2_savez.npz"]
GRID = np.arange(12).reshape(3, 4)


def written(write, *contents, **named):
    write(stream := io.BytesIO(), *contents, **named)
    return io.BytesIO(stream.getvalue())


def params(*arrays, names=()):
    ending = struct.pack("<Q", len(names)) + b"".join(struct.pack("<Q", len(each)) + each for each in names)
    return io.BytesIO(struct.pack("<QQQ", 0x112, 0, len(arrays)) + b"".join(arrays) + ending)


def array(*shape, storage=0, dtype=3, data=b"\1\2"):
    return struct.pack(f"<Iii{len(shape)}qiii", 0xF993FACA, storage, len(shape), *shape, 1, 0, dtype) + data


def test_saving_gives_the_bytes_that_mxnet_wrote(tmp_path):
    npx.save(tmp_path / "copy", npx.load(FIXTURES / "npx_save_dict.params"))
    assert (tmp_path / "copy").read_bytes() == (FIXTURES / "npx_save_dict.params").read_bytes()


def test_numpy_reads_what_is_saved():
    strided = rushlight.tensor(GRID).t()[1:]
    assert np.array_equal(np.load(written(npx.save, strided)), GRID.T[1:])
    found = np.load(written(npx.savez, strided[0, 1], file=strided[:0], **{"a/é": strided}))
    assert (found["arr_0"].item(), found["file"].shape, found["a/é"].tolist()) == (5, (0, 3), strided.tolist())


@pytest.mark.parametrize("given", [GRID.T, GRID.astype(">i4"), GRID > 3, GRID[:0], np.float16(2), GRID.astype(">c8")])
def test_what_numpy_saves_is_read(given):
    assert np.array_equal(npx.load(written(np.save, given)), given)
    assert np.array_equal(npx.load(written(np.savez_compressed, x=given))["x"], given)


def test_lists_keep_every_dtype_and_shape():
    tensors = [rushlight.tensor(1.5).bfloat16(), rushlight.ones(0, 2), rushlight.tensor([True, False])]
    for found, saved in zip(npx.load(written(npx.save, tensors)), tensors, strict=True):
        assert found.dtype is saved.dtype and found.equal(saved.cpu())
    assert npx.load(written(npx.save, [])) == []


def test_arrays_of_the_oldest_versions():
    first, oldest = struct.pack("<Iiqiii", 0xF993FAC8, 1, 2, 2, 0, 3), struct.pack("<IIIiii", 2, 2, 1, 1, 0, 3)
    assert [each.tolist() for each in npx.load(params(first + b"\1\2", oldest + b"\3\4"))] == [[1, 2], [[3], [4]]]


def test_a_failed_save_keeps_the_old_file(tmp_path):
    npx.save(tmp_path / "kept", rushlight.ones(2))
    with pytest.raises(TypeError, match="cannot hold torch.complex64"):
        npx.save(tmp_path / "kept", [rushlight.ones(2), rushlight.ones(2, dtype=rushlight.complex64)])
    assert npx.load(tmp_path / "kept").tolist() == [1, 1] and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (io.BytesIO(b"version https://git-lfs"), "not a .params, .npy or .npz file"),
        (params(array(1 << 40)), "1099511627776 more bytes are needed"),
        (params(array(-2, -1)), r"has the shape \[-2, -1\]"),
        (params(array(0, 1 << 62, 4, data=b"")), "has the shape"),
        (params(array(2, storage=2)), "sparse"),
        (params(array(2, dtype=13)), "13 is not the number of a dtype"),
        (params(array(2), array(2), names=[b"a", b"a"]), "same name"),
        (params(array(2), array(2), names=[b"a"]), "2 arrays have 1 names"),
        (written(np.save, np.array([print])), "array of object"),
        (written(np.savez, np.array(["text"])), "array of <U4"),
    ],
)
def test_refusals(stream, cause):
    with pytest.raises(ValueError, match=rf"npx.load\(\): cannot read the file: .*{cause}"):
        npx.load(stream)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_truncation_is_refused(name):
    content = (FIXTURES / name).read_bytes()
    for length in range(len(content)):
        with pytest.raises(ValueError, match="cut short|it is not a"):
            npx.load(io.BytesIO(content[:length]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*SAMPLES, "deflated"])
def test_altered_bytes_are_read_or_refused(name):
    original = written(np.savez_compressed, x=GRID).read() if name == "deflated" else (FIXTURES / name).read_bytes()
    draws, refused = random.Random(name), 0
    for _ in range(600):
        content = bytearray(original)
        for _ in range(draws.randint(1, 3)):
            content[draws.randrange(len(content))] = draws.choice([0, 1, 127, 128, 255, draws.randrange(256)])
        try:
            npx.load(io.BytesIO(content))
        except ValueError as error:
            refused += str(error).startswith("npx.load(): cannot read")
    assert refused > 200
