"""Rules on text that repeats itself."""

import re
from collections import Counter
from collections.abc import Iterator

from judgegraph.checks.rules.rule import Rule, Sample

_RUN_OF_WORDS = 6
_WORD_OR_IDEOGRAPH = re.compile(r"[\u4e00-\u9fff]|[^\s\u4e00-\u9fff]+")
_IDEOGRAPH = re.compile(r"[\u4e00-\u9fff]")
_FORMULA_OPENING = re.compile(r"\$\$|\\\(")
_FORMULA_CLOSINGS = {"$$": "$$", r"\(": r"\)"}
_STUTTER = re.compile(r"(.{2,20}?)\1++")


def repeated_words(sample: Sample, rule: Rule) -> str | None:
    is_spaced = sample.text.isascii() or not _IDEOGRAPH.search(sample.text)
    words = sample.words if is_spaced else _WORD_OR_IDEOGRAPH.findall(sample.plain)
    runs = list(zip(*(words[start:] for start in range(_RUN_OF_WORDS)), strict=False))
    if len(set(runs)) == len(runs):
        return None

    counts = Counter(runs)
    repeated = covered_to = 0
    for start, run in enumerate(runs):
        if counts[run] > 1:
            repeated += sum(map(len, words[max(start, covered_to) : start + _RUN_OF_WORDS]))
            covered_to = start + _RUN_OF_WORDS
    if (found := repeated / sum(map(len, words)) * 100) < rule.threshold:
        return None
    return (
        f"Expected under {rule.threshold:g}% of the text in repeated runs of {_RUN_OF_WORDS} "
        f"words, but found {found:.1f}%."
    )


def repeated_formulas(sample: Sample, rule: Rule) -> str | None:
    formulas = "\n".join(_formulas(sample.text))
    found = sum(len(stutter[0]) for stutter in _STUTTER.finditer(formulas))
    if not formulas or found < rule.threshold:
        return None
    return (
        f"Expected under {rule.threshold:g} characters of repeats in formulas, but found {found:,}."
    )


def _formulas(text: str) -> Iterator[str]:
    position, never_closed = 0, set()
    while opening := _FORMULA_OPENING.search(text, position):
        closing, position = _FORMULA_CLOSINGS[opening[0]], opening.end()
        if closing in never_closed or (end := text.find(closing, position)) < 0:
            never_closed.add(closing)
            continue
        yield text[position:end].strip()
        position = end + len(closing)
