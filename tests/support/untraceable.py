"""Makes a child process stand for a machine that forbids ptrace, as some containers do."""

import errno
import platform
import struct

from perfkit.tracker.in_benchmark import perfkit_tracer


def untraceable():
    """Pass it as `preexec_fn`."""
    ptrace = {"x86_64": 101, "aarch64": 117}[platform.machine()]
    program = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (6, 0, 0, 0x50000 | errno.EPERM)]
    program.append((6, 0, 0, 0x7FFF0000))
    perfkit_tracer.install(b"".join(struct.pack("HBBI", *each) for each in program))
