"""Runs the real `perfkit` command, as a user would."""

import json
import os
import subprocess
import sys


def perfkit(*args, cwd=None, env=None, timeout=300):
    return subprocess.run(
        [sys.executable, "-m", "perfkit", *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=timeout,
    )


def perfkit_json(*args, status=0, **options):
    done = perfkit(*args, "--json", **options)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def refusal(*args, **options):
    """The one line with which the command refuses its input."""
    done = perfkit(*args, **options)
    assert done.returncode == 2, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("perfkit: "), done.stderr
    return last_line


def asv(project, *args, check=True):
    """Run plain asv in a project, with a home of its own for asv's machine file."""
    home = {"HOME": str(project.path / ".asv")}
    command = [sys.executable, "-m", "asv", *args]
    subprocess.run(command, cwd=project.path, env=os.environ | home, check=check)
