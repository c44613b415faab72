"""Bringing a database to the current version of the schema."""

import threading

from sqlalchemy import Connection, inspect, text

from judgegraph.runs.location import Location
from judgegraph.runs.tables import SCHEMA_VERSION
from judgegraph.schema.errors import ConfigError

_VERSION_TABLE = "judgegraph_version"
_migrating = threading.Lock()  # Alembic keeps the running migration in a global.


def migrate(connection: Connection, location: Location, lock: str) -> None:
    """The statement `lock` keeps other processes waiting until the transaction ends."""
    if _version(connection, location) == SCHEMA_VERSION:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
    config.set_main_option("script_location", "judgegraph.runs:migrations")
    with _migrating:
        # Of two processes that found an old schema, the second waits here and has nothing to do.
        connection.exec_driver_sql(lock)
        command.upgrade(config, "head")


def _version(connection: Connection, location: Location) -> str | None:
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    if _VERSION_TABLE not in tables:
        raise ConfigError(f"{location} is another program's database. Give the store its own.")
    version = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}"))
    if str(version) > SCHEMA_VERSION:
        raise ConfigError(f"The store {location} is from a newer judgegraph. Upgrade to open it.")
    return str(version)
