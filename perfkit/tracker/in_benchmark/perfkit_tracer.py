"""Runs a command, and logs the files that it and all of its descendants touch.

usage: perfkit_tracer.py LOG PROGRAM [ARGUMENT ...]

A seccomp filter stops a process at each system call that names a file, and ptrace reads the name.
Neither needs a privilege or a package. Where the machine forbids them the command still runs.

An entry of the log is a kind, a space and a text, and ends with a null byte:

    read, executed, probed            a real path, once a job
    written, removed                  the same
    searched                          the path of the next call after the mark `search`
    stage                             a shell's child that has ended, as JSON
    outside                           a connection, through which anything may have been read
    blind                             why something could not be seen
    any other                         what the command marks, by looking for MARKS/KIND/TEXT

The marks `fork` and `join` enclose a job.
"""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct
import sys
from contextlib import suppress
from typing import Any, NamedTuple

MARKS = b"/.perfkit-marks/"
_SHELLS = {"sh", "ash", "bash", "busybox", "dash", "ksh", "mksh", "zsh"}


class Call(NamedTuple):
    numbers: tuple[int | None, int | None]
    """On x86-64 and on AArch64."""
    paths: tuple[tuple[str, int | None, int], ...]
    """For each path: its kind, and which arguments hold its folder and its name."""
    flags: int | None = None


_PROBE, _PROBE_AT = (("probed", None, 0),), (("probed", 0, 1),)
_MOVE, _MOVE_AT = (("read", None, 0), ("written", None, 1)), (("read", 0, 1), ("written", 2, 3))
_CALLS = {
    "newfstatat": Call((262, 79), _PROBE_AT, flags=3),
    "statx": Call((332, 291), _PROBE_AT, flags=2),
    "stat": Call((4, None), _PROBE),
    "lstat": Call((6, None), _PROBE),
    "access": Call((21, None), _PROBE),
    "faccessat": Call((269, 48), _PROBE_AT),
    "faccessat2": Call((439, 439), _PROBE_AT),
    "readlink": Call((89, None), _PROBE),
    "readlinkat": Call((267, 78), _PROBE_AT),
    "chdir": Call((80, 49), _PROBE),
    "mkdir": Call((83, None), _PROBE),
    "mkdirat": Call((258, 34), _PROBE_AT),
    "unlink": Call((87, None), (*_PROBE, ("removed", None, 0))),
    "unlinkat": Call((263, 35), (*_PROBE_AT, ("removed", 0, 1))),
    "open": Call((2, None), (("opened", None, 0),), flags=1),
    "openat": Call((257, 56), (("opened", 0, 1),), flags=2),
    "openat2": Call((437, 437), (("opened", 0, 1),)),
    "creat": Call((85, None), (("written", None, 0),)),
    "execve": Call((59, 221), (("executed", None, 0),)),
    "execveat": Call((322, 281), (("executed", 0, 1),)),
    "rename": Call((82, None), _MOVE),
    "renameat": Call((264, 38), _MOVE_AT),
    "renameat2": Call((316, 276), _MOVE_AT),
    "link": Call((86, None), _MOVE),
    "linkat": Call((265, 37), _MOVE_AT),
    "connect": Call((42, 203), ()),
    "sendto": Call((44, 206), ()),
}
# These show, change or pass on the cores that a thread may use: clone, clone3, fork, vfork, and
# sched_setaffinity and sched_getaffinity.
_AFFINITY_CALLS = ((56, 435, 57, 58, 203, 204), (220, 435, 122, 123))
# Each machine's column in `Call.numbers`, and its AUDIT_ARCH.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_IO_URING_SETUP = 425
_AT_FDCWD, _AT_EMPTY_PATH = -100, 0x1000
_AF_UNIX, _AF_NETLINK = 1, 16

