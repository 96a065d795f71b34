"""A real Redis server on a free loopback port, and real workers."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import redis

from tests.support.server import eventually

PASSWORD = "hunter2/@#sesame"


class RedisServer:
    """It saves nothing, so a restart loses all."""

    def __init__(self, directory):
        self.directory = directory
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command = ["redis-server", *settings, "--requirepass", PASSWORD]
        self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


@dataclass
class Worker:
    process: subprocess.Popen
    announcement: dict
    log: Path

    @property
    def directory(self):
        return Path(self.announcement["directory"])


@contextmanager
def workers(server, directory, count=2):
    """They share one `--dir`, and start in a folder that holds no project."""
    directory.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "perfkit", "worker", "--json", "--dir", str(directory)]
    command += ["--heartbeat", "1"]
    logs = [directory / f"{number}.log" for number in range(count)]
    processes = []
    try:
        for log in logs:
            with log.open("w") as stream:
                variables = os.environ | {"PERFKIT_QUEUE": server.url}
                pipes = {"stdout": subprocess.PIPE, "stderr": stream}
                processes.append(subprocess.Popen(command, cwd=directory, env=variables, **pipes))
        yield [
            Worker(each, _announcement(each), log)
            for each, log in zip(processes, logs, strict=True)
        ]
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.communicate(timeout=30)


def _announcement(process):
    lines = [process.stdout.readline()]
    while lines[-1] not in (b"}\n", b""):
        lines.append(process.stdout.readline())
    return json.loads(b"".join(lines))


@contextmanager
def forked_workers(server, handlers, machine="box", heartbeat=1):
    """Real RQ workers whose jobs are done by the given functions. This yields their processes."""
    from perfkit.fleet.connection import connect
    from perfkit.fleet.worker import work

    forking = multiprocessing.get_context("fork")
    ready = forking.Semaphore(0)

    def run(handler):
        work(connect(server.url), machine, handler, lambda _: ready.release(), heartbeat)

    processes = []
    try:
        # They start in turn, since the server hands a job to the one that has waited longest.
        for handler in handlers:
            processes.append(forking.Process(target=run, args=(handler,)))
            processes[-1].start()
            assert ready.acquire(timeout=30)
            eventually(lambda: server.client.info("clients")["blocked_clients"] >= len(processes))
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()
