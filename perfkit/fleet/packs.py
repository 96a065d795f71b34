"""Commits travel as git packs, which unlike bundles can be cut from a shallow clone."""

import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from redis.exceptions import RedisError

from perfkit.errors import PerfkitError
from perfkit.files import replacing
from perfkit.fleet.connection import KEPT_SECONDS, Server
from perfkit.fleet.messages import Delivery, Lacks, Site
from perfkit.fleet.site import tags_of
from perfkit.tracker.git import git

MAX_PACK_BYTES = 1 << 30
_PART_BYTES = 4 << 20


class Courier:
    """Puts on the server what workers lack. Those that lack the same share one pack."""

    def __init__(
        self, server: Server, repository: Path, site: Site, progress: Callable[[str], None]
    ) -> None:
        self._server = server
        self._repository = repository
        self._site = site
        self._progress = progress
        self._packed: dict[str, Delivery] = {}

    def deliver(self, lacks: Lacks) -> Delivery:
        site, tips, tags = self._site, lacks.missing, list[str]()
        if site.files in tips:
            # The same for every new worker, and mostly all that its job needs.
            tips, tags = [site.files, *site.shallow], [*tags_of(self._repository, site).values()]
        shared = present(self._repository, lacks.has)
        revisions = "\n".join([*tips, *tags, *(f"^{each}" for each in sorted(shared)), ""])
        if revisions not in self._packed:
            self._packed[revisions] = self._pack(revisions, tips)
        delivery = self._packed[revisions]
        self._server.persist(lambda: self._upload(delivery), self._progress)
        return delivery

    def close(self) -> None:
        for delivery in self._packed.values():
            self._path(delivery.name).unlink(missing_ok=True)
        with suppress(RedisError):
            for delivery in self._packed.values():
                self._server.redis.unlink(delivery.key)

    def _pack(self, revisions: str, tips: list[str]) -> Delivery:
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
        return Delivery(key=key, name=name, parts=-(-size // _PART_BYTES), tips=tips)

    def _upload(self, delivery: Delivery) -> None:
        redis = self._server.redis
        if redis.hlen(delivery.key) < delivery.parts:
            with self._path(delivery.name).open("rb") as pack:
                for index in range(delivery.parts):
                    redis.hset(delivery.key, str(index), pack.read(_PART_BYTES))
                    redis.expire(delivery.key, KEPT_SECONDS)

    def _path(self, name: str) -> Path:
        return self._repository / f"outgoing-{name}.pack"


def download(server: Server, delivery: Delivery, path: Path) -> bool:
    """Says whether the server still had all of it."""
    with suppress(LookupError, RedisError), replacing(path) as scratch, scratch.open("wb") as pack:
        for index in range(delivery.parts):
            part = server.redis.hget(delivery.key, str(index))
            if not isinstance(part, bytes):
                raise LookupError
            pack.write(part)
    return path.exists()


def present(repository: Path, objects: Collection[str]) -> set[str]:
    asked = "".join(f"{each}\n" for each in objects)
    lines = git(repository, "cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    return set(objects).intersection(lines)
