"""A worker's own copy of a project, filled only by deliveries."""

import hashlib
import os
import shutil
from pathlib import Path

from perfkit.files import write_atomically
from perfkit.fleet.connection import Server
from perfkit.fleet.messages import Delivery, Lacks, Site
from perfkit.fleet.packs import download, present
from perfkit.fleet.site import tags_of
from perfkit.tracker.git import Repository, git
from perfkit.tracker.project import CONFIG_NAMES, AsvConfig, Project

_KEPT_TIPS = 200
_MOST_PACKS = 50


class Clone:
    """Nothing here is ever pruned, so a commit that is present has its whole history."""

    def __init__(self, directory: Path, site: Site) -> None:
        identity = repr([site.config.get("project"), site.root, site.is_checkout, len(site.files)])
        self._home = directory / hashlib.sha256(identity.encode()).hexdigest()[:12]
        self._path = self._home / "clone"
        self._site = site
        # Histories that end at different depths cannot be joined.
        ends, marker = "".join(f"{each}\n" for each in site.shallow), self._home / "history-ends"
        if not (marker.exists() and marker.read_text() == ends):
            marker.unlink(missing_ok=True)
            self._start_afresh(ends)
            write_atomically(marker, ends)

    def receive(self, server: Server, delivery: Delivery) -> None:
        pack = self._path / f".git/objects/pack/pack-{delivery.name}.pack"
        if not pack.with_suffix(".idx").exists() and download(server, delivery, pack):
            git(self._path, "index-pack", str(pack))
        if len(list(pack.parent.glob("*.pack"))) > _MOST_PACKS:
            git(self._path, "repack", "-a", "-d", "--keep-unreachable")
        # A site's own commit bears no real date, so its parent is remembered too.
        tips = present(self._path, delivery.tips)
        tips.update(*(Repository(self._path).parents(each) for each in list(tips)))
        self._update_refs(*(f"update refs/perfkit/{each} {each}" for each in tips))
        known = self._refs("%(refname)", "--sort=-committerdate", "refs/perfkit")
        self._update_refs(*(f"delete {name}" for name in known[_KEPT_TIPS:]))

    def lacks(self, commits: set[str]) -> Lacks | None:
        needed = {self._site.files, *commits}
        if missing := needed - present(self._path, needed):
            return Lacks(missing=sorted(missing), has=self._refs("%(objectname)"))
        return None

    def check_out(self) -> Project:
        site = self._site
        self._update_refs(*(f"delete {name}" for name in self._refs("%(refname)", "refs/tags")))
        tags = tags_of(self._path, site)
        self._update_refs(*(f"update {name} {target}" for name, target in tags.items()))
        tree = self._path if site.is_checkout else self._home / "suite"
        tree.mkdir(exist_ok=True)
        there = {"GIT_DIR": str(self._path / ".git"), "GIT_WORK_TREE": str(tree)}
        git(tree, "checkout", "--force", "--detach", site.files, variables=there)
        git(tree, "clean", "-ffdx", variables=there)
        (tree / site.root).mkdir(parents=True, exist_ok=True)
        places = {"repo": "clone", "env_dir": "env", "results_dir": "results"}
        config = site.config | {key: str(self._home / name) for key, name in places.items()}
        return Project(tree / site.root / CONFIG_NAMES[0], AsvConfig.model_validate(config), config)

    def _start_afresh(self, ends: str) -> None:
        for stale in ("clone", "suite"):
            shutil.rmtree(self._home / stale, ignore_errors=True)
        self._path.mkdir(parents=True)
        hashing = "sha1" if len(self._site.files) == 40 else "sha256"
        git(self._path, "init", f"--object-format={hashing}")
        git(self._path, "config", "core.hooksPath", os.devnull)
        if ends:
            write_atomically(self._path / ".git/shallow", ends)

    def _refs(self, form: str, *selection: str) -> list[str]:
        return git(self._path, "for-each-ref", f"--format={form}", *selection).split()

    def _update_refs(self, *commands: str) -> None:
        if commands:
            git(self._path, "update-ref", "--stdin", stdin="\n".join([*commands, ""]))
