"""Finding the passages that share the most telling words with a statement."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from judgegraph.text.passages import Passage
from judgegraph.text.words import split_words

# A word in more passages than this tells little, and following it would make long contexts slow.
_MAX_PASSAGES_FOR_A_WORD = 2_000


class PassageIndex:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self.words = {passage: split_words(passage.text) for passage in passages}
        self._passages = passages
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, passage in enumerate(passages):
            for key in {word.key for word in self.words[passage]}:
                self._holders[key].append(number)

    def __contains__(self, key: str) -> bool:
        return key in self._holders

    def closest(self, keys: Iterable[str], count: int) -> list[Passage]:
        """Up to `count` passages, best first. Rare words weigh more."""
        weights: dict[int, float] = defaultdict(float)
        for key in sorted(set(keys)):
            holders = self._holders.get(key, [])
            weight = math.log(1 + len(self._passages) / (len(holders) or 1))
            for number in holders[:_MAX_PASSAGES_FOR_A_WORD]:
                weights[number] += weight
        best = heapq.nsmallest(count, weights, key=lambda number: (-weights[number], number))
        return [self._passages[number] for number in best]
