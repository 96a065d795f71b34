import subprocess
import sys

import pytest

from tests.support.server import serving
from tests.support.tracked_project import tracked_project

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_untrue_description(tmp_path):
    project = tracked_project(tmp_path / "project")
    with serving("--config", project.config) as server:
        options = ["--checks", CHECKS, "--phases=coverage,fuzzing", "-n10", "--seed=1"]
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                f"{server.url}openapi.json",
                *options,
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 12" in done.stdout
