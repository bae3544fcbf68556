"""Other libraries give PyTorch's outputs and gradients. `make test-ecosystem` builds the environment for this.

PyTorch is not installed in it, but lies in the folder that `REFERENCE_PATH` names, with torchvision beside that.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ecosystem.families import GRAPH_LAYERS, IMAGE_MODELS, TRANSFORMERS, VISION_MODELS

MODELS = [
    *(f"transformers-{name}" for name in TRANSFORMERS),
    *(f"timm-{name}" for name in IMAGE_MODELS),
    *(f"vision-{name}" for name in VISION_MODELS),
    *(f"graphs-{name}" for name in GRAPH_LAYERS),
    "einops",
]
PROGRAMS = [
    "safetensors", "generation", "fine_tuning", "trainer", "pipelines", "image_processors", "vision_transforms",
    "pretrained_resnet", "graph_inputs",
]  # fmt: skip
QUICK = {
    "transformers-bert", "transformers-llama", "transformers-t5", "transformers-vit", "timm-resnet10t",
    "graphs-GCNConv", "graphs-GATConv", "einops", "safetensors", "image_processors", "graph_inputs",
}  # fmt: skip


def outcomes(folder, names, is_ours, has_torch, mode="eager"):
    paths = [
        os.environ.get("PYTHONPATH"),
        *[os.environ["REFERENCE_PATH"] + end for end in ("", "-vision") if has_torch],
    ]
    script = Path(__file__).with_name("cases.py")
    command = [sys.executable, *["-m", "rushlight"] * is_ours, script, folder, mode, *names]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}, check=True)
    return {name: pickle.loads((folder / name).read_bytes()) for name in names}


@pytest.fixture(scope="module")
def found(request, tmp_path_factory):
    """One process for each side, since importing the libraries takes longer than most cases."""
    cases = [item.callspec.params for item in request.session.items if item.originalname == "test_agrees"]
    names = {mode: [each["name"] for each in cases if each["mode"] == mode] for mode in ("eager", "compiled")}
    sides = {mode: outcomes(tmp_path_factory.mktemp(mode), names[mode], True, False, mode) for mode in names}
    in_order = list(dict.fromkeys(each["name"] for each in cases))
    return sides | {"torch": outcomes(tmp_path_factory.mktemp("torch"), in_order, False, True)}


def assert_agree(ours, theirs):
    assert isinstance(theirs, dict), theirs
    assert isinstance(ours, dict), ours
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        if expected.dtype.kind == "f":
            assert ours[key].shape == expected.shape
            assert np.linalg.norm(ours[key] - expected) < 1e-3 * np.linalg.norm(expected), key
        else:
            np.testing.assert_array_equal(ours[key], expected, key, strict=True)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        pytest.param(name, mode, id="-".join([*["quick"] * (name in QUICK), name, mode]))
        for mode, names in {"eager": MODELS + PROGRAMS, "compiled": MODELS}.items()
        for name in names
    ],
)
def test_agrees(found, name, mode):
    assert_agree(found[mode][name], found["torch"][name])


def test_quick_beside_pytorch(tmp_path):
    alone, beside = (outcomes(tmp_path, ["transformers-gpt2"], True, has_torch) for has_torch in (False, True))
    assert_agree(*alone.values(), *beside.values())
