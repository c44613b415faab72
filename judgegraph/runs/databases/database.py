"""Database: what a store needs of SQLite or PostgreSQL."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import Connection, Select, Table

from judgegraph.runs.databases.faults import explained as explained

NewRow = tuple[Table, dict[str, Any]]


class Database(Protocol):
    """It is open, and at the current version of the schema. Any thread may use it."""

    def transaction(self) -> AbstractContextManager[Connection]: ...

    async def add(self, *rows: NewRow) -> None:
        """Returns once they are committed. A row whose key is there already is left out."""

    async def scalar(self, query: Select[Any], **values: Any) -> Any: ...

    def prepare_to_write(self) -> None:
        """Does now the checks that the first write would wait for."""

    def forget_deleted(self) -> None:
        """Removes deleted text from the disk, if that is up to us."""

    def close(self) -> None: ...
