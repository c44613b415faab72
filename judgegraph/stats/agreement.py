"""How well a judge agrees with labels. Both need at least one case of each label."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean


def auroc(scores: Sequence[float], good: Sequence[bool]) -> float:
    """The chance that a good case outscores a bad one. A tie counts as half."""
    of_good, of_bad = _by_label(scores, good)
    of_bad.sort()
    beaten = ((bisect_left(of_bad, score) + bisect_right(of_bad, score)) / 2 for score in of_good)
    return fmean(beaten) / len(of_bad)


def balanced_accuracy(passes: Sequence[float], good: Sequence[bool]) -> float:
    """The mean of the accuracy on good and on bad cases. A pass is 1, a fail 0, neither 0.5."""
    of_good, of_bad = _by_label(passes, good)
    return (fmean(of_good) + 1 - fmean(of_bad)) / 2


def _by_label(values: Sequence[float], good: Sequence[bool]) -> tuple[list[float], list[float]]:
    pairs = list(zip(values, good, strict=True))
    return [value for value, label in pairs if label], [
        value for value, label in pairs if not label
    ]
