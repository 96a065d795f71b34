"""Runs a command, and ends all of its descendants when it exits or when stdin closes.

usage: perfkit_supervisor.py [--gently] PROGRAM [ARGUMENT ...], with stdin a pipe from the tracker
       perfkit_supervisor.py --remove FOLDER

With --gently the command first gets Ctrl-C's signal, and a few seconds in which to clean up.
With --remove there is no command, and the folder is removed when stdin closes.

The pipe closes even if the tracker is killed with SIGKILL. A process inherits its parent's peak
memory on Linux, so this small parent also keeps the tracker's size out of `peakmem_` results.
"""

import _thread
import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 5


def start(command: list[str]) -> int:
    child = os.fork()
    if child == 0:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # Python ignores these, and exec would keep that.
        try:
            os.execvp(command[0], command)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(127)
    return child


def kill(pid: int) -> None:
    for send in (os.killpg, os.kill):
        with suppress(ProcessLookupError, PermissionError):
            send(pid, signal.SIGKILL)


def kill_when_stdin_closes(child: int, gently: bool) -> None:
    os.read(0, 1)
    if gently:
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGINT)
        time.sleep(_GRACE_SECONDS)
    kill(child)


def remove_when_stdin_closes(folder: str) -> None:
    os.read(0, 1)
    import shutil

    time.sleep(0.5)  # The other supervisors first end whatever still writes there.
    shutil.rmtree(folder, ignore_errors=True)


def kill_orphans() -> None:
    """As a subreaper, this process adopts every descendant whose parent has died."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        kill(int(pid))
            os.wait()


def main() -> None:
    if sys.argv[1] == "--remove":
        return remove_when_stdin_closes(sys.argv[2])
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gently = sys.argv[1] == "--gently"
    child = start(sys.argv[1 + gently :])
    _thread.start_new_thread(kill_when_stdin_closes, (child, gently))
    while (ended := os.wait())[0] != child:
        pass
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    kill_orphans()
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
