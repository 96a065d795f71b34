import shutil

import pytest

from perfkit import PerfkitError
from perfkit.tracker.report.directory import replace_report


def listing(out):
    files = (path for path in out.rglob("*") if path.is_file())
    return {
        path.relative_to(out).as_posix(): path.read_bytes()
        for path in files
        if ".perfkit-report" not in path.parts
    }


def test_a_rebuild_removes_its_own_old_files_and_no_others(tmp_path):
    replace_report(tmp_path, [("index.html", b"1"), ("data/old.js", b"1"), ("gone/a", b"1")])
    (tmp_path / "data/mine.js").write_bytes(b"mine")
    (tmp_path / ".gitkeep").touch()
    replace_report(tmp_path, [("index.html", b"2")])
    assert listing(tmp_path) == {"index.html": b"2", "data/mine.js": b"mine", ".gitkeep": b""}
    assert not (tmp_path / "gone").exists()


def test_a_failed_build_leaves_the_old_report_whole(tmp_path):
    def failing():
        yield "index.html", b"2"
        raise OSError("the disk is full")

    replace_report(tmp_path, [("index.html", b"1")])
    with pytest.raises(OSError, match="full"):
        replace_report(tmp_path, failing())
    assert listing(tmp_path) == {"index.html": b"1"}


def test_somebody_elses_file_is_not_replaced(tmp_path):
    (tmp_path / "index.html").write_bytes(b"mine")
    with pytest.raises(PerfkitError, match=r"index\.html was not written by perfkit"):
        replace_report(tmp_path, [("a.html", b"1"), ("index.html", b"1")])
    assert listing(tmp_path) == {"index.html": b"mine"}


def test_a_copy_without_its_hidden_files_is_still_rebuilt(index, tmp_path):
    out = shutil.copytree(index.parent, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    assert replace_report(out, [("index.html", b"2")]).read_bytes() == b"2"


def test_a_manifest_cannot_delete_beyond_the_directory(tmp_path):
    out = tmp_path / "out"
    (tmp_path / "mine").touch()
    replace_report(out, [("index.html", b"1")])
    (out / ".perfkit-report/manifest.json").write_text('{"files": ["index.html", "../mine"]}')
    replace_report(out, [("index.html", b"2")])
    assert (tmp_path / "mine").exists()


def test_a_file_is_no_directory(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(PerfkitError, match="is a file"):
        replace_report(tmp_path / "out", [])
