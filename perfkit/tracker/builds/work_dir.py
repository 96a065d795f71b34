"""Looks after the folders in the user's cache that hold each project's checkouts."""

import os
import shutil
import time
from contextlib import suppress

from perfkit.files import cache_dir, ignored_directory, write_atomically
from perfkit.tracker.project import Project

MAX_IDLE_DAYS = 30
_OWNER_FILE = "owner"
# Earlier releases built here, and left copies of git's credentials.
_FORMER_BUILDS = ("a", "b", "commands", "environments", "staging.git")


def claim_work_dir(project: Project) -> None:
    """Mark the project's folder as used, and remove those of projects that are gone or idle."""
    # It holds the project's source, which other users of the machine may not be meant to read.
    ignored_directory(project.work_dir).chmod(0o700)
    ignored_directory(project.state_dir)
    write_atomically(project.work_dir / _OWNER_FILE, bytes(project.root))
    stale = [project.state_dir / name for name in _FORMER_BUILDS]
    for owner in cache_dir().glob(f"projects/*/{_OWNER_FILE}"):
        with suppress(OSError):
            idle_days = (time.time() - owner.stat().st_mtime) / 86400
            # A container that shares the cache may be at work on a project that only it can see.
            is_gone = idle_days > 1 and not os.path.exists(owner.read_bytes())
            if is_gone or idle_days > MAX_IDLE_DAYS:
                stale.append(owner.parent)
    for folder in stale:
        shutil.rmtree(folder, ignore_errors=True)
