"""Finding the passages that share the most telling words with a statement."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from judgegraph.text.passages import Passage
from judgegraph.text.words import plain_words

# A word in more passages than this tells little, and following it would make long contexts slow.
_MAX_PASSAGES_FOR_A_WORD = 2_000
_WORTH_ONCE_COVERED = 0.25


class PassageIndex:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self.words = {passage: plain_words(passage.text) for passage in passages}
        self._passages = passages
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, passage in enumerate(passages):
            for key in {word.key for word in self.words[passage]}:
                self._holders[key].append(number)

    def __contains__(self, key: str) -> bool:
        return key in self._holders

    def closest(self, keys: Iterable[str], count: int) -> list[Passage]:
        """Up to `count` passages, best first. Rare words weigh more."""
        return [self._passages[number] for number in self._best(dict.fromkeys(keys, 1.0), count)]

    def covering(self, keys: Iterable[str], max_chars: int) -> list[Passage]:
        """Passages that together hold the most of these words, in the order of the contexts."""
        shares, chosen, room = dict.fromkeys(keys, 1.0), list[int](), max_chars
        while fresh := [n for n in self._best(shares, len(chosen) + 1) if n not in chosen]:
            passage = self._passages[fresh[0]]
            if chosen and len(passage.text) > room:
                break
            chosen.append(fresh[0])
            room -= len(passage.text)
            for key in shares.keys() & {word.key for word in self.words[passage]}:
                shares[key] *= _WORTH_ONCE_COVERED
        return [self._passages[number] for number in sorted(chosen)]

    def _best(self, shares: Mapping[str, float], count: int) -> list[int]:
        weights: dict[int, float] = defaultdict(float)
        for key in sorted(shares):
            holders = self._holders.get(key, [])
            weight = shares[key] * math.log(1 + len(self._passages) / (len(holders) or 1))
            for number in holders[:_MAX_PASSAGES_FOR_A_WORD]:
                weights[number] += weight
        return heapq.nsmallest(count, weights, key=lambda number: (-weights[number], number))
