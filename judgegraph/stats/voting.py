"""Counting votes, some of which may be missing."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from judgegraph.schema.verdict import Status


@dataclass(frozen=True)
class Count:
    """The weight behind each status. Fractions, so that 0.1 and 0.2 tie with 0.3."""

    weights: dict[Status, Fraction]

    @classmethod
    def of(cls, votes: Iterable[tuple[Status, float]]) -> "Count":
        weights: dict[Status, Fraction] = {
            status: Fraction() for status in ("pass", "fail", "abstain", "error")
        }
        for status, weight in votes:
            weights[status] += exact(weight)
        return cls(weights)

    @property
    def result(self) -> Status:
        """An error if the missing votes could undo the lead. Those who abstain have no say."""
        lead = self.weights["pass"] - self.weights["fail"]
        if self.weights["error"] and self.weights["error"] >= abs(lead):
            return "error"
        if not lead:
            return "abstain"
        return "pass" if lead > 0 else "fail"


def exact(weight: float) -> Fraction:
    return Fraction(str(weight))
