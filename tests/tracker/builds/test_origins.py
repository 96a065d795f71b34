import json
import os
import subprocess
import sys
from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.tracker.builds.index import Index
from perfkit.tracker.builds.packages import identify, package_changes, requirement
from perfkit.tracker.builds.pip_settings import PipSettings
from perfkit.tracker.formatting import format_packages
from perfkit.tracker.project import load_project
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import PACKAGE_LOCKS, RUNS
from tests.support.projects import Project
from tests.support.wheels import (
    DEPENDENT_SUITE,
    bare_python,
    costing,
    packaged,
    values,
    write_wheel,
)

A, B = f"sha256:{'a' * 64}", f"sha256:{'b' * 64}"
GIT = f"git+https://example.org/dep@{'c' * 40}"
locks = st.dictionaries(
    st.sampled_from("xyz"), st.sampled_from(["1", "1+cpu", f"1 {A}", f"1 {B}", f"2 {GIT}"])
)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (f"1.0 {A}", f"2.0 {B}", "dep 1.0 → 2.0"),
        (f"1.0 {A}", f"1.0 {B}", "dep 1.0 sha256:aaaaaaaa → 1.0 sha256:bbbbbbbb"),
        (f"1.0 {A}", f"1.1 {GIT}", "dep 1.0 → 1.1 git+https://example.org/dep@cccccccc"),
        ("1.0", "1.0+cpu", "dep 1.0 → 1.0+cpu"),
    ],
)
def test_a_change_shows_the_origin_where_the_version_does_not_tell(before, after, said):
    assert format_packages(package_changes({"dep": before}, {"dep": after})) == said


@given(locks, locks)
def test_every_difference_is_a_change_but_an_origin_that_was_never_recorded(first, second):
    def without_origins(lock):
        return {name: package.split()[0] for name, package in lock.items()}

    assert package_changes(without_origins(first), first) == []
    changed = {each.name for each in package_changes(first, second)}
    for name in {*first, *second}:
        old, new = first.get(name, "none"), second.get(name, "none")
        assert (name in changed) == (old != new and {old, new} - {f"1 {A}", f"1 {B}"} != {"1"})


