import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import perfkit
from tests.support.commands import perfkit_json
from tests.support.projects import COUNTER_SUITE, Project, counting

C_SOURCE = """
    #include <Python.h>
    static PyObject *count(PyObject *self, PyObject *args) { return PyLong_FromLong(%s); }
    static PyMethodDef methods[] = {{"count", count, METH_NOARGS, 0}, {0}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "subject", 0, -1, methods};
    PyMODINIT_FUNC PyInit_subject(void) { return PyModule_Create(&module); }
"""
SETUP = """
    from setuptools import Extension, setup
    setup(name="named-otherwise", version="1.0", ext_modules=[Extension("subject", ["subject.c"])])
"""


def values(project, base, head, **options):
    (only,) = perfkit.compare(base, head, config=project.config, **options).benchmarks
    return only.before + only.after


@pytest.mark.slow
def test_a_c_extension_is_built_per_commit_though_its_version_never_changes(tmp_path):
    build = "python -m pip wheel --no-build-isolation --no-deps -w {build_cache_dir} {build_dir}"
    install = "python -m pip install {wheel_file}"
    project = Project(tmp_path, build_command=[build], install_command=[install])
    sources = ({"setup.py": SETUP, "subject.c": C_SOURCE % each} for each in (1, 1, 5, "?", 5))
    commits = list(map(project.commit, sources))
    found = perfkit.bisect(commits[0], commits[-1], config=project.config)
    assert (found.culprit, found.ratio) == (commits[2], pytest.approx(5))
    night = perfkit_json("nightly", "HEAD~2..", cwd=tmp_path)
    assert (night["measured"], night["failed"]) == ([commits[4]], [commits[3]])


@pytest.mark.parametrize("folder", ["", "src/", "python/"])
def test_the_commit_is_measured_and_not_the_checkout_or_an_installed_copy(tmp_path, folder):
    decoy = tmp_path / "installed"
    decoy.mkdir()
    (decoy / "subject.py").write_text("def count(): return 99")
    paths = [str(decoy), str(tmp_path / "project" / folder)]
    suite = f"\n    import sys; sys.path[:0] = {paths}{COUNTER_SUITE}"
    project = Project(tmp_path / "project", suite)
    empty = project.commit()
    commits = [
        project.commit({folder + name: text for name, text in counting(value).items()})
        for value in (1, 2, 3)
    ]
    assert values(project, commits[0], commits[1], no_build=True) == [1, 2]
    with pytest.raises(perfkit.PerfkitError, match="the commit under test has no module"):
        values(project, empty, commits[0], no_build=True)


def test_a_repository_given_as_a_url_is_mirrored_and_kept_fresh(tmp_path):
    source = Project(tmp_path / "source")
    source.commit(counting(1))
    source.commit(counting(2))
    suite = Project(tmp_path / "suite", repo=source.path.as_uri(), environment_type="existing")
    assert values(suite, "main~", "main") == [1, 2]
    source.commit(counting(3))
    assert values(suite, "main~", "main") == [2, 3]


def test_a_shallow_clone_can_compare_its_working_tree(tmp_path):
    source = Project(tmp_path / "source")
    source.commit(counting(1))
    source.commit(counting(2))
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", "--depth=1", source.path.as_uri(), clone], check=True)
    (clone / "subject/__init__.py").write_text("def count(): return 1")
    (only,) = perfkit_json("compare", "HEAD", "--no-build", cwd=clone)["benchmarks"]
    assert (only["verdict"], only["ratio"]) == ("improvement", pytest.approx(0.5))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("job", [["nightly"], ["bisect", "HEAD~", "HEAD"]], ids=lambda job: job[0])
def test_an_interruption_leaves_no_process_and_no_change(tmp_path, job, how):
    started = tmp_path / "started"
    suite = f"""
        import subprocess, time
        def time_hang():
            subprocess.Popen(["sleep", "100"], start_new_session=True)
            open({str(started)!r}, "w").close()
            time.sleep(100)
    """
    project = Project(tmp_path / "project", suite)
    project.commit()
    project.commit()
    before = project.state()
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "perfkit", *job, "--no-build"],
        cwd=project.path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
    ) as tracker:
        while not started.exists():
            assert tracker.poll() is None
            time.sleep(0.05)
        descendants = psutil.Process(tracker.pid).children(recursive=True)
        tracker.send_signal(how)
        assert "Traceback" not in tracker.stderr.read()
    assert tracker.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[how]
    survivors = psutil.wait_procs(descendants, timeout=3)[1]
    assert [each for each in survivors if each.status() != psutil.STATUS_ZOMBIE] == []
    assert list(scratch.iterdir()) == []
    assert project.state() == before
