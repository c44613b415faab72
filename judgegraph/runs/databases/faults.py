"""A database's errors, as messages that say what to do next."""

import errno
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import exc

from judgegraph.runs.location import Location
from judgegraph.runtime.redact import hide
from judgegraph.schema.errors import StoreError, StoreUnavailable

T = TypeVar("T")

_MAY_PASS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError)
_AND_AGAIN = "and run the command again. What was stored is kept."
_MAKE_ROOM = f"Make room on its disk, {_AND_AGAIN}"
_ALLOW_WRITING = "Allow writing to it and its folder, or name another store."
# By SQLite's result code, the system's error, or PostgreSQL's SQLSTATE.
_ADVICE = {
    "SQLITE_FULL": _MAKE_ROOM,
    "ENOSPC": _MAKE_ROOM,
    "EDQUOT": _MAKE_ROOM,
    "53100": _MAKE_ROOM,
    "SQLITE_IOERR": f"Its disk may be full, or failing. See to that, {_AND_AGAIN}",
    "SQLITE_READONLY": _ALLOW_WRITING,
    "EACCES": _ALLOW_WRITING,
    "EROFS": _ALLOW_WRITING,
    "SQLITE_CANTOPEN": f"Check that its folder can be written and has room, {_AND_AGAIN}",
    "SQLITE_BUSY": f"Another program is writing to it. Let that finish, {_AND_AGAIN}",
    "25006": f"Name a server that takes writes, {_AND_AGAIN}",
}
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")


class Damage(StoreError):
    """The store holds what no release writes. `explained` says which store."""


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """A database's error as a message, without the statement and details, which hold text."""
    try:
        yield
    except Damage as damage:
        raise _damaged(location, str(damage)) from None
    except (exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise _store_error(location, error) from None


def decoded(read: Callable[[str], T], stored: str, what: str) -> T:
    """What `read` makes of the JSON in a row."""
    try:
        return read(stored)
    except (ValueError, TypeError):
        raise Damage(f"{what} cannot be read") from None


def code_of(error: BaseException) -> str:
    cause = getattr(error, "orig", None) or error
    if isinstance(cause, OSError):
        return errno.errorcode.get(cause.errno or 0, "")
    if name := getattr(cause, "sqlite_errorname", None):
        return "_".join(name.split("_")[:2])
    return getattr(cause, "sqlstate", None) or ""


def _store_error(location: Location, error: Exception) -> StoreError:
    said = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
    cause = str(said).partition("\n")[0].rstrip(".")
    cause, code = hide(cause, [location.url.password or ""]), code_of(error)
    if cause.startswith("Could not decode to UTF-8"):  # It goes on to quote the row.
        return _damaged(location, "a row is not UTF-8 text")
    if code in _DAMAGE or cause.startswith("no such table"):
        return _damaged(location, cause)
    may_pass = isinstance(error, _MAY_PASS) or getattr(error, "connection_invalidated", False)
    kind = StoreUnavailable if may_pass else StoreError
    return kind(f"The store {location} cannot be used: {cause}. {_ADVICE.get(code, '')}".strip())


def _damaged(location: Location, cause: str) -> StoreError:
    return StoreError(
        f"The store {location} is damaged: {cause}. Nothing in it was repaired or removed. "
        "Restore it from a backup, or name another store."
    )
