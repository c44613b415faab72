"""Database: what a store needs of SQLite or PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from sqlalchemy import Connection, Select, Table, exc

from judgegraph.runs.location import Location
from judgegraph.runtime.redact import hide
from judgegraph.schema.errors import StoreError, StoreUnavailable

NewRow = tuple[Table, dict[str, Any]]

_MAY_PASS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError)


class Database(Protocol):
    """It is open, and at the current version of the schema. Any thread may use it."""

    def transaction(self) -> AbstractContextManager[Connection]: ...

    async def add(self, *rows: NewRow) -> None:
        """Returns once they are committed. A row whose key is there already is left out."""

    async def scalar(self, query: Select[Any], **values: Any) -> Any: ...

    def forget_deleted(self) -> None:
        """Removes deleted text from the disk, if that is up to us."""

    def close(self) -> None: ...


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """A database's error as a message, without the statement and details, which hold text."""
    try:
        yield
    except (exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
        cause = hide(cause, [location.url.password or ""])
        may_pass = isinstance(error, _MAY_PASS) or getattr(error, "connection_invalidated", False)
        kind = StoreUnavailable if may_pass else StoreError
        raise kind(f"The store {location} cannot be used: {cause}.") from None
