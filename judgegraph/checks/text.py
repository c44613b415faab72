"""Checks on the characters of the output."""

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from judgegraph.checks.finding import Finding, compared, listed, shown
from judgegraph.checks.patterns import search
from judgegraph.schema.case import Case
from judgegraph.text.words import UNSPACED, without_piles

if TYPE_CHECKING:
    from regex import Match

Unit = Literal["characters", "words", "lines"]

# In a script without spaces, a word may stand right beside another.
_LETTER = rf"[\w--[{UNSPACED}]]"
_WORD = rf"[{UNSPACED}]|[^\s{UNSPACED}]+"
_SURROUNDING_CHARS = 20


def equals(
    case: Case, value: str | None, *, ignore_case: bool = False, ignore_whitespace: bool = True
) -> Finding:
    def plain(text: str) -> str:
        text = unicodedata.normalize("NFC", without_piles(text))
        return " ".join(text.split()) if ignore_whitespace else text

    wanted = plain((case.reference or "") if value is None else value)
    found = plain(case.output or "")
    if wanted == found or (ignore_case and wanted.casefold() == found.casefold()):
        return compared(True, shown(wanted), "the same")
    differs_at = _first_difference(wanted, found, ignore_case)
    start = differs_at - 3 * _SURROUNDING_CHARS
    place = f"which differs from character {differs_at:,} on"
    return compared(False, shown(wanted, start), f"{shown(found, start)}, {place}")


def contains(
    case: Case,
    values: Sequence[str] | None,
    *,
    require: Literal["all", "any"] = "all",
    ignore_case: bool = True,
    whole_word: bool = False,
) -> Finding:
    output = case.output or ""
    values = values or [(case.reference or "").strip()]
    if not all(values):
        return Finding(None, "The reference is empty, so there is nothing to look for.")
    matches = _matches(output, values, ignore_case, whole_word)
    missing = [value for value in values if value not in matches]
    expected = listed(map(shown, values))
    if require == "any" and len(values) > 1:
        expected = f"one of {expected}"
    if whole_word:
        expected += " as a whole word"
    if missing and (require == "all" or not matches):
        found = f"no {listed(map(shown, missing))} in {shown(output)}"
        return compared(False, expected, found, missing=missing)
    return compared(True, expected, listed(map(_where, matches.values())))


def not_contains(
    case: Case, values: Sequence[str], *, ignore_case: bool = True, whole_word: bool = False
) -> Finding:
    matches = _matches(case.output or "", values, ignore_case, whole_word)
    return compared(
        not matches, f"no {listed(map(shown, values))}", listed(map(_where, matches.values()))
    )


def matches(
    case: Case,
    pattern: str,
    *,
    ignore_case: bool = False,
    whole: bool = False,
    forbid: bool = False,
) -> Finding:
    output = case.output or ""
    match = search(pattern, output, ignore_case=ignore_case, whole=whole)
    what = "match of the whole output" if whole else "match"
    expected = f"{'no' if forbid else 'a'} {what} for /{pattern}/"
    found = _where(match) if match else f"none in {shown(output)}"
    return compared(bool(match) != forbid, expected, found)


def length(case: Case, min: int | None, max: int | None, unit: Unit) -> Finding:
    output = case.output or ""
    if unit == "words":
        size = _count_words(output)
    else:
        size = len(output.splitlines() if unit == "lines" else output)
    bounds = [f"at {end} {n:,}" for end, n in (("least", min), ("most", max)) if n is not None]
    passed = (min or 0) <= size and (max is None or size <= max)
    return compared(passed, f"{' and '.join(bounds)} {unit}", f"{size:,}", length=size)


def _first_difference(first: str, second: str, ignore_case: bool) -> int:
    if ignore_case:
        first, second = first.lower(), second.lower()
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def _count_words(text: str) -> int:
    import regex

    return sum(any(map(str.isalnum, word)) for word in regex.findall(_WORD, text))


def _matches(
    text: str, values: Sequence[str], ignore_case: bool, whole_word: bool
) -> dict[str, "Match[str]"]:
    import regex

    flags = regex.VERSION1 | (regex.IGNORECASE if ignore_case else 0)
    found = {value: regex.search(_pattern(value, whole_word), text, flags) for value in values}
    return {value: match for value, match in found.items() if match}


def _pattern(value: str, whole_word: bool) -> str:
    """An accent may be its own character. `42` is no whole word of `142`, `4.42` or `42,000`."""
    import regex

    spellings = {value, *(unicodedata.normalize(form, value) for form in ("NFC", "NFD"))}
    pattern = f"(?:{'|'.join(map(regex.escape, sorted(spellings)))})"
    if whole_word and regex.match(_LETTER, value[0], regex.VERSION1):
        within_a_number = r"(?<!\d[.,])" if value[0].isdigit() else ""
        pattern = f"(?<!{_LETTER}){within_a_number}{pattern}"
    if whole_word and regex.match(_LETTER, value[-1], regex.VERSION1):
        within_a_number = r"(?![.,]\d)" if value[-1].isdigit() else ""
        pattern = f"{pattern}(?!{_LETTER}){within_a_number}"
    return pattern


def _where(match: "Match[str]") -> str:
    start, end = match.span()
    around = shown(match.string, start - _SURROUNDING_CHARS, end + _SURROUNDING_CHARS)
    return f"{shown(match.string, start, end)} at character {start:,}, in {around}"