@pytest.mark.parametrize(
    ("direct", "expected"),
    [
        (
            {"url": "https://ada:s3cret@host/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://host/r@abc",
        ),
        (
            {"url": "ssh://git@host/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
            | {"subdirectory": "py"},
            "git+ssh://git@host/r@abc#subdirectory=py",
        ),
        (
            {"url": "https://host/d.whl?token=s3cret", "archive_info": {"hashes": {"sha256": "f"}}},
            "https://host/d.whl#sha256=f",
        ),
    ],
)
def test_an_origin_can_be_installed_again_and_holds_no_credential(tmp_path, direct, expected):
    (tmp_path / "METADATA").write_text("Name: dep\nVersion: 1.0\n")
    (tmp_path / "direct_url.json").write_text(json.dumps(direct))
    assert requirement("dep", identify(metadata.Distribution.at(tmp_path))) == f"dep @ {expected}"


def test_yanked_and_local_releases_are_listed_and_a_legacy_one_hides_none(tmp_path):
    (folder := tmp_path / "simple/dep").mkdir(parents=True)
    names = [write_wheel(folder, "dep", at, {}) for at in ("1.10", "1.2", "1.2+cpu", "2.0rc1")]
    links = [f'<a href="{at}" data-yanked="why">.</a>' for at in names]
    links += ['<a href="dep-0.3d.tar.gz">.</a><a href="dep-9.tar.gz" data-requires-python=">=4">']
    (folder / "index.html").write_text("".join(links))
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": folder.parent.as_uri()}
    listed = Index(PipSettings(variables, tmp_path)).releases("dep", "3.11")
    assert listed == ["1.2", "1.2+cpu", "1.10", "2.0rc1"]


def on_a_bare_python(tmp_path):
    kind = f"existing:{bare_python(tmp_path / 'bare')[0]}"
    return Project(tmp_path / "project", DEPENDENT_SUITE, environment_type=kind)


def test_a_local_version_is_another_release_and_needs_no_pip(tmp_path, index):
    index.release("dep", "1.0", cost=1)
    index.release("dep", "1.0+patched", cost=2)
    project = on_a_bare_python(tmp_path)
    project.commit(costing())
    assert values(project, "1.0", "1.0+patched", package="dep") == [1, 2]


@pytest.mark.slow
def test_what_the_interpreter_has_is_not_installed_again(tmp_path, index):
    project = on_a_bare_python(tmp_path)
    wheel = write_wheel(tmp_path, "engine", "1.0+cpu", {"engine.py": "COST = 1"})
    site = next(tmp_path.glob("bare/lib/*/site-packages"))
    subprocess.run([sys.executable, "-m", "zipfile", "-e", tmp_path / wheel, site], check=True)
    index.release("engine", "2.0", cost=2)
    index.release("dep", "1.0", requires=["engine"], source="from engine import COST")
    index.release("dep", "2.0", requires=["engine>=2"], source="from engine import COST")
    project.commit(costing())
    assert values(project, "1.0", "2.0", package="dep") == [1, 2]


@pytest.mark.slow
def test_pips_extra_index_constraints_and_credentials_hold(tmp_path, index, monkeypatch):
    index.release("dep", "1.0", cost=1)
    index.release("dep", "2.0", cost=2)
    (folder := tmp_path / "cpu/dep").mkdir(parents=True)
    wheel = write_wheel(folder, "dep", "1.0+cpu", {"dep.py": "COST = 3"})
    (folder / "index.html").write_text(f'<a href="{wheel}">{wheel}</a>')
    (tmp_path / "pins.txt").write_text("dep<2")
    index.release("private", "1.0")
    (tmp_path / "pip.conf").write_text(
        f"[global]\nextra-index-url = {folder.parent.as_uri()}\nconstraint = {tmp_path}/pins.txt"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    project = Project(tmp_path / "project", DEPENDENT_SUITE)
    project.commit(packaged(requires=["dep", "private"]) | costing())
    with index.served(user="ada:s3cret@"):
        perfkit.nightly(config=project.config)
    with Store(store_path(project.results)) as store:
        (lock,) = store.all(PACKAGE_LOCKS)
    assert lock.packages["dep"].startswith("1.0+cpu sha256:")
    kept = [*project.path.rglob("*.sqlite"), *load_project(project.config).work_dir.rglob(".seal")]
    assert not any(b"s3cret" in each.read_bytes() for each in kept)


@pytest.mark.slow
def test_a_git_dependency_is_installed_again_from_its_commit_and_never_from_the_index(
    tmp_path, index
):
    dep = Project(tmp_path / "dep")
    first = dep.commit(packaged("dep") | {"dep/__init__.py": "COST = 100"})
    index.release("dep", "1.0", source=f"open({str(tmp_path / 'ran')!r}, 'w')\nCOST = 7")
    project = Project(tmp_path / "project", DEPENDENT_SUITE)
    project.commit(packaged(requires=[f"dep @ git+{dep.path.as_uri()}@main"]) | costing())
    perfkit.nightly(config=project.config)
    second = dep.commit({"dep/__init__.py": "COST = 200"})
    (alert,) = perfkit.nightly(config=project.config).alerts
    assert (alert.status, alert.cause, alert.ratio) == (
        "confirmed",
        "environment",
        pytest.approx(2),
    )
    assert [(at.before[-40:], at.after[-40:]) for at in alert.packages] == [(first, second)]

    # The last release stored versions alone.
    with Store(store_path(project.results), write=True) as store:
        (lock,) = store.all(PACKAGE_LOCKS)
        store.put(
            PACKAGE_LOCKS, lock.model_copy(update={"packages": lock.packages | {"dep": "1.0"}})
        )
    dep.commit(packaged("dep", "1.1"))
    perfkit.nightly(config=project.config)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_stored_versions_raise_no_alert_and_a_rebuilt_wheel_does(tmp_path, index):
    index.release("dep", "1.0", cost=1)
    project = Project(tmp_path / "project", DEPENDENT_SUITE)
    project.commit(packaged(requires=["dep"]) | costing())
    perfkit.nightly(config=project.config)

    def as_stored_before(record):
        packages = {name: at.split()[0] for name, at in record.packages.items()}
        return record.model_copy(update={"packages": packages})

    with Store(store_path(project.results), write=True) as store:
        (lock,), (run,) = store.all(PACKAGE_LOCKS), store.all(RUNS)
        store.put(PACKAGE_LOCKS, as_stored_before(lock))
        store.put(RUNS, run.model_copy(update={"fingerprint": as_stored_before(run.fingerprint)}))
    project.commit({"README": "Words"})
    assert perfkit.nightly(config=project.config).alerts == []

    rebuilt = tmp_path / write_wheel(tmp_path, "dep", "1.0", {"dep.py": "COST = 5"})
    rebuilt.rename(index.folder / "dep-1.0-1-py3-none-any.whl")
    (alert,) = perfkit.nightly(config=project.config).alerts
    assert (alert.status, alert.cause, alert.ratio) == (
        "confirmed",
        "environment",
        pytest.approx(5),
    )
