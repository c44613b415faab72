"""Mark: the little of a verdict that gates, baselines and comparisons need. It holds no text."""

from typing import NamedTuple

from judgegraph.schema.verdict import Status


class Mark(NamedTuple):
    position: int
    judge: str
    version: str
    case_id: str
    # Of the whole case, and of what it asks, which stays the same when the application changes.
    case_hash: str
    task_hash: str
    repeat: int | None
    status: Status
    score: float | None
    # None if it is unknown.
    cost: float | None
    # A person's label that came with the run, as part of a random sample.
    truth: bool | None
    tags: tuple[str, ...]
