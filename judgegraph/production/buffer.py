"""Buffer: the sampled cases that wait in an application's memory, and counts of the rest."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opentelemetry.trace import SpanContext

from judgegraph.schema.case import Case
from judgegraph.schema.trace import Trace

_TEXTS = ("content", "page_content", "text", "result")
_OVERHEAD_CHARS = 200
_DEPTH = 2


class Sample(NamedTuple):
    # Reading a case takes time, so that is left to the sender's thread.
    read: Callable[[], Case]
    chars: int
    trace_id: str
    span: SpanContext
    recorded_at: float


class Buffer:
    """A sample takes room until it is `released`, so those that are being sent count too."""

    def __init__(self, max_cases: int, max_chars: int) -> None:
        self.waiting: deque[Sample] = deque()
        self.held = self._chars = 0
        self._max_cases, self._max_chars = max_cases, max_chars
        self._counts: Counter[str] = Counter()
        self._lock = threading.RLock()  # A signal's handler may record too.

    def add(self, sample: Sample) -> bool:
        with self._lock:
            if self.held >= self._max_cases or self._chars + sample.chars > self._max_chars:
                self._counts["buffer_full"] += 1
                return False
            self.held += 1
            self._chars += sample.chars
            self.waiting.append(sample)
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


def snapshot(value: Any, depth: int = _DEPTH) -> tuple[Any, int]:
    """A copy of a case's dict and lists, which their owner may change, and its rough size."""
    if isinstance(value, str):
        return value, len(value)
    if isinstance(value, Case | Trace):
        return value, snapshot(vars(value))[1]
    if depth and isinstance(value, dict):
        copies = {key: snapshot(item, depth - 1) for key, item in value.items()}
        chars = sum(chars for _, chars in copies.values())
        return {key: copy for key, (copy, _) in copies.items()}, chars + _OVERHEAD_CHARS
    if isinstance(value, list | tuple):
        return list(value), sum(map(_chars_in, value))
    return value, _chars_in(value)


def _chars_in(item: Any) -> int:
    """Of a passage, a message, a document or a step."""
    if isinstance(item, str):
        return len(item)
    fields: Mapping[str, Any] = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    for name in _TEXTS:
        if isinstance(text := fields.get(name), str):
            return len(text) + _OVERHEAD_CHARS
    return _OVERHEAD_CHARS
