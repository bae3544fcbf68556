"""`rushlight inspect`."""

import pytest
from model_files import ARCHIVES, CHECKPOINTS, fixture

import rushlight as rl
from rushlight import command, inspection, nn


@pytest.mark.parametrize("path", CHECKPOINTS + ARCHIVES, ids=lambda path: path.stem)
def test_every_file_has_its_tensors_listed(path, capsys):
    command.main(["inspect", str(path)])
    first, *_, last = capsys.readouterr().out.splitlines()
    assert first.startswith(f"{path}: ") and int(last.split()[0]) > 0


def test_a_checkpoint_with_a_whole_module(tmp_path):
    layer, loop = nn.Linear(300, 2).half(), []
    loop.append(loop)
    rl.save({"model": layer, "row": layer.weight.detach()[0], "betas": (0.9, 1), "\x1b[2J": loop}, tmp_path / "a.pt")
    assert inspection.describe(str(tmp_path / "a.pt"))[1:] == [
        "dict of 4",
        "  model: torch.nn.Linear",
        "    weight: float16 [2, 300], 1.20kB, requires grad",
        "    bias: float16 [2], 4B, requires grad",
        "  row: float16 [300], 600B, shares memory with an earlier tensor",
        "  betas: [0.9, 1]",
        "  \\x1b[2J: list of 1",
        "    0: the same object as above",
        "3 tensors, 902 elements, 1.20kB",
    ]


def test_an_archive():
    lines = inspection.describe(str(fixture("tensor_constants_pt11")))
    assert "model.json version 3" in lines[0] and lines[1] == "module, methods: forward"
    assert "extra/labels.txt: 14B" in lines


def test_a_bad_file_gets_one_line(tmp_path):
    (tmp_path / "a.pt").write_text("<html>")
    for name, cause in (("a.pt", "HTML page"), ("absent.pt", "No such file")):
        with pytest.raises(SystemExit, match=f"rushlight: .*{cause}"):
            command.main(["inspect", str(tmp_path / name)])
