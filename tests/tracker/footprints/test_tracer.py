import os
import subprocess
import sys

import pytest

from perfkit.tracker.footprints.footprint import FailedStage, TraceLog
from perfkit.tracker.in_benchmark import TRACER
from tests.support.untraceable import untraceable


def traced(folder, line, **options):
    log = folder / "log"
    log.touch()
    command = [sys.executable, "-I", "-S", TRACER, log, "/bin/sh", "-c", line]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    return done, TraceLog(log, line).footprint()


def test_it_sees_native_code_threads_and_grandchildren(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("native", "thread", "cleared", "inner/relative", "entry", "target", "moved"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("target")
    (tmp_path / "run.py").write_text("""if True:
        import os, sqlite3, subprocess, threading
        sqlite3.connect("file:native?mode=ro", uri=True).execute("pragma user_version")
        threading.Thread(target=open, args=["thread"]).start()
        subprocess.run(["env", "-i", "/bin/sh", "-c", "cat cleared link"])
        os.open("relative", os.O_RDONLY, dir_fd=os.open("inner", os.O_PATH))
        [each.stat() for each in os.scandir() if each.name == "entry"]
        os.path.exists("absent/deeper")
        os.rename("moved", "renamed")
        open("new", "w")
    """)
    done, found = traced(tmp_path, f"{sys.executable} run.py; exit 7")

    def here(paths):
        return {os.path.relpath(at, tmp_path) for at in paths if at.startswith(f"{tmp_path}/")}

    assert (done.returncode, found.blind, found.outside) == (7, set(), set())
    read = {"run.py", "native", "thread", "cleared", "target", "inner/relative", "moved"}
    assert (here(found.read), here(found.written)) == (read, {"new", "renamed"})
    assert {"entry", "absent/deeper"} <= here(found.probed)
    assert os.path.realpath(sys.executable) in found.executed


def test_a_traced_program_keeps_its_cores_and_its_signals(tmp_path):
    (tmp_path / "run.py").write_text("""if True:
        import os, signal, subprocess, time
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        for _ in range(500): os.stat(".")
        signal.setitimer(signal.ITIMER_REAL, 0)
        child = subprocess.Popen(["sh", "-c", "kill -STOP $$; nproc"], env={"PATH": os.defpath})
        os.waitpid(child.pid, os.WUNTRACED)
        os.stat(".")
        print(len(os.sched_getaffinity(0)), flush=True)
        child.send_signal(signal.SIGCONT)
        child.wait()
    """)
    done, _ = traced(tmp_path, f"{sys.executable} run.py", timeout=60)
    assert done.stdout.split() == [str(len(os.sched_getaffinity(0)))] * 2, done.stderr


@pytest.mark.parametrize(
    ("line", "failed"),
    [
        ("./crash | tail -n 1", {("crash", -11)}),
        ("(cd . && ./crash; exit) | while read _; do :; done", {("sh", -11)}),
        ("./fail | cat", {("fail", 3)}),
        ("./fail; echo done", {("fail", 3)}),
        ("sh -c './fail | cat'", {("fail", 3)}),
        ("yes | head -n 1", set()),
        (f"{sys.executable} -c 'while True: print(1)' | head -n 1", set()),
        ("./fail || true", set()),
        ("if ./crash; then :; fi", set()),
        ("x=$(./fail) || true", set()),
        ("(./fail || true) | cat", set()),
        (f"{sys.executable} -c \"import os; os.system('./fail; ./crash')\"", set()),
    ],
)
def test_a_stage_fails_only_where_its_status_is_dropped(tmp_path, line, failed):
    for name, body in [("crash", "kill -SEGV $$"), ("fail", "exit 3")]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    assert traced(tmp_path, line)[1].failed == {FailedStage(*each) for each in failed}


def test_where_ptrace_is_forbidden_the_command_runs_and_the_footprint_says_so(tmp_path):
    done, found = traced(tmp_path, "ls log; exit 5", preexec_fn=untraceable)
    assert (done.stdout, done.returncode, found.read) == ("log\n", 5, set())
    assert found.blind == {"this machine allows no tracing (ptrace: Operation not permitted)"}


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test here runs without privileges")
def test_it_needs_no_privilege(tmp_path):
    import ctypes

    def drop_capabilities():
        for capability in range(41):
            ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)

    done, found = traced(
        tmp_path, "grep CapEff /proc/self/status log", preexec_fn=drop_capabilities
    )
    assert "0000000000000000" in done.stdout
    assert (found.blind, str(tmp_path / "log") in found.read) == (set(), True)