_CONT, _GET_EVENT_MESSAGE, _SEIZE, _LISTEN, _GET_SYSCALL_INFO = 7, 0x4201, 0x4206, 0x4208, 0x420E
_EVENT_EXEC, _EVENT_EXIT, _EVENT_SECCOMP, _EVENT_STOP = 4, 6, 7, 128
# Follow forks and threads; stop at an exec, an exit and the filter; and kill all if this dies.
_OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x40 | 0x80 | 0x100000
_WAIT_FOR_THREADS = 0x40000000
_SYSCALL_INFO = struct.Struct("4xI16xQ6Q")

libc = ctypes.CDLL(None, use_errno=True)


def seccomp_filter(column: int, architecture: int) -> bytes:
    """Build the BPF program that chooses the calls to stop at."""
    load, if_equal, if_any_bit, end = 0x20, 0x15, 0x45, 0x06
    stop, allow = (end, 0, 0, 0x7FF00000), (end, 0, 0, 0x7FFF0000)
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), stop, (load, 0, 0, 0)]
    # Files that io_uring opens cannot be seen. Programs do without it, as they must in Docker.
    program += [(if_equal, 0, 1, _IO_URING_SETUP), (end, 0, 0, 0x50000 | errno.ENOSYS)]
    for name, call in _CALLS.items():
        steps = [stop]
        if call.paths == _PROBE_AT and call.flags:  # This flag makes it an `fstat`.
            flags = (load, 0, 0, 16 + 8 * call.flags)
            steps = [flags, (if_any_bit, 1, 0, _AT_EMPTY_PATH), stop, allow]
        elif name == "sendto":  # Without the length of an address, it is a `send`.
            steps = [(load, 0, 0, 16 + 8 * 5), (if_equal, 1, 0, 0), stop, allow]
        if (number := call.numbers[column]) is not None:
            program += [(if_equal, 0, len(steps), number), *steps]
    for number in _AFFINITY_CALLS[column]:
        program += [(if_equal, 0, 1, number), stop]
    return b"".join(struct.pack("HBBI", *each) for each in (*program, allow))


def install(program: bytes) -> None:
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    one, zero = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if libc.prctl(no_new_privileges, one, zero, zero, zero) or libc.prctl(
        set_seccomp, ctypes.c_ulong(filter_mode), header, zero, zero
    ):
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


class SharedCore:
    """Keeps the thread that last stopped on the tracer's core, where it can go on soonest.

    Waking another core costs more than all else that a stop does. No thread sees the change, since
    it is undone before any call that would show it or pass it on.
    """

    def __init__(self) -> None:
        self.all_cores = os.sched_getaffinity(0)
        self.guest: int | None = None
        self.guest_cores = self.all_cores

    def invite(self, pid: int) -> None:
        if pid != self.guest:
            self.release()
            core, self.guest_cores = libc.sched_getcpu(), os.sched_getaffinity(pid)
            if core in self.guest_cores:
                os.sched_setaffinity(0, {core})
                os.sched_setaffinity(pid, {core})
                self.guest = pid

    def release(self) -> None:
        if self.guest:
            with suppress(OSError):
                os.sched_setaffinity(self.guest, self.guest_cores)
            os.sched_setaffinity(0, self.all_cores)
            self.guest = None


