"""How well a judge agrees with labels. Each figure needs at least one case of each label."""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean, quantiles
from typing import NamedTuple

from judgegraph.stats.intervals import Estimate, normal_quantile, wilson_interval

_DRAWS = 4_000


class Confusion(NamedTuple):
    good_passed: float
    good_failed: float
    bad_passed: float
    bad_failed: float

    def balanced_accuracy(self) -> Estimate:
        """The interval joins Wilson's for the good cases and for the bad (Newcombe's method)."""
        sides = [(self.good_passed, self.good_failed), (self.bad_failed, self.bad_passed)]
        rates = [right / (right + wrong) for right, wrong in sides]
        lows, highs = zip(
            *(wilson_interval(right, right + wrong) for right, wrong in sides), strict=True
        )
        mean = fmean(rates)
        return Estimate(mean, mean - math.dist(rates, lows) / 2, mean + math.dist(rates, highs) / 2)

    def kappa(self) -> Estimate:
        """Cohen's. The interval is from seeded draws of the four shares, with Jeffreys's prior."""
        rng = random.Random(0)
        tables = ([rng.gammavariate(count + 0.5, 1) for count in self] for _ in range(_DRAWS))
        low, *_, high = quantiles((_kappa(*table) for table in tables), n=40)
        kappa = _kappa(*self)
        return Estimate(kappa, min(low, kappa), max(high, kappa))


def auroc(scores: Sequence[float], good: Sequence[bool]) -> float:
    """The chance that a good case outscores a bad one. A tie counts as half."""
    of_good, of_bad = by_label(scores, good)
    of_bad.sort()
    beaten = ((bisect_left(of_bad, score) + bisect_right(of_bad, score)) / 2 for score in of_good)
    return fmean(beaten) / len(of_bad)


def auroc_estimate(scores: Sequence[float], good: Sequence[bool]) -> Estimate:
    """With Newcombe's score interval, which stays open where no pair is in the wrong order."""
    area, pairs = auroc(scores, good), sum(good) * (len(good) - sum(good))
    z = normal_quantile(0.95)

    def is_plausible(true: float) -> bool:
        shape = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + (len(good) / 2 - 1) * shape) / pairs
        return (area - true) ** 2 <= z**2 * variance

    plausible = [area, *filter(is_plausible, (step / 10_000 for step in range(10_001)))]
    return Estimate(area, min(plausible), max(plausible))


def balanced_accuracy(passes: Sequence[float], good: Sequence[bool]) -> float:
    """The mean of the accuracy on good and on bad cases. A pass is 1, a fail 0, neither 0.5."""
    of_good, of_bad = by_label(passes, good)
    return (fmean(of_good) + 1 - fmean(of_bad)) / 2


def by_label(values: Sequence[float], good: Sequence[bool]) -> tuple[list[float], list[float]]:
    """Those of the good cases, and those of the bad."""
    pairs = list(zip(values, good, strict=True))
    return [v for v, label in pairs if label], [v for v, label in pairs if not label]


def _kappa(good_passed: float, good_failed: float, bad_passed: float, bad_failed: float) -> float:
    passed, failed = good_passed + bad_passed, good_failed + bad_failed
    by_chance = passed * (bad_passed + bad_failed) + failed * (good_passed + good_failed)
    return 2 * (good_passed * bad_failed - good_failed * bad_passed) / by_chance
