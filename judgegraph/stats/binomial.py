"""The binomial distribution, exact for any number of trials."""

import math


def binomial_chance(successes: int, trials: int, rate: float) -> float:
    ways = (
        math.lgamma(trials + 1) - math.lgamma(successes + 1) - math.lgamma(trials - successes + 1)
    )
    return math.exp(ways + successes * math.log(rate) + (trials - successes) * math.log1p(-rate))


def chance_of_at_most(successes: int, trials: int, rate: float) -> float:
    return min(sum(binomial_chance(each, trials, rate) for each in range(successes + 1)), 1.0)
