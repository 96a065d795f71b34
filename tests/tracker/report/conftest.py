import pytest

import perfkit
from tests.support.tracked_project import tracked_project


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("a project #1")
    return tracked_project(root, show_commit_url="https://example.org/commit/")


@pytest.fixture(scope="session")
def index(project):
    return perfkit.report(config=project.config).index
