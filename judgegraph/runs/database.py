"""Opening the store's database, at the current version of its schema."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from judgegraph.runs.tables import SCHEMA_VERSION
from judgegraph.runtime.paths import user_path
from judgegraph.schema.errors import ConfigError, StoreError

_VERSION_TABLE = "judgegraph_version"
_LOCK_SECONDS = 30
_migrating = threading.Lock()  # Alembic keeps the running migration in a global.


def store_path(location: str | os.PathLike[str]) -> Path:
    """From a SQLite URL, a file, or a folder to keep `store.db` in."""
    name = os.fspath(location)
    if "://" in name:
        try:
            url = make_url(name)
        except (ArgumentError, ValueError):
            url = None
        if (
            url is None
            or url.get_backend_name() != "sqlite"
            or url.database in (None, "", ":memory:")
        ):
            raise ConfigError("A store is a SQLite file: give its path, or sqlite:///PATH.")
        name = str(url.database)
    path = user_path(name).absolute()
    is_folder = path.is_dir() or not (path.suffix or path.exists())
    return path / "store.db" if is_folder else path


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """A database's error as a message, without the statement, whose values are users' text."""
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = getattr(error, "orig", None) or error
        raise StoreError(f"The store {path} cannot be used: {cause}.") from None


def connect(path: Path) -> Connection:
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        engine = create_engine("sqlite://", creator=lambda: _open(path), poolclass=NullPool)
        connection = engine.connect()
        try:
            if _version(connection, path) != SCHEMA_VERSION:
                _migrate(connection)
            connection.commit()
            _use_write_ahead_log(connection)
        except BaseException:
            connection.close()
            raise
        return connection


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_LOCK_SECONDS, check_same_thread=False)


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
    connection.commit()


def _version(connection: Connection, path: Path) -> str | None:
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    if _VERSION_TABLE not in tables:
        raise ConfigError(f"{path} is another program's database. Choose another store.")
    version = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}"))
    if str(version) > SCHEMA_VERSION:
        raise ConfigError(f"The store {path} is from a newer judgegraph. Upgrade to open it.")
    return str(version)


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
    config.set_main_option("script_location", "judgegraph.runs:migrations")
    with _migrating:
        # Of two processes that found an old schema, the second waits here and has nothing to do.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        command.upgrade(config, "head")
