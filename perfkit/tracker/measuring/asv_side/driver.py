"""Serves the tracker's requests to asv: list the environments, build a commit, run the suite.

usage: python -m perfkit.tracker.measuring.asv_side.driver SOCKET_FD, in the project's directory
"""

import json
import math
import os
import re
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import runner, util
from asv.benchmarks import Benchmarks
from asv.console import log
from asv.machine import Machine
from asv.repo import get_repo
from asv.results import Results, get_filename

from perfkit.tracker.measuring.asv_side import builds


@dataclass
class Slot:
    """A place for one commit at a time: asv's configuration with an `env_dir` of its own."""

    conf: Any
    environments: dict[str, Any]


class Driver:
    def open(self, config: dict[str, Any], no_build: bool, env_dirs: list[str]) -> list[str]:
        confs = [builds.make_config(config | {"env_dir": at}, no_build=no_build) for at in env_dirs]
        self.slots = [Slot(conf, builds.make_environments(conf)) for conf in confs]
        self.repo = get_repo(confs[0])
        return list(self.slots[0].environments)

    def create(self, slot: int, environment: str) -> None:
        self.slots[slot].environments[environment].create()

    def build(self, slot: int, environment: str, commit: str) -> tuple[str, dict[str, str]]:
        place = self.slots[slot]
        return builds.install(place.conf, place.environments[environment], self.repo, commit)

    def result_files(self, machine: str, environment: str, commits: list[str]) -> list[str]:
        return [get_filename(machine, commit, environment) for commit in commits]

    def run(
        self,
        slot: int,
        environment: str,
        commit: str,
        listing: list[dict[str, Any]],
        names: list[str],
        machine: dict[str, str],
        out: str,
    ) -> dict[str, Any]:
        """Run the suite on the commit that was just built, into the results directory `out`."""
        conf, env = self.slots[slot].conf, self.slots[slot].environments[environment]
        conf.results_dir = out
        patterns = [re.compile(f"^(?:{'|'.join(map(re.escape, names))})$")]
        benchmarks = Benchmarks(conf, listing, regex=patterns)
        benchmarks.save()
        description = Machine()
        vars(description).update(Machine.get_defaults() | machine)
        description.save(out)
        params = vars(description) | {"python": env.python} | env.requirements
        date = self.repo.get_date(commit)
        results = Results(
            params, env.requirements, commit, date, env.python, env.name, env.env_vars
        )
        _keep_earlier_results(results, out)
        log.set_nitems(1)
        runner.run_benchmarks(
            benchmarks, env, results=results, record_samples=True, launch_method=conf.launch_method
        )
        results.save(out)
        values = [
            results.get_result_value(name, benchmark["params"])[index]
            for name, benchmark in benchmarks.items()
            for index in benchmarks.benchmark_selection[name] or [0]
        ]
        return {
            "values": sum(isinstance(each, int | float) and math.isfinite(each) for each in values),
            "failures": {
                name: results.stderr[name] or f"exited with status {status}"
                for name, status in results.errcode.items()
                if status != 0
            },
        }


def _keep_earlier_results(results: Any, directory: str) -> None:
    try:
        results.load_data(directory)
    except util.UserError:
        # The file is damaged, and this run replaces it.
        Path(directory, results._filename).unlink()


def serve(connection: socket.socket) -> None:
    driver = Driver()
    with connection.makefile("rwb") as stream:
        for line in stream:
            request = json.loads(line)
            try:
                reply = {"result": getattr(driver, request.pop("job"))(**request)}
            except util.ProcessError as error:
                timed_out = error.retcode == util.TIMEOUT_RETCODE
                output = "\n".join([error.stdout or "", error.stderr or ""]).strip()
                reply = {"error": "timed out" if timed_out else output or str(error)}
            except (util.UserError, OSError) as error:
                reply = {"error": str(error)}
            stream.write(json.dumps(reply).encode() + b"\n")
            stream.flush()


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve(socket.socket(fileno=int(sys.argv[1])))
