"""Counts, sums of money and lists, as every report words them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from judgegraph.schema.verdict import CaseVerdict, Usage

ENDINGS = {0: "Passed.", 1: "Quality fell short.", 3: "Could not judge."}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def on_one_line(text: str, most_chars: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most_chars else f"{text[:most_chars]}..."


def name_of(verdict: CaseVerdict) -> str:
    return f"{verdict.case_id}, attempt {verdict.repeat}" if verdict.repeat else verdict.case_id


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.2g}" if 0.0001 <= cost < 0.1 else f"${cost:,.{6 if 0 < cost < 0.1 else 2}f}"


def spending(usage: Usage) -> str:
    cached = f" {counted(usage.cache_hits, 'answer')} from the cache." if usage.cache_hits else ""
    if not usage.calls:
        return f"No model calls.{cached}"
    spent = (
        f"{counted(usage.calls, 'call')}, {counted(usage.tokens, 'token')}, {dollars(usage.cost)}"
    )
    if usage.unmetered_calls:
        spent += f", not counting {counted(usage.unmetered_calls, 'call')} with no usage reported"
    return f"{spent}.{cached}"
