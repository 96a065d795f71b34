"""Times `perfkit alerts` on large made-up histories, and beside asv on real ones.

python -m tools.history_figures [--shape SERIESxCOMMITS]... [--results DIRECTORY]...
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

STATS = ["ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat"]
COLUMNS = ["result", "params", "version", "started_at", "duration", *(f"stats_{s}" for s in STATS)]


def made_up(series: int, commits: int) -> NDArray[np.float64]:
    """1% noise, one outlier in fifty points, and a step in every five hundred."""
    random = np.random.default_rng(0)
    shape = (commits, series)
    steps = (random.random(shape) < 0.002) * random.normal(0, 0.15, shape)
    outliers = (random.random(shape) < 0.02) * random.exponential(0.2, shape)
    return np.asarray(
        0.01 * np.exp(steps.cumsum(axis=0) + outliers + random.normal(0, 0.01, shape))
    )


def commit_hash(index: int) -> str:
    return hashlib.sha1(str(index).encode()).hexdigest()


def write_results(directory: Path, values: NDArray[np.float64]) -> None:
    """Every column that asv writes, and no parameters, which is the slowest layout to read."""
    (directory / "box").mkdir(parents=True)
    for index, row in enumerate(values.tolist()):
        date = 1_600_000_000_000 + index * 3_600_000
        rest = json.dumps([[], "0" * 64, date, 1.5, *[[0.012345]] * 4, [1], [10]])[1:]
        header = {"commit_hash": commit_hash(index), "date": date, "result_columns": COLUMNS}
        rows = ",".join(f'"suite.time_{at}":[[{value}],{rest}' for at, value in enumerate(row))
        text = f'{json.dumps(header)[:-1]},"version":2,"results":{{{rows}}}}}'
        (directory / "box" / f"{commit_hash(index)[:16]}-env.json").write_text(text)


def write_csv(path: Path, values: NDArray[np.float64]) -> None:
    with path.open("w") as file:
        file.write("benchmark,commit,value\n")
        for index, row in enumerate(values.tolist()):
            commit = commit_hash(index)
            file.writelines(f"suite.time_{at},{commit},{value}\n" for at, value in enumerate(row))


def run_alerts(option: str, path: Path) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "perfkit", "alerts", option, str(path), "--json"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("perfkit alerts failed")
    return f"{option} {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def perfkit_seconds(directory: Path) -> float:
    from perfkit.api import alerts

    started = time.perf_counter()
    alerts(results=directory)
    return time.perf_counter() - started


def asv_seconds(directory: Path) -> float:
    """What `asv publish` does to load results and detect steps, without writing its site."""
    from asv import graph, results, util

    for path in directory.glob("*/*-*.json"):
        util.update_json(results.Results, str(path), results.Results.api_version, compact=True)
    benchmarks = json.loads((directory / "benchmarks.json").read_text())
    started = time.perf_counter()
    graphs = graph.GraphSet()
    for result in results.iter_results(str(directory)):
        for name in set(result.get_all_result_keys()) & benchmarks.keys():
            params = benchmarks[name]["params"]
            where = {"machine": result.params["machine"], "environment": result.env_name}
            graphs.get_graph(name, where).add_data_point(
                result.date, result.get_result_value(name, params)
            )
    graphs.detect_steps()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--results", action="append", type=Path, default=[])
    options = parser.parse_args()
    for shape in options.shape:
        with tempfile.TemporaryDirectory() as scratch:
            values = made_up(*map(int, shape.split("x")))
            results, table = Path(scratch) / "results", Path(scratch) / "history.csv"
            write_results(results, values)
            write_csv(table, values)
            print(f"{shape}: {run_alerts('--results', results)}; {run_alerts('--csv', table)}")
    for directory in options.results:
        with tempfile.TemporaryDirectory() as scratch:
            ours = perfkit_seconds(directory)
            theirs = asv_seconds(Path(shutil.copytree(directory, Path(scratch) / "results")))
        print(f"{directory}: {ours:.2f} s, asv {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
