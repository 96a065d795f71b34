"""Kills a nightly at random moments, runs it again, and checks that the record is whole.

usage: python -m tools.crash_figures [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import perfkit
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import RUNS
from tools.scratch_history import ScratchHistory, loops_for_5_ms, make_history

FACTORS = [1.0, 2.0, 2.0]
NIGHTLY = ("perfkit", "nightly", "--bench", "track_size", "--json")


def faults_after_a_kill(history: ScratchHistory, delay: float) -> list[str]:
    """What is wrong once a night has been killed after `delay` seconds and then run again."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        history.command(*NIGHTLY), cwd=history.path, stdout=quiet, stderr=quiet
    ) as night:
        time.sleep(delay)
        night.kill()
    rerun = history.run(*NIGHTLY)
    if rerun.returncode not in (0, 1):
        return [f"the rerun failed: {rerun.stderr}"]
    frame = perfkit.history(config=history.path / "asv.conf.json")
    with Store(store_path(history.path / ".asv/results")) as store:
        runs = sorted(run.commit for run in store.all(RUNS))
    alerts = [(each["culprit"], each["status"]) for each in json.loads(rerun.stdout)["alerts"]]
    checks = {
        "a value is lost, doubled or another commit's": list(
            zip(frame["commit"], frame["value"], strict=True)
        )
        == [
            (at, round(loops_for_5_ms() * by))
            for at, by in zip(history.commits, FACTORS, strict=True)
        ],
        "a run is lost or doubled": runs == sorted(history.commits),
        "the alert is lost or doubled": alerts == [(history.commits[1], "confirmed")],
        "asv publish fails": history.run("asv", "publish").returncode == 0,
    }
    return [fault for fault, holds in checks.items() if not holds]


def main() -> None:
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    with tempfile.TemporaryDirectory() as directory:
        history = make_history(Path(directory, "timed"), FACTORS)
        started = time.monotonic()
        history.run(*NIGHTLY)
        whole = time.monotonic() - started
        whole_records = 0
        for kill in range(kills):
            delay = whole * (kill + random.random()) / kills
            faults = faults_after_a_kill(make_history(Path(directory, str(kill)), FACTORS), delay)
            print(f"killed at {delay:.2f} s of {whole:.2f} s: {'; '.join(faults) or 'whole'}")
            whole_records += not faults
    print(f"{whole_records} of {kills} records were whole")


if __name__ == "__main__":
    main()
