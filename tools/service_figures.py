"""Loads `perfkit serve` with clients that read and triage, first alone, then beside a nightly.

python -m tools.service_figures [--clients 20] [--series 200] [--commits 100] [--pause 0]
"""

# mypy: allow-untyped-calls

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from tests.support.projects import Project, counting
from tests.support.results import Results
from tests.support.server import Server, eventually, serving
from tools.history_figures import made_up

NIGHTLY_COMMITS = 8
WRITE_SHARE = 0.1


@dataclass
class Tally:
    read_seconds: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def make_project(root: Path, series: int, commits: int) -> Project:
    """A made-up past, and after it commits that are still to be measured."""
    project = Project(root)
    results = Results(project.results)
    for index, row in enumerate(made_up(series, commits).tolist()):
        values = {f"past.time_{at}": value for at, value in enumerate(row)}
        results.write(index, values, hash=project.commit(counting(1)))
    for _ in range(NIGHTLY_COMMITS):
        project.commit()
    return project


def visit(
    server: Server, alerts: list[dict[str, str]], pause: float, tally: Tally, done: threading.Event
) -> None:
    connection = HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    while not done.wait(pause):
        alert = random.choice(alerts)
        note = uuid.uuid4().hex if random.random() < WRITE_SHARE else None
        started = time.perf_counter()
        if note:
            body = json.dumps({"action": "dismiss", "id": alert["id"], "note": note})
            connection.request("POST", "/api/v1/triage", body, {"Content-Type": "application/json"})
        else:
            one = [f"/api/v1/alerts/{alert['id']}", f"/api/v1/series/{alert['series_id']}"]
            connection.request(
                "GET", random.choice(["/", "/data/catalog.js", "/api/v1/alerts", *one])
            )
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            tally.errors.append(answer.decode())
        elif note:
            tally.notes.append(note)
        else:
            tally.read_seconds.append(time.perf_counter() - started)


def load(server: Server, options: argparse.Namespace, meanwhile: Callable[[], object]) -> str:
    ids = [alert["id"] for alert in server.get("alerts")["alerts"]]
    alerts = [server.get(f"alerts/{each}") for each in ids]
    tally, done = Tally(), threading.Event()
    with ThreadPoolExecutor(options.clients) as pool:
        clients = [
            pool.submit(visit, server, alerts, options.pause, tally, done)
            for _ in range(options.clients)
        ]
        try:
            meanwhile()
        finally:
            done.set()
        for client in clients:
            client.result()
    stored = {made["note"] for each in ids for made in server.get(f"alerts/{each}")["decisions"]}
    median, high = np.percentile(tally.read_seconds, [50, 95]) * 1000
    return (
        f"{len(tally.read_seconds):,} reads, median {median:.0f} ms, 95% under {high:.0f} ms; "
        f"{len(tally.notes):,} updates, {len(set(tally.notes) - stored)} lost; "
        f"{len(tally.errors)} errors {tally.errors[:1] or ''}"
    )


def run_nightly(project: Project, server: Server) -> None:
    """It ends once the server shows the newest commit's value."""
    command = ["perfkit", "nightly", f"main~{NIGHTLY_COMMITS}..main", "--no-build"]
    subprocess.run(
        [sys.executable, "-m", *command], cwd=project.path, check=True, capture_output=True
    )
    [series] = eventually(lambda: server.get("series", q="track_count")["series"])
    eventually(lambda: len(server.get(f"series/{series['id']}")["values"]) >= NIGHTLY_COMMITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds between a client's requests"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = make_project(Path(scratch), options.series, options.commits)
        with serving("--config", project.config) as server:
            print("alone:", load(server, options, lambda: time.sleep(5)))
            print("beside a nightly:", load(server, options, lambda: run_nightly(project, server)))


if __name__ == "__main__":
    main()
