"""Statistics of verdicts and labels."""

from judgegraph.stats.correction import corrected_pass_rate

__all__ = ["corrected_pass_rate"]
