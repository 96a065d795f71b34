import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import perfkit
from tests.support.commands import perfkit as command
from tests.support.projects import Project, counting
from tests.support.wheels import built_project, requiring, write_wheel

EXACT = "\ntrack_it.perfkit = {'exact': True}"


def other_python(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return path / "bin/python"


def values(project, *refs, **options):
    (only,) = perfkit.compare(*refs, config=project.config, measure_all=True, **options).benchmarks
    return only.before + only.after


def test_an_existing_python_is_used_and_two_can_be_compared(tmp_path):
    python = other_python(tmp_path / "other")
    suite = f"import sys\ndef track_it(): return 1 + ('other' in sys.prefix.split('/')){EXACT}"
    project = Project(tmp_path / "project", suite, environment_type=f"existing:{python}")
    project.commit()
    assert values(project, "HEAD", "HEAD") == [2, 2]
    assert values(project, "HEAD", python=[sys.executable, str(python)]) == [1, 2]


def test_asvs_path_and_exclusions_hold_and_environments_can_be_compared(tmp_path, monkeypatch):
    (tmp_path / "helper.py").write_text("N = 10")
    monkeypatch.setenv("ASV_PYTHONPATH", str(tmp_path))
    suite = f"import helper, os\ndef track_it(): return helper.N * int(os.environ['K']){EXACT}"
    matrix = {"matrix": {"env": {"K": ["1", "2", "3"]}}, "exclude": [{"env": {"K": "1"}}]}
    project = Project(tmp_path / "project", suite, **matrix)
    project.commit()
    assert values(project, "HEAD", no_build=True, environment=["K3", "K2"]) == [30, 20]
    with pytest.raises(perfkit.PerfkitError, match="'K1' is no environment"):
        values(project, "HEAD", no_build=True, environment="K1")


def test_a_changed_requirement_is_said_not_to_apply_without_a_build(tmp_path):
    project = Project(tmp_path, f"import json5\ndef track_it(): return 1{EXACT}")
    for pin in ("1.15", "1.16"):
        project.commit(counting(1) | {"pyproject.toml": f'dependencies = [\n"json5=={pin}",\n]'})
    done = command("compare", "HEAD~", "HEAD", "--no-build", cwd=tmp_path)
    assert (done.returncode, "asks for another json5" in done.stdout) == (3, True)
    assert "building" not in done.stderr


@pytest.mark.slow
def test_a_missing_python_stops_only_what_needs_it(tmp_path, index):
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    project = built_project(tmp_path / "project", pythons=["3.2", own])
    commit = project.commit(requiring(cost="1"))
    assert values(project, "HEAD") == [1, 1]
    done = command("nightly", "--json", cwd=project.path)
    assert (done.returncode, json.loads(done.stdout)["measured"]) == (2, [commit])
    assert "No executable found for python 3.2" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_an_old_asv_runner_in_the_matrix_works(tmp_path):
    suite = f"def setup_cache(): return 7\ndef track_it(cache): return cache{EXACT}"
    project = built_project(tmp_path, suite, matrix={"asv_runner": "0.2.1"})
    project.commit(requiring())
    assert values(project, "HEAD") == [7, 7]


def test_an_upgrade_that_cannot_be_undone_is_suspected_and_named(tmp_path):
    python = other_python(tmp_path / "other")
    site = next((tmp_path / "other").glob("lib/*/site-packages"))

    def install(version):
        subprocess.run(["rm", "-rf", *site.iterdir(), "nothing"], check=True, cwd=tmp_path)
        write_wheel(tmp_path, "dep", version, {"dep.py": f"COST = {version}\n"})
        wheel = tmp_path / f"dep-{version}-py3-none-any.whl"
        subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, site], check=True)

    project = Project(tmp_path / "project", f"import dep\ndef track_it(): return dep.COST{EXACT}")
    project.commit()
    for version in ("1", "30"):
        install(version)
        night = perfkit.nightly(config=project.config, no_build=True, python=os.fspath(python))
    (alert,) = night.alerts
    assert (alert.is_open, alert.status, alert.cause) == (True, "suspected", "environment")
    assert [(each.name, each.before, each.after) for each in alert.packages] == [("dep", "1", "30")]


@pytest.mark.skipif(find_spec("rattler") is not None, reason="py-rattler is installed")
def test_the_rattler_type_names_the_package_that_it_needs(tmp_path):
    project = Project(tmp_path, environment_type="rattler")
    project.commit()
    with pytest.raises(perfkit.PerfkitError, match="pip install py-rattler"):
        perfkit.compare("HEAD", config=project.config)
