"""Real profiles of native code, and of child processes."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

import perfkit
from perfkit.tracker.in_benchmark.perfkit_worker.native_profiler import perf_stacks
from tests.support.c_project import PlainProject
from tests.support.projects import Project

WORK = """
    static inline unsigned long stir(unsigned long hash) {{
        for (int step = 0; step < {}; step++) hash = (hash ^ hash >> 29) * 1099511628211;
        return hash;
    }}
    __attribute__((noinline)) static unsigned long work(unsigned long hash, long rounds) {{
        while (rounds--) hash = stir(hash + 1);
        return hash;
    }}
"""
MAIN = "int main(int count, char **_) { return work(count, 300000) == 1; }"
EXTENSION = """
    static PyObject *negated(PyObject *self) { return PyLong_FromLong(work((long)self, 20000)); }
    static PyType_Slot slots[] = {{Py_nb_negative, negated}, {0}};
    static PyType_Spec spec = {"fast.Box", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) {
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddObject(module, "Box", PyType_FromSpec(&spec));
        return module;
    }
"""


def perf_works():
    record = ["perf", "record", "-qNB", "--no-bpf-event", "-e", "cpu-clock", "-o", os.devnull]
    return shutil.which("perf") and not subprocess.run([*record, "true"]).returncode


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return PlainProject(tmp_path)


def profile_program(checkout, flags):
    ends = [checkout.commit({"main.c": WORK.format(at) + MAIN}) for at in (10, 60)]
    build = f"cc -O2 {flags} main.c -o bench"
    return perfkit.profile(*ends, command="./bench", build=build, budget="5m").why


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ("-g", "stir, which was edited, takes more time"),
        ("", "work, which calls the edited stir, takes more time"),
        ("-s", "bench (no symbols) takes more time"),
    ],
)
def test_a_command_is_explained_as_far_as_its_symbols_allow(checkout, flags, start):
    if not perf_works():
        pytest.skip("perf is not installed, or not allowed")
    profile = profile_program(checkout, flags).profile
    assert profile.summary.startswith(start), profile.summary
    if flags == "-s":
        assert profile.summary.endswith("The native code changed in main.c, with edits to stir.")
    assert any(line.startswith("+") and "step < 60" in line for line in profile.hunk)


@pytest.mark.slow
def test_where_perf_is_forbidden_the_why_says_what_would_allow_it(
    checkout, tmp_path_factory, monkeypatch
):
    perf = tmp_path_factory.mktemp("bin") / "perf"
    perf.write_text("#!/bin/sh\necho 'Error:\nperf_event_paranoid setting is 4' >&2; exit 255")
    perf.chmod(0o755)
    monkeypatch.setenv("PATH", f"{perf.parent}:{os.environ['PATH']}")
    assert "set kernel.perf_event_paranoid to 2" in profile_program(checkout, "").profile.summary


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "start"),
    [("-g", "stir, which was edited, takes more"), ("-s", "fast.so (no symbols) takes more")],
)
def test_an_extension_is_explained_and_the_benchmark_is_not_blamed(checkout, flags, start):
    source = "#include <Python.h>\n{}" + EXTENSION.replace("{", "{{").replace("}", "}}")
    ends = [checkout.commit({"fast.c": source.format(WORK.format(at))}) for at in (10, 60)]
    site = "$(python -c 'import sysconfig; print(sysconfig.get_path(\"platlib\"))')"
    compiler = f"cc -O2 {flags} -shared -fPIC -I{sysconfig.get_path('include')}"
    code = {"setup": "import fast; box = fast.Box()", "statement": "-box"}
    build = f'{compiler} fast.c -o "{site}/fast.so"'
    why = perfkit.profile(*ends, build=build, budget="5m", **code).why
    assert why.profile.summary.startswith(start), why.profile.summary
    assert "time_statement" not in [each.function for each in why.functions]


IMPORTED = "import re\nWORDS = re.compile('|'.join(map(str, range({}))))\n"


@pytest.mark.slow
@pytest.mark.parametrize("harness", ["command", "timeraw"])
def test_a_python_that_runs_as_a_child_is_profiled_from_its_start(tmp_path, monkeypatch, harness):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path, "def timeraw_import():\n    return 'import subject'\n")
    ends = [project.commit({"subject.py": IMPORTED.format(at)}) for at in (10, 20_000)]
    command = {"command": f"{sys.executable} -c 'import subject'"}
    options = command if harness == "command" else {"no_build": True}
    summary = perfkit.profile(*ends, budget="5m", **options).why.profile.summary
    assert summary.startswith("The import of subject.py, which was edited, takes more"), summary
    assert "mostly in compile" in summary


def test_perfs_samples_are_read_with_their_inlined_frames_and_without_the_kernels():
    script = (
        " 7/8  1000000 \n"
        "\tffffffff81000 do_syscall_64 ([kernel.kallsyms])\n  [kernel.kallsyms][ffffffff81000]\n"
        "\t    1191 stir\n  /src/a b.c:3 (inlined)\n"
        "\t    1191 Box<void (*)(int)>::work (/x y/prog)\n  /src/a b.c:5\n"
        "\t    10a0 [unknown] (/x y/prog)\n  ??:0\n\n"
        " 5/5  1000000 \n\t    2000 poll (/lib/libc.so.6)\n\n"
        " 7/9  2000000 \n\t    3000 _PyEval (/usr/bin/python3.11)\n\n"
    )
    inlined = [
        ("", "", 0, "/x y/prog"),
        ("Box<void (*)(int)>::work", "/src/a b.c", 5, "/x y/prog"),
        ("stir", "/src/a b.c", 3, "/x y/prog"),
    ]
    assert perf_stacks(script, parent=5) == ([(inlined, 0.001), ([], 0.002)], 2)
