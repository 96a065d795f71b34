"""Commits travel as git packs, which unlike bundles can be cut from a shallow clone."""

import threading
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError

from perfkit.errors import PerfkitError
from perfkit.files import replacing
from perfkit.fleet.connection import RETENTION_SECONDS
from perfkit.fleet.messages import MissingCommits, Pack, ProjectSnapshot
from perfkit.fleet.snapshot import tags_of
from perfkit.tracker.git import git

MAX_PACK_BYTES = 1 << 30
_PART_BYTES = 4 << 20


class PackUploader:
    """Puts on the server what workers lack. Those that lack the same commits share one pack."""

    def __init__(self, redis: Redis, repository: Path, project: ProjectSnapshot) -> None:
        self._redis = redis
        self._repository = repository
        self._project = project
        self._packs: dict[str, Pack] = {}
        self._lock = threading.Lock()

    def upload(self, missing: MissingCommits) -> Pack:
        project, tips, tags = self._project, missing.wants, list[str]()
        if project.commit in tips:
            # This is the same for every new worker, and mostly all that its job needs.
            tips = [project.commit, *project.shallow]
            tags = [*tags_of(self._repository, project).values()]
        bases = sorted(present(self._repository, missing.has))
        revisions = "\n".join([*tips, *tags, *(f"^{each}" for each in bases), ""])
        with self._lock:
            if revisions not in self._packs:
                self._packs[revisions] = self._pack(revisions, tips, bases)
            pack = self._packs[revisions]
            if self._redis.hlen(pack.key) != pack.parts:
                with self._path(pack.name).open("rb") as file:
                    for index in range(pack.parts):
                        self._redis.hset(pack.key, str(index), file.read(_PART_BYTES))
                        self._redis.expire(pack.key, RETENTION_SECONDS)
        return pack

    def close(self) -> None:
        for pack in self._packs.values():
            self._path(pack.name).unlink(missing_ok=True)
        with suppress(RedisError):
            for pack in self._packs.values():
                self._redis.unlink(pack.key)

    def _pack(self, revisions: str, tips: list[str], bases: list[str]) -> Pack:
        command = ["-c", "pack.packSizeLimit=0", "pack-objects", "--revs", "--delta-base-offset"]
        name = git(self._repository, *command, "outgoing", stdin=revisions).strip()
        size = self._path(name).stat().st_size
        if size > MAX_PACK_BYTES:
            self._path(name).unlink()
            raise PerfkitError(
                f"a worker lacks {size >> 20} MiB of the repository and the suite, and the queue "
                f"carries at most {MAX_PACK_BYTES >> 20}; run from a clone made with --depth"
            )
        key = f"perfkit:pack:{uuid.uuid4().hex}"
        return Pack(key=key, name=name, parts=-(-size // _PART_BYTES), tips=tips, bases=bases)

    def _path(self, name: str) -> Path:
        return self._repository / f"outgoing-{name}.pack"


def download(redis: Redis, pack: Pack, path: Path) -> bool:
    """Write the pack to the path, and say whether the server still had all of it."""
    with suppress(LookupError, RedisError), replacing(path) as scratch, scratch.open("wb") as file:
        for index in range(pack.parts):
            part = redis.hget(pack.key, str(index))
            if not isinstance(part, bytes):
                raise LookupError
            file.write(part)
    return path.exists()


def present(repository: Path, objects: Collection[str]) -> set[str]:
    asked = "".join(f"{each}\n" for each in objects)
    lines = git(repository, "cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    return set(objects).intersection(lines)
