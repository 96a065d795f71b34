"""The SQLite file that holds what asv has no place for."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from filelock import FileLock
from pydantic_core import from_json

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory, replacing
from perfkit.tracker.storage.migration import from_version_1
from perfkit.tracker.storage.tables import TABLES, R, Table

FORMAT_VERSION = 2
_LOCK_WAIT_SECONDS = 30
_SMALLEST_PAGE_BYTES = 512
_COLUMN_TYPES = {str: "TEXT", float: "REAL", int: "INTEGER", bool: "INTEGER"}
_RESTORE = "restore it from a backup, or move it away to start afresh"
_REMEDIES = {
    "SQLITE_FULL": "free some disk space and run again",
    "SQLITE_BUSY": "wait for the other perfkit process and run again",
    "SQLITE_CORRUPT": _RESTORE,
    "SQLITE_NOTADB": _RESTORE,
}


def store_path(results: Path) -> Path:
    """The store lies beside the results and not among them, where asv would trip over it."""
    results = results.resolve()
    return results.with_name(f"{results.name}.perfkit") / "store.sqlite"


class Store:
    """A connection, for one thread.

    Without `write`, the file is neither created nor changed: an older one is migrated in memory.
    """

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path = path
        with self._explained():
            if write and not path.exists():
                self._create()
            is_stored = path.exists()
            self._connection = _connect(path if is_stored else ":memory:")
            try:
                self._upgrade(write, self._checked_version() if is_stored else 0)
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def all(self, table: Table[R], skip: int = 0, /, **equal: object) -> list[R]:
        """The records whose fields have the given values, in the order of their first storing."""
        condition = " AND ".join(["1", *(f'"{name}" IS ?' for name in equal)])
        query = f"SELECT * FROM {table.name} WHERE {condition} ORDER BY rowid LIMIT -1 OFFSET ?"
        with self._explained():
            cursor = self._connection.execute(query, (*equal.values(), skip))
            names = [column[0] for column in cursor.description]
            return [_decoded(table, zip(names, row, strict=True)) for row in cursor.fetchall()]

    def get(self, table: Table[R], **key: object) -> R | None:
        return next(iter(self.all(table, **key)), None)

    def count(self, table: Table[R]) -> int:
        return int(self._run(f"SELECT count(*) FROM {table.name}").fetchone()[0])

    def put(self, table: Table[R], record: R) -> int:
        """Add a record, or replace the one with its key. Returns the number of a new row."""
        types, fields = _columns(table), record.model_dump(mode="json")
        values = [
            json.dumps(value) if types[name] == "JSON TEXT" and value is not None else value
            for name, value in fields.items()
        ]
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in fields)
        statement = (
            f"INSERT INTO {table.name} ({_quoted(*fields)}) VALUES ({', '.join('?' * len(fields))})"
            f" ON CONFLICT ({_quoted(*table.key)}) DO "
            + ("NOTHING" if table.append_only else f"UPDATE SET {changes}")
        )
        return self._run(statement, *values).lastrowid or 0

    def delete(self, table: Table[R], record: R) -> None:
        condition = " AND ".join(f'"{name}" = ?' for name in table.key)
        key = (getattr(record, name) for name in table.key)
        self._run(f"DELETE FROM {table.name} WHERE {condition}", *key)

    def refill(self, table: Table[R], records: list[R]) -> None:
        """Write a table anew, which is the only way to put a merged log in order."""
        with self.transaction():
            self._run(f"DROP TABLE {table.name}")
            self._migrate()
            for record in records:
                self.put(table, record)

    @contextmanager
    def transaction(self, mode: Literal["IMMEDIATE", "DEFERRED"] = "IMMEDIATE") -> Iterator[None]:
        """Hold the write lock throughout, so that reading and then writing loses no update.

        A deferred transaction only reads, and sees all tables at one moment.
        """
        if self._connection.in_transaction:
            yield
            return
        self._run(f"BEGIN {mode}")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._connection.rollback()

    def _create(self) -> None:
        """The file appears whole, so an empty one is always damage."""
        with FileLock(ignored_directory(self.path.parent) / "store.lock"):
            if not self.path.exists():
                with Store(self.path) as empty:
                    empty._copy_to(self.path)

    def _checked_version(self) -> int:
        version: int = self._run("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise PerfkitError(f"{self.path} was written by a newer perfkit; upgrade perfkit")
        if version < 1 or self.path.stat().st_size % _SMALLEST_PAGE_BYTES:
            raise PerfkitError(f"{self.path} is damaged: it is empty or cut short; {_RESTORE}")
        return version

    def _upgrade(self, write: bool, version: int) -> None:
        backup = self.path.with_name("store-v1.sqlite")
        if version < FORMAT_VERSION or self._missing_schema():
            if not write:
                with closing(self._connection) as stored:
                    self._connection = _connect(":memory:")
                    stored.backup(self._connection)
            elif version == 1:
                self._copy_to(backup)
            with self.transaction():
                self._migrate()
        if write:
            backup.unlink(missing_ok=True)
        else:
            self._run("PRAGMA query_only = ON")

    def _migrate(self) -> None:
        for statement in self._missing_schema():
            self._run(statement)
        # Another process may have migrated it while this one waited for the lock.
        if self._run("PRAGMA user_version").fetchone()[0] == 1:
            rows = self._run("SELECT kind, key, body FROM records ORDER BY rowid").fetchall()
            for table, fields in from_version_1(rows):
                self.put(table, table.record.model_validate(fields))
            self._run("DROP TABLE records")
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _missing_schema(self) -> list[str]:
        """The statements that add the tables and columns which the file lacks."""
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        present = set(self._run(query))
        statements = []
        for table in TABLES:
            name, types = table.name, _columns(table)
            lacking = [f'"{each}" {types[each]}' for each in types if (name, each) not in present]
            if len(lacking) < len(types):
                statements += [f"ALTER TABLE {name} ADD COLUMN {each}" for each in lacking]
                continue
            key = _quoted(*table.key)
            statements.append(f"CREATE TABLE {name} ({', '.join(lacking)}, PRIMARY KEY ({key}))")
            statements += [
                f"CREATE TRIGGER {name}_no_{verb} BEFORE {verb} ON {name}"
                f" BEGIN SELECT RAISE(ABORT, '{name} is append-only'); END"
                for verb in ("update", "delete")
                if table.append_only
            ]
        return statements

    def _copy_to(self, path: Path) -> None:
        with replacing(path) as scratch, closing(_connect(scratch)) as copy:
            self._connection.backup(copy)

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        with self._explained():
            return self._connection.execute(statement, values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            remedy = _REMEDIES.get(code, "check its permissions and the disk")
            raise PerfkitError(f"{self.path}: {error}; {remedy}") from None
        except UnicodeEncodeError:
            raise
        except (ValueError, KeyError, TypeError):
            raise PerfkitError(
                f"{self.path} is damaged: a record is unreadable; {_RESTORE}"
            ) from None


def _connect(location: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(location, _LOCK_WAIT_SECONDS, isolation_level=None)


def _quoted(*names: str) -> str:
    return ", ".join(f'"{name}"' for name in names)


@cache
def _columns(table: Table[Any]) -> dict[str, str]:
    return {name: _column_type(each.annotation) for name, each in table.record.model_fields.items()}


def _column_type(annotation: Any) -> str:
    if get_origin(annotation) in (Union, UnionType):
        types = {_column_type(each) for each in get_args(annotation) if each is not NoneType}
        return types.pop() if len(types) == 1 else "JSON TEXT"
    return (
        "TEXT" if get_origin(annotation) is Literal else _COLUMN_TYPES.get(annotation, "JSON TEXT")
    )


def _decoded(table: Table[R], cells: Iterator[tuple[str, Any]]) -> R:
    """A null takes the field's default, since rows older than a column hold nothing in it."""
    types, fields = _columns(table), table.record.model_fields
    return table.record.model_validate(
        {
            name: from_json(cell) if types[name] == "JSON TEXT" and cell is not None else cell
            for name, cell in cells
            if name in types and (cell is not None or fields[name].is_required())
        }
    )
