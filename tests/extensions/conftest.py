import pytest


@pytest.fixture(scope="session", autouse=True)
def empty_build_root(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("built")))
        yield
