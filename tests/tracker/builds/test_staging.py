import os
import resource
import shutil
import subprocess
import sys
import time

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


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_is_told_to_overlook_is_taken(tmp_path, mark):
    project = Project(tmp_path / "project")
    project.commit({"n": "1", "sparse": "kept"})
    project.git("update-index", mark, "n")
    project.git("update-index", "--skip-worktree", "sparse")
    project.write({"n": "2"})
    (project.path / "sparse").unlink()
    before = (project.path / ".git/index").read_bytes()
    assert checked_out(project.path, None, "n", tmp_path) == "2"
    assert (tmp_path / "slot/sparse").read_text() == "kept"
    assert (project.path / ".git/index").read_bytes() == before


def test_a_repository_with_sha256_names_is_checked_out(tmp_path):
    path = tmp_path / "project"
    subprocess.run(["git", "init", "-qb", "main", "--object-format=sha256", path], check=True)
    project = Project(path)
    for number in range(2):
        project.commit({"n": str(number)})
    for number in range(30):
        project.git("tag", "-a", f"v{number}", "-m", str(number))
    assert [checked_out(path, ref, "n", tmp_path) for ref in ("HEAD~", "HEAD")] == ["0", "1"]


def test_no_credential_is_copied_and_no_checkout_lies_in_the_working_tree(tmp_path):
    project = Project(tmp_path / "project")
    project.commit(counting(1))
    project.git("remote", "add", "origin", "http://ci:HIDDEN@127.0.0.1:9/project.git")
    project.git("config", "http.http://127.0.0.1:9/.extraheader", "AUTHORIZATION: basic HIDDEN")
    project.write({".asv/env/perfkit/a/project/.git/config": "an earlier release's HIDDEN"})
    perfkit.compare("HEAD", config=project.config, no_build=True)
    work_dir = load_project(project.config).work_dir
    assert not work_dir.is_relative_to(project.path)
    files = [at for top in (work_dir, project.path / ".asv") for at in top.rglob("*")]
    assert any(at.match("project/.git/config") for at in files)
    assert not [at for at in files if at.is_file() and b"HIDDEN" in at.read_bytes()]


def test_the_checkouts_of_a_project_that_is_gone_are_removed(tmp_path):
    folders = []
    for name in ("gone", "kept", "new"):
        Project(tmp_path / name).commit()
        project = load_project(tmp_path / name / "asv.conf.json")
        open_staging(project)
        folders.append(project.work_dir)
        os.utime(project.work_dir / "owner", (0, time.time() - 2 * 86400))
        shutil.rmtree(tmp_path / "gone", ignore_errors=True)
    assert [each.exists() for each in folders] == [False, True, True]
