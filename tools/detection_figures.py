"""Scores detection on labelled series, through `perfkit alerts --csv`, and replays them.

python -m tools.detection_figures DIRECTORY

DIRECTORY holds single.jsonl, multi.jsonl and their scorer, score.py.
"""

import argparse
import csv
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from perfkit.tracker.detection.detect import detect
from perfkit.tracker.history.series import Series
from perfkit.tracker.storage.records import SeriesKey

Row = dict[str, Any]
NEAR = 5
FIRST_NIGHT = 10


def predict(rows: list[Row], *, both_directions: bool) -> dict[str, list[int]]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "history.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["benchmark", "commit", "value"])
            for row in rows:
                writer.writerows((row["id"], *point) for point in enumerate(row["values"]))
        command = [sys.executable, "-m", "perfkit", "alerts", "--csv", str(path), "--json"]
        alerts = json.loads(subprocess.check_output(command))["alerts"]
    predictions: dict[str, list[int]] = {row["id"]: [] for row in rows}
    for alert in alerts:
        if both_directions or alert["kind"] == "regression":
            predictions[alert["benchmark"]].append(int(alert["bad"]))
    return predictions


def is_held_out(row: Row) -> bool:
    """Alternate runs of six, since the planted sizes repeat with that period."""
    return int("".join(filter(str.isdigit, row["id"]))) // 6 % 2 == 1


def nightly_regressions(values: list[float]) -> dict[int, list[int]]:
    """What is flagged on each night, by the number of points known."""
    key, points = SeriesKey("", "", ""), np.array(values)
    counts = range(FIRST_NIGHT, len(values) + 1)
    nights = [Series(key, np.arange(count, dtype=np.int32), points[:count]) for count in counts]
    return {
        count: [change.bad for change in found.changes if (change.after or 0) > change.before]
        for count, found in zip(counts, detect(nights), strict=True)
    }


def replay(rows: list[Row]) -> None:
    delays, moved, passing, nights = [], 0, 0, 0
    for row in rows:
        flagged = nightly_regressions(row["values"])
        nights += len(flagged)
        seen: list[int] = []
        for bad in (bad for night in flagged.values() for bad in night):
            if all(abs(bad - other) > NEAR for other in (*seen, *row["changes"])):
                seen.append(bad)
        passing += len(seen)
        for step in row["changes"]:
            near = [
                (count, bad)
                for count, night in flagged.items()
                for bad in night
                if count > step and abs(bad - step) <= NEAR
            ]
            if near:
                delays.append(near[0][0] - step)
                moved += len({bad for _, bad in near}) > 1
    steps = sum(len(row["changes"]) for row in rows)
    print(
        f"replay: {len(delays)} of {steps} steps flagged, after a median of {median(delays)} points"
    )
    for limit in (1, 3, 10):
        print(f"  within {limit} points: {np.mean(np.array(delays) <= limit):.0%}")
    print(f"  alerts that ever moved: {moved / len(delays):.0%}")
    print(f"  false suspicions, however brief, per 1,000 nights: {1000 * passing / nights:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    scorer = runpy.run_path(str(directory / "score.py"))
    for name in ("single", "multi"):
        rows = scorer["read"](directory / f"{name}.jsonl")
        predictions = predict(rows, both_directions=name == "multi")
        for part, chosen in (("all", rows), ("held out", list(filter(is_held_out, rows)))):
            score = scorer["score"](chosen, predictions)
            recalls = {key: round(value, 2) for key, value in score["recall_by"].items()}
            print(
                f"{name}, {part}: F1 {score['f1']:.3f}, "
                f"{score['false_alarms_per_1000']:.2f} false alarms per 1,000 points",
                recalls or "",
            )
    replay(scorer["read"](directory / "single.jsonl"))


if __name__ == "__main__":
    main()