class Tracer:
    def __init__(self, log: int, column: int, architecture: int) -> None:
        self.log = log
        self.architecture = architecture
        self.calls = {call.numbers[column]: (name, call) for name, call in _CALLS.items()}
        self.information = ctypes.create_string_buffer(_SYSCALL_INFO.size)
        self.core = SharedCore()
        self.memories: dict[int, int] = {}
        self.logged: set[tuple[str, bytes]] = set()
        self.searching: set[int] = set()
        self.stages: dict[int, dict[str, Any]] = {}

    def follow(self, child: int) -> int:
        """Serve every traced thread until the child ends, and give its status."""
        while True:
            pid, status = os.waitpid(-1, _WAIT_FOR_THREADS)
            if not os.WIFSTOPPED(status):
                self.forget_memory(pid)
                if pid == child:
                    return status
                continue
            event, number, resume = status >> 16, os.WSTOPSIG(status), _CONT
            try:
                if event == _EVENT_SECCOMP:
                    self.on_call(pid)
                elif event == _EVENT_EXEC:
                    self.on_exec(pid)
                elif event == _EVENT_EXIT:
                    self.on_exit(pid)
                elif event == _EVENT_STOP and number != signal.SIGTRAP:
                    resume = _LISTEN  # Job control has stopped it.
                elif not event and number == signal.SIGPIPE and pid in self.stages:
                    self.stages[pid]["lost_reader"] = True
            except PermissionError:
                if event == _EVENT_SECCOMP:
                    self.write("blind", b"a process does not let its memory be read")
            except (OSError, OverflowError):
                pass  # The thread was killed, or passed a bad pointer, so its call does nothing.
            libc.ptrace(resume, pid, None, 0 if event else number)

    def on_call(self, pid: int) -> None:
        if libc.ptrace(_GET_SYSCALL_INFO, pid, _SYSCALL_INFO.size, self.information) < 0:
            if ctypes.get_errno() != errno.ESRCH:
                self.write("blind", b"this kernel is older than Linux 5.3")
            return
        architecture, number, *arguments = _SYSCALL_INFO.unpack(self.information.raw)
        if architecture != self.architecture:
            self.write("blind", b"a program is for another architecture")
        elif number not in self.calls:
            self.core.release()
        else:
            name, call = self.calls[number]
            with suppress(OSError):
                self.core.invite(pid)
            if not call.paths:
                self.on_address(pid, arguments[1 if name == "connect" else 4])
            for kind, folder, path in call.paths:
                kinds = [kind]
                if name == "openat2":
                    kinds = kinds_of_open(struct.unpack("Q", self.read(pid, arguments[2], 8))[0])
                elif kind == "opened" and call.flags:
                    kinds = kinds_of_open(arguments[call.flags])
                start = _AT_FDCWD if folder is None else ctypes.c_int(arguments[folder]).value
                self.on_path(pid, kinds, start, self.read_text(pid, arguments[path]))

    def on_path(self, pid: int, kinds: list[str], folder: int, path: bytes) -> None:
        if path.startswith(MARKS):
            word, _, text = path[len(MARKS) :].partition(b"/")
            if word in (b"fork", b"join"):
                self.core.release()
                self.logged.clear()
            if word == b"search":
                self.searching.add(pid)
            else:
                self.write(word.decode(), text)
            return
        if pid in self.searching:
            self.searching.remove(pid)
            kinds = ["searched"]
        if not path.startswith(b"/"):
            start = "cwd" if folder == _AT_FDCWD else f"fd/{folder}"
            path = os.readlink(f"/proc/{pid}/{start}".encode()) + (path and b"/" + path)
        elif path.startswith((b"/proc/self/", b"/proc/thread-self/", b"/dev/fd/", b"/dev/std")):
            return  # These would mean this process's files, and not the caller's.
        if any((kind, path) not in self.logged for kind in kinds):
            real, exists = real_path(path)
            for kind in kinds:
                if exists or kind in ("written", "searched"):
                    self.write(kind, real)
                    self.logged.add((kind, path))
                else:
                    self.write("probed", real)

    def on_address(self, pid: int, address: int) -> None:
        (family,) = struct.unpack("H", self.read(pid, address, 2))
        # The C library tries a name service's socket, which is seldom there.
        socket = self.read_text(pid, address + 2) if family == _AF_UNIX else b""
        if family != _AF_NETLINK and (not socket.startswith(b"/") or os.path.exists(socket)):
            self.write("outside", b"a connection")

    def on_exec(self, pid: int) -> None:
        self.forget_memory(pid)
        self.write("executed", os.readlink(b"/proc/%d/exe" % pid))  # It may be an interpreter.
        self.note_stage(pid)

    def on_exit(self, pid: int) -> None:
        self.core.release()
        self.note_stage(pid)
        if stage := self.stages.pop(pid, None):
            import json

            libc.ptrace(_GET_EVENT_MESSAGE, pid, None, self.information)
            status = os.waitstatus_to_exitcode(struct.unpack_from("i", self.information.raw)[0])
            name = read_file(f"/proc/{pid}/comm").strip()
            self.write("stage", json.dumps({**stage, "name": name, "status": status}).encode())

    def note_stage(self, pid: int) -> None:
        """Note a shell's child with its pipes, before it can close them."""
        if pid in self.stages:
            return
        lines = read_file(f"/proc/{pid}/status").splitlines()
        ids = dict(line.split() for line in lines if line.startswith(("Tgid:", "PPid:")))
        shell = f"/proc/{ids['PPid:']}"
        if int(ids["Tgid:"]) == pid and os.path.basename(os.readlink(f"{shell}/exe")) in _SHELLS:
            words = read_file(f"{shell}/cmdline").split("\0")
            self.stages[pid] = {
                "shell": int(ids["PPid:"]),
                "line": words[2] if words[1:2] == ["-c"] else None,
                "stdin": pipe_at(pid, 0),
                "stdout": pipe_at(pid, 1),
            }

    def read(self, pid: int, address: int, size: int) -> bytes:
        if pid not in self.memories:
            self.memories[pid] = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        return os.pread(self.memories[pid], size, address).ljust(size, b"\0")

    def read_text(self, pid: int, address: int) -> bytes:
        text, is_whole, _ = self.read(pid, address, 256).partition(b"\0")
        return text if is_whole else self.read(pid, address, 4096).partition(b"\0")[0]

    def forget_memory(self, pid: int) -> None:
        if pid in self.memories:
            os.close(self.memories.pop(pid))

    def write(self, kind: str, text: bytes) -> None:
        if (kind, text) not in self.logged:
            self.logged.add((kind, text))
            write_entry(self.log, kind, text)


