"""Writes small asv results directories, and reviews them."""

import hashlib
import json

import numpy as np

from perfkit.tracker.alerts.review import record, review
from perfkit.tracker.history.source import find_source, load_history
from perfkit.tracker.storage.store import Store, store_path

START = 1_700_000_000
DAY = 86_400


def commit(index):
    return hashlib.sha1(str(index).encode()).hexdigest()


def noisy(*stretches, noise=0.005, seed=0):
    """Values around each (level, count) in turn."""
    levels = np.concatenate([np.full(count, float(level)) for level, count in stretches])
    return (levels * np.exp(np.random.default_rng(seed).normal(0, noise, len(levels)))).tolist()


class Results:
    def __init__(self, path):
        self.path = path
        self.entries = {}
        path.mkdir(parents=True, exist_ok=True)

    def describe(self, name, **attributes):
        """Add to benchmarks.json, e.g. `unit="bytes"` or `perfkit={"exact": True}`."""
        self.entries[name] = {"name": name, "params": [], **attributes}
        (self.path / "benchmarks.json").write_text(json.dumps({**self.entries, "version": 2}))
        return self

    def write(
        self,
        index,
        values,
        *,
        hash=None,
        machine="box",
        cpu="Some CPU",
        python="3.11",
        requirements=None,
        params=(),
        version="1",
        number=None,
        measured=None,
    ):
        """One commit's file. `values` maps names to a value, or with `params` to a list."""
        requirements = requirements or {}
        environment = "-".join([f"virtualenv-py{python}", *map("".join, requirements.items())])
        started = (START + DAY * (index if measured is None else measured) + 3600) * 1000
        rows = {}
        for name, value in values.items():
            listed = value if params else [value]
            rows[name] = [listed, list(params), version, started, [number] * len(listed)]
        document = {
            "commit_hash": hash or commit(index),
            "env_name": environment,
            "date": (START + DAY * index) * 1000,
            "params": {"machine": machine, "cpu": cpu, "python": python, **requirements},
            "python": python,
            "requirements": requirements,
            "env_vars": {},
            "result_columns": ["result", "params", "version", "started_at", "stats_number"],
            "results": rows,
            "version": 2,
        }
        path = self.path / machine / f"{document['commit_hash'][:8]}-{environment}.json"
        path.parent.mkdir(exist_ok=True)
        (path.parent / "machine.json").write_text(json.dumps({"machine": machine, "version": 1}))
        path.write_text(json.dumps(document))
        return path

    def extend(self, series, *, start=0, **options):
        """A file for each commit from `start` on. `series` maps names to equally long lists."""
        for index, values in enumerate(zip(*series.values(), strict=True), start):
            self.write(index, dict(zip(series, values, strict=True)), **options)
        return self

    def store(self):
        return Store(store_path(self.path), write=True)

    def history(self, **options):
        return load_history(find_source(results=self.path, **options))

    def review(self, **options):
        with self.store() as store:
            return review(self.history(**options), store)

    def record(self):
        """Review and store, as a nightly does. Returns the new confirmed regressions."""
        with self.store() as store:
            return record(store, review(self.history(), store))
