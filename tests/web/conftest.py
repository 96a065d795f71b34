import pytest

from tests.support.server import serving
from tests.support.tracked_project import tracked_project


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return tracked_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def server(project):
    with serving("--config", project.config) as server:
        yield server
