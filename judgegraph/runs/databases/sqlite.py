"""A store in a SQLite file, through one connection."""

import asyncio
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, Table, event
from sqlalchemy.dialects import sqlite

from judgegraph.runs.databases.database import NewRow
from judgegraph.runs.databases.faults import explained
from judgegraph.runs.databases.migrating import FIND_VERSION, known_version
from judgegraph.runs.databases.sqlite_file import check_pages, driver_of, open_file
from judgegraph.runs.location import Location
from judgegraph.schema.errors import StoreError

# Turns of the event loop for which a row waits for others. An idle loop takes them at once.
_TURNS_TO_GATHER = 4


@dataclass
class _Commit:
    rows: dict[Table, list[dict[str, Any]]] = field(default_factory=dict)
    error: StoreError | None = None


class Sqlite:
    def __init__(self, location: Location, file: Path) -> None:
        self._location = location
        self._file = file
        with explained(location):
            self._connection, self._cannot_write = open_file(location, file)
        event.listen(self._connection, "before_execute", self._before_a_statement)
        self._driver = driver_of(self._connection)
        self._is_checked = False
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
            for _ in range(_TURNS_TO_GATHER):
                await asyncio.sleep(0)
                if commit is not self._next:
                    break
        finally:
            self._make(commit)
        if commit.error:
            raise commit.error

    async def scalar(self, query: Select[Any], **values: Any) -> Any:
        with self._lock, explained(self._location):
            return self._scalar(query, values)

    def prepare_to_write(self) -> None:
        with self._lock, explained(self._location):
            self._before_a_write()

    def forget_deleted(self) -> None:
        """The log has old copies of pages. If a reader needs those, they go the next time."""
        with explained(self._location), closing(sqlite3.connect(self._file, timeout=0.1)) as own:
            own.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _scalar(self, query: Select[Any], values: dict[str, Any]) -> Any:
        rows = self._driver.execute(_as_text(query), values).fetchall()
        return rows[0][0] if rows else None

    def _before_a_statement(
        self, connection: Any, statement: Any, many: Any, values: Any, options: Any
    ) -> None:
        if getattr(statement, "is_dml", False):
            self._before_a_write()

    def _before_a_write(self) -> None:
        if self._cannot_write:
            raise self._cannot_write.with_traceback(None)
        if not self._is_checked:
            check_pages(self._connection)
            self._is_checked = True
        # A newer release may have migrated the store since it was opened.
        known_version(self._scalar(FIND_VERSION, {}), self._location)

    def _make(self, commit: _Commit) -> None:
        with self._lock:
            if commit is not self._next:
                return
            self._next = _Commit()
            try:
                with explained(self._location), self._driver:  # The driver commits on leaving.
                    self._before_a_write()
                    for table, rows in commit.rows.items():
                        self._driver.executemany(_as_text(table), rows)
            except StoreError as error:
                commit.error = error


@cache
def _as_text(given: Table | Select[Any]) -> str:
    """What every case runs goes to the driver as text, since SQLAlchemy would double its cost."""
    statement = sqlite.insert(given).on_conflict_do_nothing() if isinstance(given, Table) else given
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))
