"""Tracks the demo project for two nights."""

import logging
from dataclasses import dataclass
from pathlib import Path

from perfkit import api
from perfkit.demo.project import write_project
from perfkit.demo.story import ADDS_THE_SCALE_SKIP, STORY
from perfkit.errors import PerfkitError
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
    """What the first night found out about the drop in accuracy."""
    report: Path


def run_demo(directory: Path | None) -> DemoResult:
    directory, commits = write_project(directory, "planted", STORY)
    config = directory / "asv.conf.json"
    log.info("made a project of %d commits in %s", len(commits), directory)

    log.info("\nThe first night, before anyone has noticed the drop")
    first = api.nightly(f"{commits[ADDS_THE_SCALE_SKIP]}~", config=config, queue="")
    bisection = next((each for each in first.bisections if "track_error" in each.benchmark), None)
    if bisection is None:
        raise PerfkitError(f"the first night did not explain the drop; see why in {first.report}")
    log.info("\nThe second night, after the fix and some more work")
    night = api.nightly(config=config, queue="")
    messages = {commit: message for message, commit in commits.items()}
    return DemoResult(directory, messages, night.alerts, bisection, night.report)
