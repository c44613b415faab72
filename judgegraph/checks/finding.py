"""Finding: what a check says of one case."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from judgegraph.runtime.redact import mask_keys
from judgegraph.schema.plain import as_text
from judgegraph.text.plurals import some_of

_SHOWN_CHARS = 120
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Finding:
    """`passed` is None when there is nothing to judge."""

    passed: bool | None
    reason: str
    details: dict[str, Any] = field(default_factory=dict)
    score: float | None = None


def compared(passed: bool, expected: str, found: str, **details: Any) -> Finding:
    reason = f"Expected {expected}, {'and' if passed else 'but'} found {found}."
    return Finding(passed, reason, {"expected": expected, "actual": found, **details})


def shown(value: Any, start: int = 0, end: int | None = None) -> str:
    """Text in quotes or data as JSON, or a part of it: short, on one line, and without keys."""
    part = mask_keys(as_text(value))[max(start, 0) : end]
    text = f"{part[:_SHOWN_CHARS]}..." if len(part) > _SHOWN_CHARS else part
    return json.dumps(text, ensure_ascii=False) if isinstance(value, str) else text


def listed(names: Iterable[str]) -> str:
    return some_of(list(names), _NAMES_SHOWN) or "none"
