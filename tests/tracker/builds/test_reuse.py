"""A kept build is reused just when making it again would give the same."""

import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

import perfkit
from perfkit.tracker.project import load_project
from tests.support.projects import Project
from tests.support.wheels import (
    DEPENDENT_SUITE,
    PYTEST_SUITE,
    bare_python,
    building,
    built_project,
    costing,
    packaged,
    pytest_project,
    requiring,
    values,
    write_wheel,
)

GENERATED = {"made": "{'subject/made.py': 'COST = %d' % __import__('codegen').COST}"}
FROM_GENERATED = {"subject/__init__.py": "from .made import COST\ndef cost(): return COST"}
COMMAND = {"value": r"cost (\d+)"}


def command_project(path, script, **settings):
    project = Project(path, perfkit=COMMAND | {"command": "sh bench"} | settings)
    project.commit({"bench": script})
    return project


def test_what_a_command_writes_reaches_no_later_comparison(tmp_path):
    script = 'echo >> rows; echo >> "$TMPDIR/rows"; echo cost $(cat rows "$TMPDIR/rows" | wc -l)'
    project = command_project(tmp_path, script, build="echo > made")
    commits = [project.commit({"README": str(each)}) for each in range(3)]
    with building(project) as (builder, at):
        for other in commits[1:]:
            for build in builder.build_pair(at(commits[0]), at(other)):
                run = {"cwd": build.directory / "project", "env": build.variables, "text": True}
                assert subprocess.check_output(["sh", "bench"], **run) == "cost 2\n"


def test_a_commands_build_is_kept_until_its_compiler_or_a_variable_changes(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cc").write_text(f"#!/bin/sh\ncat {tmp_path}/real")
    (tmp_path / "bin/cc").chmod(0o755)
    (tmp_path / "real").write_text("1")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    build = f"sh compile; echo >> {tmp_path}/builds"
    project = command_project(tmp_path / "project", "cat made", build=build)
    commit = project.commit({"compile": 'echo "$(cc)$OPT" > made'})

    def made():
        with building(project) as (builder, at):
            text = (builder.build(at(commit)).directory / "project/made").read_text().strip()
        return text, len((tmp_path / "builds").read_text())

    assert made() == ("1", 1)
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    assert made() == ("1", 1)
    (tmp_path / "real").write_text("2")
    assert made() == ("2", 2)
    monkeypatch.setenv("OPT", "-O3")
    assert made() == ("2-O3", 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "config"),
    [
        ("builds_with", {}),
        ("asks_for", {}),
        ("asks_for", {"build_command": "pip wheel -w {build_cache_dir} ."}),
    ],
)
def test_a_new_release_of_a_build_requirement_reaches_both_sides(tmp_path, index, declared, config):
    index.release("codegen", "1.0", cost=1)
    project = Project(tmp_path / "project", DEPENDENT_SUITE, repo="..", **config)
    files = packaged(**{declared: ["codegen"]}, **GENERATED) | FROM_GENERATED
    project.configure(benchmark_dir="../benchmarks")
    project.write({"asv/asv.conf.json": project.config.read_text()})
    project.config = project.path / "asv/asv.conf.json"
    first, second = project.commit(files), project.commit({"README": "Words"})
    with building(project) as (builder, at):
        builder.build(at(first))
    index.release("codegen", "2.0", cost=2)
    assert values(project, first, second) == [2, 2]


@pytest.mark.slow
def test_a_pytest_build_is_reused_until_a_dependency_has_a_release(tmp_path, index):
    index.release("dep", "1.0")
    project = pytest_project(tmp_path / "project", f"pip install . && echo >> {tmp_path}/builds")
    commit = project.commit(packaged(requires=["dep<2"]) | costing())

    def built():
        with building(project) as (builder, at):
            build = builder.build(at(commit))
        is_fresh = (build.directory / "project/tests/test_a.py").read_text().endswith("# Edited")
        return build.packages["dep"][:3], len((tmp_path / "builds").read_text()), is_fresh

    index.release("dep", "2.0")
    assert built() == ("1.0", 1, False)
    project.write({"tests/test_a.py": f"{PYTEST_SUITE}  # Edited"})
    assert built() == ("1.0", 1, True)
    index.release("dep", "1.1")
    assert built() == ("1.1", 2, True)


@pytest.mark.slow
def test_a_release_that_appears_during_a_command_waits_unless_it_is_demanded(tmp_path, index):
    index.release("dep", "1.0")
    project = built_project(tmp_path / "project", install_command=["pip install {wheel_file}"])
    commits = [project.commit(requiring(each)) for each in ("dep", "dep>=1", "dep>=3")]
    with building(project) as (builder, at):
        builder.build(at(commits[0]))
        index.release("dep", "2.0")
        assert builder.build(at(commits[1])).packages["dep"].startswith("1.0")
        index.release("dep", "3.0")
        assert builder.build(at(commits[2])).packages["dep"].startswith("3.0")


