"""Whether the same cases did better or worse in a second run."""

import math
from collections import Counter
from collections.abc import Sequence

from judgegraph.stats.binomial import binomial_chance
from judgegraph.stats.intervals import Estimate, normal_quantile


def paired_difference(changes: Sequence[float], confidence: float = 0.95) -> Estimate:
    """The mean of each case's change, from -1 to 1.

    The interval is Bonett and Price's, with one made-up case that broke and one that was fixed, so
    that a few unchanged cases do not prove that nothing changed.
    """
    cases = len(changes) + 2
    centre = sum(changes) / cases
    variance = (sum(change**2 for change in changes) + 2) / cases - centre**2
    margin = normal_quantile(confidence) * math.sqrt(variance / cases)
    return Estimate(sum(changes) / len(changes), max(centre - margin, -1), min(centre + margin, 1))


def paired_p_value(changes: Sequence[int]) -> float:
    """The exact two-sided chance of so large a sum, were each change as likely to go either way.

    A change is a case's passes after, less those before. With one attempt this is McNemar's test.
    """
    import numpy as np

    sizes = Counter(abs(change) for change in changes if change)
    chances = np.ones(1)  # Of each sum of the changes that go up.
    for size, count in sizes.items():
        own = np.zeros(size * count + 1)
        own[::size] = [binomial_chance(ups, count, 0.5) for ups in range(count + 1)]
        chances = np.convolve(chances, own)
    ups = sum(change for change in changes if change > 0)
    return min(2 * float(chances[: min(ups, len(chances) - 1 - ups) + 1].sum()), 1.0)
