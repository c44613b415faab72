"""A store in a SQLite file, through one connection."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool, Select, Table, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import SQLAlchemyError

from judgegraph.runs.databases.database import NewRow, explained
from judgegraph.runs.databases.migrating import migrate
from judgegraph.runs.location import Location
from judgegraph.schema.errors import StoreError

_LOCK_SECONDS = 30


@dataclass
class _Commit:
    rows: dict[Table, list[dict[str, Any]]] = field(default_factory=dict)
    error: StoreError | None = None


class Sqlite:
    def __init__(self, location: Location, file: Path) -> None:
        self._location = location
        self._file = file
        with explained(location):
            self._connection = _connect(location, file)
        self._driver: Any = self._connection.connection.driver_connection
        self._lock = threading.Lock()
        self._next = _Commit()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._lock, explained(self._location), self._connection.begin():
            yield self._connection

    async def add(self, *rows: NewRow) -> None:
        """Rows that arrive together share one commit."""
        with self._lock:
            commit = self._next
            for table, row in rows:
                commit.rows.setdefault(table, []).append(row)
        try:
            await asyncio.sleep(0)
        finally:
            self._make(commit)
        if commit.error:
            raise commit.error

    async def scalar(self, query: Select[Any], **values: Any) -> Any:
        with self._lock, explained(self._location):
            rows = self._driver.execute(_as_text(query), values).fetchall()
        return rows[0][0] if rows else None

    def forget_deleted(self) -> None:
        """The log has old copies of pages. If a reader needs those, they go the next time."""
        with explained(self._location), closing(sqlite3.connect(self._file, timeout=0.1)) as own:
            own.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _make(self, commit: _Commit) -> None:
        with self._lock:
            if commit is not self._next:
                return
            self._next = _Commit()
            try:
                with explained(self._location), self._driver:  # The driver commits on leaving.
                    for table, rows in commit.rows.items():
                        self._driver.executemany(_as_text(table), rows)
            except StoreError as error:
                commit.error = error


@cache
def _as_text(given: Table | Select[Any]) -> str:
    """What every case runs goes to the driver as text, since SQLAlchemy would double its cost."""
    statement = sqlite.insert(given).on_conflict_do_nothing() if isinstance(given, Table) else given
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))


def _connect(location: Location, file: Path) -> Connection:
    def open_file() -> sqlite3.Connection:
        return sqlite3.connect(file, timeout=_LOCK_SECONDS, check_same_thread=False)

    file.parent.mkdir(parents=True, exist_ok=True)
    connection = create_engine("sqlite://", creator=open_file, poolclass=NullPool).connect()
    try:
        migrate(connection, location, lock="BEGIN IMMEDIATE")
        connection.commit()
        _use_write_ahead_log(connection)
        connection.exec_driver_sql("PRAGMA secure_delete=ON").close()
        connection.commit()
    except BaseException:
        connection.close()
        raise
    return connection


def _use_write_ahead_log(connection: Connection) -> None:
    """With it a commit is cheap, and still survives the death of the process."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
            break
        except SQLAlchemyError as error:
            # This one statement does not wait for another process's lock.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
