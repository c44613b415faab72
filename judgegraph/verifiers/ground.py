"""Ground: what a case's contexts hold, in the forms in which claims are compared with it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from judgegraph.text.fields import flags_in
from judgegraph.text.index import PassageIndex
from judgegraph.text.passages import split_passages
from judgegraph.text.times import months_in, times_in, timetable_in
from judgegraph.text.units import units_in
from judgegraph.text.words import Word, plain_words

STEM_CHARS = 5
_ROUNDING = 0.1


class Ground:
    def __init__(self, contexts: Sequence[str]) -> None:
        self.index = PassageIndex(split_passages(contexts))
        self.words = [word for found in self.index.words.values() for word in found]
        self.keys = [word.key for word in self.words]
        self._text = "\n".join(passage.text for passage in self.index.words)

    def has(self, word: Word) -> bool:
        return word.key in self.index or word.lower in self._other_spellings

    def has_about(self, number: Word) -> bool:
        """Whether it may be one of the contexts' numbers, rounded."""
        value = float(number.key)
        return number.key.endswith("0") and any(
            abs(value - other) <= _ROUNDING * abs(value) for other in self._numbers
        )

    def has_together(self, first: Word, second: Word) -> bool:
        """As `WiFi` has `Wi` and `Fi`."""
        return first.lower + second.lower in self.index

    @cached_property
    def stems(self) -> set[str]:
        return {key[:STEM_CHARS] for key in self.keys}

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self.keys))

    @cached_property
    def triples(self) -> set[tuple[str, str, str]]:
        return set(zip(self.keys, self.keys[1:], self.keys[2:], strict=False))

    @cached_property
    def gaps(self) -> set[tuple[str, str]]:
        """The two neighbours of each word."""
        return set(zip(self.keys, self.keys[2:], strict=False))

    @cached_property
    def times(self) -> dict[int, str]:
        return times_in(self._text)

    @cached_property
    def timetable(self) -> dict[int, set[int]]:
        return timetable_in(self._text)

    @cached_property
    def units(self) -> dict[str, set[str]]:
        return units_in(self._text)

    @cached_property
    def flags(self) -> dict[str, str]:
        """Yes, no or unknown, by the word that a field is about. Where records differ, nothing."""
        values = defaultdict(set)
        for passage in self.index.words:
            for name, value in flags_in(passage.text):
                for key in _heads_of(name):
                    values[key].add(value)
        return {key: found.pop() for key, found in values.items() if len(found) == 1}

    @cached_property
    def _numbers(self) -> set[float]:
        return {float(word.key) for word in self.words if word.kind == "number"}

    @cached_property
    def _other_spellings(self) -> set[str]:
        joined = (first.lower + second.lower for first, second in pairwise(self.words))
        return {*joined, *months_in(self._text), *initials_in(self.words)}


def initials_in(words: Sequence[Word]) -> set[str]:
    """`us` for `United States`, and for `U.S.`."""
    initials = "".join(word.lower[0] if word.written[0].isupper() else " " for word in words)
    runs = (run for run in set(initials.split()) if len(run) > 1)
    return {run[at : at + size] for run in runs for size in (2, 3, 4) for at in range(len(run) - 1)}


def _heads_of(name: list[Word]) -> list[str]:
    """The last word of `OutdoorSeating`, and `takeout` for `TakeOut`."""
    joined = plain_words("".join(word.lower for word in name[-2:]))
    return [word.key for word in (*name[-1:], *joined)]
