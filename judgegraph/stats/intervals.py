"""Confidence intervals for rates."""

import math
from statistics import NormalDist
from typing import NamedTuple


class Estimate(NamedTuple):
    """A figure and its confidence interval."""

    estimate: float
    low: float
    high: float


def wilson_interval(
    successes: float, trials: float, confidence: float = 0.95
) -> tuple[float, float]:
    """Unlike the normal approximation, it stays honest with few trials and near 0 or 1."""
    z = normal_quantile(confidence)
    centre = (successes + z**2 / 2) / (trials + z**2)
    margin = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4) / (trials + z**2)
    low = 0.0 if successes == 0 else centre - margin
    high = 1.0 if successes == trials else centre + margin
    return low, high


def normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)
