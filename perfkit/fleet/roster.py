"""Which workers are alive, and what each has in hand.

RQ's own registry takes minutes to miss a worker, and forgets a busy one when the server restarts.
"""

from typing import Any

from redis import Redis

from perfkit.fleet.messages import Presence

BEAT_SECONDS = 1.0
LEASE_SECONDS = 10
"""A worker that has been silent for this long counts as dead."""
_ROSTER = "perfkit:workers"


def announce(pipeline: Any, presence: Presence) -> None:
    pipeline.set(_key(presence.name), presence.model_dump_json(), ex=LEASE_SECONDS)
    pipeline.sadd(_ROSTER, _key(presence.name))


def withdraw(redis: Redis, name: str) -> None:
    redis.delete(_key(name))


def living_workers(redis: Redis) -> list[Presence]:
    keys = list(redis.smembers(_ROSTER))
    entries = redis.mget(keys) if keys else []
    if dead := [key for key, entry in zip(keys, entries, strict=True) if entry is None]:
        redis.srem(_ROSTER, *dead)
    return [Presence.model_validate_json(entry) for entry in entries if entry]


def _key(name: str) -> str:
    return f"perfkit:worker:{name}"
