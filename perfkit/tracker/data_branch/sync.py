"""Fetches a project's history before a command, and pushes what the command added."""

import json
import logging
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.data_branch.contents import LABEL_FILE, Label, give_out, has_store, take_in
from perfkit.tracker.data_branch.remote import RemoteBranch
from perfkit.tracker.git import GitError, Repository
from perfkit.tracker.project import OWN_FOLDER, Project, project_around

log = logging.getLogger(__name__)

MAX_PUSHES = 12


class NoHistory(PerfkitError):
    """The remote has answered, and the branch holds no history of this suite."""


class DataBranch:
    def __init__(self, name: str, folder: Path) -> None:
        """`folder` lies in the checkout whose `origin` has the branch."""
        if (around := project_around(folder)) is None:
            raise PerfkitError(f"{folder} is in no git working tree; run this in your checkout")
        self.name, self._root = name, around.root
        self._remote = RemoteBranch(Repository(self._root), name)
        self._lock = FileLock(self._remote.path.with_name("data.lock"))

    def config(self) -> Path:
        """The configuration whose history this is. One that options made is written again."""
        with self._lock:
            label = self._label(self._fetch())
        path = (self._root / label.config).resolve()
        if label.saved and path.parent.name == OWN_FOLDER and path.is_relative_to(self._root):
            write_atomically(path, json.dumps(label.saved, indent=2))
        return path

    def pull(self, project: Project) -> None:
        with self._lock, self._taken_in(project, self._fetch()):
            pass

    def push(self, project: Project, message: str, *, may_start: bool = False) -> None:
        """Pull, and then push. Whoever loses a race takes in the winner's, and tries again."""
        with self._lock:
            tip = self._fetch()
            for attempt in range(MAX_PUSHES):
                with self._taken_in(project, tip, may_start) as folder:
                    label = self._label(tip) if tip else self._label_of(project)
                    # Options such as --timeout must not become everyone's configuration.
                    is_same_file = label.config == (own := self._label_of(project)).config
                    give_out(project, folder, own if is_same_file else label)
                    commit = self._remote.commit(folder, tip, message)
                try:
                    self._remote.push(commit)
                except GitError as error:
                    time.sleep(random.uniform(0, 0.2 * attempt))
                    if tip == (tip := self._fetch()):
                        raise PerfkitError(
                            f"cannot push to the data branch {self.name}: {_reason(error)}; allow "
                            "it (in GitHub Actions, with `contents: write`) and run again"
                        ) from None
                    continue
                self._remote.mark_met(commit)
                if not tip:
                    log.info("started the data branch %s", self.name)
                return
        raise PerfkitError(f"others keep pushing to the data branch {self.name}; run again")

    def _fetch(self) -> str | None:
        try:
            return self._remote.fetch()
        except GitError as error:
            raise PerfkitError(
                f"cannot fetch the data branch {self.name}: {_reason(error)}; "
                "check that origin can be reached, and run again"
            ) from None

    @contextmanager
    def _taken_in(
        self, project: Project, tip: str | None, may_start: bool = False
    ) -> Iterator[Path]:
        """Merge the branch into the project, and yield the branch's files."""
        if tip or not may_start:
            theirs, ours = self._label(tip).results, self._label_of(project).results
            if theirs != ours:
                raise NoHistory(
                    f"the data branch {self.name} holds the results of {theirs}, and this suite's "
                    f"are in {ours}; give each suite a branch of its own or, if you only moved "
                    f"that folder, correct the branch's {LABEL_FILE}"
                )
        with TemporaryDirectory(dir=self._remote.path) as scratch:
            folder = self._remote.unpack(tip, Path(scratch, "branch"))
            if tip:
                if not has_store(folder):
                    raise PerfkitError(
                        f"the data branch {self.name} has lost its store; "
                        "revert the commit that deleted it"
                    )
                met = self._remote.last_met
                base = folder if met == tip else self._remote.unpack(met, Path(scratch, "base"))
                take_in(project, folder, base)
                self._remote.mark_met(tip)
            yield folder

    def _label(self, tip: str | None) -> Label:
        if tip is None:
            raise NoHistory(
                f"origin has no data branch {self.name}; restore it if it was deleted, or start it "
                "with `perfkit nightly --new-data-branch` (in GitHub Actions, press Run workflow)"
            )
        if (text := self._remote.read(tip, LABEL_FILE)) is None:
            raise PerfkitError(
                f"{self.name} is no data branch, since it has no {LABEL_FILE}; "
                "choose a name that no other branch has"
            )
        try:
            return Label.model_validate_json(text.removeprefix("\ufeff"))
        except ValidationError:
            raise PerfkitError(
                f"{LABEL_FILE} on the branch {self.name} is damaged, or is a newer perfkit's; "
                "revert its last edit, or upgrade perfkit"
            ) from None

    def _label_of(self, project: Project) -> Label:
        return Label(
            version=1,
            config=os.path.relpath(project.config_path, self._root),
            results=os.path.relpath(project.results_dir, self._root),
            saved=project.raw_config if project.config_path.parent.name == OWN_FOLDER else None,
        )


def _reason(error: GitError) -> str:
    """git's own lines about the failure, without its hints."""
    lines = str(error).partition(": ")[2].splitlines()
    telling = [each for each in lines if each.startswith(("fatal:", "remote:", "ssh:", " !"))]
    return " ".join((telling or lines)[:2])
