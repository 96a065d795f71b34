import os
import resource
import shutil
import subprocess
import sys

import pytest

import perfkit
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS
from tests.support.projects import Project, counting

ALLOW_FILES = ("-c", "protocol.file.allow=always")


def checked_out(root, ref, name, tmp_path):
    """Read a file from perfkit's checkout of a ref, or of the working tree."""
    project = load_project(root / "asv.conf.json")
    staging = open_staging(project)
    commit = staging.resolve(ref) if ref else staging.snapshot(project.outputs)
    staging.check_out(commit, tmp_path / "slot")
    return (tmp_path / "slot" / name).read_text()


def clone(source, path, *options):
    subprocess.run(["git", "clone", "-q", *options, source.path.as_uri(), path], check=True)
    return path


def test_a_submodule_with_a_relative_url_and_its_uncommitted_edits_are_taken(tmp_path):
    vendor, project = Project(tmp_path / "vendor"), Project(tmp_path / "project")
    vendor.commit({"n": "1"})
    project.git(*ALLOW_FILES, "submodule", "add", "-q", "../vendor", "vendor")
    project.commit()
    project.write({"vendor/n": "2"})
    assert checked_out(project.path, None, "vendor/n", tmp_path) == "2"
    assert checked_out(project.path, "HEAD", "vendor/n", tmp_path) == "1"
    without = clone(project, tmp_path / "without")
    assert checked_out(without, "HEAD", "vendor/n", tmp_path) == "1"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_a_file_in_lfs_has_its_contents(tmp_path):
    project = Project(tmp_path / "project")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    for text in ("old", "new"):
        project.commit({"data.bin": text})
    assert checked_out(project.path, "HEAD~", "data.bin", tmp_path) == "old"


def test_a_partial_clone_fetches_what_it_lacks_or_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    source = Project(tmp_path / "source")
    source.git("config", "uploadpack.allowFilter", "true")
    source.git("config", "uploadpack.allowAnySHA1InWant", "true")
    for value in (1, 2, 3):
        source.commit(counting(value))
    partial = clone(source, tmp_path / "partial", "--filter=blob:none")
    assert "return 2" in checked_out(partial, "HEAD~", "subject/__init__.py", tmp_path)
    shutil.rmtree(source.path)
    with pytest.raises(perfkit.PerfkitError, match="cannot be checked out"):
        perfkit.nightly("HEAD~2", config=partial / "asv.conf.json", no_build=True)
    with Store(store_path(partial / ".asv/results")) as store:
        assert store.all(RUNS) == []


def test_odd_file_names_and_a_strict_git_do_no_harm(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    project = Project(tmp_path / "project")
    project.commit()
    names = ["Icon\r", os.fsdecode(b"caf\xe9")]
    project.write(dict.fromkeys(names, "x"))
    assert [checked_out(project.path, None, name, tmp_path) for name in names] == ["x", "x"]


def test_head_is_the_local_checkouts_though_the_repository_is_a_url(tmp_path):
    source = Project(tmp_path / "source")
    source.configure(repo=source.path.as_uri())
    source.commit(counting(1))
    fork = Project(clone(source, tmp_path / "fork"), repo=source.path.as_uri())
    fork.commit(counting(9))
    runner = clone(fork, tmp_path / "runner", "--depth=2")
    result = perfkit.compare("HEAD^", "HEAD", config=runner / "asv.conf.json", no_build=True)
    assert result.benchmarks[0].ratio == pytest.approx(9)


def test_a_checkout_that_cannot_be_written_is_not_held_against_the_commit(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1) | {"large": "x" * 3_000_000})
    done = subprocess.run(
        [sys.executable, "-m", "perfkit", "nightly", "--no-build"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000)),
    )
    assert done.returncode == 2
    assert "cannot be checked out" in done.stderr.splitlines()[-1]
    with Store(store_path(project.results)) as store:
        assert store.all(RUNS) == []