def write_entry(log: int, kind: str, text: bytes) -> None:
    os.write(log, b"%s %s\0" % (kind.encode(), text))


def kinds_of_open(flags: int) -> list[str]:
    if flags & getattr(os, "O_PATH", 0):
        return ["probed"]
    mode = flags & (os.O_WRONLY | os.O_RDWR)
    is_read = mode != os.O_WRONLY and not flags & os.O_TRUNC
    return ["read"] * is_read + ["written"] * bool(mode)


def real_path(path: bytes) -> tuple[bytes, bool]:
    """Resolve a path's links, and tell whether it exists. The kernel does so far faster."""
    try:
        descriptor = os.open(path, getattr(os, "O_PATH", 0))
    except OSError:
        folder, name = os.path.split(path.rstrip(b"/"))
        return (os.path.join(real_path(folder)[0], name) if name else path), False
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor), True
    finally:
        os.close(descriptor)


def pipe_at(pid: int, descriptor: int) -> str | None:
    with suppress(OSError):
        if (target := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("pipe:"):
            return target
    return None


def read_file(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="replace")


def run(command: list[str], log: int, problem: str | None) -> None:
    if problem:
        write_entry(log, "blind", f"this machine allows no tracing ({problem})".encode())
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores these, and exec would keep that.
    os.execvp(command[0], command)


def main() -> None:
    log, command = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND), sys.argv[2:]
    system = os.uname()
    if system.sysname != "Linux" or system.machine not in _MACHINES:
        return run(command, log, f"{system.sysname} on {system.machine}")
    libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        # Without a tracer, each call that the filter stops at would fail.
        if not (problem := os.read(reading, 256).decode()):
            try:
                install(seccomp_filter(*_MACHINES[system.machine]))
            except OSError as error:
                problem = str(error.strerror)
        return run(command, log, problem)
    if libc.ptrace(_SEIZE, child, None, _OPTIONS):
        os.write(writing, f"ptrace: {os.strerror(ctypes.get_errno())}".encode())
    # The tracker learns of the command's end from descriptors that it gave to the command.
    os.closerange(3, log)
    os.closerange(log + 1, os.sysconf("SC_OPEN_MAX"))
    status = os.waitstatus_to_exitcode(Tracer(log, *_MACHINES[system.machine]).follow(child))
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
