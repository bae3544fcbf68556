"""Files written by PyTorch 1.0 to 2.13 and by rushlight, each with its writer's values, and ways to alter them."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

import rushlight as rl

FIXTURES = Path(__file__).parent / "files/fixtures"
CHECKPOINTS, ARCHIVES = (sorted((FIXTURES / kind).glob("*.pt")) for kind in ("checkpoints", "archives"))


def fixture(name):
    return next(path for path in CHECKPOINTS + ARCHIVES if path.stem == name)


def expected(path, prefix):
    with np.load(path.with_suffix(".expected.npz")) as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in sorted(arrays) if key.startswith(prefix)}


def as_array(value):
    if not isinstance(value, rl.Tensor):
        return np.array(str(value) if isinstance(value, (rl.dtype, rl.device)) else value)
    value = value.detach() if value.layout is rl.strided else value.detach().to_dense()
    widens = value.is_quantized or value.dtype is rl.bfloat16 or "float8" in str(value.dtype)
    return (value.dequantize() if widens else value).numpy()


def leaves(value, path=""):
    if not isinstance(value, (dict, list, tuple)):
        return {} if value is None else {path[1:]: as_array(value)}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, each in members for name, leaf in leaves(each, f"{path}.{key}").items()}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name, strict=True)


def saved(value, **options):
    stream = io.BytesIO()
    rl.save(value, stream, **options)
    return stream.getvalue()


def loaded(content, **options):
    return rl.load(io.BytesIO(content), **options)


def records(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(records, compression=zipfile.ZIP_STORED, folder="model/"):
    """A zip file with the right checksums. A record of None is left out."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in records.items():
            if content is not None:
                archive.writestr(folder + name, content)
    return stream.getvalue()


def described(path, change):
    """An archive after `change(model)` has edited its model.json."""
    parts = records(path.read_bytes())
    model = json.loads(parts["model.json"])
    change(model)
    return zipped({**parts, "model.json": json.dumps(model)})


def scripted(body, op_version=1):
    """An archive whose `forward(self, x)` has this body."""
    model = {"protoVersion": "5", "mainModule": {"name": "model", "torchscriptArena": {"key": "code/model.py"}}}
    code = f"op_version_set = {op_version}\ndef forward(self, x):\n  {body}\n"
    return zipped({"version": "1\n", "model.json": json.dumps(model), "code/model.py": code})
