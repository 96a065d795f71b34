"""Small real asv projects, in real git repositories."""

import json
import subprocess
import textwrap

COUNTER_SUITE = """
    import subject

    def track_count():
        return subject.count()

    track_count.perfkit = {"exact": True}
"""
TIME_SUITE = """
    import subject

    def time_work():
        subject.work()

    time_work.warmup_time = 0
    time_work.rounds = 1
    time_work.repeat = 3
"""
# The benchmark waits while the file `hold` exists, and leaves its process id in `waiting`.
HELD_SUITE = """
    import os, pathlib, time
    import subject

    def track_count():
        folder = pathlib.Path({folder!r})
        while (folder / "hold").exists():
            (folder / f"waiting-{{os.getpid()}}").touch()
            time.sleep(0.05)
        return subject.count()

    track_count.perfkit = {{"exact": True}}
"""


def counting(value):
    return {"subject/__init__.py": f"def count():\n    return {value}\n"}


def working(loops):
    return {"subject/__init__.py": f"def work():\n    sum(range({loops}))\n"}


class Project:
    def __init__(self, path, suite=COUNTER_SUITE, **config):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.config = path / "asv.conf.json"
        self.results = path / ".asv/results"
        self.settings = {
            "version": 1,
            "project": "subject",
            "repo": ".",
            "branches": ["main"],
            "environment_type": "virtualenv",
            "env_dir": ".asv/env",
            "results_dir": ".asv/results",
            "html_dir": ".asv/html",
        }
        self.configure(**config)
        self.write({"benchmarks/__init__.py": "", "benchmarks/suite.py": suite})

    def configure(self, **config):
        self.settings |= config
        self.config.write_text(json.dumps(self.settings))

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text))

    def commit(self, files=None, message="Change nothing much"):
        self.write(files or {})
        self.git("add", "--all", "--", ".", ":!.asv", ":!reports")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def git(self, *args):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        command = ["git", "-C", str(self.path), *identity, "-c", "commit.gpgsign=false", *args]
        return subprocess.check_output(command, text=True).strip()

    def state(self):
        """All that perfkit must leave as it is."""
        tracked = {name: (self.path / name).read_bytes() for name in self.git("ls-files").split()}
        objects = sorted(path.name for path in (self.path / ".git").rglob("*"))
        index = (self.path / ".git/index").read_bytes()
        status = self.git("--no-optional-locks", "status", "--porcelain")
        return tracked, objects, index, status, self.git("show-ref", "--head")
