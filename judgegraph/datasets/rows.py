"""What every reader yields: a row, or what is wrong with one."""

from dataclasses import dataclass
from typing import Any

MAX_ROW_CHARS = 32_000_000


@dataclass(frozen=True)
class Row:
    """`place` is where to find it, such as "line 7". A bad row has a `problem` and no values."""

    place: str
    values: dict[str, Any]
    problem: str | None = None


def bad_row(place: str, problem: str) -> Row:
    return Row(place, {}, problem)


def too_long(place: str) -> Row:
    return bad_row(place, f"The row is longer than the limit of {MAX_ROW_CHARS:,} characters.")
