import pytest

from perfkit import PerfkitError
from perfkit.tracker.project import load_project

CONFIG = """{
    // as asv allows
    "repo": ".", /* this too */ "results_dir": "résultats",
    "perfkit": {"series": [
        {"match": "images", "better": "Higher"},
        {"match": "images.*big", "threshold": 0.1},
    ]},
}"""


def load(tmp_path, content):
    (tmp_path / "asv.conf.json").write_bytes(content)
    return load_project(tmp_path / "asv.conf.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_trailing_commas_and_windows_files_are_read(tmp_path, encoding):
    project = load(tmp_path, CONFIG.replace("\n", "\r\n").encode(encoding))
    assert project.results_dir == tmp_path / "résultats"


def test_rules_add_up_and_override_what_the_suite_declares(tmp_path):
    settings = load(tmp_path, CONFIG.encode()).settings
    in_suite = {"perfkit": {"better": "neither", "tolerance": 0.5}}
    declared = settings.declaration("track_images('big')", in_suite)
    assert (declared.better, declared.threshold, declared.tolerance) == ("higher", 0.1, 0.5)
    assert settings.declaration("time_other", {}).better == "lower"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "save it as JSON"),
        (b'{"repo": ".",\n "x": ', "line 2"),
        (b"[]", "valid dictionary"),
        (b"{}", "repo: Field required"),
        (b'{"repo": ".", "perfkit": {"serie": []}}', "perfkit.serie: no such key"),
        (b'{"repo": ".", "perfkit": {"series": [{"match": "("}]}}', "regular expression"),
        (b"[" * 5000, "nested too deeply"),
        (b" " * 300_000, "over 256 KiB"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_refused_by_its_cause(tmp_path, content, cause):
    with pytest.raises(PerfkitError, match=cause):
        load(tmp_path, content)


def test_a_configuration_one_folder_down_is_pointed_out(tmp_path, monkeypatch):
    (tmp_path / "asv_bench").mkdir()
    (tmp_path / "asv_bench/asv.conf.json").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PerfkitError, match=r"--config asv_bench/asv\.conf\.json"):
        load_project()
