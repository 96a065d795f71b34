"""A worker's copy of a project, which is filled only by packs from the queue."""

import hashlib
import os
import shutil
from pathlib import Path

from redis import Redis

from perfkit.files import write_atomically
from perfkit.fleet.messages import MissingCommits, Pack, ProjectSnapshot
from perfkit.fleet.packs import download, present
from perfkit.fleet.snapshot import tags_of
from perfkit.tracker.git import Repository, git
from perfkit.tracker.project import CONFIG_NAMES, AsvConfig, Project

_KEPT_TIPS = 200
_MAX_PACKS = 50


class WorkerClone:
    """Nothing here is ever pruned, so a commit that is present has its whole history."""

    def __init__(self, directory: Path, project: ProjectSnapshot) -> None:
        name, hashing = project.config.get("project"), len(project.commit)
        identity = repr([name, project.root, project.is_checkout, hashing])
        self._home = directory / hashlib.sha256(identity.encode()).hexdigest()[:12]
        self._path = self._home / "clone"
        self._project = project
        # Histories that end at different depths cannot be joined.
        ends, marker = "".join(f"{each}\n" for each in project.shallow), self._home / "history-ends"
        if not (marker.exists() and marker.read_text() == ends):
            marker.unlink(missing_ok=True)
            self._create(ends)
            write_atomically(marker, ends)

    def receive(self, redis: Redis, pack: Pack) -> None:
        """Add a pack, unless it was cut for a clone that has commits which this one lacks."""
        if present(self._path, pack.bases) != set(pack.bases):
            return
        file = self._path / f".git/objects/pack/pack-{pack.name}.pack"
        if not file.with_suffix(".idx").exists() and download(redis, pack, file):
            git(self._path, "index-pack", str(file))
        if len(list(file.parent.glob("*.pack"))) > _MAX_PACKS:
            git(self._path, "repack", "-a", "-d", "--keep-unreachable")
        # A snapshot's commit bears no real date, so its parent is remembered too.
        tips = present(self._path, pack.tips)
        tips.update(*(Repository(self._path).parents(each) for each in list(tips)))
        self._update_refs(*(f"update refs/perfkit/{each} {each}" for each in tips))
        known = self._refs("%(refname)", "--sort=-committerdate", "refs/perfkit")
        self._update_refs(*(f"delete {name}" for name in known[_KEPT_TIPS:]))

    def missing(self, commits: set[str]) -> MissingCommits | None:
        needed = {self._project.commit, *commits}
        if wanted := needed - present(self._path, needed):
            return MissingCommits(wants=sorted(wanted), has=self._refs("%(objectname)"))
        return None

    def check_out(self) -> Project:
        project = self._project
        self._update_refs(*(f"delete {name}" for name in self._refs("%(refname)", "refs/tags")))
        tags = tags_of(self._path, project)
        self._update_refs(*(f"update {name} {target}" for name, target in tags.items()))
        tree = self._path if project.is_checkout else self._home / "suite"
        tree.mkdir(exist_ok=True)
        there = {"GIT_DIR": str(self._path / ".git"), "GIT_WORK_TREE": str(tree)}
        git(tree, "checkout", "--force", "--detach", project.commit, variables=there)
        git(tree, "clean", "-ffdx", variables=there)
        root = tree / project.root
        root.mkdir(parents=True, exist_ok=True)
        places = {"repo": "clone", "env_dir": "env", "results_dir": "results"}
        config = project.config | {key: str(self._home / name) for key, name in places.items()}
        return Project(root / CONFIG_NAMES[0], AsvConfig.model_validate(config), config)

    def _create(self, history_ends: str) -> None:
        for stale in ("clone", "suite"):
            shutil.rmtree(self._home / stale, ignore_errors=True)
        self._path.mkdir(parents=True)
        hashing = "sha1" if len(self._project.commit) == 40 else "sha256"
        git(self._path, "init", f"--object-format={hashing}")
        git(self._path, "config", "core.hooksPath", os.devnull)
        if history_ends:
            write_atomically(self._path / ".git/shallow", history_ends)

    def _refs(self, form: str, *selection: str) -> list[str]:
        return git(self._path, "for-each-ref", f"--format={form}", *selection).split()

    def _update_refs(self, *commands: str) -> None:
        if commands:
            git(self._path, "update-ref", "--stdin", stdin="\n".join([*commands, ""]))
