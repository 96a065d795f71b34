import os
import subprocess
import sys

import pytest

from perfkit import PerfkitError
from perfkit.tracker.builds.pip_settings import PipSettings


def test_files_sections_and_variables_override_each_other_as_in_pip(tmp_path):
    (tmp_path / "xdg/pip").mkdir(parents=True)
    (tmp_path / "xdg/pip/pip.conf").write_text("[global]\ntimeout = 1\nretries = 2\npre = yes\n")
    (tmp_path / "named.conf").write_text(
        "[install]\nindex_url = https://a.test/simple\n[global]\nindex-url = https://b.test\n"
        "retries = 3\nextra-index-url =\n  https://c.test/100%25\n  https://d.test\n"
    )
    variables = {
        "XDG_CONFIG_DIRS": str(tmp_path / "xdg"),
        "PIP_CONFIG_FILE": str(tmp_path / "named.conf"),
        "PIP_DEFAULT_TIMEOUT": "7.5",
    }
    given = PipSettings(variables, tmp_path).uv_variables()
    assert given["UV_DEFAULT_INDEX"] == "https://a.test/simple"
    assert given["UV_INDEX"] == "https://c.test/100%25 https://d.test"
    assert [given[f"UV_{at}"] for at in ("HTTP_TIMEOUT", "HTTP_RETRIES")] == ["7", "3"]
    assert given["UV_PRERELEASE"] == "allow"
    command = [sys.executable, "-m", "pip", "install", "--help"]
    told = subprocess.check_output(command, env=variables | {"COLUMNS": "999"}, text=True)
    assert "https://a.test/simple" in told


def test_a_missing_folder_is_passed_over_and_no_index_holds(tmp_path):
    (tmp_path / "wheels").mkdir()
    variables = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": "gone wheels",
        "PIP_NO_INDEX": "On",
    }
    settings = PipSettings(variables, tmp_path)
    assert (settings.links[:-1], settings.indexes) == ([(tmp_path / "wheels").as_uri()], [])
    assert settings.uv_options() == ["--no-index"]


def test_an_edited_constraints_file_is_another_setting(tmp_path):
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_CONSTRAINT": "pins.txt"}
    (tmp_path / "pins.txt").write_text("dep<2")
    before = repr(PipSettings(variables, tmp_path))
    (tmp_path / "pins.txt").write_text("dep<3")
    assert repr(PipSettings(variables, tmp_path)) != before


@pytest.mark.parametrize(
    ("text", "cause"),
    [("timeout = 1", "no section headers"), ("[global]\ncert = a b", "a b, does")],
)
def test_a_bad_file_gets_one_line(tmp_path, text, cause):
    (tmp_path / "pip.conf").write_text(text)
    with pytest.raises(PerfkitError, match=cause) as caught:
        PipSettings({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}, tmp_path)
    assert "\n" not in str(caught.value)
