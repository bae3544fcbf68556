"""`jit.load`, on PyTorch's archives and on variations of them."""

import copy
import io
import json
import pickle
import re
import weakref
import zipfile

import numpy as np
import pytest
from model_files import ARCHIVES, as_array, assert_same, described, expected, fixture, leaves, records, scripted, zipped

import rushlight as rl
from rushlight import jit, nn
from rushlight.core.trees import leaves as flattened
from rushlight.jit.operators import catalogue


def opened(content, **options):
    return jit.load(io.BytesIO(content), **options)


def inputs(path):
    return [rl.tensor(each) for each in expected(path, "input_").values()]


def check(module, path):
    assert_same(leaves(module.state_dict()), expected(path, "state/"))
    for found, wanted in zip(flattened(module(*inputs(path))), expected(path, "output_").values(), strict=True):
        np.testing.assert_allclose(as_array(found), wanted, atol=1e-5, strict=True)


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_pytorchs_archives_run_and_survive_a_save_and_a_copy(path):
    module = jit.load(path)
    assert isinstance(module, nn.Module)
    check(opened(module.save_to_buffer()), path)
    check(copy.deepcopy(module), path)
    check(module, path)


@pytest.mark.parametrize("name", ["convnet_traced_pt10", "lstm_traced_pt12", "mlp_traced_pt13", "control_flow_pt12"])
def test_fine_tuning(name):
    module, given = jit.load(fixture(name)), inputs(fixture(name))
    optimizer, losses = rl.optim.SGD(module.parameters(), lr=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(flattened(module(*given))[0].flatten()[0])
        losses[-1].backward()
        optimizer.step()
    assert losses[2] < losses[1] < losses[0]
    assert rl.equal(flattened(opened(module.save_to_buffer())(*given))[0], flattened(module(*given))[0])


def test_members_are_reached_from_python():
    module = jit.load(fixture("attributes_pt12"))
    assert (module.sizes, module.big, module.pair) == ([2, -5, 200, 300, -70000], 5_000_000_000, (1, 2.5))
    module.count = 0
    assert opened(module.save_to_buffer()).count == 0 and "for _0 in range(self.count)" in module.code
    assert jit.load(fixture("control_flow_pt10")).squash(rl.ones(1), k=0.0).item() == 0
    assert jit.load(fixture("mlp_traced_pt12"))[0].weight.requires_grad
    with pytest.raises(RuntimeError, match="missing a value for the argument 'x'"):
        module()
    with pytest.raises(RuntimeError, match="jit.save"):
        pickle.dumps(module)


@pytest.mark.parametrize("name", ["tied_traced_pt10", "tied_storage_pt12"])
def test_shared_records_stay_shared(name):
    for module in (jit.load(fixture(name)), opened(jit.load(fixture(name)).save_to_buffer())):
        tensors = list(module.state_dict().values())
        assert len({each.untyped_storage().data_ptr() for each in tensors}) < len(tensors)


def test_extra_files_and_map_location():
    extra = {"labels.txt": "", "absent": "left"}
    module = jit.load(fixture("tensor_constants_pt11"), "cpu", extra)
    assert extra == {"labels.txt": b"cold,mild,warm", "absent": "left"}
    opened(module.save_to_buffer({"labels.txt": "é"}), _extra_files=extra)
    assert extra["labels.txt"] == "é".encode()
    parts = records(fixture("mlp_traced_pt12").read_bytes())
    content = zipped({**parts, "model.json": parts["model.json"].replace(b'"cpu"', b'"cuda:7"')})
    with pytest.raises(RuntimeError, match="map_location"):
        opened(content)
    check(opened(content, map_location="cpu"), fixture("mlp_traced_pt12"))


def test_the_other_spellings_of_model_json():
    path = fixture("quantized_pt12")
    parts = records(path.read_bytes())
    text = re.sub(r'"(-?\d+)"', r"\1", parts["model.json"].decode()).replace('"UINT8"', "6")
    text = re.sub(r'"[a-z]\w*":', lambda key: re.sub("[A-Z]", lambda each: "_" + each[0].lower(), key[0]), text)
    parts["model.json"] = json.dumps({**json.loads(text), "unknown_field": [1]}, indent=1).encode("utf-8-sig")
    check(opened(zipped(parts, zipfile.ZIP_DEFLATED)), path)


@pytest.mark.parametrize("version", [2, 4, 6])
def test_versions_between_releases(version):
    path = fixture("attributes_pt12")
    parts = records(described(path, lambda model: model.update(protoVersion=str(version))))
    if version == 2:  # a list at the top
        parts["attributes.pkl"] = b"\x80\x02]" + parts["attributes.pkl"][2:-2] + b"e."
    check(opened(zipped(parts)), path)


def test_version_6_without_its_module_tree():
    path = fixture("mlp_traced_pt12")
    module = opened(described(path, lambda model: model.update(protoVersion="6", mainModule=None)))
    assert sorted(each.tolist() for each in module.buffers() if each.ndim == 1) == sorted(
        each.tolist() for each in expected(path, "state/").values() if each.ndim == 1
    )
    with pytest.raises(RuntimeError, match="only its tensors"):
        module(rl.ones(1))


def test_version_6_with_its_module_tree_in_a_pickle():
    path = fixture("mlp_traced_pt13")
    parts = {**records(path.read_bytes()), "constants.pkl": None, "model.json": '{"protoVersion": "6"}'}
    check(opened(zipped(parts)), path)


def test_opaque_records_survive_and_refuse_to_run():
    opaque = {"caffe2Nets": [{"name": "net"}], "pickleArena": {"key": "tensors/1"}, "cppArena": {"key": "cpp/a"}}
    parts = records(
        described(fixture("tied_storage_pt12"), lambda model: model["mainModule"].update(opaque, torchscriptArena=None))
    )
    arenas = {"tensors/1": b"not run", "cpp/a": b"\0\1"}
    again = opened(zipped({**parts, **arenas})).save_to_buffer()
    assert arenas.items() <= records(again).items()
    assert opaque.items() <= json.loads(records(again)["model.json"])["mainModule"].items()
    with pytest.raises(RuntimeError, match="only opaque code .caffe2Nets, pickleArena, cppArena"):
        opened(again)(rl.ones(1))


def test_the_training_flag_of_the_first_releases_is_a_buffer():
    def add_flag(model):
        model["tensors"].append({"dataType": "INT64", "data": {"key": "flag"}})
        model["mainModule"]["parameters"] = [
            {"isBuffer": True, "tensorId": len(model["tensors"]) - 1, "name": "training"}
        ]

    parts = records(described(fixture("mlp_traced_pt10"), add_flag))
    parts["code/mlp_traced_pt10.py"] = "op_version_set = 0\ndef forward(self):\n  return bool(self.training)"
    module = opened(zipped({**parts, "flag": bytes(8)}))
    assert (module.training, module(), module.train()(), module.training) == (False, False, True, True)
    assert opened(module.save_to_buffer()).eval()() is False


# What PyTorch 1.2.0 gives for x = tensor([3, -1]).
@pytest.mark.parametrize(
    ("code", "values", "dtype"),
    [
        ("torch.mul(x, 2.5)", [6, -2], rl.int64),
        ("torch.div(x, 2)", [1, 0], rl.int64),
        ("torch.eq(x, 3.5)", [True, False], rl.bool),
        ("torch.add(x, x, alpha=1.5)", [6, -2], rl.int64),
        ("torch.full([1], 7, dtype=None)", [7], rl.float32),
        ("torch.arange(2)", [0, 1], rl.float32),
        ("torch.tensor([1.5])", [1.5], rl.float64),
        ("torch.masked_fill(x, torch.to(torch.gt(x, 0), 0), 9)", [9, -1], rl.int64),
    ],
)
def test_old_arithmetic(code, values, dtype):
    module = opened(scripted(f"return {code}"))
    for each in (module, opened(module.save_to_buffer())):
        result = each(rl.tensor([3, -1]))
        assert (result.tolist(), result.dtype) == (values, dtype)


def test_comparisons_were_bytes_before_1_2():
    assert opened(scripted("return torch.gt(x, 0)", op_version=0))(rl.ones(1)).dtype is rl.uint8


def test_an_unknown_operator_raises_only_when_it_is_reached():
    module = opened(scripted("if bool(x):\n    x = torch.unheard_of(x)\n  return x"))
    assert module(rl.zeros(1)).item() == 0
    with pytest.raises(
        RuntimeError, match="torch.unheard_of is neither in the archive nor in rushlight's operator table"
    ):
        module(rl.ones(1))


@pytest.mark.parametrize(
    "code",
    [
        "x.__class__", "x._storage", "self.__dict__", "self._program", "self.forward.func", "self.save", '"".join',
        'getattr(self, "_class")', 'getattr(x, "data_ptr")', "torch.data_ptr(x)", "torch.save(x, x)", "torch.load(x)",
        "torch.from_file(x)", "torch.numpy(x)", "torch.launch(x)", "torch.os.getcwd()", "torch.set_num_threads(1)",
        "ops.rushlight.Tensor.untyped_storage(x)", "ops.rushlight.os.getcwd()", "ops.rushlight.no_grad()", "len(x)",
        'eval("1")', '__import__("math")', "open(x)", "type(x)", "torch.add.__globals__", "CONSTANTS.c99",
    ],
)  # fmt: skip
def test_code_reaches_only_operators_and_its_module(code):
    with pytest.raises((jit.Error, AttributeError), match="out of reach|has no attribute|operator table"):
        opened(scripted(f"return {code}"))(rl.ones(1))


def test_format_fields_are_text():
    assert opened(scripted('return torch.format("{0.shape} {}", 1)'))(rl.ones(1)) == "{0.shape} 1"


def test_the_catalogue_holds_only_operators():
    for name in dir(rl):
        found = catalogue.find(name)
        assert found is None or found.__code__.co_filename.endswith(("definition.py", "replay.py", "shortcuts.py")), (
            name
        )


def test_activations_are_freed_after_their_last_use():
    held = []

    def note(value):
        held.append(weakref.ref(value) if isinstance(value, rl.Tensor) else held[0]())

    module = opened(scripted("y = torch.neg(x)\n  self.note(y)\n  self.note(0)"))
    module._attributes["note"] = note
    module(rl.ones(1))
    assert held[1] is None


def test_load_passes_an_archive_on_only_if_trusted():
    with pytest.raises(RuntimeError, match="open it with jit.load"):
        rl.load(fixture("mlp_traced_pt13"))
    with pytest.warns(UserWarning, match="TorchScript archive"):
        check(rl.load(fixture("mlp_traced_pt12"), weights_only=False), fixture("mlp_traced_pt12"))
