"""Runs the real `perfkit serve` on a free loopback port."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    client: httpx.Client

    def get(self, path, **params):
        response = self.client.get(f"/api/v1/{path}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, **body):
        return self.client.post(f"/api/v1/{path}", json=body)


@contextmanager
def serving(*args, env=None, makes_token=False):
    command = [sys.executable, "-m", "perfkit", "serve", "--port=0", "--json", *map(str, args)]
    environment = {**os.environ, **(env or {})}
    if not (makes_token or "--token" in args or "PERFKIT_TOKEN" in environment):
        command.append("--no-token")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield Server(process, url, client)
        finally:
            process.terminate()


def eventually(check, seconds=60):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value
