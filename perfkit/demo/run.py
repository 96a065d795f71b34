"""Tracks the demo project for two nights, and bisects its drop."""

import logging
from dataclasses import dataclass
from pathlib import Path

from perfkit import api
from perfkit.demo.project import write_project
from perfkit.demo.story import ADDS_THE_SCALE_SKIP, STORY
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.storage.records import Bisection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoResult:
    directory: Path
    commits: dict[str, str]
    """Each commit's message by its hash, oldest first."""
    alerts: list[Alert]
    bisection: Bisection
    report: Path


def run_demo(directory: Path | None) -> DemoResult:
    directory, commits = write_project(directory, "planted", STORY)
    config = directory / "asv.conf.json"
    log.info("made a project of %d commits in %s", len(commits), directory)
    first, before_the_fix = next(iter(commits.values())), f"{commits[ADDS_THE_SCALE_SKIP]}~"

    log.info("\nThe first night, before anyone has noticed the drop")
    api.nightly(before_the_fix, config=config, queue="")
    log.info("\nBisecting the drop in accuracy")
    bisection = api.bisect(first, before_the_fix, config=config, bench="error.*bf16", queue="")
    log.info("\nThe second night, after the fix and some more work")
    night = api.nightly(config=config, queue="")
    messages = {commit: message for message, commit in commits.items()}
    return DemoResult(directory, messages, night.alerts, bisection, night.report)
