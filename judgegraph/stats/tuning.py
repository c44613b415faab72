"""Fitting a threshold or voters' weights to labels, and trying them on rows that they never saw."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from judgegraph.schema.verdict import Status
from judgegraph.stats.agreement import by_label

FOLDS = 5
_LEAST_WEIGHT = 0.01


def folds(groups: Sequence[str]) -> Iterator[tuple[list[int], list[int]]]:
    """The rows to fit on, and those to try it on. The rows of one group stay together."""
    fold_of = {group: number % FOLDS for number, group in enumerate(sorted(set(groups)))}
    for fold in sorted(set(fold_of.values())):
        seen = [row for row, group in enumerate(groups) if fold_of[group] != fold]
        unseen = [row for row, group in enumerate(groups) if fold_of[group] == fold]
        yield seen, unseen


def held_out(
    groups: Sequence[str], fit: Callable[[list[int]], Callable[[int], Status]]
) -> list[Status]:
    """For each row, the status that it gets from what `fit` makes of the other folds' rows."""
    statuses: dict[int, Status] = {}
    for seen, unseen in folds(groups):
        decide = fit(seen)
        statuses |= {row: decide(row) for row in unseen}
    return [statuses[row] for row in range(len(groups))]


def best_threshold(scores: Sequence[float], good: Sequence[bool]) -> float:
    """The lowest score to pass for the best balanced accuracy, in the middle of a gap."""
    of_good, of_bad = map(sorted, by_label(scores, good))

    def gain(threshold: float) -> float:
        caught, lost = bisect_left(of_bad, threshold), bisect_left(of_good, threshold)
        return caught * len(of_good) - lost * len(of_bad)

    gaps = (_plainest_between(*gap) for gap in pairwise(sorted(set(scores))))
    return max(gaps, key=gain, default=0.5)


def weight_of(votes: Sequence[Status], good: Sequence[bool]) -> float:
    """The log odds that a voter is right, which is best if voters err apart from one another."""
    rates = []
    for label, right in ((True, "pass"), (False, "fail")):
        cast = [v for v, g in zip(votes, good, strict=True) if g == label and v in ("pass", "fail")]
        rates.append((sum(vote == right for vote in cast) + 1) / (len(cast) + 2))
    return max(round(sum(math.log(rate / (1 - rate)) for rate in rates) / 2, 2), _LEAST_WEIGHT)


def _plainest_between(low: float, high: float) -> float:
    middles = (round((low + high) / 2, digits) for digits in range(2, 12))
    return next((middle for middle in middles if low < middle <= high), high)
