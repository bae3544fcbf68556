"""Each data set reads small files that are written here in its published format."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import tarfile
import zipfile

import lmdb
import numpy as np
import pytest
import scipy.io
from PIL import Image

import rushlight as rl
from rushlight.utils.data import DataLoader
from rushlight.vision import datasets, transforms


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def png(array):
    Image.fromarray(array).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def serve(server, name, content):
    server.files[f"/{name}"] = content
    return f"{server.url}/{name}", hashlib.md5(content).hexdigest()


def check(dataset, images, targets):
    assert len(dataset) == len(images)
    for (image, target), expected_image, expected_target in zip(dataset, images, targets):
        np.testing.assert_array_equal(image, expected_image)
        assert target == expected_target


DIGITS, LABELS = noise(5, 28, 28), np.array([3, 1, 4, 1, 5])


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST, datasets.KMNIST])
def test_mnist_downloads_from_the_mirror_that_works(server, tmp_path, monkeypatch, kind):
    contents = [gzip.compress(idx(each)) for each in (DIGITS, LABELS, DIGITS[:2], LABELS[:2])]
    resources = [(name, serve(server, name, content)[1]) for (name, _), content in zip(kind.resources, contents)]
    monkeypatch.setattr(kind, "mirrors", [f"{server.url}/gone/", f"{server.url}/"])
    monkeypatch.setattr(kind, "resources", resources)
    with pytest.raises(RuntimeError, match="Dataset not found.*download=True"):
        kind(tmp_path)
    check(kind(tmp_path, download=True), DIGITS, LABELS)
    test = kind(tmp_path, False, transforms.ToTensor(), lambda label: -label, download=True)
    images, labels = next(iter(DataLoader(test, 2)))
    assert images.shape == (2, 1, 28, 28) and labels.tolist() == [-3, -1] and len(server.requests) == 8
    assert "Number of datapoints: 2" in repr(test) and len(test.class_to_idx) == 10


@pytest.mark.parametrize(
    "content", [idx(DIGITS)[:-1], idx(DIGITS)[:9], b"<html>Not here, sorry</html>", idx(DIGITS[:4])]
)
def test_a_damaged_mnist_file_is_named(tmp_path, content):
    write(tmp_path / "MNIST/raw", {"train-images-idx3-ubyte": content, "train-labels-idx1-ubyte": idx(LABELS)})
    with pytest.raises(RuntimeError, match="train-images-idx3-ubyte (is damaged|has 4 images)"):
        datasets.MNIST(tmp_path)


def test_emnist(server, tmp_path, monkeypatch):
    parts = {"images-idx3": DIGITS, "labels-idx1": LABELS}
    files = {f"gzip/emnist-balanced-test-{kind}-ubyte.gz": gzip.compress(idx(each)) for kind, each in parts.items()}
    for name, value in zip(("url", "md5"), serve(server, "gzip.zip", zipped(files))):
        monkeypatch.setattr(datasets.EMNIST, name, value)
    check(dataset := datasets.EMNIST(tmp_path, "balanced", train=False, download=True), DIGITS, LABELS)
    assert len(dataset.classes) == 47


def test_cifar(server, tmp_path, monkeypatch):
    images = noise(5, 3, 32, 32)
    batches = {f"data_batch_{n + 1}": {"data": images[n].reshape(1, -1), "labels": [n]} for n in range(5)}
    batches["batches.meta"] = {"label_names": ["cat", "dog"]}
    # The published files were pickled with NumPy 1.
    files = {name: pickle.dumps(each, 2).replace(b"numpy._core", b"numpy.core") for name, each in batches.items()}
    url, md5 = serve(
        server, "cifar.tar.gz", tarred({f"cifar-10-batches-py/{name}": each for name, each in files.items()})
    )
    monkeypatch.setattr(datasets.CIFAR10, "url", url)
    with pytest.raises(RuntimeError, match="is corrupted"):
        datasets.CIFAR10(tmp_path / "data", download=True)
    assert not list((tmp_path / "data").iterdir())
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5)
    check(dataset := datasets.CIFAR10(tmp_path / "data", download=True), images.transpose(0, 2, 3, 1), range(5))
    assert dataset.class_to_idx == {"cat": 0, "dog": 1}
    files = {"test": {"data": images.reshape(5, -1), "fine_labels": [9] * 5}, "meta": {"fine_label_names": []}}
    write(
        tmp_path / "cifar-100-python",
        {name: pickle.dumps(each, 3) for name, each in (files | {"train": print}).items()},
    )
    check(datasets.CIFAR100(tmp_path, train=False), images.transpose(0, 2, 3, 1), [9] * 5)
    with pytest.raises(RuntimeError, match="asks to run builtins.print"):
        datasets.CIFAR100(tmp_path)


def test_an_archive_stays_inside_its_folder(tmp_path):
    write(
        tmp_path / "in",
        {"bad.tar.gz": tarred({"fine": b"", "../../outside": b""}), "note.txt.gz": gzip.compress(b"hi")},
    )
    with pytest.raises(tarfile.FilterError):
        datasets.utils.extract_archive(tmp_path / "in/bad.tar.gz")
    datasets.utils.extract_archive(tmp_path / "in/note.txt.gz", remove_finished=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bad.tar.gz", "in", "note.txt"]


def test_stl10(tmp_path):
    images = noise(3, 96, 96, 3)
    columns_first = images.transpose(0, 3, 2, 1)
    files = {"train_X.bin": columns_first.tobytes(), "unlabeled_X.bin": columns_first[:1].tobytes()}
    files |= {"train_y.bin": bytes([1, 10, 5]), "class_names.txt": b"bird\ncar\n", "fold_indices.txt": b"0 1\n2 0 \n"}
    write(tmp_path / "stl10_binary", files)
    check(datasets.STL10(tmp_path), images, [0, 9, 4])
    check(datasets.STL10(tmp_path, "train+unlabeled", folds=1), images[[2, 0, 0]], [4, 0, -1])
    with pytest.raises(ValueError, match="Unknown value 'val' for argument split"):
        datasets.STL10(tmp_path, "val")


def test_svhn(tmp_path):
    images = noise(3, 32, 32, 3)
    scipy.io.savemat(tmp_path / "test_32x32.mat", {"X": images.transpose(1, 2, 3, 0), "y": [[10], [1], [9]]})
    check(datasets.SVHN(tmp_path, "test"), images, [0, 1, 9])
    write(tmp_path, {"train_32x32.mat": b"<html></html>"})
    with pytest.raises(RuntimeError, match="train_32x32.mat is damaged"):
        datasets.SVHN(tmp_path)


def test_image_folder(tmp_path):
    images = noise(3, 4, 5, 3)
    files = {"zebra/1.png": png(images[2]), "ant/b.PNG": png(images[0]), "ant/more/a.png": png(images[1])}
    write(tmp_path, files | {"ant/._b.PNG": b"metadata", "ant/notes.txt": b"text", "README": b""})
    check(dataset := datasets.ImageFolder(tmp_path), images, [0, 0, 1])
    assert dataset.classes == ["ant", "zebra"] and dataset.imgs[2] == (str(tmp_path / "zebra/1.png"), 1)
    with pytest.raises(FileNotFoundError, match="no valid file for the class zebra"):
        datasets.DatasetFolder(tmp_path, len, (".txt",))
    assert len(datasets.DatasetFolder(tmp_path, len, is_valid_file=lambda path: "notes" in path, allow_empty=True)) == 1
    with pytest.raises(FileNotFoundError, match="one folder for each class"):
        datasets.ImageFolder(tmp_path / "zebra")
    write(tmp_path, {"zebra/1.png": png(images[2])[:60]})
    with pytest.raises(OSError, match="zebra/1.png"):
        dataset[2]


def test_coco(tmp_path):
    images = noise(2, 4, 5, 3)
    notes = [{"id": 1, "image_id": 7, "caption": "café"}, {"id": 2, "image_id": 7, "caption": "noise"}]
    table = {"images": [{"id": 7, "file_name": "a.png"}, {"id": 3, "file_name": "b.png"}], "annotations": notes}
    text = json.dumps(table, ensure_ascii=False).encode("utf-8-sig")
    write(tmp_path, {"a.png": png(images[1]), "b.png": png(images[0]), "notes.json": text})
    check(datasets.CocoDetection(tmp_path, tmp_path / "notes.json"), images, [[], notes])
    assert datasets.CocoCaptions(tmp_path, tmp_path / "notes.json", transforms=lambda *both: both[1])[1] == [
        "café",
        "noise",
    ]


def test_lsun(tmp_path):
    images = noise(3, 4, 5, 3)
    for name, members in {"tower_val": images[:2], "bridge_val": images[2:]}.items():
        with lmdb.open(str(tmp_path / f"{name}_lmdb")) as database, database.begin(write=True) as transaction:
            for number, image in enumerate(members):
                transaction.put(b"key%d" % number, png(image))
    check(pickle.loads(pickle.dumps(datasets.LSUN(tmp_path, ["tower_val", "bridge_val"]))), images, [0, 0, 1])
    with pytest.raises(FileNotFoundError, match="bedroom_train_lmdb"):
        datasets.LSUN(tmp_path)


def test_photo_tour(tmp_path):
    sheet = noise(128, 128)
    write(
        tmp_path / "liberty",
        {"info.txt": b"5 0\n5 0\n6 0\n", "m50_100000_100000_0.txt": b"0 5 0 1 5 0 0\n1 5 0 2 6 0 0\n"},
    )
    Image.fromarray(sheet).save(tmp_path / "liberty/patches0000.bmp")
    patches, pairs = (datasets.PhotoTour(tmp_path, "liberty", train) for train in (True, False))
    np.testing.assert_array_equal(rl.stack(list(patches)).numpy(), [sheet[:64, :64], sheet[:64, 64:], sheet[64:, :64]])
    assert [int(same) for *_, same in pairs] == [1, 0] and pairs[1][1].equal(patches[2])


def test_fake_data_depends_only_on_the_index():
    dataset, state = datasets.FakeData(4, (3, 5, 6), 1000), rl.get_rng_state()
    check(datasets.FakeData(3, (3, 5, 6), 1000, random_offset=1), *zip(*list(dataset)[1:]))
    assert (
        dataset[0][0].size == (6, 5) and len({label for _, label in dataset}) == 4 and rl.get_rng_state().equal(state)
    )
