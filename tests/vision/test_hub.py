import hashlib
import io
import sys
import urllib.error
import zipfile
from pathlib import Path

import pytest

import rushlight as rl
from rushlight import hub
from rushlight.utils import model_zoo


def saved(value):
    rl.save(value, content := io.BytesIO())
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def cached():
    return sorted(path.name for path in Path(hub.get_dir(), "checkpoints").iterdir())


def test_a_checkpoint_is_downloaded_once_with_a_progress_bar(server, capsys):
    content = saved({"weight": rl.arange(3.0)})
    name = f"net-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    server.files[f"/{name}"] = content
    for _ in range(2):
        assert model_zoo.load_url(f"{server.url}/{name}?a=b", check_hash=True)["weight"].tolist() == [0, 1, 2]
    assert (len(server.requests), cached()) == (1, [name])
    assert "100%" in capsys.readouterr().err


def test_folder_name_device_and_silence(server, tmp_path, capsys):
    server.files["/get"] = zipped({"inner.pth": saved(rl.ones(2))})
    loaded = hub.load_state_dict_from_url(f"{server.url}/get", tmp_path / "mine", "meta", False, file_name="net.zip")
    assert loaded.is_meta and (tmp_path / "mine/net.zip").exists() and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "withheld", "error", "message"),
    [
        ("net-00000000.pth", saved(1), 0, RuntimeError, "invalid hash value"),
        ("net.pth", saved(1), 5, ConnectionError, "ended after"),
        ("net.pth", None, 0, urllib.error.HTTPError, "404"),
        ("net.pth", b"<!DOCTYPE html><html>Sign in</html>", 0, RuntimeError, "net.pth.*HTML"),
        ("net.pth", saved(print), 0, RuntimeError, "print"),
    ],
    ids=["hash", "short", "missing", "page", "code"],
)
def test_a_bad_download_leaves_nothing(server, name, content, withheld, error, message):
    server.files, server.bytes_withheld = {f"/{name}": content} if content else {}, withheld
    with pytest.raises(error, match=message):
        hub.load_state_dict_from_url(f"{server.url}/{name}", check_hash="-" in name)
    assert cached() == []


def test_an_interrupt_keeps_the_previous_file(server, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    server.files["/file"] = b"new"
    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(hub.tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        hub.download_url_to_file(f"{server.url}/file", tmp_path / "file")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_names_that_cannot_work(server):
    with pytest.raises(ValueError, match="check_hash needs a name"):
        hub.load_state_dict_from_url(f"{server.url}/net.pth", check_hash=True)
    with pytest.raises(ValueError, match="give file_name"):
        hub.load_state_dict_from_url(f"{server.url}/models/")
    assert not server.requests


def test_the_cache_folder(monkeypatch):
    monkeypatch.setattr(hub.downloads, "_chosen_folder", None)
    monkeypatch.delenv("TORCH_HOME", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/cache")
    assert hub.get_dir() == "/cache/torch/hub"
    monkeypatch.setenv("TORCH_HOME", "/home")
    assert hub.get_dir() == "/home/hub"
    hub.set_dir(Path("/chosen"))
    assert hub.get_dir() == "/chosen"


HUBCONF = '''
dependencies = ["numpy"]
def scaled(value, by=2):
    """Multiplies."""
    from hub_test_helper import multiply
    return multiply(value, by)
def _hidden(): pass
'''
REPOSITORY = {"tools-1/hubconf.py": HUBCONF, "tools-1/hub_test_helper.py": "from operator import mul as multiply"}


def test_a_repository_runs_only_once_trusted(server, monkeypatch):
    monkeypatch.setattr(hub.repositories, "_GITHUB", server.url)
    server.files["/someone/tools/archive/refs/tags/v1.zip"] = zipped(REPOSITORY)
    with pytest.raises(RuntimeError, match="trust_repo=True"):
        hub.load("someone/tools:v1", "scaled", 3)
    assert not server.requests
    path = list(sys.path)
    assert hub.load("someone/tools:v1", "scaled", 3, by=5, trust_repo=True) == 15
    assert (hub.list("someone/tools:v1"), hub.help("someone/tools:v1", "scaled")) == (["scaled"], "Multiplies.")
    assert len(server.requests) == 2 and sys.path == path
    assert hub.load(Path(hub.get_dir(), "someone_tools_v1"), "scaled", 4, source="local") == 8
    with pytest.raises(RuntimeError, match="no callable '_hidden'"):
        hub.load("someone/tools:v1", "_hidden")
    with pytest.raises(ValueError, match="skip_validation"):
        hub.load("someone/tools:0a1b2c", "scaled")
    server.files["/someone/tools/archive/v1.zip"] = zipped({"tools/hubconf.py": "dependencies = ['not_there']"})
    with pytest.raises(RuntimeError, match="not installed: not_there"):
        hub.list("someone/tools:v1", force_reload=True, skip_validation=True)
    assert sorted(each.name for each in Path(hub.get_dir()).iterdir()) == ["someone_tools_v1", "trusted_list"]
