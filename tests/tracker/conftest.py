import pytest

from tests.support.wheels import Index, download_tools


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    return download_tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def index(tmp_path, tools, monkeypatch):
    return Index(tmp_path / "index", tools, monkeypatch)
