"""How much a verdict needs a person's look."""

from judgegraph.schema.verdict import Verdict


def doubt_of(verdict: Verdict) -> float:
    """From 0 to 1. An error needs another try, and not a person."""
    if verdict.score is None:
        return float(verdict.status == "abstain")
    agreement = verdict.details.get("first_agreement")
    dissent = 1 - agreement if isinstance(agreement, int | float) else 0
    return min(max(1 - abs(2 * verdict.score - 1), 2 * dissent), 1)
