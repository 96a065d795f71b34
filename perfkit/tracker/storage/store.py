"""The SQLite file: typed records, each kept as JSON under a key."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory

FORMAT_VERSION = 1
_LOCK_WAIT_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS records"
    " (kind TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, key))"
)

R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class Table(Generic[R]):
    """A kind of record. Its name is part of the stored format."""

    name: str
    record: type[R]


def store_path(results: Path) -> Path:
    """Beside the results and not among them, where asv would trip over it."""
    results = results.resolve()
    return results.with_name(f"{results.name}.perfkit") / "store.sqlite"


class Store:
    """A connection, for one thread. Reading a store that does not exist does not create it."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if create:
            ignored_directory(path.parent)
        location = path if create or path.exists() else ":memory:"
        with self._explained():
            self._connection = sqlite3.connect(location, _LOCK_WAIT_SECONDS, isolation_level=None)
        self._check_version()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def get(self, table: Table[R], key: str) -> R | None:
        rows = self._run("SELECT body FROM records WHERE kind = ? AND key = ?", table.name, key)
        return table.record.model_validate_json(rows[0][0]) if rows else None

    def all(self, table: Table[R]) -> dict[str, R]:
        """Every record by its key, in the order in which they were first stored."""
        rows = self._run("SELECT key, body FROM records WHERE kind = ? ORDER BY rowid", table.name)
        return {key: table.record.model_validate_json(body) for key, body in rows}

    def put(self, table: Table[R], key: str, record: R) -> None:
        self._run(
            "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
            table.name,
            key,
            record.model_dump_json(),
        )

    def delete(self, table: Table[R], key: str) -> None:
        self._run("DELETE FROM records WHERE kind = ? AND key = ?", table.name, key)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock throughout, so that reading and then writing loses no update."""
        if self._connection.in_transaction:
            yield
            return
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._connection.rollback()

    def _check_version(self) -> None:
        version = self._run("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise PerfkitError(f"{self.path} was written by a newer perfkit; upgrade perfkit")
        if version == 0:
            with self.transaction():
                self._run(_SCHEMA)
                self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _run(self, statement: str, *values: str) -> list[Any]:
        with self._explained():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            remedies = {
                "SQLITE_FULL": "free some disk space and run again",
                "SQLITE_BUSY": "wait for the other perfkit process and run again",
                "SQLITE_CORRUPT": "restore it from a backup, or move it away to start afresh",
                "SQLITE_NOTADB": "restore it from a backup, or move it away to start afresh",
            }
            remedy = remedies.get(error.sqlite_errorname, "check its permissions and the disk")
            raise PerfkitError(f"{self.path}: {error}; {remedy}") from None
