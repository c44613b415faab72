"""Ground: what a case's contexts hold, in the forms in which claims are compared with it."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from operator import add

from judgegraph.text.fields import flags_in
from judgegraph.text.index import PassageIndex
from judgegraph.text.passages import split_passages
from judgegraph.text.times import dates_in, month_of, times_in, timetable_in
from judgegraph.text.units import units_in
from judgegraph.text.words import Word, plain_words

STEM_CHARS = 5
_ROUNDING = 0.1
_CAPITALISED_RUN = re.compile(r"[A-Z][a-z]{0,30}(?:[ .]{1,2}[A-Z][a-z]{0,30})+")


class Ground:
    def __init__(self, contexts: Sequence[str]) -> None:
        self.index = PassageIndex(split_passages(contexts))
        self.words = list(chain.from_iterable(self.index.words.values()))
        self.keys = [word.key for word in self.words]
        self.spellings = [word.lower for word in self.words]
        self._text = "\n".join(passage.text for passage in self.index.words)

    def has(self, word: Word) -> bool:
        if word.key in self.index or word.lower in self._other_spellings:
            return True
        return len(word.written) > 1 and word.written.isupper() and word.lower in self._initials

    def has_about(self, number: Word) -> bool:
        """Whether it may be one of the contexts' numbers, rounded."""
        value = float(number.key)
        at = bisect_left(self._numbers, value)
        nearest = self._numbers[max(at - 1, 0) : at + 1]
        is_near = any(abs(value - other) <= _ROUNDING * abs(value) for other in nearest)
        return is_near and number.key.endswith("0")

    def has_together(self, first: Word, second: Word) -> bool:
        """As `WiFi` has `Wi` and `Fi`."""
        return first.lower + second.lower in self.index

    @cached_property
    def stems(self) -> set[str]:
        return {key[:STEM_CHARS] for key in set(self.keys)}

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self.keys))

    @cached_property
    def triples(self) -> set[tuple[str, str, str]]:
        return set(zip(self.keys, self.keys[1:], self.keys[2:], strict=False))

    @cached_property
    def times(self) -> dict[int, str]:
        return times_in(self._text)

    @cached_property
    def dates(self) -> set[str]:
        return dates_in(self._text)

    @cached_property
    def timetable(self) -> dict[int, set[int]]:
        return timetable_in(self._text)

    @cached_property
    def units(self) -> dict[str, set[str]]:
        return units_in(self._text)

    @cached_property
    def flags(self) -> dict[str, str]:
        """Yes, no or unknown, by the word that a field is about. Where records differ, nothing."""
        texts = (passage.text for passage in self.index.words if ":" in passage.text)
        fields = [(name, value) for text in texts for name, value in flags_in(text) if name]
        by_head = _agreed((key, value) for name, value in fields for key in _heads_of(name))
        # Where the last word does not tell them apart, as in `pets_allowed`, the one before may.
        unclear = (each for each in fields if len(each[0]) > 1 and each[0][-1].key not in by_head)
        return _agreed((name[-2].key, value) for name, value in unclear) | by_head

    @cached_property
    def _numbers(self) -> list[float]:
        return sorted({float(word.key) for word in self.words if word.kind == "number"})

    @cached_property
    def _other_spellings(self) -> set[str]:
        return {*map(add, self.spellings, self.spellings[1:]), *map(month_of, self.dates)}

    @cached_property
    def _initials(self) -> str:
        """`us` for `United States`, and for `U.S.`."""
        runs = _CAPITALISED_RUN.findall(self._text)
        return " ".join("".join(filter(str.isupper, run)) for run in runs).lower()


def _heads_of(name: list[Word]) -> list[str]:
    """The last word of `OutdoorSeating`, and `takeout` for `TakeOut`."""
    joined = plain_words("".join(word.lower for word in name[-2:]))
    return [word.key for word in (*name[-1:], *joined)]


def _agreed(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}
