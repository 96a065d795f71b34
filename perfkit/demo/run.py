"""Tracks the demo project for two nights, and bisects its drop."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfkit import api
from perfkit.demo.story import ADDS_THE_SCALE_SKIP, write_story
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.storage.records import Bisection


@dataclass(frozen=True)
class DemoResult:
    directory: Path
    commits: dict[str, str]
    """Each commit's message by its hash, oldest first."""
    alerts: list[Alert]
    bisection: Bisection
    report: Path


def run_demo(directory: Path | None, progress: Callable[[str], None]) -> DemoResult:
    directory = (directory or Path(tempfile.mkdtemp(prefix="perfkit-demo-"))).resolve()
    commits = write_story(directory)
    config = directory / "asv.conf.json"
    progress(f"made a project of {len(commits)} commits in {directory}")
    first, before_the_fix = next(iter(commits.values())), f"{commits[ADDS_THE_SCALE_SKIP]}~"

    progress("\nThe first night, before anyone has noticed the drop")
    api.nightly(before_the_fix, config=config, queue="", progress=progress)
    progress("\nBisecting the drop in accuracy")
    bisection = api.bisect(
        first,
        before_the_fix,
        config=config,
        bench="error.*bf16",
        queue="",
        progress=progress,
    )
    progress("\nThe second night, after the fix and some more work")
    night = api.nightly(config=config, queue="", progress=progress)
    messages = {commit: message for message, commit in commits.items()}
    return DemoResult(directory, messages, night.alerts, bisection, night.report)
