"""Counting what the model calls inside a block of code use, whether or not it ends well."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from judgegraph.schema.verdict import Usage


@dataclass
class Meter:
    entries: list[Usage] = field(default_factory=list)


# Every open meter, so that a check which calls another judge is charged for it too.
_open_meters: ContextVar[tuple[Meter, ...]] = ContextVar("judgegraph_meters", default=())


@contextmanager
def metering() -> Iterator[Meter]:
    meter = Meter()
    token = _open_meters.set((*_open_meters.get(), meter))
    try:
        yield meter
    finally:
        _open_meters.reset(token)


def record(usage: Usage) -> None:
    for meter in _open_meters.get():
        meter.entries.append(usage)
