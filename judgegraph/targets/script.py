"""Script: what a case says to a target, and how long and how often the target may try."""

from typing import Any

from pydantic import Field

from judgegraph.schema.case import Case
from judgegraph.schema.settings import Settings

MAX_TURNS = 200


class Script(Settings):
    turns: list[str | None] = Field(min_length=1, max_length=MAX_TURNS)
    timeout: float | None = Field(default=None, gt=0)
    retries: int = Field(default=0, ge=0, le=10)


def script_of(case: Case) -> Script:
    """These come from a dataset's columns, or from the keys of an evaldeck file."""
    given: dict[str, Any] = {key: case.metadata.get(key) for key in Script.model_fields}
    given = {key: value for key, value in given.items() if value not in (None, "")}
    return Script(**{"turns": [case.input], **given})
