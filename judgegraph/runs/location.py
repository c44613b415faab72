"""Location: where a store is. It never shows a password."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from judgegraph.runtime.paths import user_path
from judgegraph.schema.errors import ConfigError

DEFAULT_STORE = ".judgegraph"
STORE_VARIABLE = "JUDGEGRAPH_STORE"

_EXPECTED = (
    "A store is a SQLite file or a PostgreSQL database: give a path, sqlite:///PATH, or "
    "postgresql://USER@HOST/DATABASE. In a password, write @ as %40."
)


@dataclass(frozen=True)
class Location:
    url: URL = field(repr=False)

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    def may_exist(self) -> bool:
        """Only a connection can tell whether a database on a server does."""
        return self.file is None or self.file.exists()

    def __str__(self) -> str:
        url = self.url
        shown = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        return str(self.file or shown)


def locate(given: str | os.PathLike[str] | Location) -> Location:
    """From a URL, a SQLite file, or a folder to keep `store.db` in."""
    if isinstance(given, Location):
        return given
    name = os.fspath(given)
    if "://" not in name:
        return _of_a_file(name)
    try:
        url = make_url(name)
    except (ArgumentError, ValueError):
        raise ConfigError(_EXPECTED) from None
    if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
        return Location(url.set(drivername="postgresql+psycopg"))
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError(_EXPECTED)
    return _of_a_file(str(url.database))


def _of_a_file(name: str) -> Location:
    path = user_path(name).absolute()
    is_folder = path.is_dir() or not (path.suffix or path.exists())
    return Location(URL.create("sqlite", database=str(path / "store.db" if is_folder else path)))
