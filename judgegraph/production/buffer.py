"""Buffer: the sampled cases that wait in an application's memory, and counts of the rest."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry.trace import SpanContext

from judgegraph.production.jobs import JobTerms
from judgegraph.schema.case import Case

# As it was recorded: a function with what it makes a case of, a first guess at its size, its trace
# id, its span and its time. This is on a request's path, so it is a plain tuple.
Sample = tuple[Callable[[Any], Case], Any, int, str, SpanContext, float]


class Packed(NamedTuple):
    terms: JobTerms
    body: str
    recorded_at: float


class Buffer:
    """A case takes room until it is released, so those that are being sent count too."""

    def __init__(self, max_cases: int, max_chars: int) -> None:
        self.samples: deque[Sample] = deque()
        self.packed: deque[Packed] = deque()
        self.held = self._chars = 0
        self._max_cases, self._max_chars = max_cases, max_chars
        self._counts: Counter[str] = Counter()
        self._lock = threading.RLock()  # A signal's handler may record too.

    def take_room(self, cases: int, chars: int) -> bool:
        """If there is none, that counts as a drop."""
        with self._lock:
            if self.held + cases > self._max_cases or self._chars + chars > self._max_chars:
                self._counts["buffer_full"] += 1
                return False
            self.held += cases
            self._chars += chars
            return True

    def release(self, cases: int, chars: int) -> None:
        with self._lock:
            self.held -= cases
            self._chars -= chars

    def count(self, what: str, number: int = 1) -> None:
        with self._lock:
            self._counts[what] += number

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy of a dict and of its own lists and dicts, which their owner may go on to change.

    With it comes the length of the text that is quick to find.
    """
    is_a_case = type(value) is Case
    if not (is_a_case or isinstance(value, dict)):
        return value.copy() if type(value) is list else value, 0
    copy, chars = dict(vars(value) if is_a_case else value), 0
    for key, item in copy.items():
        if (kind := type(item)) is str:
            chars += len(item)
        elif kind is list or kind is dict:
            copy[key] = item.copy()
            if kind is list and item and type(item[0]) is str:
                chars += len(item) * len(item[0])
    return value if is_a_case else copy, chars
