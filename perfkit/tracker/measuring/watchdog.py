"""Outlives the tracker by a moment, to end what it started even after a kill -9.

usage: watchdog.py MARK SCRATCH_DIR, with stdin a pipe from the tracker
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

# asv puts its children in process groups of their own, so a group cannot hold them all.
# They all inherit this variable, though.
MARK_VARIABLE = "PERFKIT_OWNERS"


def end_marked_processes(mark: str) -> None:
    while marked := [each for each in psutil.process_iter() if _carries(each, mark)]:
        for process in marked:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.01)


def _carries(process: psutil.Process, mark: str) -> bool:
    try:
        return mark in process.environ().get(MARK_VARIABLE, "").split()
    except (psutil.Error, OSError):
        return False


if __name__ == "__main__":
    sys.stdin.read()
    end_marked_processes(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
