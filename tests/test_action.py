"""The GitHub Action's own steps, each time on a fresh clone of a bare repository."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from tests.support.commands import perfkit, perfkit_json, refusal
from tests.support.github import BOT, REPOSITORY, TOKEN, Api, check_out, run_action
from tests.support.projects import Project, counting

DATA = ("--data-branch", "perf")
INPUTS = {"data-branch": "perf", "args": "--no-build"}


class Forge:
    def __init__(self, folder):
        self.project, self.origin = Project(folder / "project"), folder / "origin.git"
        self.project.git("init", "-q", "--bare", "-b", "main", self.origin)
        self._workspaces = (folder / f"workspace-{each}" for each in count())

    def push(self, files):
        commit = self.project.commit(files)
        self.project.git("push", "-q", self.origin, "main")
        return commit

    def clone(self):
        self.project.git("clone", "-q", self.origin, folder := next(self._workspaces))
        return folder

    def check_out(self, ref="refs/heads/main"):
        return check_out(self.origin, ref, next(self._workspaces))

    def night(self, status, event="schedule", inputs=INPUTS, **options):
        job = run_action(self.check_out(), event, inputs, **options)
        assert job.status == status, job.log
        return job

    def gate(self, api, files, status, inputs=INPUTS, source=REPOSITORY):
        """The change is two commits long, and only its first holds the files."""
        git = self.project.git
        git("checkout", "-q", "--detach", "main")
        self.project.commit(files)
        head = self.project.commit({"README": "Read me."})
        git("checkout", "-q", "--detach", "main")
        git("merge", "-q", "--no-ff", "-m", "Merge", head)
        git("push", "-qf", self.origin, "HEAD:refs/pull/7/merge")
        git("checkout", "-q", "main")
        pull = {"number": 7, "base": {"ref": "main"}, "head": {"repo": {"full_name": source}}}
        workspace = self.check_out("refs/pull/7/merge")
        job = run_action(workspace, "pull_request", inputs, {"pull_request": pull}, api.variables)
        assert job.status == status, job.log
        return job

    def tip(self, branch="perf"):
        return self.project.git("ls-remote", self.origin, branch)

    def alerts(self):
        return perfkit_json("alerts", *DATA, cwd=self.clone())["alerts"]


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path)


@pytest.fixture
def api():
    with Api() as server:
        yield server


@pytest.mark.slow
def test_three_nights_find_a_regression_and_keep_a_decision(forge):
    forge.push(counting(5))
    assert "no data branch perf" in forge.night(2).log
    assert not forge.tip()
    forge.night(0, "workflow_dispatch")

    culprit = forge.push(counting(10))
    forge.push({"README": "Read me."})
    job = forge.night(1, inputs=INPUTS | {"pages": "true"})
    assert culprit[:7] in job.summary
    assert Path(job.used["actions/upload-artifact"]["path"], "index.html").exists()
    packed, published = job.used["actions/upload-pages-artifact"], job.used["actions/deploy-pages"]
    assert packed["name"] == published["artifact_name"]
    (alert,) = forge.alerts()
    assert (alert["culprit"], alert["status"]) == (culprit, "confirmed")
    assert perfkit("triage", "accept", alert["id"], *DATA, cwd=forge.clone()).returncode == 0

    # The remote can list the branch, and cannot send it.
    tip, workspace = forge.tip(), forge.check_out()
    store = forge.project.git("-C", forge.origin, "rev-parse", "perf:perfkit.json")
    lost = forge.origin / "objects" / store[:2] / store[2:]
    subprocess.run(["git", "-C", workspace, "fetch", "-q", "--unshallow", "origin"], check=True)
    aside = lost.rename(forge.origin / "aside")
    job = run_action(workspace, "workflow_dispatch", INPUTS | {"pages": "true"})
    assert job.status == 2
    assert "cannot fetch the data branch perf" in job.log
    assert (forge.tip(), job.used) == (tip, {})
    assert not (workspace / ".asv/results").exists()
    aside.rename(lost)

    forge.push({"README": "Read me again."})
    assert "actions/deploy-pages" not in forge.night(0).used
    assert [(at["id"], at["status"]) for at in forge.alerts()] == [(alert["id"], "accepted")]
    assert perfkit_json("alerts", *DATA, cwd=forge.clone())["points"] == 4


@pytest.mark.slow
def test_two_nights_at_once_lose_nothing(forge):
    forge.push(counting(5))
    forge.night(0, "workflow_dispatch")
    culprit = forge.push(counting(10))
    workspaces = [forge.check_out(), forge.check_out()]
    with ThreadPoolExecutor() as pool:
        jobs = list(pool.map(lambda each: run_action(each, "schedule", INPUTS), workspaces))
    assert {job.status for job in jobs} in ({1}, {0, 1}), [job.log for job in jobs]
    assert [each["culprit"] for each in forge.alerts()] == [culprit]
    query = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
    store = forge.check_out("refs/heads/perf") / "store.sqlite.000"
    command = [sys.executable, "-c", query, store, "SELECT count(ended_at) FROM nights"]
    assert subprocess.check_output(command, text=True).strip() == "(3,)"


@pytest.mark.slow
def test_a_pull_request_gets_one_comment_which_is_then_updated(forge, api):
    forge.push(counting(5))
    job = forge.gate(api, counting(10), 1)
    (comment,) = api.comments
    assert "1 regression" in job.summary
    assert job.summary in comment["body"]

    forge.gate(api, {"NEWS": "Nothing."}, 0)
    assert [("The gate passes" in each["body"]) for each in api.comments] == [True]

    forge.gate(api, counting(10), 2, INPUTS | {"args": "--no-build --bench 'no such'"})
    assert [("nothing could be compared" in each["body"]) for each in api.comments] == [True]

    api.comments.clear()
    assert "1 regression" in forge.gate(api, counting(10), 1, source="fork/subject").summary
    assert not api.comments

    forge.night(0, "workflow_dispatch")
    assert perfkit("triage", "mute", "track_count", *DATA, cwd=forge.clone()).returncode == 0
    api.may_write = False
    job = forge.gate(api, counting(10), 0)
    assert "muted" in job.summary
    assert "pull-requests: write" in job.log


@pytest.mark.slow
def test_a_command_in_a_subfolder_keeps_its_history_and_a_clone_needs_no_options(forge):
    forge.project.config.unlink()
    inputs = {"data-branch": "perf", "working-directory": "tool"}
    inputs["args"] = """--command "cat 'the size'" \\\n --value '([0-9]+)' --budget 1m\n"""
    forge.push({"tool/the size": "100"})
    forge.night(0, "workflow_dispatch", inputs)
    culprit = forge.push({"tool/the size": "200"})
    forge.night(1, inputs=inputs)
    assert [each["culprit"] for each in forge.alerts()] == [culprit]
    job = forge.night(2, inputs=inputs | {"args": "--command 'cat *'"})
    assert "a branch of its own" in job.log


@pytest.mark.slow
def test_it_installs_itself_and_measures_pytest_with_the_jobs_own_packages(forge, api):
    forge.project.config.unlink()
    shutil.rmtree(forge.project.path / "benchmarks")
    test = "import hypothesis, subject\ndef test_count(benchmark):\n    benchmark(subject.count)\n"
    forge.push({"tests/test_speed.py": test, **counting(5)})
    inputs = {"data-branch": "perf", "args": "--pytest tests --budget 5s"}
    job = forge.night(0, "workflow_dispatch", inputs, install=True)
    assert "1 commit measured" in job.log


@pytest.mark.slow
def test_a_configuration_in_a_subfolder(forge, api):
    project = forge.project
    project.config.unlink()
    settings = project.settings | {"repo": "..", "benchmark_dir": "../benchmarks"}
    forge.push({"asv/asv.conf.json": json.dumps(settings), **counting(5)})
    inputs = INPUTS | {"working-directory": "asv"}
    job = forge.night(0, "workflow_dispatch", inputs)
    assert job.used["actions/upload-artifact"]["path"].endswith("asv/reports")
    assert forge.alerts() == []
    forge.gate(api, counting(10), 1, inputs)


def test_the_gate_refuses_to_compare_a_branch_with_itself(forge):
    forge.push(counting(5))
    assert "already holds HEAD" in refusal("gate", "origin/main", cwd=forge.clone())


def test_the_comment_is_found_among_many_and_is_never_a_persons(api, tmp_path, monkeypatch):
    from perfkit.tracker.github import keep_comment

    for name, value in (api.variables | {"GITHUB_TOKEN": TOKEN}).items():
        monkeypatch.setenv(name, value)
    api.add("<!-- perfkit a -->\nPasted.", {"login": "eve", "type": "User"})
    for _ in range(120):
        api.add("Coverage fell.", BOT)
    for name, text in [("a", "First."), ("b", "x" * 70_000), ("a", "Second.")]:
        keep_comment(7, name, text)
    pasted, *_, ours, long = (each["body"] for each in api.comments)
    assert len(api.comments) == 123
    assert (pasted[-7:], ours[-7:]) == ("Pasted.", "Second.")
    assert "cut short" in long
