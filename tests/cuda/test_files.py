import io

import pytest

import rushlight as rl
from rushlight import nn


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_returns_to_its_gpu_or_goes_where_it_is_told(tmp_path, zipped):
    x, path = rl.arange(6.0, device="cuda"), tmp_path / "saved.pt"
    rl.save({"whole": x, "part": x[2:], "host": x.cpu()}, path, _use_new_zipfile_serialization=zipped)
    for place, expected in (
        (None, ["cuda", "cuda", "cpu"]),
        ("cpu", ["cpu"] * 3),
        ("cuda", ["cuda"] * 3),
        ({"cuda:0": "cpu", "cpu": "cuda:0"}, ["cpu", "cpu", "cuda"]),
        (lambda storage, name: storage.cuda(0), ["cuda"] * 3),
    ):
        loaded = rl.load(path, map_location=place)
        assert [each.device.type for each in loaded.values()] == expected
        loaded["part"].zero_()
        assert loaded["whole"].tolist() == [0, 1, 0, 0, 0, 0]


def test_an_archive_of_a_model_on_a_gpu(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 3), nn.ReLU()).cuda(), rl.randn(2, 4, device="cuda")
    rl.jit.save(rl.jit.trace(model, x), tmp_path / "model.pt")
    rl.testing.assert_close(rl.jit.load(tmp_path / "model.pt")(x), model(x))
    rl.testing.assert_close(rl.jit.load(tmp_path / "model.pt", map_location="cpu")(x.cpu()), model(x).cpu())


def test_onnx_from_a_gpu_and_back():
    pytest.importorskip("onnx")
    model, x, file = nn.Sequential(nn.Linear(4, 3), nn.ReLU()).cuda(), rl.randn(2, 4, device="cuda"), io.BytesIO()
    rl.onnx.export(model, (x,), file)
    file.seek(0)
    imported = rl.onnx.load(file).cuda()
    for _ in range(3):
        rl.testing.assert_close(imported(x), model(x))


def test_npx_files(tmp_path):
    rl.npx.save(tmp_path / "arrays", {"x": rl.arange(4, device="cuda")[1:]})
    assert rl.npx.load(tmp_path / "arrays")["x"].tolist() == [1, 2, 3]