@pytest.mark.slow
def test_an_edit_of_a_dependency_reaches_neither_the_other_side_nor_a_later_command(
    tmp_path, index
):
    index.release("dep", "1.0", cost=100)
    install = ["pip install {wheel_file}", "python patch.py"]
    project = built_project(tmp_path / "project", matrix={"dep": ""}, install_command=install)
    patch = "import dep\ntext = open(dep.__file__).read().replace('100', '900')\n"
    patch += "open(dep.__file__, 'w').write(text)"
    commits = [project.commit(requiring() | {"patch.py": each}) for each in ("", patch, "", " ")]
    assert values(project, commits[0], commits[1]) == [100, 900]
    with building(project) as (builder, at):
        sides = builder.build_pair(at(commits[0]), at(commits[2]))
        files = [next(each.directory.glob("env/lib/*/*/dep.py")) for each in sides]
        assert not files[0].samefile(files[1])
        # One side's commits share their packages, until a benchmark writes to one.
        third = builder.build_pair(at(commits[0]), at(commits[3]))[1]
        assert next(third.directory.glob("env/lib/*/*/dep.py")).samefile(files[1])
        files[1].write_text("COST = 5")
    assert values(project, commits[2], commits[3]) == [100, 100]


@pytest.mark.slow
def test_a_build_that_edits_the_interpreters_own_packages_is_refused(tmp_path, index):
    python, site = bare_python(tmp_path / "user")
    project = pytest_project(tmp_path / "project", f"echo >> {site}/dep.py", python)
    project.commit()
    with pytest.raises(perfkit.PerfkitError, match=r"changed dep\.py .* both sides share"):
        perfkit.compare("HEAD", config=project.config)


@pytest.mark.slow
def test_the_last_of_two_packages_with_one_file_wins_whatever_was_built_before(tmp_path, index):
    index.release("dep", "1.0", cost=1)
    write_wheel(index.folder, "alt", "1.0", {"dep.py": "COST = 2"}, ["dep"])
    project = Project(tmp_path / "project", DEPENDENT_SUITE)
    first, second = (project.commit(packaged(requires=[at]) | costing()) for at in ("dep", "alt"))
    assert values(project, second, first) == [2, 1]


@pytest.mark.slow
def test_the_matrix_beats_the_build_requirements_which_are_read_whole(tmp_path, index):
    for name, version in [("dep", "1"), ("dep", "2"), ("ns", "1")]:
        index.release(name, version, cost=int(version))
    write_wheel(index.folder, "ns.tool", "1", {})
    project = Project(tmp_path / "project", DEPENDENT_SUITE, matrix={"dep": "1"})
    needed = ["dep>=2", "ns.tool", "helper; python_version < '3'"]
    commit = project.commit(packaged(requires=["dep"], builds_with=needed) | costing())
    with building(project) as (builder, at):
        packages = builder.build(at(commit)).packages
    assert (packages["dep"][:2], "ns-tool" in packages, "ns" in packages) == ("1 ", True, False)


@pytest.mark.slow
def test_uv_sync_gives_each_commit_the_packages_of_its_lock(tmp_path, index):
    index.release("dep", "1.0", cost=1)
    index.release("dep", "2.0", cost=2)
    project = pytest_project(tmp_path / "project", "uv sync --locked")
    files = packaged(requires=["dep"]) | costing()
    files["backend.py"] += "build_editable = build_wheel\n"
    files["pyproject.toml"] += (
        '[project]\nname = "subject"\nversion = "1.0"\ndependencies = ["dep"]\n'
    )
    files["pyproject.toml"] += f'[tool.uv]\nno-index = true\nfind-links = ["{index.folder}"]\n'
    project.write(files)
    commits = []
    for version in ("1.0", "2.0"):
        lock = [find_uv_bin(), "lock", "-qnP", f"dep=={version}", "-p", sys.executable]
        subprocess.run(lock, cwd=project.path, check=True)
        commits.append(project.commit())
    with building(project) as (builder, at):
        sides = builder.build_pair(*map(at, commits))
        ask = ["-c", "import subject; print(subject.cost())"]
        assert [int(subprocess.check_output([each.python, *ask])) for each in sides] == [1, 2]


@pytest.mark.slow
def test_the_caches_do_not_keep_every_release(tmp_path, index):
    kind = f"existing:{bare_python(tmp_path / 'bare')[0]}"
    project = Project(tmp_path / "project", environment_type=kind, build_cache_size=2)
    commit = project.commit()
    for version in range(15):
        index.release("dep", str(version))
    with building(project) as (builder, at):
        for version in map(str, range(15)):
            builder.build(at(commit)._replace(release=("dep", version)))
    kept = {each.name for each in load_project(project.config).work_dir.rglob("dep-*.dist-info")}
    assert "dep-14.dist-info" in kept
    assert len(kept) <= 5


@pytest.mark.slow
def test_the_projects_own_wheel_may_be_installed_by_its_name(tmp_path, index):
    install = "pip install --no-index --find-links {build_cache_dir} subject"
    project = built_project(tmp_path / "project", install_command=[install])
    commits = [project.commit(requiring(cost=each)) for each in "12"]
    assert values(project, *commits) == [1, 2]
